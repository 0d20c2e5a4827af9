"""The problem grad f(x) = target for a convex f, and the one test of whether x solves it."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.linalg import (
    EPS,
    MAX_INFLATION,
    Factor,
    Operator,
    dot,
    factor,
    irregular,
    operator,
)

GOAL = 1e-12  # the residual at which solvers stop early
TOLERANCE = 1e-7  # the largest residual accepted, once a solver can do no better
MAX_DRIFT = 1e-6  # the largest relative uncertainty accepted in the Hessian


class Outcome(IntEnum):
    SOLVED = 0
    NO_SOLUTION = 1  # none exists, or float64 cannot tell the target from one that has none
    UNFINISHED = 2


class Attempt(NamedTuple):
    """A solver's answer. One that passes the test also gets the step that the test computed."""

    x: Array
    residual: Array
    steps: Array
    outcome: Array


class Problem(NamedTuple):
    """Minimise f(x) - x . target over the open convex set where `inside` holds."""

    f: Callable[[Array], Array]
    inside: Callable[[Array], Array]
    target: Array

    def objective(self, x: Array) -> Array:
        return self.f(x) - dot(x, self.target)

    def factored_at(self, x: Array) -> tuple[Array, Factor]:
        """The gradient of f and its Hessian."""
        gradient, hessian = gradient_and_hessian(self.f, x)
        return gradient, factor(hessian)

    def operator_at(self, x: Array) -> tuple[Array, Operator]:
        """The gradient of f and products with its Hessian, which is never formed."""
        gradient, times = jax.linearize(jax.grad(self.f), x)
        return gradient, operator(times, len(x))


def gradient_and_hessian(f: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    hessian, gradient = jax.jacfwd(lambda x: (jax.grad(f)(x),) * 2, has_aux=True)(x)
    return gradient, (hessian + hessian.T) / 2


class Miss(NamedTuple):
    """How far a point is from solving the problem, in the norm of the Hessian there."""

    step: Array  # Newton's step
    residual: Array  # its length; for a log-partition, the error of the mean in standard deviations
    wobble: Array  # how far rounding alone could move the solution
    floor: Array  # the residual that rounding alone could cause

    @property
    def acceptable(self) -> Array:
        return self.residual <= TOLERANCE + 8 * self.floor

    def settled(self, previous_residual: Array) -> Array:
        """True when further steps would gain nothing."""
        stalled = self.acceptable & (self.residual >= previous_residual)
        return stalled | (self.residual <= GOAL + self.floor)


def measure(problem: Problem, x: Array, gradient: Array, hessian: Factor | Operator) -> Miss:
    error = problem.target - gradient
    step = hessian.solve(error)
    # A gradient of exactly zero may be all that is left of a cancellation, so it is not trusted.
    rounding = EPS * jnp.abs(problem.target) + jnp.where(gradient == 0, GOAL * hessian.scale, 0)
    worst_signs = jnp.sign(hessian.solve(rounding * irregular(len(x))))
    wobble = hessian.solve(rounding * worst_signs)
    floor = _root_dot(wobble, rounding * worst_signs) + EPS * dot(jnp.abs(x), hessian.scale)
    return Miss(step, _root_dot(step, error), wobble + EPS * x * irregular(len(x)), floor)


def is_solution(problem: Problem, x: Array, miss: Miss, hessian: Factor | Operator) -> Array:
    """The test that every solver's answer must pass. No linear change of x affects it.

    A small residual is not enough. With the target on the edge of the gradient's range, x runs off
    to infinity while the Hessian and the residual fade together. So the Hessian must also hold
    still over all that remains uncertain in x, which is Kantorovich's condition for a root nearby.
    """
    agree = jnp.where(dot(miss.step, hessian.times(miss.wobble)) < 0, -1, 1)
    moved = x + miss.step + agree * miss.wobble
    if isinstance(hessian, Factor):
        moved_times = gradient_and_hessian(problem.f, moved)[1].__matmul__
    else:
        moved_times = jax.linearize(jax.grad(problem.f), moved)[1]

    # Power iteration for the largest relative change of the Hessian.
    def amplify(vector: Array, _: None) -> tuple[Array, Array]:
        change = moved_times(vector) - hessian.times(vector)
        image = hessian.solve(change)
        drift = _root_dot(image, change)
        return image / jnp.where(drift > 0, drift, 1), drift

    probe = irregular(len(x)) * hessian.scale
    weakest = hessian.solve(probe)
    inflation = dot(weakest, probe) / len(x)
    _, drifts = lax.scan(amplify, weakest / _root_dot(weakest, probe), length=2, unroll=True)
    steady = (drifts[-1] <= MAX_DRIFT) & (inflation <= MAX_INFLATION) & problem.inside(moved)
    return miss.acceptable & steady


def _root_dot(a: Array, b: Array) -> Array:
    return jnp.sqrt(jnp.abs(dot(a, b)))
