"""How long the next step may be, judged by the steps before it.

A length that was chosen by the step's own noise would bias it. So each step measures two rates,
and those set the later ones. A path begins with short steps, while it learns them.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

# Each of these leaves a bias of about 1% in a variance.
_SPEED_ERROR = 0.01  # the relative change of a geodesic's speed over one step, which should be 0
_RELAXATION = 0.015  # a step's time, over that in which the drift relaxes
_VARIANCE = 0.01  # of one step's noise, along each direction

_MEMORY = 0.9  # the share of each rate that a step keeps from the earlier ones
_SURPRISE = 20  # one step counts as at most this many times too long, since a fold mimics that
_GROWTH = 3  # of the time, from one step to the next
_FIRST = 1 / 16  # the first step, as a share of an ordinary one
_FIRST_DRIFT = 1e-3  # and the farthest that it may drift
_SHORTEST = 1 / 64  # likewise, that the metric may ask for: a path would never reach some edges
_STILL = 1e-9  # a distance whose changes are rounding


class Pace(NamedTuple):
    """The first four are running means over the steps."""

    speed_errors: Array
    squares: Array  # of the lengths
    drift_changes: Array
    lengths: Array
    longest: Array  # the time of the next step
    farthest: Array  # that it may drift

    def after(self, time: Array, length: Array, speed_error: Array, change: Array) -> "Pace":
        """After a step that missed its speed by this much, and changed the drift by `change`."""
        time, length, speed_error, change = lax.stop_gradient((time, length, speed_error, change))
        error = jnp.fmin(speed_error / (length + _STILL), _SURPRISE * _SPEED_ERROR)
        change = jnp.fmin(change, length * _SURPRISE * _RELAXATION / time)
        pairs = zip(self[:4], (error, length**2, change, length), strict=True)
        means = [_MEMORY * old + (1 - _MEMORY) * new for old, new in pairs]
        return Pace(*means, self.longest, self.farthest)  # type: ignore[call-arg]

    def allowed(self, dt: Array, noise: Array, drift: Array, dim: int) -> tuple[Array, Array]:
        """The next step's time, for a drift of this speed; and whether the metric asks for less."""
        bending = self.speed_errors / (self.squares + _STILL**2)
        stiffness = self.drift_changes / (self.lengths + _STILL)
        square = _SPEED_ERROR / bending  # of the longest step
        by_metric, shortest = square / (dim * noise**2), _SHORTEST * ordinary(dt, noise)
        by_drift = jnp.minimum(jnp.sqrt(square), self.farthest) / drift
        time = jnp.minimum(jnp.maximum(by_metric, shortest), by_drift)
        time = jnp.minimum(jnp.minimum(time, _RELAXATION / stiffness), self.longest)
        return jnp.minimum(time, ordinary(dt, noise)), by_metric < shortest / 4

    def having_allowed(self, time: Array, noise: Array, drift: Array) -> "Pace":
        """Steps grow slowly, lest one leap into a steep potential that the last did not see."""
        reach = noise * jnp.sqrt(time) + drift * time
        return self._replace(longest=_GROWTH * time, farthest=_GROWTH * reach + _STILL)


def ordinary(dt: Array, noise: Array) -> Array:
    return dt / jnp.maximum(1, dt * noise**2 / _VARIANCE)


def first_pace(dt: Array, noise: Array, span: Array) -> Pace:
    """`span` is the time to the first point that is saved."""
    zero, time = jnp.zeros(()), _FIRST * jnp.minimum(ordinary(dt, noise), span)
    return lax.stop_gradient(Pace(zero, zero, zero, zero, time, zero + _FIRST_DRIFT))


def evenly(time: Array, dt: Array, remaining: Array) -> Array:
    """No longer than `time`, and a whole part of what remains.

    It takes few values, so that a small change of the start or the potential seldom changes it.
    """
    rung = lax.stop_gradient(dt * jnp.exp2(jnp.floor(3 * jnp.log2(time / dt) + 1e-9) / 3))
    return remaining / jnp.maximum(jnp.ceil(lax.stop_gradient(remaining) / rung * (1 - 1e-9)), 1)
