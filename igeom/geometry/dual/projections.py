"""Projections by KL onto flat submanifolds."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import as_float64, with_shape
from igeom.core.batches import Rows
from igeom.core.calls import call, check_family_points
from igeom.core.conjugate import Conjugate
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.member import at_argument, at_gradient, locate
from igeom.core.points import Mean, Natural, Point


def e_projection(family: Family, p: Point, matrix: Any, values: Any) -> Point:
    """The q with matrix @ mean(q) = values that minimises KL(q || p): the least update of p.

    For every r that meets the constraints, KL(r || p) = KL(r || q) + KL(q || p).
    """
    return _project(family, p, matrix, values, Mean)


def m_projection(family: Family, p: Point, matrix: Any, values: Any) -> Point:
    """The q with matrix @ theta(q) = values that minimises KL(p || q): the best fit to p.

    For every r that meets the constraints, KL(p || r) = KL(p || q) + KL(q || r).
    """
    return _project(family, p, matrix, values, Natural)


class _Slice(Family):
    """A potential along some directions from an origin."""

    base: Family
    origin: Array
    directions: Array

    def embedded(self, x: Array) -> Array:
        return self.origin + x @ self.directions

    def potential(self, x: Array) -> Array:
        return self.base.potential(self.embedded(x))

    @property
    def start(self) -> Array:
        return jnp.zeros(len(self.directions))

    @property
    def domain(self) -> Callable[[Array], Array]:
        return lambda x: self.base.contains(self.embedded(x))

    @property
    def written_by_user(self) -> bool:
        return self.base.written_by_user

    @property
    def keeps_digits(self) -> bool:
        return self.base.keeps_digits


def _project(family: Family, p: Point, matrix: Any, values: Any, fixed: type[Point]) -> Point:
    check_family_points(family, p)
    matrix = jnp.atleast_2d(as_float64(matrix, "matrix"))
    count = matrix.shape[-2]
    if not 0 < count <= family.dim:
        raise UsageError(f"The matrix needs 1 to {family.dim} rows, one for each constraint.")
    values = with_shape(jnp.atleast_1d(as_float64(values, "values")), (count,), "values")
    matrix = with_shape(matrix, (count, family.dim), "The matrix")
    return call(_projection, family, p, Rows(matrix, 2), Rows(values, 1), fixed=fixed)


def _projection(
    family: Family, p: Point, matrix: Array, values: Array, fixed: type[Point]
) -> tuple[Point, Array]:
    """Constraints on one kind of coordinates are met by moving the other kind along their rows."""
    member = locate(family, p)

    def constrained(working: Array) -> Array:
        return matrix @ family.frame.to_shown(fixed, working).value

    zero = jnp.zeros_like(member.x)
    directions, target = jax.jacfwd(constrained)(zero), values - constrained(zero)
    moves_own = (fixed is Mean) != family.given_by_entropy
    base, origin = (family, member.x) if moves_own else (Conjugate(family), member.y)
    along = _Slice(base, origin, directions)
    solved = at_gradient(along, target)
    end = (at_argument if moves_own else at_gradient)(family, along.embedded(solved.x))
    point, status = end.point(type(p))
    met = require(solved.status == int(Status.OK), Status.CONSTRAINTS_UNMET)
    met = jnp.where(solved.status == int(Status.LOST_DIGITS), solved.status, met)
    return point, first_failure(
        member.status if moves_own else member.gradient_status(), met, status
    )
