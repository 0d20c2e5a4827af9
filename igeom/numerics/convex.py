"""The problem grad f(x) = target for a convex f, and the one test of whether x solves it."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from igeom.numerics.linalg import EPS, MAX_INFLATION, Factor, Matrix, Root, dot, irregular
from igeom.numerics.operators import Operator
from igeom.numerics.walls import Walls

TOLERANCE = 1e-7  # the largest residual accepted; a last Newton step then squares it
MAX_DRIFT = 1e-6  # the largest relative uncertainty accepted in the Hessian

Derivatives = tuple[Array, Array, Array]  # a value, its gradient and its Hessian
Curvature = Matrix | Root


class Outcome(IntEnum):
    SOLVED = 0
    NO_SOLUTION = 1  # there is evidence that none exists
    UNFINISHED = 2  # the steps ran out
    ON_EDGE = 3  # float64 cannot tell the target from the edge of the gradient's range
    ILL_CONDITIONED = 4  # rounding leaves the solution, if there is one, undetermined
    STALLED = 5


class Attempt(NamedTuple):
    """A solver's answer. One that passes the test also gets the step that the test computed."""

    x: Array
    residual: Array
    steps: Array
    outcome: Array


class Problem(NamedTuple):
    """Minimise f(x) - x . target over the open convex set where `inside` holds."""

    f: Callable[[Array], Array]
    expand: Callable[[Array], tuple[Array, Array, Curvature]]  # f, its gradient and its Hessian
    inside: Callable[[Array], Array]
    target: Array
    lowest: Array  # an objective below this proves that there is no solution
    reaches: Callable[[Array], Array]  # False for a target that is known to have no solution
    walls: Walls | None  # of the domain, if f may fail to be steep
    walls_unknown: bool  # they are to be found as the solver meets them
    by_root: bool  # `expand` gives a Root

    def defined(self, x: Array) -> Array:
        return self.inside(x) & jnp.isfinite(self.f(x))


def derivatives(f: Callable[[Array], Array], x: Array) -> Derivatives:
    def gradient_of(x: Array) -> tuple[Array, tuple[Array, Array]]:
        value, gradient = jax.value_and_grad(f)(x)
        return gradient, (value, gradient)

    hessian, (value, gradient) = jax.jacfwd(gradient_of, has_aux=True)(x)
    return value, gradient, (hessian + hessian.T) / 2


class Miss(NamedTuple):
    """How far a point is from solving the problem, in the norm of the Hessian there."""

    step: Array  # Newton's step
    wobble: Array  # how far rounding alone could move the solution
    residual: Array  # the step's length: for a log-partition, the error of the mean in sd
    floor: Array  # the residual that rounding alone could cause
    inflation: Array  # how much the Hessian's inverse magnifies rounding

    @property
    def acceptable(self) -> Array:
        return self.residual <= TOLERANCE + 8 * self.floor


def measure(problem: Problem, x: Array, gradient: Array, hessian: Factor | Operator) -> Miss:
    # A gradient of exactly zero may be all that is left of a cancellation, so it is not trusted.
    rounding = EPS * jnp.abs(problem.target) + jnp.where(gradient == 0, 1e-12 * hessian.scale, 0)
    (step, wobble), (residual, floor), inflation = hessian.respond(
        problem.target - gradient, rounding
    )
    floor += EPS * dot(jnp.abs(x), hessian.scale)
    return Miss(step, wobble + EPS * x * irregular(len(x)), residual, floor, inflation)


def is_solution(miss: Miss, drift: Array) -> Array:
    """The test that every solver's answer must pass. No linear change of x affects it.

    A small residual is not enough. With the target on the edge of the gradient's range, x runs off
    to infinity while the Hessian and the residual fade together. So the Hessian must also hold
    still, which is Kantorovich's condition for a root nearby: `drift` is its relative change over
    a step and a wobble.
    """
    return miss.acceptable & (drift <= MAX_DRIFT) & (miss.inflation <= MAX_INFLATION)
