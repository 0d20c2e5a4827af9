"""An axis of a cubature that is cut at a formula's knots, and measured from them.

From each knot, and each finite end, an *arm* reaches halfway to the next. Along it the distance is
scale * exp(sinh v) from a sharp knot, and scale * expm1(sinh v) from a centre. So a peak is as easy
wherever it lies and however narrow it is, and a kink is never inside a box. Arm number j has the
stretch of the axis's own coordinate around j * _PERIOD. As in axes.py, a function is continued by a
`shift` where float64 cannot place a node.
"""

from collections.abc import Callable
from math import inf, isfinite

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.axes import REACH, Axis, Place
from igeom.numerics.knots import Knots

_PERIOD = 32.0
_FARTHEST = 138.0  # the log of a distance over its scale, at which evaluation stops
_NEAREST = 2.0**-40  # likewise beside a knot, whose place is known less well than an end's
_LARGEST = 1e150  # a distance whose square float64 holds
_LAST_DIGITS = 2.0**-50
_DISTANCES = np.exp(1.5 * np.sinh(np.linspace(-5.7, 5.7, 65)))  # at which a scale is sought


class ArmAxis(Axis):
    """Arrays have an entry for each arm. `last` is the logs of its least and most distance."""

    anchor: Array
    direction: Array  # 1 or -1
    length: Array  # 0 for an arm that is not in use
    sharp: Array
    scale: Array

    def arm(self, low: Array, high: Array) -> Array:
        return jnp.round((low + high) / (2 * _PERIOD)).astype(int)

    def is_end(self, v: Array) -> Array:
        return jnp.abs(v - _PERIOD * jnp.round(v / _PERIOD)) == REACH

    def place(self, low: Array, high: Array, s: Array) -> Place:
        j = self.arm(low, high)
        anchor, direction, sharp, scale = (
            field[j] for field in (self.anchor, self.direction, self.sharp, self.scale)
        )
        v = (low - _PERIOD * j) + (high - low) * s
        u, stagger = jnp.sinh(v), self.stagger(s)
        nearest = self.last[0, j] + stagger
        held = jnp.clip(u, jnp.where(sharp, nearest, jnp.exp(nearest)), self.last[1, j] - stagger)
        distance = scale * jnp.where(sharp, jnp.exp(held), jnp.expm1(held))
        x = lax.optimization_barrier(anchor + direction * distance)
        gap = direction * (x - anchor)  # exact, so the shift also undoes the rounding of x
        by_logs = gap * (jnp.log(distance / gap) + (u - held))
        shift = jnp.where(sharp, by_logs, (distance - gap) + (distance + scale) * (u - held))
        log_slope = jnp.log(scale * jnp.cosh(v) * (high - low)) + u
        return Place(x, jnp.where(gap > 0, direction * shift, 0), log_slope)

    def stretches(self, cuts: np.ndarray) -> tuple[Array, Array]:
        """Those between the `cuts` of v, on each arm. Many are empty."""
        ratio = self.length / self.scale
        end = jnp.arcsinh(jnp.where(self.sharp, jnp.log(ratio), jnp.log1p(ratio)))
        begin = jnp.where(self.sharp & (self.length > 0), -REACH, 0)
        end = jnp.where(self.length > 0, jnp.minimum(end, REACH), 0)
        v = jnp.clip(cuts, begin[:, None], end[:, None]) + _PERIOD * np.arange(len(end))[:, None]
        return v[:, :-1].ravel(), v[:, 1:].ravel()

    def follow(self, arm: Array, x: Array, displacements: Array) -> tuple[Array, Array]:
        """How far x moves with its knot, and the factor by which its arm is stretched.

        The far end of an arm stays where it is, so no knot disturbs another's nodes.
        """
        moved = jnp.pad(jnp.repeat(displacements, 2), (1, 1))[arm]
        yielded = moved / jnp.where(self.length[arm] > 0, self.length[arm], inf)
        return moved - yielded * jnp.abs(x - self.anchor[arm]), 1 - self.direction[arm] * yielded


def arms_from(axis: Axis, knots: Knots, log_density: Callable[[Array], Array]) -> ArmAxis:
    """The arms in order: from the lower end, to each side of each knot, and from the upper end."""
    used = jnp.isfinite(knots.x)
    places = jnp.concatenate([jnp.array([axis.lower]), jnp.where(used, knots.x, axis.upper)])
    gaps = jnp.diff(places, append=axis.upper)  # after the lower end, and after each knot
    halves = jnp.where(jnp.append(True, used), gaps, 0) / 2
    sides = jnp.where(used[:, None], jnp.stack([halves[:-1], halves[1:]], axis=1), 0)
    ends = axis.lower, axis.upper

    def with_ends(first: Array | float, inner: Array, last: Array | float) -> Array:
        return jnp.concatenate([jnp.atleast_1d(first), inner.ravel(), jnp.atleast_1d(last)])

    lower, upper = (end if isfinite(end) else 0.0 for end in ends)
    anchor = with_ends(lower, jnp.repeat(jnp.where(used, knots.x, 0), 2), upper)
    direction = np.resize([1.0, -1.0], len(anchor))
    first, last = (
        halves[0] if isfinite(ends[0]) else 0.0,
        halves[used.sum()] if isfinite(ends[1]) else 0.0,
    )
    length = with_ends(first, sides, last)
    sharp = with_ends(True, jnp.repeat(knots.sharp, 2), True)

    # The scale is the distance that holds the most mass for its logarithm.
    least = _LAST_DIGITS * jnp.abs(anchor)
    distances = jnp.clip(_DISTANCES, least[:, None], jnp.where(length > 0, length, 1)[:, None])
    x = anchor[:, None] + direction[:, None] * distances
    levels = jax.vmap(log_density)(x.ravel()).reshape(x.shape) + jnp.log(distances)
    levels = jnp.where(jnp.isfinite(levels), levels, -inf)
    best = jnp.where(levels.max(axis=1) > -inf, levels.argmax(axis=1), len(_DISTANCES) // 2)
    scale = distances[np.arange(len(anchor)), best]

    nearest = with_ends(np.exp(-_FARTHEST), jnp.full(len(anchor) - 2, _NEAREST), np.exp(-_FARTHEST))
    nearest = jnp.log(jnp.minimum(jnp.maximum(nearest, least / scale), length / scale / 16))
    farthest = jnp.minimum(_FARTHEST, jnp.log(_LARGEST / scale))
    limits = jnp.stack([nearest, jnp.where(length < inf, inf, farthest)])
    return ArmAxis(*ends, axis.size, limits, anchor, jnp.asarray(direction), length, sharp, scale)
