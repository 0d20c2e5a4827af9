"""A family of one parameter is a line, and all its Fisher-Rao geometry follows from arc length."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.points import Point
from igeom.core.rounding import PRECISION, lost_digits, reruns, scatter
from igeom.core.spaces import Length, Link
from igeom.geometry.arcs import SHARES, Arc, arc, speed
from igeom.geometry.connecting import SOLVED_FLOOR, VELOCITY_TOLERANCE, pairs_at_once
from igeom.geometry.numerical import Curved
from igeom.geometry.refining import TOLERANCE
from igeom.numerics.batching import map_rows
from igeom.numerics.linalg import EPS
from igeom.numerics.roots import reach

_SPOILING = 1e-3  # rounding that is this share of the tolerance can keep a quadrature from ending


class Line(Curved):
    def solved_length(self, ends: Array, status: Array, solved: bool) -> Length:
        return self.solved_link(ends, status, solved, steer=False).length

    def solved_link(self, ends: Array, status: Array, solved: bool, steer: bool = True) -> Link:
        start, end = ends[:, 0] * jnp.where(status == int(Status.OK), 1, jnp.nan)
        found = arc(self.family, start, end)
        judged = self._judge(found, start, end, TOLERANCE, solved, steer)
        velocities = found.length / jax.vmap(partial(speed, self.family))(ends[:, 0])
        size = lax.stop_gradient(jnp.sign(found.length)) * found.length
        length = Length(size, first_failure(status, judged), jnp.full(1, jnp.nan))
        return Link(length, found.error + 8 * EPS * size, ends, velocities[:, None])

    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        return self._walk(place[0], velocity[0] * speed(self.family, place[0]), steer=True)

    def carry(self, link: Link, vector: Array) -> tuple[Array, Array]:
        first, last = jax.vmap(partial(speed, self.family))(link.ends[:, 0])
        return vector * first / last, link.length.status

    def mean(self, points: Point, shares: Array) -> tuple[Array, Array]:
        places, located = self.places(points)
        x = places[:, 0] * jnp.where(located == int(Status.OK), 1, jnp.nan)
        start = lax.stop_gradient(x[jnp.argmax(shares)])

        def to(end: Array, share: Array) -> tuple[Array, Array]:
            end = jnp.where(share > 0, end, start)
            found = arc(self.family, start, end)
            return found.length, self._judge(found, start, end, TOLERANCE, False, False)

        lengths, statuses = map_rows(to, (x, shares), shares.shape, 1, pairs_at_once(1))
        mean, arrived = self._walk(start, shares @ lengths, steer=False)
        return mean, first_failure(located, statuses.max(), arrived)

    def _walk(self, start: Array, distance: Array, steer: bool) -> tuple[Array, Array]:
        def length(start: Array, end: Array) -> Array:
            found = arc(self.family, start, end)
            return found.length * jnp.where(found.error < jnp.inf, 1, jnp.nan)

        end = reach(length, partial(speed, self.family), start, distance)
        family, first, last, wanted = lax.stop_gradient((self.family, start, end, distance))
        found, last_digit = arc(family, first, last), 4 * EPS * jnp.abs(last) * speed(family, last)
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
        """The Status of an arc, in view of the digits that the family's formula loses.

        Stations at even lengths see rounding where the length lies. Those at even x see a long
        tail, in which rounding may have taken all of a small metric.
        """
        family, found, start, end = lax.stop_gradient((self.family, found, start, end))
        length = jnp.abs(found.length)
        resolved = require(found.error <= tolerance * length, Status.NO_GEODESIC)
        if family.keeps_digits:
            return resolved

        def noise(x: Array) -> tuple[Array, Array, Array]:
            """sqrt g, and the rounding of it and of y."""
            local = family.near(x[None])[0]
            _, y, g = local.derivatives(x[None])
            _, other_y, other_g = reruns(family, local.derivatives, x[None])
            size, error = jnp.abs(g[0, 0]), scatter(g, other_g)[0, 0]
            moved = error / (jnp.sqrt(size + error) + jnp.sqrt(size) + 1e-300)
            return jnp.sqrt(size), jnp.nan_to_num(moved, nan=jnp.inf), scatter(y, other_y)[0]

        even = start + SHARES * (end - start)
        speeds, errors, y_errors = jax.vmap(noise)(jnp.r_[found.stations, even, start, end])
        relative, count = jnp.nan_to_num(errors / speeds, posinf=jnp.inf), len(SHARES)
        by_length, by_x = relative[:count], errors[count : 2 * count]
        effect = jnp.maximum(length * _typical(by_length), jnp.abs(end - start) * _typical(by_x))
        kept = (effect <= tolerance * length) | (start == end)
        if solved:
            kept &= jnp.sum((y_errors / speeds)[-2:]) / 2 <= tolerance * length + SOLVED_FLOOR
        if steer:
            kept &= jnp.all(relative[-2:][:steered_ends] <= VELOCITY_TOLERANCE)
        suspect = ~(relative.max() <= _SPOILING * TOLERANCE) | jnp.isinf(found.error)
        spoiled = jnp.where(resolved == int(Status.OK), ~kept, suspect | family.written_by_user)
        return jnp.where(spoiled, int(lost_digits(family)), resolved)


def _typical(errors: Array) -> Array:
    """Their mean without the worst inner one, since a narrow spoiled stretch does no harm."""
    return (errors[0] + errors[-1] + jnp.sort(errors[1:-1])[:-1].sum()) / (len(errors) - 1)
