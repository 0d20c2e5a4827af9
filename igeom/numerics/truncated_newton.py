"""Newton's method with no Hessian: each step is solved roughly, by conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.linalg import EPS, dot
from igeom.numerics.operators import operator

_MOST_STEPS = 500
_LEVEL = 1e-10  # a step shorter than this, in the Hessian's norm, has nothing left to gain
_STEADY = 1e-3  # the relative change in the Hessian's diagonal over a step, near the answer
_GROWTH = 1e3  # of a coordinate in one step, so that one that runs away is seen to do so
_LEAST_REACH = 1e-3  # in standard deviations, of the cuts entry by entry
_ARMIJO, _AMPLE = 1e-4, 0.4  # shares of the fall that the slope promises


@dataclass(frozen=True)
class TruncatedNewton:
    """An optimizer with optax's interface. Once it has arrived, or given up, its updates are 0."""

    def init(self, z: Array) -> tuple[Array, Array, Array]:
        """The steps left, the length of the last, and the Hessian's scale where it began."""
        return jnp.array(_MOST_STEPS), jnp.full((), jnp.inf, float), jnp.ones_like(z)

    def update(
        self, gradient: Array, state: Any, z: Array, *, value: Array, value_fn: Any, **_: Any
    ) -> tuple[Array, Any]:
        left, before, scale = state

        def advance() -> tuple[Array, Any]:
            hessian = operator(jax.linearize(jax.grad(value_fn), z)[1], len(z))
            step = hessian.roughly(-gradient, jnp.clip(before, 1e-3, 0.03))
            length = jnp.sqrt(jnp.abs(dot(step, gradient)))
            # Near the answer lengths fall quickly, until rounding is all that is left.
            arrived = ~(length > _LEVEL) | ((length < 1e-4) & (length > before / 2))
            # A coordinate whose variance is fading adds little to the length, however far it is.
            arrived &= ~jnp.any(jnp.abs(hessian.scale / scale - 1) > _STEADY)
            step = _shortened(value_fn, z, value, gradient, step, hessian.scale)
            done = arrived | jnp.all(step == 0)
            return step, (jnp.where(done, 0, left - 1), length, hessian.scale)

        return lax.cond(left > 0, advance, lambda: (jnp.zeros_like(z), state))


def _shortened(
    loss: Callable[[Array], Array], z: Array, value: Array, slope: Array, step: Array, scale: Array
) -> Array:
    """The cut of the step that lowers the loss most, or 0.

    Among thousands of coordinates one wild entry should not hold back the rest, so the step is
    first cut entry by entry, at ever fewer standard deviations, and then as a whole. A variance
    that has faded says little of how far its coordinate may go, so that of the start stands in.
    """
    most = _GROWTH * (jnp.abs(z) + 1)
    step, steepest = (jnp.clip(way, -most, most) for way in (step, -slope / scale**2))
    step = jnp.where(dot(step, slope) < 0, step, steepest)
    unit = 1 / jnp.maximum(scale, 1)
    longest = jnp.max(jnp.abs(step / unit))
    cuts = jnp.maximum(jnp.ceil(jnp.log2(longest / _LEAST_REACH)), 0)
    rounding = 64 * EPS * (jnp.abs(value) + dot(jnp.abs(z * scale), jnp.abs(z * scale)) + len(z))
    last = jnp.nan_to_num(2 * cuts + 40, nan=0, posinf=0)

    def trial(k: Array) -> Array:
        reach = longest * 0.5**k * unit
        return jnp.where(k <= cuts, jnp.clip(step, -reach, reach), step * 0.5 ** (k - cuts))

    def look(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        k, best, least = search
        fall, found = dot(slope, trial(k)), loss(z + trial(k))
        better = (fall < 0) & (found <= value + _ARMIJO * fall + rounding)
        better &= found < least - rounding
        # The first that is low enough can be far past the minimum, where the Hessian has collapsed.
        done = (~better & (best < last)) | (better & (found <= value + _AMPLE * fall + rounding))
        best, least = jnp.where(better, k, best), jnp.where(better, found, least)
        return jnp.where(done, last, k + 1), best, least

    unseen = jnp.zeros(()), last, jnp.full((), jnp.inf, float)
    best = lax.while_loop(lambda search: search[0] < last, look, unseen)[1]
    return jnp.where(best < last, trial(best), 0)
