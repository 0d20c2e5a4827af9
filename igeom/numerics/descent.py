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
from igeom.numerics.implicit import as_root
from igeom.numerics.linalg import EPS, dot, matmul, matvec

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
    trusted: Array  # an untrusted value may guide the search, but cannot end it
    whitener: Array  # its rows are an orthonormal basis
    report: Any  # arrays that the caller wants to have from the minimum


class _Descent(NamedTuple):
    x: Array
    at_x: Evaluation  # without its report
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


def minimise(
    evaluate: Callable[[Array], Evaluation], start: Array, on_host: bool = False
) -> tuple[Array, Array, Any]:
    """The minimum, which differentiates implicitly; whether it was found; and the report there.

    `on_host` runs the loop in Python, for an `evaluate` that has compiled code of its own.
    """

    def advance(carry: tuple[_Descent, Any]) -> tuple[_Descent, Any]:
        (state, report), x = carry, _trial(carry[0])
        at_x = evaluate(x) if on_host else lax.stop_gradient(evaluate(x))
        state, moved = _after_trial(state, x, at_x._replace(report=None))
        if on_host:
            return state, at_x.report if moved else report
        return state, select(moved, at_x.report, report)

    if on_host:
        end, report = advance((_at_rest(start), None))
        while _is_going(end):
            end, report = advance((end, report))
        return end.x, _has_arrived(end), report
    shapes = jax.eval_shape(evaluate, start).report
    first = _at_rest(start), jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), shapes)
    end, report = lax.while_loop(
        lambda carry: _is_going(carry[0]), advance, lax.stop_gradient(first)
    )
    return as_root(lambda x: evaluate(x).gradient, end.x), _has_arrived(end), report


@jax.jit
def _at_rest(start: Array) -> _Descent:
    """With a step of 0, so that the first trial is the start."""
    eye, unknown, zero = jnp.eye(len(start)), jnp.full_like(start, jnp.nan), jnp.zeros((), int)
    blank = Evaluation(jnp.zeros(()), unknown, jnp.array(False), eye, None)
    return _Descent(start, blank, unknown, eye, jnp.ones(()), zero, zero)


def _step(state: _Descent) -> Array:
    return -state.step_size * jnp.nan_to_num(matvec(state.inverse, state.slope))


@jax.jit
def _trial(state: _Descent) -> Array:
    return state.x + _step(state) @ state.at_x.whitener


@jax.jit
def _after_trial(state: _Descent, x: Array, at_x: Evaluation) -> tuple[_Descent, Array]:
    """The next state, and whether it has moved to x."""
    step, slope, eye = _step(state), matvec(at_x.whitener, at_x.gradient), jnp.eye(len(x))
    change = slope - state.slope
    project = eye - jnp.outer(step, change) / dot(step, change)
    learnt = matmul(matmul(project, state.inverse), project.T) + jnp.outer(step, step) / dot(
        step, change
    )
    inverse = jnp.where((dot(step, change) > 0) & (dot(step, step) < _LOCAL_STEP), learnt, eye)
    step_size = jnp.minimum(1, _LONGEST_STEP / jnp.linalg.norm(matvec(inverse, slope)))
    counts = state.trials + 1, state.doubts + (jnp.isfinite(at_x.value) & ~at_x.trusted)
    moved = _Descent(x, at_x, slope, inverse, step_size, *counts)
    held = _Descent(state.x, state.at_x, state.slope, state.inverse, state.step_size / 3, *counts)
    better = (at_x.value <= state.at_x.value * (1 + _VALUE_ROUNDING)) | (state.trials == 0)
    return select(better, moved, held), better


@jax.jit
def _is_going(state: _Descent) -> Array:
    hopeful = (state.trials < _MOST_TRIALS) & (state.doubts < _MOST_DOUBTS)
    return ~state.converged & hopeful & (state.step_size > _LEAST_STEP)


@jax.jit
def _has_arrived(state: _Descent) -> Array:
    return state.converged & state.at_x.trusted
