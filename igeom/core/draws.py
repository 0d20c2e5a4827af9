"""What all draws share: their keys, that float64 holds them, and what their derivative is."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from igeom.core.errors import UsageError
from igeom.numerics.linalg import EPS, TINY

MAX_DRAWS = 10**9  # numbers in one sample

# A draw that float64 cannot place misses its statistic by about a standard deviation, so k of them
# among n move a fit by k / sqrt(n) standard errors.
_MAX_BIAS = 0.25  # in standard errors
_BY_CHANCE = 3  # so few misplaced draws say nothing about the parameters
_PROBES = 32  # times sqrt(n) draws are inspected, which finds 8 misplaced ones at the limit
_COARSE = 0.25  # a change of the log-density between neighbouring floats that misplaces a draw


def sample_shape(shape: Any) -> tuple[int, ...]:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not all(isinstance(size, Integral) and int(size) >= 0 for size in sizes):
        raise UsageError(f"shape must be a whole number or a tuple of them, not {shape!r}.")
    return tuple(map(int, sizes))


def split_key(key: Array, batch: tuple[int, ...]) -> tuple[Array, Any]:
    """The data of a key for each row, and the generator that makes keys of them again."""
    try:
        return jax.random.key_data(jax.random.split(key, batch)), jax.random.key_impl(key)
    except (TypeError, ValueError):
        raise UsageError(
            f"This needs one key, such as jax.random.key(0), not {key!r:.60}."
        ) from None


def are_placed(log_weight: Callable[[Array], Array], draws: Array) -> Array:
    """True unless a draw overflows, or so many are misplaced that a fit to them would be biased."""
    if not (jnp.issubdtype(draws.dtype, jnp.floating) and len(draws)):
        return jnp.array(True)
    draws = lax.stop_gradient(draws)
    root = math.sqrt(len(draws))
    probes = draws[: math.ceil(_PROBES * root)]
    misplaced = jnp.sum(jax.vmap(partial(_misplaced, log_weight))(probes), axis=0)
    allowed = _BY_CHANCE + _MAX_BIAS * len(probes) / root
    return jnp.all(jnp.isfinite(draws)) & jnp.all(misplaced <= allowed)


def few_are_misplaced(changes: Array) -> Array:
    """Given how the log-density changes from each draw to the float that holds it."""
    return jnp.sum(jnp.abs(changes) > _COARSE) <= _BY_CHANCE + _MAX_BIAS * math.sqrt(len(changes))


def _misplaced(log_weight: Callable[[Array], Array], draw: Array) -> Array:
    """For each entry: the draw is on an edge or past it, or floats are too coarse for it there."""
    # The slope is taken a float away, since draws that all round onto the mode have none.
    neighbour = jnp.where(jnp.abs(draw) > 2 * TINY, draw * (1 - EPS), draw)
    try:
        value, slope = log_weight(draw), jax.grad(log_weight)(neighbour)
    except (NotImplementedError, ValueError):  # a user's statistics need not differentiate in x
        return jnp.zeros((), bool)
    step = jnp.abs(slope) * jnp.maximum(EPS * jnp.abs(draw), TINY)
    return ~jnp.isfinite(value) | (jnp.isfinite(step) & (step > _COARSE))


@jax.custom_jvp
def without_derivative(draws: Array, sources: Any) -> Array:
    """`draws`, made from `sources` under stop_gradient. To use their derivative raises an error.

    The error waits until the derivative is computed, so a later stop_gradient forestalls it.
    """
    return draws


@partial(without_derivative.defjvp, symbolic_zeros=True)
def _without_derivative_jvp(primals: tuple[Array, Any], tangents: Any) -> tuple[Array, Array]:
    changes = [c.sum() for c in jax.tree.leaves(tangents[1]) if not isinstance(c, SymbolicZero)]
    refused = _refusal.bind(sum(changes)) if changes else 0.0
    return _with_nan_derivative(*primals), jnp.zeros_like(primals[0]) + refused


@jax.custom_jvp
def _with_nan_derivative(draws: Array, sources: Any) -> Array:
    """For an outer derivative, such as a Hessian's, which may come before the stop_gradient."""
    return draws


@_with_nan_derivative.defjvp
def _nan_jvp(primals: tuple[Array, Any], tangents: Any) -> tuple[Array, Array]:
    change = sum(c.sum() for c in jax.tree.leaves(tangents[1]) if c.dtype != jax.dtypes.float0)
    return _with_nan_derivative(*primals), jnp.full_like(primals[0], jnp.nan) * change


def _refuse(*_: Any, **__: Any) -> Any:
    raise UsageError(
        "This family's draws have no derivative that gives that of an expectation. Use the score "
        "function: draw x at jax.lax.stop_gradient(p), and differentiate the mean of "
        "f(x) * exp(l - stop_gradient(l)), where l = ig.log_prob(family, p, x). For a product, "
        "draw each part by itself."
    )


# A linear operation that can be traced and dropped, but neither run, compiled nor transposed.
_refusal = Primitive("derivative_of_draws")
_refusal.def_impl(_refuse)
_refusal.def_abstract_eval(lambda change: change)
mlir.register_lowering(_refusal, _refuse)
ad.deflinear2(_refusal, _refuse)
batching.defvectorized(_refusal)
