"""Logarithms of sums of exponentials."""

from functools import partial
from math import factorial, log, prod
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpy.lib.array_utils import normalize_axis_tuple

from igeom.numerics import special
from igeom.numerics.special import magnitude, polynomial, split_at
from igeom.special.arguments import as_real, elementwise

_COSH = [0.0] + [1 / factorial(2 * k) for k in range(1, 13)]  # cosh x - 1, in x^2 < 1
_SINHC = [0.0] + [1 / factorial(2 * k + 1) for k in range(1, 15)]  # sinh x / x - 1, in x^2 < 4


@elementwise
def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    return special.softplus(x)


@elementwise
def log_add_exp(a: Array, b: Array) -> Array:
    """log(exp(a) + exp(b)). Either may be infinite."""
    larger, smaller = jnp.where(a > b, a, b), jnp.where(a > b, b, a)
    same_infinity = jnp.isinf(a) & (a == b)
    return larger + jnp.log1p(jnp.exp(jnp.where(same_infinity, -jnp.inf, smaller - larger)))


def logsumexp(x: Any, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) over `axis`, or over all of x. Entries may be -inf."""
    x = as_real(x)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    total = _logsumexp(x, axes)
    return jnp.expand_dims(total, axes) if keepdims else total


@partial(jax.jit, static_argnums=1)
def _logsumexp(x: Array, axes: tuple[int, ...]) -> Array:
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape, count = [x.shape[axis] for axis in kept], prod(x.shape[axis] for axis in axes)
    if count == 0:
        return jnp.full(shape, -jnp.inf)
    return special.log_sum_exp_last(x.transpose(*kept, *axes).reshape(*shape, count))


@elementwise
def log1mexp(x: Array) -> Array:
    """log(1 - exp(x)), for x <= 0. `jax.nn.log1mexp` takes the opposite sign."""
    return special.log_one_minus_exp(x)


@elementwise
def log_cosh(x: Array) -> Array:
    """log(cosh(x))."""
    return split_at(
        1.0,
        magnitude(x),
        lambda x: jnp.log1p(polynomial(_COSH, x * x)),
        lambda x: x - log(2) + jnp.log1p(jnp.exp(-2 * x)),
    )


@elementwise
def log_sinhc(x: Array) -> Array:
    """log(sinh(x) / x), which is 0 at 0."""
    return split_at(2.0, magnitude(x), _log_sinhc_near_zero, lambda x: x + _log_mean_decay(2 * x))


@elementwise
def log_exprel(x: Array) -> Array:
    """log(expm1(x) / x), which is 0 at 0."""
    near = magnitude(x) < 4
    half, far = jnp.where(near, x, 0) / 2, jnp.where(near, 4, x)
    outer = jnp.where(far > 0, far, 0) + _log_mean_decay(magnitude(far))
    return jnp.where(near, half + _log_sinhc_near_zero(half), outer)


def _log_sinhc_near_zero(x: Array) -> Array:
    return jnp.log1p(polynomial(_SINHC, x * x))


def _log_mean_decay(x: Array) -> Array:
    return jnp.log1p(-jnp.exp(-x)) - jnp.log(x)
