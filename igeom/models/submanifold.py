"""A submanifold of a family or a model, or of independent copies of one."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import common_shape
from igeom.core.batches import WithReport, nan_unless_ok, rows_of
from igeom.core.calls import check_points
from igeom.core.centring import centred
from igeom.core.connections import with_slopes
from igeom.core.domains import read_domain, read_start
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.frames import working_point
from igeom.core.functions import capture
from igeom.core.manifold import Manifold, Predicate
from igeom.core.member import at_argument, at_gradient
from igeom.core.mending import mended
from igeom.core.model import Model, StatisticalModel
from igeom.core.points import Parameters, Point
from igeom.core.rounding import PRECISION, reruns, scatter, within
from igeom.geometry.divergences import renyi_kernel
from igeom.inference import distribution
from igeom.models.metric import Given
from igeom.numerics import programs
from igeom.numerics.batching import map_rows
from igeom.numerics.linalg import factor, matmul

_FLAT = 1e-10  # the error allowed in an Efron's curvature that is near 0
_OUTSIDE = int(Status.OUTSIDE_DOMAIN)  # of a u whose point is not finite
_ODE_SOLVERS = {"diffeqsolve", "_odeint_wrapper"}
_ROUNDED = (
    " Or to_point has rounded onto an edge, as a probability does near 1: then give the point in "
    "natural parameters, such as the log-odds."
)


class _Tangents(NamedTuple):
    """At one point of the base, in its own coordinates."""

    x: Array
    vectors: Array  # one in each row
    lowered: Array  # the metric times each; NaN outside the base


class Submanifold(Given):
    """u gives a point of `base` for each of `parts`, and the metrics of those add."""

    base: Manifold
    to_points: Callable[[Array], Array]
    kind: type[Point] = eqx.field(static=True)
    parts: tuple[int, ...] = eqx.field(static=True)
    least_links: ClassVar[int] = 64

    @property
    def searches(self) -> bool:
        return self.base.searches

    def points(self, u: Array) -> Point:
        values = mended(self.to_points, u)
        return self.kind(jnp.broadcast_to(values, (*self.parts, values.shape[-1])))

    def each(self, function: Callable[..., Any], *arrays: Any) -> Any:
        """function(base, *rows), for arrays that begin with the axes of the parts."""
        if not (settings := self.base.batch_shape):
            one, size = lambda *rows: function(self.base, *rows), self.base.row_size()
            return map_rows(one, arrays, self.parts, size)
        bases = rows_of(self.base, len(settings)).broadcast(self.parts)
        size = jax.tree.map(lambda a: a[(0,) * len(self.parts)], bases).row_size()
        return map_rows(function, (bases, *arrays), self.parts, size)

    def tangents(self, u: Array) -> _Tangents:
        """Those of the parameters, for each part along one first axis."""
        points, slopes = with_slopes(self.points, u)
        return self._flat(self.each(_tangents, points, slopes.value.mT))

    def _flat(self, arrays: Any) -> Any:
        count, axes = math.prod(self.parts), len(self.parts)
        return jax.tree.map(lambda a: a.reshape(count, *a.shape[axes:]), arrays)

    def information(self, u: Array, weights: Array) -> Array:
        _, vectors, lowered = self.tangents(u)
        vectors = vectors * jnp.broadcast_to(weights, self.parts).reshape(-1, 1, 1)
        g = matmul(vectors.swapaxes(0, 1).reshape(len(u), -1), lowered.mT.reshape(-1, len(u)))
        return (g + g.T) / 2

    def metric(self, x: Array) -> Array:
        return self.information(x, jnp.ones(()))

    def examine(self, u: Array, order: int) -> tuple[Model, Array]:
        def status_of(base: Any, point: Point) -> Array:
            base = centred(base, point)
            working, given = working_point(base.frame, point)
            x, status = base.place(working)
            if isinstance(base, Model):
                status = base.examine(x, order)[1]
            return first_failure(base.health(), jnp.where(given > 0, _OUTSIDE, status))

        statuses = self.each(status_of, jax.lax.stop_gradient(self.points(u)))
        return self, first_failure(super().examine(u, order)[1], statuses.max())

    def explain(self, status: Status) -> str:
        may_be_rounding = status in (Status.OUTSIDE_DOMAIN, Status.NO_ESTIMATE)
        return super().explain(status) + _ROUNDED * may_be_rounding

    def __repr__(self) -> str:
        count = f", for {math.prod(self.parts)} observations" * bool(self.parts)
        return f"<model of dimension {self.dim} within {self.base!r}{count}>"


def _own_coordinates(base: Any, working: Point) -> tuple[Array, Array]:
    """And a Status, with no measure of rounding."""
    if type(working) is base.own_kind:
        return working.value, jnp.array(int(Status.OK))
    if base.hints.guess_is_exact:
        return base.hints.guess(working.value), jnp.array(int(Status.OK))
    member = at_gradient(base, working.value, measure=False)
    return member.x, member.status


def _tangents(base: Any, point: Point, vectors: Array) -> _Tangents:
    base = centred(base, point)
    working = working_point(base.frame, point)[0]
    x, status = _own_coordinates(base, working)
    inside, g = base.connection(0).metric_at(x)
    vectors = jax.vmap(lambda v: base.frame.tangent_to_working(type(point), v))(vectors)
    poison = nan_unless_ok(first_failure(status, require(inside, Status.OUTSIDE_DOMAIN)))
    if type(working) is base.own_kind:
        return _Tangents(x, vectors, poison * matmul(vectors, g))
    return _Tangents(x, matmul(vectors, factor(g).inverse()), poison * vectors)


class Curved(Submanifold, StatisticalModel):
    """A submanifold of distributions. An observation has a part for each point."""

    def skewness(self, u: Array) -> Array:
        x, vectors, _ = self.tangents(u)
        T = self._flat(self.each(lambda base, x: base.skewness(x), x.reshape(*self.parts, -1)))
        once = jnp.einsum("nijk,nck->nijc", T, vectors)
        return jax.lax.map(
            lambda T: jnp.einsum("nai,nij,nbj->ab", vectors, T, vectors), jnp.moveaxis(once, -1, 0)
        )

    def entropy(self, u: Array) -> Array:
        def of_part(base: Any, point: Point) -> Array:
            base = centred(base, point)
            x, status = _own_coordinates(base, working_point(base.frame, point)[0])
            if isinstance(base, Model):
                return base.entropy(x)  # type: ignore[attr-defined]
            return at_argument(base, x, measure=False).entropy()[0] * nan_unless_ok(status)

        return self.each(of_part, self.points(u)).sum()

    def statistical_curvature(self, u: Array) -> tuple[Array, Array]:
        if not isinstance(self.base, Family):
            raise UsageError("Efron's curvature of a curved model needs an exponential family.")
        value = self._efron(u)
        error = scatter(value, reruns(self, self._efron, u))
        return value, within(self, error, PRECISION * value + _FLAT)

    def _efron(self, u: Array) -> Array:
        """The squared size of the part of theta's second derivatives that leaves the model."""

        def theta(base: Any, point: Point) -> Array:
            base = centred(base, point)
            x, _ = _own_coordinates(base, working_point(base.frame, point)[0])
            _, y, g = base.derivatives(x)
            metric = factor(jax.lax.stop_gradient(g))
            if base.given_by_entropy:
                return metric.whitener @ y
            return metric.whitener @ (metric.matrix @ x)

        def white(u: Array) -> Array:
            """All the natural parameters, in a basis that is orthonormal where it is taken."""
            return self.each(theta, self.points(u)).ravel()

        first, second = with_slopes(jax.jacfwd(white), u)
        whitener = factor(first.T @ first).whitener
        first = first @ whitener.T
        second = jnp.einsum("nij,ai,bj->nab", second, whitener, whitener)
        normal = second - jnp.tensordot(first, jnp.tensordot(first, second, (0, 0)), 1)
        return jnp.sum(normal**2)

    def renyi(self, u: Array, other: Array, order: Array) -> tuple[Array, Array]:
        kernel, ends = renyi_kernel(self.base), (self.points(u), self.points(other))
        values, statuses = self.each(lambda base, p, q: kernel(base, p, q, order), *ends)
        # The points are rounded, which matters if they are very near.
        copies = reruns(self, lambda: self.points(other).value - self.points(u).value)
        moved = jnp.moveaxis(copies - (ends[1].value - ends[0].value), 0, -2)
        _, vectors, lowered = self._flat(
            self.each(_tangents, *jax.lax.stop_gradient((ends[0], moved)))
        )
        blur, value = jnp.sum(vectors * lowered) / len(copies), values.sum()
        kept = within(
            self, jnp.sqrt(2 * order * blur * jax.lax.stop_gradient(value)), PRECISION * value
        )
        statuses = jnp.where(statuses == int(Status.NOT_FINITE), _OUTSIDE, statuses)
        return value, first_failure(statuses.max(), kept)

    @property
    def event_shape(self) -> tuple[int, ...] | None:
        base: Any = self.base
        known = base.observations if isinstance(base, Family) else base
        return (
            None if known is None or known.event_shape is None else self.parts + known.event_shape
        )

    @property
    def parts_shape(self) -> tuple[int, ...]:
        return self.parts

    def normalised(self, u: Array) -> tuple[Any, Array]:
        found, statuses = self.each(distribution.normalised, self.points(u))
        statuses = jnp.where(statuses == int(Status.NOT_FINITE), _OUTSIDE, statuses)
        return found, first_failure(self.place(Parameters(u))[1], statuses.max())

    def log_prob(self, normalised: Any, observation: Array) -> tuple[WithReport, Array]:
        return self.each(distribution.log_density, normalised, observation)

    def draw(self, key: Array, u: Array, count: int) -> tuple[Array, Array]:
        def of_part(base: Manifold, point: Point, key: Array) -> tuple[Array, Array]:
            return distribution.draw(base, point, key, count)

        draws, statuses = self.each(of_part, self.points(u), jax.random.split(key, self.parts))
        status = first_failure(self.place(Parameters(u))[1], statuses.max())
        return jnp.moveaxis(draws, len(self.parts), 0), status

    @property
    def draws_differentiate(self) -> bool:
        return distribution.observed(self.base).draws_differentiate


