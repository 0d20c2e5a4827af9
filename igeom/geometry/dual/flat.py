"""The e- and m-connections of an exponential family, whose geodesics need no solver."""

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import Status
from igeom.core.family import Family
from igeom.core.member import at_argument, at_gradient
from igeom.core.points import Point
from igeom.core.spaces import Length, Segment
from igeom.geometry.riemannian.line import Line
from igeom.geometry.riemannian.solved import ChainSpace
from igeom.numerics.linalg import matvec


class Flat(ChainSpace):
    """alpha = 1 or -1, whose geodesics are straight in the natural parameters or in the means."""

    manifold: Family

    def heading(self, p: Point, q: Point) -> Segment:
        ends, status = self.ends(p, q)
        first, last = jax.vmap(self._affine)(ends)
        velocities = jax.vmap(lambda x: self._from_affine(x, last - first))(ends)
        unknown = jnp.full((), jnp.nan)
        return Segment(Length(unknown, status, unknown * ends[0]), unknown, ends, velocities)

    def segment(self, p: Point, q: Point) -> Segment:
        line = self.heading(p, q)
        measure = Line(self.manifold) if self.size == 1 else ChainSpace(self.manifold, self.alpha)
        measured = measure.solved_segment(line.ends, line.length.status, False, steer=False)
        return measured._replace(velocities=line.velocities)

    def along(self, ends: Array, velocities: Array, time: Array) -> tuple[Array, Array]:
        first, last = jax.vmap(self._affine)(ends)
        return self._at_affine((1 - time) * first + time * last)

    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        return self._at_affine(self._affine(place) + self._to_affine(place, velocity))

    def carry(self, segment: Segment, vector: Array) -> tuple[Array, Array]:
        start, end = segment.ends
        return self._from_affine(end, self._to_affine(start, vector)), segment.length.status

    def _affine(self, place: Array) -> Array:
        return place if self.connection.is_linear else at_argument(self.manifold, place).y

    def _at_affine(self, coordinates: Array) -> tuple[Array, Array]:
        member = (at_argument if self.connection.is_linear else at_gradient)(
            self.manifold, coordinates
        )
        spoiled = member.status == int(Status.LOST_DIGITS)
        failure = jnp.where(spoiled, member.status, int(Status.EDGE))
        return member.x, jnp.where(member.status == int(Status.OK), member.status, failure)

    def _to_affine(self, place: Array, velocity: Array) -> Array:
        return (
            velocity if self.connection.is_linear else matvec(self.metric(place).matrix, velocity)
        )

    def _from_affine(self, place: Array, vector: Array) -> Array:
        return vector if self.connection.is_linear else self.metric(place).solve(vector)
