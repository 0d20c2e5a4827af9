"""One member of a family, located in both coordinates, and all that follows from the potential."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.branches import in_start_branch
from igeom.core.errors import Status, first_failure, require
from igeom.core.frames import working_point
from igeom.core.hessian import HessianManifold
from igeom.core.legendre import hessian_of, invert
from igeom.core.noisy_solves import judge_solve
from igeom.core.points import Mean, Natural, Point, working_kind
from igeom.core.rounding import (
    FLOOR,
    PRECISION,
    guard_derivatives,
    hessian_operator,
    keeps_derivative,
    scatter,
    within,
)
from igeom.numerics import noise
from igeom.numerics.linalg import EPS, MAX_INFLATION, Factor, dot, matmul

_NATS = 1e-9  # the error allowed in a log-partition or an entropy that is near 0


class Member(NamedTuple):
    """The potential's argument x and its gradient y. Methods give a result and its Status.

    If the member is `measured`, they check the result against reruns of the family's formula.
    """

    family: HessianManifold
    local: HessianManifold  # the same near x, and perhaps cheaper
    x: Array
    y: Array
    status: Array
    residual: Array
    steps: Array
    # For each rerun, how its noise would move an x that was solved for. None if not measured.
    shifts: Array | None = None
    solved: bool = False

    @property
    def measured(self) -> bool:
        return self.shifts is not None

    @property
    def theta(self) -> Array:
        return self.y if self.family.given_by_entropy else self.x

    @property
    def mean(self) -> Array:
        return self.x if self.family.given_by_entropy else self.y

    def reruns(self, function: Callable[[Array], Any], ties: bool = True) -> Any:
        """function(x) with noise, along a first axis. The member must be measured."""
        assert self.shifts is not None
        return noise.reruns(function, each=self.x + self.shifts, ties=ties)

    def point(self, kind: type[Point]) -> tuple[Point, Array]:
        is_own = working_kind(kind) is self.family.own_kind
        shown = self.family.frame.to_shown(kind, self.x if is_own else self.y)
        return shown, self.status if is_own else self.gradient_status()

    def gradient_status(self) -> Array:
        """That of the member, and of the digits in y."""
        if self.solved or not self.measured:
            return self.status
        error = scatter(self.y, self.reruns(jax.grad(self.local.potential)))
        allowed = PRECISION * jnp.abs(self.y) + FLOOR * hessian_operator(self.local, self.x).scale
        return first_failure(self.status, within(self.family, error, allowed))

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
        inverted = of_means != self.family.given_by_entropy
        hessian, changes, status = self.judged_hessian(to_invert=inverted)
        if not inverted:
            return hessian.matrix, status
        g = hessian.inverse()
        if changes is not None:
            changes = jax.vmap(lambda change: matmul(matmul(g, change), g))(changes)
            status = first_failure(status, self._entries_kept(g, changes))
        return g, status

    def hessian(self) -> Factor:
        return hessian_of(self.local, self.x)

    def judged_hessian(
        self, to_invert: bool, copies: Array | None = None
    ) -> tuple[Factor, Array | None, Array]:
        """The Hessian, how each rerun changes it if there are any, and its Status.

        `copies` are those reruns, if a higher derivative has given them already.
        """
        hessian, changes, status = self.hessian(), None, self.status
        if self.measured:
            if copies is None:
                copies = self.reruns(lambda x: self.local.derivatives(x)[2])
            changes = copies - hessian.matrix
            status = first_failure(status, self._entries_kept(hessian.matrix, changes))
        convex = require(~hessian.indefinite, Status.NOT_CONVEX)
        regular = require((hessian.inflation <= MAX_INFLATION) | (not to_invert), Status.SINGULAR)
        return hessian, changes, first_failure(status, convex, regular)

    def _entries_kept(self, g: Array, changes: Array) -> Array:
        scale = jnp.sqrt(jnp.abs(jnp.diagonal(g)))
        error = scatter(jnp.zeros(()), changes)
        return within(self.family, error, PRECISION * jnp.outer(scale, scale))

    def _potential(self) -> tuple[Array, Array]:
        value = self.local.potential(self.x)
        if not self.measured:
            return value, self.status
        return value, self._in_nats(value, self.reruns(self.local.potential, ties=False))

    def _conjugate(self) -> tuple[Array, Array]:
        """Legendre's transform of the potential, x . y - f(x)."""
        f = self.local.potential

        def transform(x: Array) -> Array:
            return dot(x, self.y if self.solved else jax.grad(f)(x)) - f(x)

        value = dot(self.x, self.y) - f(self.x)
        rounding = EPS * dot(jnp.abs(self.x), jnp.abs(self.y))
        precise = require(rounding <= PRECISION * jnp.abs(value) + _NATS, Status.IMPRECISE)
        status = self.status
        if self.measured:
            status = self._in_nats(value, self.reruns(transform, ties=not self.solved))
        return value, first_failure(status, precise)

    def _in_nats(self, value: Array, copies: Array) -> Array:
        allowed = PRECISION * jnp.abs(value) + _NATS
        return first_failure(self.status, within(self.family, scatter(value, copies), allowed))


