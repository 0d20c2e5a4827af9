"""Legendre inversion: the x at which a family's potential has a given gradient."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.numerics.convex import Outcome, Problem
from igeom.numerics.inversion import invert_gradient
from igeom.numerics.linalg import Factor, factor


def hessian_of(family: Family, x: Array) -> Factor:
    return factor(family.derivatives(x)[2])


def invert(
    family: Family,
    y: Array,
    solver: Any,
    max_steps: int | None,
    start: Array | None,
    fallback: Array | None,
) -> tuple[Array, Array, Array, Array]:
    """x, the residual, the number of steps and a Status. See `member.at_gradient`."""
    possible = require(jnp.all(jnp.isfinite(y)) & family.reaches(y), Status.UNREACHABLE)
    if start is None:
        guess = family.guess(jax.lax.stop_gradient(y))
        start = jnp.where(family.contains(guess), guess, family.start)
    hopeless = first_failure(family.health(), possible) != int(Status.OK)

    lowest = jax.lax.stop_gradient(family.least_entropy()) - 1e-3
    problem = Problem(family.potential, family.derivatives, family.contains, y, lowest)
    solver = family.solver if solver is None else solver
    x, residual, steps, outcome = invert_gradient(
        problem, start, hopeless, solver, max_steps, fallback
    )
    status = first_failure(
        possible,
        require(outcome != int(Outcome.NO_SOLUTION), Status.UNREACHABLE),
        require(outcome != int(Outcome.UNFINISHED), Status.NOT_CONVERGED),
    )
    return x, residual, steps, status
