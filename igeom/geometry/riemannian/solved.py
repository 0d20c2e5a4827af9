"""The space in which geodesics are solved for. A place is the manifold's own coordinate x."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.arrays import is_eager
from igeom.core.calls import stage
from igeom.core.compiling import run_compiled
from igeom.core.connections import Connection
from igeom.core.errors import Status, first_failure, require
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.core.rounding import Blur
from igeom.core.spaces import Length, Segment, Space
from igeom.geometry.riemannian.bridges import Bridge, build_bridge, join, noise_along
from igeom.geometry.riemannian.connecting import Solved, judge, pairs_at_once
from igeom.geometry.riemannian.shooting import shoot
from igeom.numerics.descent import Evaluation, minimise
from igeom.numerics.linalg import EPS, Factor, matvec, root

_SOLVE_ROUNDING = 16 * EPS  # of coordinates that were solved for, and of their target


class ChainSpace(Space):
    """Any manifold under any alpha-connection: chains between two ends, and shots from one.

    A point that is not in the manifold's own coordinates is in a family's dual ones.
    """

    manifold: Manifold
    alpha: float = eqx.field(static=True, default=0.0)
    bridge: Bridge | None = None  # between the two points that it will be given, if that is built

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
        return stage(_coordinates, self.manifold, place, kind=kind)

    def velocity_of(self, kind: type[Point], place: Array, working: Array, vector: Array) -> Array:
        return vector if self.is_own(kind) else self.metric(place).solve(vector)

    def vector_of(self, kind: type[Point], place: Array, velocity: Array) -> Array:
        return velocity if self.is_own(kind) else matvec(self.metric(place).matrix, velocity)

    def metric(self, place: Array) -> Factor:
        return self.manifold.factored_metric(place)

    def ends(self, p: Point, q: Point) -> tuple[Array, Array]:
        """Both places, with one solver where the points are of a kind."""
        if self.bridge is not None:
            return self.bridge.ends, self.bridge.located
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
            found = self.solved_segment(ends, status, any(solved), steer=False).length
        if all(solved):
            found = found._replace(
                value=self._by_duals(found.value, ends, q.value - p.value, p.value)
            )
        return found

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
        bridge = self.bridge or build_bridge(self.manifold, self.alpha, ends, status, steer)
        found = bridge.found
        status = first_failure(status, judge(self.manifold, found, bridge.noise, steer, solved))
        contact = jnp.where(status == int(Status.NO_SHORTEST), found.contact, jnp.nan)
        length = Length(root(found.energy), status, lax.stop_gradient(contact))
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
        places, statuses = stage(_place, self.manifold, points)
        return places, statuses.max()

    def mean(self, points: Point, shares: Array) -> tuple[Array, Array]:
        manifold, (places, located) = self.manifold, self.places(points)

        def evaluate(x: Array) -> Evaluation:
            whitener, status = stage(_basis, manifold, x, located)
            found = join(manifold, 0.0, _spokes(x, places, shares), status, with_velocities=True)
            value, gradient, trusted = _pull(found, shares, status)
            return Evaluation(value, gradient, trusted, whitener, found)

        x, converged, found = minimise(evaluate, shares @ places, on_host=is_eager())
        noise = noise_along(manifold, found)
        status = run_compiled(_judge_mean, None, manifold, found, noise, shares, converged)
        return x, first_failure(located, status)


def _place(manifold: Manifold, p: Point) -> tuple[Array, Array]:
    return manifold.place(p)


def _coordinates(manifold: Manifold, place: Array, kind: type[Point]) -> tuple[Array, Array]:
    return manifold.coordinates(kind, place)


def _basis(manifold: Manifold, x: Array, located: Array) -> tuple[Array, Array]:
    inside = require(manifold.contains(x), Status.OUTSIDE_DOMAIN)
    return manifold.factored_metric(x).whitener, first_failure(located, inside)


@jax.jit
def _spokes(x: Array, places: Array, shares: Array) -> Array:
    """The ends of a geodesic from x to each place that has any weight."""
    return jax.vmap(lambda place: jnp.stack([x, place]))(jnp.where(shares[:, None] > 0, places, x))


@jax.jit
def _pull(found: Solved, shares: Array, status: Array) -> tuple[Array, Array, Array]:
    """Half the mean squared distance, its gradient, and whether those can be trusted."""
    value = jnp.where(status == int(Status.OK), shares @ found.energy / 2, jnp.nan)
    trusted = jnp.all(found.status(with_velocities=True) == int(Status.OK))
    return value, -shares @ found.momenta[:, 0], trusted


def _judge_mean(
    _: None, manifold: Manifold, found: Solved, noise: Blur | None, shares: Array, converged: Array
) -> Array:
    # Every path counts for as much of the mean as its own length, so each is judged by theirs.
    spread = found._replace(energy=jnp.maximum(found.energy, shares @ found.energy))
    statuses = jax.vmap(lambda path, blur: judge(manifold, path, blur, True, False))(spread, noise)
    return first_failure(statuses.max(), require(converged, Status.NO_GEODESIC))
