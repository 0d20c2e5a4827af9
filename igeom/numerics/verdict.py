"""Why a convex problem was not solved. That it has no solution is said only with evidence."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from igeom.numerics.convex import Miss, Outcome, Problem
from igeom.numerics.linalg import EPS, MAX_INFLATION, TINY, dot, irregular

HOPELESS_INFLATION = 0.01 / EPS  # a Newton step then keeps two digits
_COLLAPSED = 1e-6  # the curvature along a runaway path, as a share of that at its start
_BEYOND = 1e3  # a slope this many times the curvature is one that no further step can level
UNSTEADY = 0.05  # on the way to an edge, each step changes the Hessian by about its own size
_BLURRED = 1e-9  # in standard deviations: rounding of the target that can stop a solver
_IN_SIGHT = 10  # a residual from which a solver would soon arrive, if nothing stopped it
_WORSENED = 1e6  # a growth of the inflation that the statistics alone do not explain


class Origin(NamedTuple):
    """Where a solver set out."""

    x: Array
    scale: Array  # the square root of the Hessian's diagonal
    inflation: Array


class End(NamedTuple):
    """Where it gave up."""

    gradient: Array  # of f
    least_scale: Array  # the square root of the least entry on the Hessian's diagonal
    miss: Miss
    drift: Array  # of the Hessian, over the last full step that was tried
    refuted: Array  # there is evidence that no solution exists
    out_of_steps: Array


def diagnose(problem: Problem, origin: Origin, end: End, hopeless: Array) -> Array:
    """The Outcome of a solve that failed. A `hopeless` target was known to be out of reach."""
    miss = end.miss
    singular = ~(miss.inflation <= MAX_INFLATION)
    # Rounding moves a singular Hessian too, which is no sign of an edge if it was so all along.
    telling = ~singular | (miss.floor > UNSTEADY) | (miss.inflation > _WORSENED * origin.inflation)
    steady = (end.drift < UNSTEADY) & (miss.inflation < HOPELESS_INFLATION)
    vanished = end.least_scale <= TINY**0.5  # a variance fell below the range of float64
    blurred = (miss.floor > _BLURRED) & (miss.residual < _IN_SIGHT)
    verdicts = [
        (hopeless & borders(problem, end.gradient), Outcome.ON_EDGE),
        (hopeless | end.refuted, Outcome.NO_SOLUTION),
        (_is_barely_in_reach(problem), Outcome.ON_EDGE),
        (end.out_of_steps, Outcome.UNFINISHED),
        ((miss.acceptable | (vanished & (miss.residual < 1))) & ~steady & telling, Outcome.ON_EDGE),
        (miss.acceptable | singular | blurred, Outcome.ILL_CONDITIONED),
    ]
    outcome = jnp.array(int(Outcome.STALLED))
    for holds, verdict in reversed(verdicts):
        outcome = jnp.where(holds, int(verdict), outcome)
    return outcome


def separates(
    problem: Problem, origin: Origin, x: Array, gradient: Array, curvature: Array, did: Array
) -> Array:
    """True if the way from the origin to x separates the target from every gradient of f.

    Along that way the gradient has stopped changing, and still falls short of the target. If it
    `did` so at an earlier point it need only fall short, since far out a Hessian is all rounding.
    """
    way = x - origin.x
    rounding = 8 * EPS * (jnp.abs(problem.target) + jnp.abs(gradient))
    shortfall = dot(way, problem.target - gradient) - dot(jnp.abs(way), rounding)
    underflow = jnp.sum((way * TINY**0.5) ** 2)
    collapsed = curvature <= _COLLAPSED * jnp.sum((way * origin.scale) ** 2)
    levelled = collapsed & (shortfall > _BEYOND * (jnp.abs(curvature) + underflow))
    return levelled | (did & (shortfall > 0))


def _is_barely_in_reach(problem: Problem) -> Array:
    """True if a few roundings of the target take it where there is known to be no solution."""
    rounding = 4 * EPS * problem.target * irregular(len(problem.target))
    return ~(
        problem.reaches(problem.target + rounding) & problem.reaches(problem.target - rounding)
    )


def borders(problem: Problem, gradient: Array) -> Array:
    """True if a few roundings towards a gradient that f does have bring the target in reach."""
    inward = gradient - problem.target
    share = 16 * EPS * jnp.nanmax(jnp.abs(problem.target / inward))
    return problem.reaches(problem.target + jnp.clip(share, 1e-290, 1e-12) * inward)
