"""What distances, geodesics and means need of a family's geometry, however it is computed.

A space takes points in the family's working coordinates, as Natural or Mean. It computes with
*places*, which are coordinates of its own choice, and with velocities in those.
"""

from abc import abstractmethod
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.points import Point


class Length(NamedTuple):
    value: Array  # with the status NO_SHORTEST, that of the way by the edge
    status: Array
    contact: Array  # where that way meets the edge, in the family's own coordinates; or NaN


class Segment(NamedTuple):
    """The geodesic between two points."""

    length: Length
    error: Array  # of the length
    ends: Array  # two places
    velocities: Array  # at both


class Space(eqx.Module):
    """Each method treats one row. The last thing that it gives is a Status, or holds one."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The numbers in a place."""

    @abstractmethod
    def place(self, p: Point) -> tuple[Array, Array]: ...

    @abstractmethod
    def working(self, kind: type[Point], place: Array) -> tuple[Array, Array]:
        """The working coordinates of a place."""

    @abstractmethod
    def length(self, p: Point, q: Point) -> Length: ...

    @abstractmethod
    def segment(self, p: Point, q: Point) -> Segment: ...

    @abstractmethod
    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        """Where a geodesic is after unit time."""

    @abstractmethod
    def carry(self, segment: Segment, vector: Array) -> tuple[Array, Array]:
        """Parallel transport from the first end to the last."""

    @abstractmethod
    def mean(self, points: Point, shares: Array) -> tuple[Array, Array]:
        """The place with the least weighted sum of squared distances to a list of points."""

    def heading(self, p: Point, q: Point) -> Segment:
        """As `segment`, for a caller that needs no length."""
        return self.segment(p, q)

    def along(self, ends: Array, velocities: Array, time: Array) -> tuple[Array, Array]:
        """From the nearer end, since an error in the velocity can grow exponentially."""
        side = (time > 0.5).astype(int)
        return self.shoot(ends[side], (time - side) * velocities[side])

    def on_edge(self, place: Array) -> Array:
        """Whether this is a limit of members, at which a tangent vector has no coordinates."""
        return jnp.array(False)

    def velocity_of(self, kind: type[Point], place: Array, working: Array, vector: Array) -> Array:
        """The velocity that is `vector` in the working coordinates of `place`."""
        return jax.jvp(lambda working: self.place(kind(working))[0], (working,), (vector,))[1]

    def vector_of(self, kind: type[Point], place: Array, velocity: Array) -> Array:
        """The inverse of `velocity_of`."""
        return jax.jvp(lambda place: self.working(kind, place)[0], (place,), (velocity,))[1]
