"""Smooth autonomous ODEs, by Gragg, Bulirsch and Stoer's extrapolation, in the caller's norm."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.batching import select

MAX_STEPS = 3000
_MARKS = np.array([0, 0.3, 0.55, 0.8])
_SUBSTEPS = np.array([2, 4, 6, 8, 10])


def _extrapolation(counts: np.ndarray) -> np.ndarray:
    return np.array([np.prod([n**2 / (n**2 - m**2) for m in counts if m != n]) for n in counts])


_BEST = _extrapolation(_SUBSTEPS)
_WEIGHTS = np.array([_BEST, _BEST - np.r_[0, _extrapolation(_SUBSTEPS[1:])]])


class Flight(NamedTuple):
    state: Array
    time: Array  # 1 if the end was reached
    step: Array
    attempts: Array
    passed: Array  # for each of _MARKS, the last state at or before that time

    @property
    def blocked(self) -> Array:
        """True if steps shrank to nothing, as they do at a singularity."""
        return (self.time < 1) & ~(self.step > 1e-13)


def integrate(
    slope: Callable[[Array], Array],
    excess: Callable[[Array, Array], Array],
    start: Array,
    longest_step: float,
) -> Flight:
    """From time 0 to 1. `excess(state, error)` is a step's error over the largest allowed."""

    def attempt(flight: Flight) -> Flight:
        state, step = (
            flight.state,
            jnp.minimum(jnp.minimum(flight.step, longest_step), 1 - flight.time),
        )

        def midpoint_rule(_: None, count: Any) -> tuple[None, Array]:
            def leap(i: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
                span = jnp.where(i == 0, 1, 2) * step / count
                return pair[1], pair[0] + span * slope(state + pair[1])

            return None, lax.fori_loop(0, count, leap, (jnp.zeros_like(state),) * 2)[1]

        change, error = jnp.tensordot(_WEIGHTS, lax.scan(midpoint_rule, None, _SUBSTEPS)[1], 1)
        ratio = lax.stop_gradient(jnp.nan_to_num(excess(state + change, error), nan=jnp.inf))
        time = jnp.where(step == 1 - flight.time, 1, flight.time + step)
        state, time = select(ratio <= 1, (state + change, time), (state, flight.time))
        return Flight(
            state,
            time,
            step * jnp.clip(0.8 * ratio ** (-1 / 9), 0.2, 3),
            flight.attempts + 1,
            jnp.where(
                jnp.expand_dims(time <= _MARKS, range(1, state.ndim + 1)), state, flight.passed
            ),
        )

    def flying(flight: Flight) -> Array:
        return (flight.time < 1) & ~flight.blocked & (flight.attempts < MAX_STEPS)

    passed = jnp.broadcast_to(start, _MARKS.shape + start.shape)
    return lax.while_loop(
        flying, attempt, Flight(start, jnp.zeros(()), jnp.ones(()) / 4, jnp.array(0), passed)
    )