def locate(
    family: HessianManifold,
    point: Point,
    solver: Any = None,
    max_steps: int | None = None,
    *,
    order: int = 1,
) -> Member:
    """The member at one point, solving for it unless it is in the family's own coordinates.

    `order` is that of the highest derivative of the potential in the caller's result.
    """
    working, given = working_point(family.frame, point)
    if type(working) is family.own_kind:
        member = at_argument(family, working.value)
    else:
        member = at_gradient(family, working.value, solver, max_steps)
    status = first_failure(given, member.status)
    if not (member.measured and family.written_by_user):
        return member._replace(status=status)
    x = guard_derivatives(keeps_derivative, max(order, member.solved), member.local, member.x)
    y = member.y if member.solved else jax.grad(member.local.potential)(x)
    return member._replace(x=x, y=y, status=status)


def at_theta(family: HessianManifold, theta: Array, *, measure: bool = True) -> Member:
    place = at_gradient if family.given_by_entropy else at_argument
    return place(family, theta, measure=measure)


def at_mean(family: HessianManifold, mean: Array, *, measure: bool = True) -> Member:
    place = at_argument if family.given_by_entropy else at_gradient
    return place(family, mean, measure=measure)


def at_argument(family: HessianManifold, x: Array, *, measure: bool = True) -> Member:
    """The member at x. Inside a solver's loop, do not `measure` its rounding."""
    local, status = family.near(x)
    y = jax.grad(local.potential)(x)
    member = Member(family, local, x, y, status, jnp.zeros(()), jnp.array(0))
    return _measured(member) if measure else member


def at_gradient(
    family: HessianManifold,
    y: Array,
    solver: Any = None,
    max_steps: int | None = None,
    start: Array | None = None,
    fallback: Array | None = None,
    *,
    measure: bool = True,
) -> Member:
    """Legendre inversion: the member whose potential has the gradient y.

    The search begins at the family's guess, or at `start`. If it fails, x is `fallback`, where
    one is given, so that derivatives stay finite.
    """
    x, residual, steps, status = invert(family, y, solver, max_steps, start, fallback)
    local, found = family.near(x)
    member = Member(family, local, x, y, first_failure(status, found), residual, steps, solved=True)
    if not measure:
        return member
    member = _measured(member)
    if not (member.measured and family.written_by_user):
        return member
    dense = solver is None and not family.is_matrix_free
    shifts, status = judge_solve(family, local, x, y, member.status, dense)
    return member._replace(shifts=shifts, status=status)


def _measured(member: Member) -> Member:
    family = member.family
    if family.keeps_digits:
        return member
    status = first_failure(member.status, in_start_branch(family, member.x))
    return member._replace(status=status, shifts=jnp.zeros((noise.RERUNS, len(member.x))))
