"""Projections by KL onto flat submanifolds, and the natural gradient."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import as_float64, as_rows
from igeom.core.bases import basis_at
from igeom.core.calls import call, check_points
from igeom.core.conjugate import Conjugate
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.member import at_argument, at_gradient, locate
from igeom.core.metric import pullback_metric
from igeom.core.points import Mean, Natural, Point
from igeom.geometry.tensors import centred_member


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


def natural_gradient(family: Family, to_point: Callable[[Array], Point] | None = None) -> Any:
    """An optax transformation that multiplies gradients by the inverse of the Fisher metric.

    The parameters are a point, or a pytree in which only the points are affected. With
    `to_point`, they are an array of your own parameters, as in `pullback_metric`.
    """
    import optax

    check_points(family)

    def is_point(node: Any) -> bool:
        return isinstance(node, Point)

    def raised(gradient: Any, at: Any) -> Any:
        return (
            type(at)(call(_raise_index, family, at, gradient.value)) if is_point(at) else gradient
        )

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        if params is None:
            raise UsageError("natural_gradient needs the point: call update(grads, state, params).")
        if to_point is not None:
            metric = pullback_metric(family, to_point, params)
            return jnp.linalg.solve(metric, gradients[..., None])[..., 0], state
        if not any(map(is_point, jax.tree.leaves(params, is_leaf=is_point))):
            check_points(family, params)
        return jax.tree.map(raised, gradients, params, is_leaf=is_point), state

    return optax.GradientTransformation(lambda params: optax.EmptyState(), update)


def _raise_index(family: Family, p: Point, gradient: Array) -> tuple[Array, Array]:
    basis = basis_at(centred_member(family, p, order=2), type(p))
    return basis.out @ (gradient @ basis.out), basis.status


class _Slice(Family):
    """A potential along some directions from an origin."""

    base: Family
    origin: Array
    directions: Array

    def place(self, x: Array) -> Array:
        return self.origin + x @ self.directions

    def potential(self, x: Array) -> Array:
        return self.base.potential(self.place(x))

    @property
    def start(self) -> Array:
        return jnp.zeros(len(self.directions))

    @property
    def domain(self) -> Callable[[Array], Array]:
        return lambda x: self.base.contains(self.place(x))

    @property
    def written_by_user(self) -> bool:
        return self.base.written_by_user

    @property
    def keeps_digits(self) -> bool:
        return self.base.keeps_digits


def _project(family: Family, p: Point, matrix: Any, values: Any, fixed: type[Point]) -> Point:
    check_points(family, p)
    matrix = jnp.atleast_2d(as_float64(matrix, "matrix"))
    count = matrix.shape[-2]
    if not 0 < count <= family.dim:
        raise UsageError(f"The matrix needs 1 to {family.dim} rows, one for each constraint.")
    values = as_rows(jnp.atleast_1d(as_float64(values, "values")), (count,), "values")
    matrix = as_rows(matrix, (count, family.dim), "The matrix")
    return call(_projection, family, p, matrix, values, fixed=fixed)


def _projection(
    family: Family, p: Point, matrix: Array, values: Array, fixed: type[Point]
) -> tuple[Point, Array]:
    """Constraints on one kind of coordinates are met by moving the other kind along their rows."""
    member, matrix = locate(family, p), matrix.reshape(len(values), -1)

    def constrained(working: Array) -> Array:
        return matrix @ family.frame.to_shown(fixed, working).value

    zero = jnp.zeros_like(member.x)
    directions, target = jax.jacfwd(constrained)(zero), values - constrained(zero)
    moves_own = (fixed is Mean) != family.given_by_entropy
    base, origin = (family, member.x) if moves_own else (Conjugate(family), member.y)
    along = _Slice(base, origin, directions)
    solved = at_gradient(along, target)
    end = (at_argument if moves_own else at_gradient)(family, along.place(solved.x))
    point, status = end.point(type(p))
    met = require(solved.status == int(Status.OK), Status.CONSTRAINTS_UNMET)
    met = jnp.where(solved.status == int(Status.LOST_DIGITS), solved.status, met)
    return point, first_failure(
        member.status if moves_own else member.gradient_status(), met, status
    )
