"""Legendre inversion: the x at which a family's potential has a given gradient."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.domains import Box
from igeom.core.errors import Status
from igeom.core.hessian import HessianManifold
from igeom.numerics.convex import Curvature, Outcome, Problem
from igeom.numerics.formulas import by_formula
from igeom.numerics.inversion import invert_gradient
from igeom.numerics.linalg import Factor, Matrix, Root, factor
from igeom.numerics.walls import Walls, faces, none_yet

_LARGEST = 1e150  # past this a target's square overflows, which can look like an edge
_MARGIN = 1e-3  # in nats: how far the objective must pass the least entropy to prove anything


def hessian_of(family: HessianManifold, x: Array) -> Factor:
    matrix = family.derivatives(x)[2]
    if (rooted := family.root_derivatives(x)) is None:
        return factor(matrix)
    # The matrix is kept as it is, since the derivatives of a singular one's root are not finite.
    return Root(rooted[2]).factor()._replace(matrix=matrix)


def walls_of(family: HessianManifold) -> Walls | None:
    """The known walls at which the family may not be steep.

    A barrier costs time, so igeom's own distributions are taken to be steep unless they give walls.
    """
    if (walls := family.hints.walls()) is not None:
        return walls
    steep = not family.written_by_user and family.observations is not None
    if not steep and isinstance(box := family.domain, Box):
        return faces(*jnp.broadcast_arrays(box.lower, box.upper, family.start)[:2])
    return None


def invert(
    family: HessianManifold,
    y: Array,
    solver: Any,
    max_steps: int | None,
    start: Array | None,
    fallback: Array | None,
) -> tuple[Array, Array, Array, Array]:
    """x, the residual, the number of steps and a Status. See `member.at_gradient`."""
    possible = jnp.all(jnp.isfinite(y)) & family.hints.reaches(y)
    hopeless = ~possible | (family.health() != int(Status.OK))
    solver = family.hints.solver if solver is None else solver
    problem = _problem(family, y, by_newton=solver is None)
    if solver is None and family.hints.guess_is_exact and not family.written_by_user:
        found = by_formula(problem, family.hints.guess, family.start, hopeless, fallback)
    else:
        if start is None:
            guess = family.hints.guess(jax.lax.stop_gradient(y))
            start = jnp.where(family.contains(guess), guess, family.start)
        found = invert_gradient(problem, start, hopeless, solver, max_steps, fallback)
    x, residual, steps, outcome = found
    statuses = {
        Outcome.SOLVED: Status.OK,
        Outcome.NO_SOLUTION: Status.UNREACHABLE,
        Outcome.UNFINISHED: Status.STALLED if max_steps is None else Status.NOT_CONVERGED,
        Outcome.ON_EDGE: Status.ON_EDGE,
        Outcome.ILL_CONDITIONED: Status.ILL_CONDITIONED,
        Outcome.STALLED: Status.STALLED,
    }
    status = jnp.array([int(statuses[each]) for each in Outcome])[outcome]
    overflowed = (status == int(Status.ON_EDGE)) & (jnp.max(jnp.abs(y)) > _LARGEST)
    return x, residual, steps, jnp.where(overflowed, int(Status.STALLED), status)


def _problem(family: HessianManifold, y: Array, by_newton: bool) -> Problem:
    walls = walls_of(family) if by_newton else None
    if unknown := by_newton and walls is None and family.written_by_user:
        walls = none_yet(len(y))
    return Problem(
        family.potential,
        partial(_expand, family),
        family.contains,
        y,
        lowest=jax.lax.stop_gradient(family.hints.least_entropy()) - _MARGIN,
        reaches=family.hints.reaches,
        walls=jax.lax.stop_gradient(walls),
        walls_unknown=unknown,
        by_root=jax.eval_shape(lambda: family.root_derivatives(family.start)) is not None,
    )


def _expand(family: HessianManifold, x: Array) -> tuple[Array, Array, Curvature]:
    if (rooted := family.root_derivatives(x)) is not None:
        return rooted[0], rooted[1], Root(rooted[2])
    value, gradient, hessian = family.derivatives(x)
    return value, gradient, Matrix(hessian)
