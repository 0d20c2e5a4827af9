"""The least value of half a mean squared distance, by BFGS in the metric that measures it.

optimistix's BFGS works in fixed coordinates, and stops on the value. On 200 means of eight normals
it took 8 times as long, and 9% of its answers were over 1e-8 away.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.batching import select
from igeom.numerics.linalg import EPS, dot

_SMALL = 1e-17  # a squared slope, against the value, that places the minimum to 1e-8 of the spread
_NOTHING = 1e-28  # a squared slope that is all rounding
_COARSEST = 1e-6  # the most that the rounding of x, far from 0, may add to a slope
_VALUE_ROUNDING = 1e-9  # a step that adds less than this share to the value is no worse
_LONGEST_STEP = 0.5  # coordinates are no longer nearly straight beyond this distance
_LOCAL_STEP = 0.1  # nor, beyond this squared one, are the slopes at its ends comparable
_LEAST_STEP = 1e-6  # as a share of the full one
_MOST_TRIALS = 300
_MOST_DOUBTS = 8  # trials whose values could not be trusted


class Evaluation(NamedTuple):
    value: Array
    gradient: Array
    whitener: Array  # its rows are an orthonormal basis
    trusted: Array  # an untrusted value may guide the search, but cannot end it
    report: Any  # floats that the caller wants to have from the minimum


class _Descent(NamedTuple):
    x: Array
    at_x: Evaluation
    slope: Array  # in the orthonormal basis at x
    inverse: Array  # BFGS's estimate of the inverse Hessian, in that basis
    step_size: Array
    trials: Array
    doubts: Array

    @property
    def converged(self) -> Array:
        last_digits = EPS * jnp.sum(jnp.abs(self.x / jnp.diagonal(self.at_x.whitener)))
        floor = _NOTHING + jnp.minimum(last_digits, _COARSEST) ** 2
        return dot(self.slope, self.slope) <= _SMALL * self.at_x.value + floor


def minimise(evaluate: Callable[[Array], Evaluation], start: Array) -> tuple[Array, Array, Any]:
    """The minimum, which differentiates implicitly; whether it was found; and the report there."""
    eye = jnp.eye(len(start))

    def advance(state: _Descent) -> _Descent:
        step = -state.step_size * jnp.nan_to_num(state.inverse @ state.slope)
        x = state.x + step @ state.at_x.whitener
        at_x = evaluate(x)
        slope = at_x.whitener @ at_x.gradient
        change = slope - state.slope
        project = eye - jnp.outer(step, change) / dot(step, change)
        learnt = project @ state.inverse @ project.T + jnp.outer(step, step) / dot(step, change)
        inverse = jnp.where((dot(step, change) > 0) & (dot(step, step) < _LOCAL_STEP), learnt, eye)
        step_size = jnp.minimum(1, _LONGEST_STEP / jnp.linalg.norm(inverse @ slope))
        counts = state.trials + 1, state.doubts + (jnp.isfinite(at_x.value) & ~at_x.trusted)
        moved = _Descent(x, at_x, slope, inverse, step_size, *counts)
        held = _Descent(
            state.x, state.at_x, state.slope, state.inverse, state.step_size / 3, *counts
        )
        better = at_x.value <= state.at_x.value * (1 + _VALUE_ROUNDING)
        return select(better | (state.trials == 0), moved, held)

    def going(state: _Descent) -> Array:
        hopeful = (state.trials < _MOST_TRIALS) & (state.doubts < _MOST_DOUBTS)
        return ~state.converged & hopeful & (state.step_size > _LEAST_STEP)

    def descend(_: Callable[[Array], Array], start: Array) -> tuple[Array, Any]:
        blank = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), jax.eval_shape(evaluate, start))
        unknown, zero = jnp.full_like(start, jnp.nan), jnp.array(0)
        end = lax.while_loop(
            going, advance, _Descent(start, blank, unknown, eye, jnp.ones(()), zero, zero)
        )
        return end.x, ((end.converged & end.at_x.trusted).astype(float), end.at_x.report)

    def solve_tangent(times: Callable[[Array], Array], vector: Array) -> Array:
        return jnp.linalg.solve(jax.vmap(times)(eye).T, vector)

    x, (found, report) = lax.custom_root(
        lambda x: evaluate(x).gradient,
        lax.stop_gradient(start),
        descend,
        solve_tangent,
        has_aux=True,
    )
    return x, found > 0, report
