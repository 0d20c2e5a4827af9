"""The covariance of the statistics, and the Fisher metric."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import as_float64
from igeom.core.calls import call, check_points
from igeom.core.centring import centred
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.member import locate
from igeom.core.points import Mean, Point
from igeom.core.rounding import PRECISION, scatter, within
from igeom.numerics.linalg import EPS, irregular


def covariance(family: Family, p: Point) -> Array:
    """The covariance of the statistics, C = Hess psi, whichever coordinates `p` is in."""
    check_points(family, p)
    return call(_covariance, family, p)


def metric(family: Family, p: Point) -> Array:
    """The Fisher metric in the coordinates of `p`.

    That is the covariance for Natural and Lagrange, and its inverse, -Hess H, for Mean.
    """
    check_points(family, p)
    return call(_precision if isinstance(p, Mean) else _covariance, family, p)


def pullback_metric(family: Family, to_point: Callable[[Array], Point], x: Any) -> Array:
    """The Fisher metric in your own parameters x, of shape (..., k): J^T g J.

    `to_point` maps one vector of k parameters to a point, and J is its Jacobian.
    """
    x = jnp.atleast_1d(as_float64(x, "x"))

    def with_jacobian(x: Array) -> tuple[Point, Array]:
        jacobian, point = jax.jacfwd(lambda x: (to_point(x),) * 2, has_aux=True)(x)
        check_points(family, point)
        if point.value.ndim != 1:
            raise UsageError(f"to_point must give one point, not shape {point.value.shape}.")
        return point, jacobian.value.ravel()

    for _ in x.shape[:-1]:
        with_jacobian = jax.vmap(with_jacobian)
    return call(_pullback, family, *with_jacobian(x))


def _covariance(family: Family, p: Point) -> tuple[Array, Array]:
    return locate(family, p, order=2).covariance()


def _precision(family: Family, p: Point) -> tuple[Array, Array]:
    return locate(family, p, order=2).precision()


def _pullback(family: Family, p: Point, jacobian: Array) -> tuple[Array, Array]:
    family, kind = centred(family, p), type(p)
    member, inverted = locate(family, p, order=2), not family.is_own(p)
    hessian, changes, status = member.judged_hessian(to_invert=inverted)
    g = hessian.inverse() if inverted else hessian.matrix

    columns = jacobian.reshape(family.dim, -1).T
    to_working = jax.vmap(lambda column: family.frame.tangent_to_working(kind, column))
    tangents, blur = to_working(columns), to_working(EPS * columns * irregular(family.dim))
    pulled = tangents @ g @ tangents.T
    squares = jnp.diagonal(pulled)
    sizes = jnp.abs(tangents)
    rounding = jnp.sum((EPS * sizes + jnp.abs(blur)) @ jnp.abs(g) * sizes, axis=1)
    if changes is not None:
        own = tangents @ g if inverted else tangents
        error = scatter(jnp.zeros(()), jnp.einsum("ai,kij,aj->ka", own, changes, own))
        status = first_failure(status, within(family, error, PRECISION * squares))
    precise = require(jnp.all(rounding <= PRECISION * squares), Status.IMPRECISE)
    return (pulled + pulled.T) / 2, first_failure(status, precise)
