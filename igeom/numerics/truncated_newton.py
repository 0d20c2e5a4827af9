"""Newton's method with no Hessian: each step is solved roughly, by conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.linalg import EPS, dot
from igeom.numerics.operators import operator

_MOST_STEPS = 300
_LEVEL = 1e-10  # a step shorter than this, in the Hessian's norm, has nothing left to gain
_ARMIJO = 1e-4


@dataclass(frozen=True)
class TruncatedNewton:
    """An optimizer with optax's interface. Once it has arrived, or given up, its updates are 0."""

    def init(self, z: Array) -> tuple[Array, Array]:
        """The steps left, and the length of the last."""
        return jnp.array(_MOST_STEPS), jnp.full((), jnp.inf, float)

    def update(
        self, gradient: Array, state: Any, z: Array, *, value: Array, value_fn: Any, **_: Any
    ) -> tuple[Array, Any]:
        left, before = state

        def advance() -> tuple[Array, Any]:
            hessian = operator(jax.linearize(jax.grad(value_fn), z)[1], len(z))
            step = hessian.roughly(-gradient, jnp.clip(before, 1e-3, 0.03))
            length = jnp.sqrt(jnp.abs(dot(step, gradient)))
            # Near the answer lengths fall quickly, until rounding is all that is left.
            arrived = ~(length > _LEVEL) | ((length < 1e-4) & (length > before / 2))
            step = _shortened(value_fn, z, value, gradient, step, hessian.scale)
            return step, (jnp.where(arrived | jnp.all(step == 0), 0, left - 1), length)

        return lax.cond(left > 0, advance, lambda: (jnp.zeros_like(z), state))


def _shortened(
    loss: Callable[[Array], Array], z: Array, value: Array, slope: Array, step: Array, scale: Array
) -> Array:
    """As much of the step as lowers the loss, or 0.

    Among thousands of coordinates one wild entry should not hold back the rest, so the step is
    first cut entry by entry, at ever fewer standard deviations, and then as a whole.
    """
    longest = jnp.max(jnp.abs(step * scale))
    cuts = jnp.maximum(jnp.ceil(jnp.log2(longest / 0.5)), 0)
    rounding = 64 * EPS * (jnp.abs(value) + dot(jnp.abs(z * scale), jnp.abs(z * scale)) + len(z))

    def trial(k: Array) -> Array:
        reach = longest * 0.5**k / scale
        return jnp.where(k <= cuts, jnp.clip(step, -reach, reach), step * 0.5 ** (k - cuts))

    def fails(k: Array) -> Array:
        fall = dot(slope, trial(k))
        return ~((fall < 0) & (loss(z + trial(k)) <= value + _ARMIJO * fall + rounding))

    last = jnp.nan_to_num(2 * cuts + 40, nan=0, posinf=0)
    k = lax.while_loop(lambda k: (k < last) & fails(k), lambda k: k + 1, jnp.zeros(()))
    return jnp.where(k < last, trial(k), 0)
