"""A convex problem whose solution has a formula. It faces the solvers' test with no Hessian.

The formula's own derivative is the inverse of the Hessian, so products with it cost no more than
the formula does.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.convex import MAX_DRIFT, Attempt, Outcome, Problem
from igeom.numerics.linalg import EPS, dot, irregular
from igeom.numerics.verdict import UNSTEADY, borders

_MOST_DRIFT = 3 * MAX_DRIFT  # since the probes move each entry by several times its true rounding
_NUDGE = 4  # in roundings of the target: enough to reach other floats


def by_formula(
    problem: Problem,
    formula: Callable[[Array], Array],
    interior: Array,
    hopeless: Array,
    fallback: Array | None,
) -> Attempt:
    """`formula(target)` must leave the domain where there is no solution. `interior` is inside."""
    target = lax.stop_gradient(problem.target)

    def square(place: Array, vector: Array) -> Array:
        """The squared length of a change of the target, in the inverse Hessian's norm."""
        return dot(vector, jax.jvp(formula, (place,), (vector,))[1])

    def drift_along(direction: Array) -> Array:
        rounding = _NUDGE * EPS * direction * target
        here, there = square(target, rounding), square(target + rounding, rounding)
        return jnp.where(here == there, 0, jnp.abs(there / here - 1) / _NUDGE)

    def reaches(target: Array) -> Array:
        return problem.reaches(target) & problem.defined(formula(target))

    # A sum of the entries feels the first rounding most, and a difference the second.
    directions = jnp.asarray(np.stack([np.ones(len(target)), irregular(len(target))]))
    drift = jax.vmap(drift_along)(directions).max()
    outside, gradient = hopeless | ~reaches(target), jax.grad(problem.f)
    on_border = borders(problem._replace(reaches=reaches), gradient(interior))
    outcome = jnp.select(
        [outside & ~on_border, outside | ~(drift < UNSTEADY), drift > _MOST_DRIFT],
        [int(Outcome.NO_SOLUTION), int(Outcome.ON_EDGE), int(Outcome.ILL_CONDITIONED)],
        int(Outcome.SOLVED),
    )
    residual = jnp.sqrt(jnp.abs(square(target, target - gradient(formula(target)))))
    if fallback is None:
        x = formula(problem.target)
    else:  # a target that failed is replaced before it is differentiated, or its NaN would spread
        solved = outcome == int(Outcome.SOLVED)
        x = formula(jnp.where(solved, problem.target, lax.stop_gradient(gradient(interior))))
        x = jnp.where(solved, x, lax.stop_gradient(fallback))
    return Attempt(x, lax.stop_gradient(residual), jnp.array(0), outcome)
