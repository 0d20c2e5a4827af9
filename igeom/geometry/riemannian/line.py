"""A manifold of one dimension is a line, and all its geometry follows from arc length."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.points import Point
from igeom.core.rounding import PRECISION, lost_digits, scatter
from igeom.core.spaces import Length, Segment
from igeom.geometry.riemannian.arcs import SHARES, Arc, arc, speed
from igeom.geometry.riemannian.connecting import SOLVED_FLOOR, SPOILING, VELOCITY_TOLERANCE
from igeom.geometry.riemannian.refining import TOLERANCE
from igeom.geometry.riemannian.solved import ChainSpace
from igeom.numerics.batching import map_rows
from igeom.numerics.linalg import EPS
from igeom.numerics.roots import reach


class Line(ChainSpace):
    def solved_segment(
        self, ends: Array, status: Array, solved: bool, steer: bool = True
    ) -> Segment:
        start, end = ends[:, 0] * jnp.where(status == int(Status.OK), 1, jnp.nan)
        found = arc(self.manifold, start, end)
        judged = self._judge(found, start, end, TOLERANCE, solved, steer)
        velocities = found.length / jax.vmap(partial(speed, self.manifold))(ends[:, 0])
        size = lax.stop_gradient(jnp.sign(found.length)) * found.length
        length = Length(size, first_failure(status, judged), jnp.full(1, jnp.nan))
        return Segment(length, found.error + 8 * EPS * size, ends, velocities[:, None])

    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        return self._walk(place[0], velocity[0] * speed(self.manifold, place[0]), steer=True)

    def carry(self, segment: Segment, vector: Array) -> tuple[Array, Array]:
        first, last = jax.vmap(partial(speed, self.manifold))(segment.ends[:, 0])
        return vector * first / last, segment.length.status

    def mean(self, points: Point, shares: Array) -> tuple[Array, Array]:
        places, located = self.places(points)
        x = places[:, 0] * jnp.where(located == int(Status.OK), 1, jnp.nan)
        start = lax.stop_gradient(x[jnp.argmax(shares)])

        def to(end: Array, share: Array) -> tuple[Array, Array]:
            end = jnp.where(share > 0, end, start)
            found = arc(self.manifold, start, end)
            return found.length, self._judge(found, start, end, TOLERANCE, False, False)

        lengths, statuses = map_rows(to, (x, shares), shares.shape, 1, self.pairs_at_once)
        mean, arrived = self._walk(start, shares @ lengths, steer=False)
        return mean, first_failure(located, statuses.max(), arrived)

    def _walk(self, start: Array, distance: Array, steer: bool) -> tuple[Array, Array]:
        def length(start: Array, end: Array) -> Array:
            found = arc(self.manifold, start, end)
            return found.length * jnp.where(found.error < jnp.inf, 1, jnp.nan)

        end = reach(length, partial(speed, self.manifold), start, distance)
        manifold, first, last, wanted = lax.stop_gradient((self.manifold, start, end, distance))
        found, last_digit = (
            arc(manifold, first, last),
            4 * EPS * jnp.abs(last) * speed(manifold, last),
        )
        missed = jnp.abs(found.length - wanted)
        arrived = missed <= 10 * TOLERANCE * jnp.abs(wanted) + jnp.minimum(last_digit, PRECISION)
        # Towards an edge every formula loses its digits at last, so a miss is judged leniently.
        status = self._judge(
            found, first, last, jnp.where(arrived, PRECISION, 1e-3), False, steer, 1
        )
        return end[None], first_failure(status, require(arrived, Status.EDGE))

    def _judge(
        self,
        found: Arc,
        start: Array,
        end: Array,
        tolerance: Array | float,
        solved: bool,
        steer: bool,
        steered_ends: int = 2,
    ) -> Array:
        """The Status of an arc, in view of the digits that the formula loses.

        Stations at even lengths see rounding where the length lies. Those at even x see a long
        tail, in which rounding may have taken all of a small metric.
        """
        manifold, found, start, end = lax.stop_gradient((self.manifold, found, start, end))
        length = jnp.abs(found.length)
        resolved = require(found.error <= tolerance * length, Status.NO_GEODESIC)
        if manifold.keeps_digits and not manifold.is_patchy:
            return resolved

        def noise(x: Array) -> tuple[Array, Array, Array, Array]:
            """sqrt g, the rounding of it and of y, and a Status."""
            g, g_changes, y_changes, status = manifold.measure(x[None])
            size, error = jnp.abs(g[0, 0]), scatter(jnp.zeros(()), g_changes)[0, 0]
            moved = error / (jnp.sqrt(size + error) + jnp.sqrt(size) + 1e-300)
            y_error = scatter(jnp.zeros(()), y_changes)[0]
            return jnp.sqrt(size), jnp.nan_to_num(moved, nan=jnp.inf), y_error, status

        stations = jnp.where(length > 0, found.stations, start)
        places = jnp.r_[stations, start + SHARES * (end - start), start, end]
        speeds, errors, y_errors, statuses = map_rows(
            noise, (places,), places.shape, manifold.row_size()
        )
        relative, count = jnp.nan_to_num(errors / speeds, posinf=jnp.inf), len(SHARES)
        by_length, by_x = relative[:count], errors[count : 2 * count]
        effect = jnp.maximum(length * _typical(by_length), jnp.abs(end - start) * _typical(by_x))
        kept = (effect <= tolerance * length) | (start == end)
        if solved:
            kept &= jnp.sum((y_errors / speeds)[-2:]) / 2 <= tolerance * length + SOLVED_FLOOR
        if steer:
            kept &= jnp.all(relative[-2:][:steered_ends] <= VELOCITY_TOLERANCE)
        suspect = ~(relative.max() <= SPOILING * TOLERANCE) | jnp.isinf(found.error)
        spoiled = jnp.where(resolved == int(Status.OK), ~kept, suspect | manifold.written_by_user)
        status = jnp.where(spoiled, int(lost_digits(manifold)), resolved)
        # A line may end where g is 0 or infinite, as at a critical point.
        statuses = jnp.where(statuses == int(Status.SINGULAR), int(Status.OK), statuses)
        return first_failure(*statuses[-2:][:steered_ends], statuses[:-2].max(), status)


def _typical(errors: Array) -> Array:
    """Their mean without the worst inner one, since a narrow spoiled stretch does no harm."""
    return (errors[0] + errors[-1] + jnp.sort(errors[1:-1])[:-1].sum()) / (len(errors) - 1)
