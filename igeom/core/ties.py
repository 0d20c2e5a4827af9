"""Ties in `abs`, `max`, comparisons and the like, all resolved to the same side.

At a tie JAX takes each operation's branch by its own convention, and so gives wrong derivatives of
a function that is smooth. Here each takes the branch that holds a little way from x along one
fixed direction. Reruns look along the opposite one too, and so find a true kink.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.linalg import irregular
from igeom.numerics.noise import side_of_ties

_ASIDE = 1e-40  # how far from 0 is beside it; its fifth inverse power still fits in float64


def to_one_side(function: Callable[[Array], Array], x: Array, has_roots: bool) -> Array:
    """function(x), inside which the `RULES` can see which way each value is heading.

    A root has no derivative at 0, though a smooth function of a vector's length has. So with
    `has_roots` an entry of x that is 0 moves aside, as it always does in a rerun.
    """
    side = _side()
    direction = side * irregular(len(x))
    x += jnp.where((x == 0) & (has_roots | (side != 1)), _ASIDE * direction, 0)
    return jax.jvp(function, (x,), (direction,))[0]


def aside(value: Array) -> Array:
    """`value`, with each 0 moved the way that it is heading. For functions with a tie inside."""
    return value + jnp.where(value == 0, _ASIDE * jnp.sign(_heading(value)), 0)


def _side() -> Array:
    return side_of_ties(jnp.ones(()))


@jax.custom_jvp
def _heading(value: Array) -> Array:
    """The derivative of `value` along the direction of `to_one_side`."""
    return jnp.zeros_like(value)


@_heading.defjvp
def _heading_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    slope = lax.stop_gradient(tangents[0])
    return jnp.where(jnp.isnan(slope), 0, slope), jnp.zeros_like(slope)


def _compare(holds: Callable[[Any, Any], Array], a: Array, b: Array) -> Array:
    return jnp.where(a == b, holds(_heading(a), _heading(b)), holds(a, b))


def _equal(a: Array, b: Array) -> Array:
    """A true run keeps a formula's special case. Reruns leave it, to see whether it is right."""
    return (a == b) & ((_heading(a) == _heading(b)) | (_side() == 1))


def _max(a: Array, b: Array) -> Array:
    return jnp.where(_compare(jnp.greater_equal, a, b) | jnp.isnan(a), a, b)


def _min(a: Array, b: Array) -> Array:
    return jnp.where(_compare(jnp.greater_equal, a, b) | jnp.isnan(b), b, a)


def _leaders(sign: int, terms: Array, axes: tuple[int, ...]) -> Array:
    """`terms`, less those that tie for the largest (or with sign -1 the least) but fall behind."""
    level = sign * lax.stop_gradient(terms)
    tied = level == jnp.max(level, axes, keepdims=True, initial=-jnp.inf)
    pace = jnp.where(tied, sign * _heading(terms), -jnp.inf)
    behind = tied & (pace < jnp.max(pace, axes, keepdims=True, initial=-jnp.inf))
    return jnp.where(behind, -sign * jnp.inf, terms)


def _among_leaders(sign: int, operation: Any, terms: Array, **params: Any) -> Array:
    return operation.bind(_leaders(sign, terms, params["axes"]), **params)


def _sort(*operands: Array, dimension: int, num_keys: int, **_: Any) -> list[Array]:
    first, *others = operands
    found = lax.sort((first, _heading(first), *others), dimension, True, num_keys + 1)
    return [found[0], *found[2:]]


# Each takes the operands and the parameters of the primitive that it is listed under.
RULES: dict[str, Callable[..., Any]] = {
    "lt": partial(_compare, jnp.less),
    "le": partial(_compare, jnp.less_equal),
    "gt": partial(_compare, jnp.greater),
    "ge": partial(_compare, jnp.greater_equal),
    "eq": _equal,
    "ne": lambda a, b: ~_equal(a, b),
    "max": _max,
    "min": _min,
    "clamp": lambda low, a, high: _min(_max(a, low), high),
    "abs": lambda a: jnp.where(_compare(jnp.greater_equal, a, jnp.zeros(())), a, -a),
    "sign": lambda a: jnp.sign(aside(a)),
    "reduce_max": partial(_among_leaders, 1, lax.reduce_max_p),
    "reduce_min": partial(_among_leaders, -1, lax.reduce_min_p),
    "argmax": partial(_among_leaders, 1, lax.argmax_p),
    "argmin": partial(_among_leaders, -1, lax.argmin_p),
    "sort": _sort,
}
