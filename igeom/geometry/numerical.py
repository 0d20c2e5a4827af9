"""Spaces that are solved for, from a family's potential. A place is the family's own coordinate."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.legendre import hessian_of
from igeom.core.member import at_argument, at_gradient, at_mean, at_theta
from igeom.core.points import Mean, Point
from igeom.core.spaces import Length, Link, Space
from igeom.geometry.connecting import (
    Connection,
    connect,
    judge,
    pairs_at_once,
    shortest,
)
from igeom.geometry.shooting import own_share, shoot
from igeom.numerics.batching import map_rows
from igeom.numerics.descent import Evaluation, minimise
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.linalg import EPS, Factor, matvec, root

_SOLVE_ROUNDING = 16 * EPS  # of coordinates that were solved for, and of their target


class Curved(Space):
    """Any family under any alpha-connection: chains between two ends, and shots from one."""

    family: Family
    alpha: float = eqx.field(static=True, default=0.0)

    @property
    def size(self) -> int:
        return len(self.family.start)

    @property
    def own(self) -> float:
        return own_share(self.family, self.alpha)

    def is_own(self, kind: type[Point]) -> bool:
        return (kind is Mean) == self.family.given_by_entropy

    def place(self, p: Point) -> tuple[Array, Array]:
        member = (at_mean if isinstance(p, Mean) else at_theta)(self.family, p.value)
        return member.x, member.status

    def working(self, kind: type[Point], place: Array) -> tuple[Array, Array]:
        member = at_argument(self.family, place)
        return (place if self.is_own(kind) else member.y), member.point(kind)[1]

    def velocity_of(self, kind: type[Point], place: Array, working: Array, vector: Array) -> Array:
        return vector if self.is_own(kind) else self.metric(place).solve(vector)

    def vector_of(self, kind: type[Point], place: Array, velocity: Array) -> Array:
        return velocity if self.is_own(kind) else matvec(self.metric(place).matrix, velocity)

    def metric(self, place: Array) -> Factor:
        return hessian_of(self.family.near(place)[0], place)

    def ends(self, p: Point, q: Point) -> tuple[Array, Array]:
        """Both places, with one solver where the points are of a kind."""
        if type(p) is type(q):
            ends, statuses = jax.vmap(self.place)(type(p)([p.value, q.value]))
            return ends, first_failure(*statuses)
        (start, first), (end, second) = self.place(p), self.place(q)
        return jnp.stack([start, end]), first_failure(first, second)

    def length(self, p: Point, q: Point) -> Length:
        ends, status = self.ends(p, q)
        solved = [not self.is_own(type(end)) for end in (p, q)]
        if (closed := self.family.distance(*ends)) is not None:
            found = Length(closed, status, jnp.full(self.size, jnp.nan))
        else:
            found = self.solved_length(ends, status, any(solved))
        if all(solved):
            found = found._replace(
                value=self._by_duals(found.value, ends, q.value - p.value, p.value)
            )
        return found

    def solved_length(self, ends: Array, status: Array, solved: bool) -> Length:
        found = shortest(self.family, ends, (status == int(Status.OK)).astype(float))
        return _length_of(found, first_failure(status, judge(self.family, found, False, solved)))

    def _by_duals(self, length: Array, ends: Array, step: Array, y: Array) -> Array:
        """Solving rounds the chord between very near members, but their duals still hold it.

        The trapezoid rule in the duals is taken where it is within that rounding of `length`.
        """
        metrics = jax.vmap(self.metric)(ends)
        near = root(jnp.sum(matvec(metrics.whitener, step) ** 2) / 2)
        sizes = jnp.sum(jnp.abs(ends) * metrics.scale) + jnp.sum(jnp.abs(metrics.whitener * y))
        return jnp.where(jnp.abs(near - length) <= _SOLVE_ROUNDING * sizes, near, length)

    def link(self, p: Point, q: Point) -> Link:
        ends, status = self.ends(p, q)
        solved = not (self.is_own(type(p)) and self.is_own(type(q)))
        return self.solved_link(ends, status, solved)

    def solved_link(self, ends: Array, status: Array, solved: bool, steer: bool = True) -> Link:
        own = jnp.asarray(self.own, float) if self.alpha else None
        wanted = (status == int(Status.OK)).astype(float)
        found = by_forward_mode(partial(connect, steer), self.family, own, ends, wanted)
        length = _length_of(found, first_failure(status, judge(self.family, found, steer, solved)))
        return Link(length, length.value * found.length_error, ends, found.velocities)

    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        end, _, status = shoot(self.family, self.own, place, velocity[None])
        return end, status

    def carry(self, link: Link, vector: Array) -> tuple[Array, Array]:
        """A basis from each end is carried to the middle, where the two are compared."""

        def to_middle(x: Array, velocity: Array) -> tuple[Factor, Array, Array]:
            metric = self.metric(x)
            vectors = jnp.vstack([velocity, metric.whitener])
            _, carried, status = shoot(self.family, self.own, x, vectors)
            return metric, carried[1:], status

        inwards = link.velocities * jnp.array([[0.5], [-0.5]])
        metrics, carried, statuses = jax.vmap(to_middle)(link.ends, inwards)
        in_middle = (metrics.whitener[0] @ (metrics.matrix[0] @ vector)) @ carried[0]
        at_end = jnp.linalg.solve(carried[1].T, in_middle) @ metrics.whitener[1]
        return at_end, first_failure(link.length.status, *statuses)

    def places(self, points: Point) -> tuple[Array, Array]:
        places, statuses = map_rows(self.place, (points,), points.value.shape[:1], self.size**2)
        return places, statuses.max()

    def mean(self, points: Point, shares: Array) -> tuple[Array, Array]:
        family, (places, located) = self.family, self.places(points)
        each = partial(
            map_rows, shape=shares.shape, row_size=self.size**2, most=pairs_at_once(self.size)
        )

        def evaluate(x: Array) -> Evaluation:
            wanted = (family.contains(x) & (located == int(Status.OK))).astype(float)

            def to(place: Array, share: Array) -> Connection:
                ends = jnp.stack([x, jnp.where(share > 0, place, x)])
                return by_forward_mode(partial(connect, True), family, None, ends, wanted)

            found = each(to, (places, shares))
            trusted = jnp.all(jax.vmap(lambda one: one.status(True))(found) == int(Status.OK))
            value = jnp.where(wanted > 0, shares @ found.energy / 2, jnp.nan)
            gradient = -shares @ found.momenta[:, 0]
            return Evaluation(value, gradient, self.metric(x).whitener, trusted, found)

        x, converged, found = minimise(evaluate, shares @ places)
        # Every path counts for as much of the mean as its own length, so each is judged by theirs.
        spread = found._replace(energy=jnp.maximum(found.energy, shares @ found.energy))
        statuses = each(lambda one: judge(family, one, True, False), (spread,))
        return x, first_failure(located, statuses.max(), require(converged, Status.NO_GEODESIC))


class Flat(Curved):
    """alpha = 1 or -1, whose geodesics are straight in the natural parameters or in the means."""

    measure: Curved = None  # type: ignore[assignment]  # finds the length of such a line

    def heading(self, p: Point, q: Point) -> Link:
        ends, status = self.ends(p, q)
        first, last = jax.vmap(self._affine)(ends)
        velocities = jax.vmap(lambda x: self._from_affine(x, last - first))(ends)
        unknown = jnp.full((), jnp.nan)
        return Link(Length(unknown, status, unknown * ends[0]), unknown, ends, velocities)

    def link(self, p: Point, q: Point) -> Link:
        line = self.heading(p, q)
        measured = self.measure.solved_link(line.ends, line.length.status, False, steer=False)
        return measured._replace(velocities=line.velocities)

    def along(self, ends: Array, velocities: Array, time: Array) -> tuple[Array, Array]:
        first, last = jax.vmap(self._affine)(ends)
        return self._at_affine((1 - time) * first + time * last)

    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        return self._at_affine(self._affine(place) + self._to_affine(place, velocity))

    def carry(self, link: Link, vector: Array) -> tuple[Array, Array]:
        start, end = link.ends
        return self._from_affine(end, self._to_affine(start, vector)), link.length.status

    def _affine(self, place: Array) -> Array:
        return place if self.own == 1 else at_argument(self.family, place).y

    def _at_affine(self, coordinates: Array) -> tuple[Array, Array]:
        member = (at_argument if self.own == 1 else at_gradient)(self.family, coordinates)
        spoiled = member.status == int(Status.LOST_DIGITS)
        failure = jnp.where(spoiled, member.status, int(Status.EDGE))
        return member.x, jnp.where(member.status == int(Status.OK), member.status, failure)

    def _to_affine(self, place: Array, velocity: Array) -> Array:
        return velocity if self.own == 1 else matvec(self.metric(place).matrix, velocity)

    def _from_affine(self, place: Array, vector: Array) -> Array:
        return vector if self.own == 1 else self.metric(place).solve(vector)


def _length_of(found: Connection, status: Array) -> Length:
    contact = jnp.where(status == int(Status.NO_SHORTEST), found.contact, jnp.nan)
    return Length(root(found.energy), status, lax.stop_gradient(contact))