class _Coordinates(eqx.Module):
    to_point: Callable[[Array], Point]

    def __call__(self, u: Array) -> Array:
        return self.to_point(u).value


def curved(
    family: Manifold,
    to_point: Callable[[Array], Point],
    start: Any,
    domain: Predicate | None = None,
) -> Model:
    """The submanifold of `family`, or of a model, that `to_point` traces out.

    Args:
        to_point: a JAX function from one vector u to a point. A batch of points stands for
            independent observations, one from each, as in a regression.
        start: a u inside the domain. A fit begins there.
        domain: a `Box`, or a predicate on u. Without one, it is wherever the points are members.
    """
    check_points(family)
    start, kinds = read_start(start), []

    def checked(u: Array) -> Point:
        check_points(family, point := to_point(u))
        kinds.append(type(point))
        return point

    capture(_Coordinates(checked) if callable(to_point) else to_point, "to_point", start)
    function, shape = capture(_Coordinates(to_point), "to_point", start)
    called = map(programs.callee_name, programs.every_equation(function.program.jaxpr))
    if not _ODE_SOLVERS.isdisjoint(called):
        raise UsageError(
            "to_point calls diffrax or odeint. igeom reruns it with other rounding errors, which "
            "their control of steps cannot take. Take fixed Runge-Kutta steps in jax.lax.scan, as "
            "docs/models.md shows."
        )
    if shape[-1] != family.dim:
        raise UsageError(
            f"The {family.noun} has dimension {family.dim}, so to_point must give points of shape "
            f"(..., {family.dim}), but it gives shape {shape}. For one point for each observation, "
            "add a last axis with [:, None]."
        )
    parts = common_shape("the points and the settings", shape[:-1], family.batch_shape)
    model = Curved if isinstance(family, Family | StatisticalModel) else Submanifold
    return model(start, read_domain(domain, start), family, function, kinds[0], parts)
