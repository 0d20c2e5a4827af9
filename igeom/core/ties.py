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


def to_one_side(function: Callable[[Array], Array], x: Array, shun_zero: bool) -> Array:
    """function(x), inside which `Ties(x)` can see which way each value is heading.

    With `shun_zero`, an entry of x that is 0 moves aside, as it does in any rerun of a derivative.
    """
    side = _side()
    direction = side * irregular(len(x))
    x += jnp.where((x == 0) & (shun_zero | (jnp.abs(side) != 1)), _ASIDE * direction, 0)
    return jax.jvp(function, (x,), (direction,))[0]


class Ties:
    """Branching operations. Each takes the operands and parameters of the primitive of its name."""

    def __init__(self, x: Array) -> None:
        self.heading = partial(_heading, x)

    def aside(self, value: Array) -> Array:
        """`value`, with each 0 moved the way that it is heading, for a function with a tie."""
        return value + jnp.where(value == 0, _ASIDE * jnp.sign(self.heading(value)), 0)

    def ge(self, a: Array, b: Array) -> Array:
        return jnp.where(a == b, self.heading(a) >= self.heading(b), a > b)

    def gt(self, a: Array, b: Array) -> Array:
        return jnp.where(a == b, self.heading(a) > self.heading(b), a > b)

    def le(self, a: Array, b: Array) -> Array:
        return self.ge(b, a)

    def lt(self, a: Array, b: Array) -> Array:
        return self.gt(b, a)

    def eq(self, a: Array, b: Array) -> Array:
        """A true run keeps a formula's special case. Reruns leave it, to see if it is right."""
        return (a == b) & ((self.heading(a) == self.heading(b)) | (jnp.abs(_side()) == 1))

    def ne(self, a: Array, b: Array) -> Array:
        return ~self.eq(a, b)

    def max(self, a: Array, b: Array) -> Array:
        return jnp.where(self.ge(a, b) | jnp.isnan(a), a, b)

    def min(self, a: Array, b: Array) -> Array:
        return jnp.where(self.ge(a, b) | jnp.isnan(b), b, a)

    def clamp(self, low: Array, a: Array, high: Array) -> Array:
        return self.min(self.max(a, low), high)

    def abs(self, a: Array) -> Array:
        return jnp.where(self.ge(a, jnp.zeros(())), a, -a)

    def sign(self, a: Array) -> Array:
        return jnp.sign(self.aside(a))

    def reduce_max(self, terms: Array, **params: Any) -> Array:
        return lax.reduce_max_p.bind(self._leaders(1, terms, params["axes"]), **params)

    def reduce_min(self, terms: Array, **params: Any) -> Array:
        return lax.reduce_min_p.bind(self._leaders(-1, terms, params["axes"]), **params)

    def argmax(self, terms: Array, **params: Any) -> Array:
        return lax.argmax_p.bind(self._leaders(1, terms, params["axes"]), **params)

    def argmin(self, terms: Array, **params: Any) -> Array:
        return lax.argmin_p.bind(self._leaders(-1, terms, params["axes"]), **params)

    def sort(self, first: Array, *others: Array, dimension: int, num_keys: int, **_: Any) -> Any:
        found = lax.sort((first, self.heading(first), *others), dimension, True, num_keys + 1)
        return [found[0], *found[2:]]

    def _leaders(self, sign: int, terms: Array, axes: tuple[int, ...]) -> Array:
        """`terms`, less those that tie for the largest (or with sign -1, least) but lag."""
        level = sign * lax.stop_gradient(terms)
        tied = level == jnp.max(level, axes, keepdims=True, initial=-jnp.inf)
        pace = jnp.where(tied, sign * self.heading(terms), -jnp.inf)
        behind = tied & (pace < jnp.max(pace, axes, keepdims=True, initial=-jnp.inf))
        return jnp.where(behind, -sign * jnp.inf, terms)


BRANCHING = {name for name in vars(Ties) if not name.startswith("_")} - {"aside"}


def _side() -> Array:
    return side_of_ties(jnp.ones(()))


@jax.custom_jvp
def _heading(x: Array, value: Array) -> Array:
    """The derivative of `value` along the direction of `to_one_side`.

    It takes x so that this derivative always uses up the rule, and a caller's never meets it.
    """
    return jnp.zeros_like(value)


@_heading.defjvp
def _heading_jvp(primals: Any, tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    slope = lax.stop_gradient(tangents[1])
    return jnp.where(jnp.isnan(slope), 0, slope), jnp.zeros_like(slope)
