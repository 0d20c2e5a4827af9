"""One member of a family, located in both coordinates, and all that follows from the potential."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.legendre import hessian_of, invert
from igeom.core.points import Mean, Natural, Point
from igeom.numerics.linalg import EPS, MAX_INFLATION, Factor, dot

PRECISION = 1e-6  # a result that rounding could move by more than this, relatively, is refused


class Member(NamedTuple):
    """The potential's argument x and its gradient y. Methods give a result and its Status."""

    family: Family
    local: Family  # the same near x, and perhaps cheaper
    x: Array
    y: Array
    status: Array
    residual: Array
    steps: Array

    @property
    def theta(self) -> Array:
        return self.y if self.family.given_by_entropy else self.x

    @property
    def mean(self) -> Array:
        return self.x if self.family.given_by_entropy else self.y

    def point(self, kind: type[Point]) -> tuple[Point, Array]:
        working = self.mean if kind is Mean else self.theta
        return self.family.frame.to_shown(kind, working), self.status

    def log_partition(self, given: Point | None = None) -> tuple[Array, Array]:
        """With redundant statistics psi depends on the point as `given`, not only on the member."""
        psi, status = self._conjugate() if self.family.given_by_entropy else self._potential()
        frame = self.family.frame
        if given is None or isinstance(given, Mean):
            given = frame.to_shown(Natural, self.theta)
        theta = given.value if isinstance(given, Natural) else -given.value
        return psi + jnp.sum(theta * frame.offset), status

    def entropy(self) -> tuple[Array, Array]:
        negative, status = self._potential() if self.family.given_by_entropy else self._conjugate()
        return -negative, status

    def covariance(self) -> tuple[Array, Array]:
        working, status = self.working_metric(of_means=False)
        return self.family.frame.moment_to_shown(working), status

    def precision(self) -> tuple[Array, Array]:
        """The inverse of the covariance, which is the metric in mean coordinates."""
        working, status = self.working_metric(of_means=True)
        return self.family.frame.precision_to_shown(working), status

    def working_metric(self, of_means: bool) -> tuple[Array, Array]:
        """The metric in the working means or natural parameters: the Hessian or its inverse."""
        hessian = self.hessian()
        status = first_failure(self.status, require(~hessian.indefinite, Status.NOT_CONVEX))
        if of_means == self.family.given_by_entropy:
            return hessian.matrix, status
        invertible = require(hessian.inflation <= MAX_INFLATION, Status.SINGULAR)
        return hessian.inverse(), first_failure(status, invertible)

    def hessian(self) -> Factor:
        return hessian_of(self.local, self.x)

    def _potential(self) -> tuple[Array, Array]:
        return self.local.potential(self.x), self.status

    def _conjugate(self) -> tuple[Array, Array]:
        """Legendre's transform of the potential, x . y - f(x)."""
        value = dot(self.x, self.y) - self.local.potential(self.x)
        rounding = EPS * dot(jnp.abs(self.x), jnp.abs(self.y))
        precise = require(rounding <= PRECISION * (1 + jnp.abs(value)), Status.IMPRECISE)
        return value, first_failure(self.status, precise)


def locate(
    family: Family, point: Point, solver: Any = None, max_steps: int | None = None
) -> Member:
    """The member at one point, solving for it unless it is in the family's own coordinates."""
    working = family.frame.to_working(point)
    if family.is_own(point):
        member = at_argument(family, working)
    else:
        member = at_gradient(family, working, solver, max_steps)
    finite = require(jnp.all(jnp.isfinite(point.value)), Status.NOT_FINITE)
    related = jnp.all(family.frame.violations(point.value) == 0) | (not isinstance(point, Mean))
    status = first_failure(finite, require(related, Status.UNREACHABLE), member.status)
    return member._replace(status=status)


def at_theta(family: Family, theta: Array) -> Member:
    return (at_gradient if family.given_by_entropy else at_argument)(family, theta)


def at_mean(family: Family, mean: Array) -> Member:
    return (at_argument if family.given_by_entropy else at_gradient)(family, mean)


def at_argument(family: Family, x: Array) -> Member:
    local, status = family.near(x)
    y = jax.grad(local.potential)(x)
    return Member(family, local, x, y, status, jnp.zeros(()), jnp.array(0))


def at_gradient(
    family: Family,
    y: Array,
    solver: Any = None,
    max_steps: int | None = None,
    start: Array | None = None,
    fallback: Array | None = None,
) -> Member:
    """Legendre inversion: the member whose potential has the gradient y.

    The search begins at the family's guess, or at `start`. If it fails, x is `fallback`, where
    one is given, so that derivatives stay finite.
    """
    x, residual, steps, status = invert(family, y, solver, max_steps, start, fallback)
    local, found = family.near(x)
    return Member(family, local, x, y, first_failure(status, found), residual, steps)
