"""The space in which geodesics are solved for. A place is the manifold's own coordinate x."""

from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.connections import Connection
from igeom.core.errors import Status, first_failure, require
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.core.spaces import Length, Segment, Space
from igeom.geometry.riemannian.connecting import Solved, connect, judge, pairs_at_once, shortest
from igeom.geometry.riemannian.shooting import shoot
from igeom.numerics.batching import map_rows
from igeom.numerics.descent import Evaluation, minimise
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.linalg import EPS, Factor, matvec, root

_SOLVE_ROUNDING = 16 * EPS  # of coordinates that were solved for, and of their target


class ChainSpace(Space):
    """Any manifold under any alpha-connection: chains between two ends, and shots from one.

    A point that is not in the manifold's own coordinates is in a family's dual ones.
    """

    manifold: Manifold
    alpha: float = eqx.field(static=True, default=0.0)

    @property
    def size(self) -> int:
        return len(self.manifold.start)

    @property
    def connection(self) -> Connection:
        return self.manifold.connection(self.alpha)

    @property
    def pairs_at_once(self) -> int:
        return 1 if self.manifold.searches else pairs_at_once(self.size)

    def is_own(self, kind: type[Point]) -> bool:
        return kind is self.manifold.own_kind

    def place(self, p: Point) -> tuple[Array, Array]:
        return self.manifold.place(p)

    def working(self, kind: type[Point], place: Array) -> tuple[Array, Array]:
        return self.manifold.coordinates(kind, place)

    def velocity_of(self, kind: type[Point], place: Array, working: Array, vector: Array) -> Array:
        return vector if self.is_own(kind) else self.metric(place).solve(vector)

    def vector_of(self, kind: type[Point], place: Array, velocity: Array) -> Array:
        return velocity if self.is_own(kind) else matvec(self.metric(place).matrix, velocity)

    def metric(self, place: Array) -> Factor:
        return self.manifold.factored_metric(place)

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
        if closed_form := self.manifold.shortcuts.distance:
            found = Length(closed_form(*ends), status, jnp.full(self.size, jnp.nan))
        else:
            found = self.solved_length(ends, status, any(solved))
        if all(solved):
            found = found._replace(
                value=self._by_duals(found.value, ends, q.value - p.value, p.value)
            )
        return found

    def solved_length(self, ends: Array, status: Array, solved: bool) -> Length:
        found = shortest(self.manifold, ends, (status == int(Status.OK)).astype(float))
        return _length_of(found, first_failure(status, judge(self.manifold, found, False, solved)))

    def _by_duals(self, length: Array, ends: Array, step: Array, y: Array) -> Array:
        """Solving rounds the chord between very near members, but their duals still hold it.

        The trapezoid rule in the duals is taken where it is within that rounding of `length`.
        """
        metrics = jax.vmap(self.metric)(ends)
        near = root(jnp.sum(matvec(metrics.whitener, step) ** 2) / 2)
        sizes = jnp.sum(jnp.abs(ends) * metrics.scale) + jnp.sum(jnp.abs(metrics.whitener * y))
        return jnp.where(jnp.abs(near - length) <= _SOLVE_ROUNDING * sizes, near, length)

    def segment(self, p: Point, q: Point) -> Segment:
        ends, status = self.ends(p, q)
        solved = not (self.is_own(type(p)) and self.is_own(type(q)))
        return self.solved_segment(ends, status, solved)

    def solved_segment(
        self, ends: Array, status: Array, solved: bool, steer: bool = True
    ) -> Segment:
        wanted = (status == int(Status.OK)).astype(float)
        found = by_forward_mode(partial(connect, steer), self.connection, ends, wanted)
        length = _length_of(
            found, first_failure(status, judge(self.manifold, found, steer, solved))
        )
        return Segment(length, length.value * found.length_error, ends, found.velocities)

    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        end, _, status = shoot(self.connection, place, velocity[None])
        return end, status

    def carry(self, segment: Segment, vector: Array) -> tuple[Array, Array]:
        """A basis from each end is carried to the middle, where the two are compared."""

        def to_middle(x: Array, velocity: Array) -> tuple[Factor, Array, Array]:
            metric = self.metric(x)
            vectors = jnp.vstack([velocity, metric.whitener])
            _, carried, status = shoot(self.connection, x, vectors)
            return metric, carried[1:], status

        inwards = segment.velocities * jnp.array([[0.5], [-0.5]])
        metrics, carried, statuses = jax.vmap(to_middle)(segment.ends, inwards)
        in_middle = (metrics.whitener[0] @ (metrics.matrix[0] @ vector)) @ carried[0]
        at_end = jnp.linalg.solve(carried[1].T, in_middle) @ metrics.whitener[1]
        return at_end, first_failure(segment.length.status, *statuses)

    def places(self, points: Point) -> tuple[Array, Array]:
        places, statuses = map_rows(self.place, (points,), points.value.shape[:1], self.size**2)
        return places, statuses.max()

    def mean(self, points: Point, shares: Array) -> tuple[Array, Array]:
        manifold, (places, located) = self.manifold, self.places(points)
        each = partial(
            map_rows, shape=shares.shape, row_size=self.size**2, chunk_size=self.pairs_at_once
        )

        def evaluate(x: Array) -> Evaluation:
            wanted = (manifold.contains(x) & (located == int(Status.OK))).astype(float)

            def to(place: Array, share: Array) -> Solved:
                ends = jnp.stack([x, jnp.where(share > 0, place, x)])
                return by_forward_mode(partial(connect, True), self.connection, ends, wanted)

            found = each(to, (places, shares))
            trusted = jnp.all(jax.vmap(lambda one: one.status(True))(found) == int(Status.OK))
            value = jnp.where(wanted > 0, shares @ found.energy / 2, jnp.nan)
            gradient = -shares @ found.momenta[:, 0]
            return Evaluation(value, gradient, self.metric(x).whitener, trusted, found)

        x, converged, found = minimise(evaluate, shares @ places)
        # Every path counts for as much of the mean as its own length, so each is judged by theirs.
        spread = found._replace(energy=jnp.maximum(found.energy, shares @ found.energy))
        statuses = each(lambda one: judge(manifold, one, True, False), (spread,))
        return x, first_failure(located, statuses.max(), require(converged, Status.NO_GEODESIC))


def _length_of(found: Solved, status: Array) -> Length:
    contact = jnp.where(status == int(Status.NO_SHORTEST), found.contact, jnp.nan)
    return Length(root(found.energy), status, lax.stop_gradient(contact))
