"""Smooth autonomous ODEs, by diffrax's Dopri8, with each step's error in the caller's own norm."""

from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import jax.numpy as jnp
from jax import Array, lax

MAX_STEPS = 5000
_MARKS = [0, 0.3, 0.55, 0.8]
_FIRST_STEP, _LEAST_STEP = 0.25, 1e-13
_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.9, 0.2, 5


class Flight(NamedTuple):
    state: Array  # the last that was reached
    passed: Array  # for each of _MARKS, the last state at or before that time
    arrived: Array
    blocked: Array  # whether steps shrank to nothing, as they do at a singularity


class _Controller(diffrax.AbstractStepSizeController):
    """diffrax's own controllers weigh each entry by its size, and cannot be given a metric.

    Its state is `Flight.passed`, which spares diffrax's interpolation.
    """

    excess: Callable[[Array, Array], Array]
    longest_step: float

    def wrap(self, direction: Any) -> "_Controller":
        return self

    def init(self, terms: Any, t0: Any, t1: Any, start: Array, *_: Any) -> tuple[Any, Array]:  # type: ignore[override]
        return t0 + min(_FIRST_STEP, self.longest_step), jnp.stack([start] * len(_MARKS))

    def adapt_step_size(  # type: ignore[override]
        self,
        t0: Any,
        t1: Any,
        _: Any,
        state: Array,
        __: Any,
        error: Array,
        order: Any,
        passed: Array,
    ) -> tuple[Any, ...]:
        excess = lax.stop_gradient(jnp.nan_to_num(self.excess(state, error), nan=jnp.inf))
        change = jnp.clip(_SAFETY * excess ** (-1 / order), _MOST_SHRINKING, _MOST_GROWTH)
        step, time = (
            jnp.minimum((t1 - t0) * change, self.longest_step),
            jnp.where(excess <= 1, t1, t0),
        )
        results = diffrax.RESULTS
        going = (step > _LEAST_STEP) | (time == 1)
        result = results.where(going, results.successful, results.dt_min_reached)
        is_earlier = (excess <= 1) & (time <= jnp.array(_MARKS))
        passed = jnp.where(is_earlier[:, None, None], state, passed)
        return excess <= 1, time, time + step, False, passed, result


def integrate(
    slope: Callable[[Array], Array],
    excess: Callable[[Array, Array], Array],
    start: Array,
    longest_step: float,
) -> Flight:
    """From time 0 to 1. `excess(state, error)` is a step's error over the largest allowed."""
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(lambda time, state, _: slope(state)),
        diffrax.Dopri8(),
        t0=0.0,
        t1=1.0,
        dt0=None,
        y0=start,
        saveat=diffrax.SaveAt(t1=True, controller_state=True),
        stepsize_controller=_Controller(excess, longest_step),
        adjoint=diffrax.ForwardMode(),
        max_steps=MAX_STEPS,
        throw=False,
    )
    (end,), passed = solution.ys, solution.controller_state  # type: ignore[misc]
    arrived = solution.result == diffrax.RESULTS.successful
    return Flight(end, passed, arrived, solution.result == diffrax.RESULTS.dt_min_reached)
