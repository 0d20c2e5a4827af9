"""Geodesics of the alpha-connections, the maps exp and log, and parallel transport.

Tangent vectors are plain arrays, in the coordinates of the point at which they sit.
"""

from numbers import Real
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import as_float64, show
from igeom.core.batches import Kernel, Rows, WithReport, rows_of
from igeom.core.calls import attempt, call, check_points
from igeom.core.centring import Centred, centred
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.frames import working_point
from igeom.core.manifold import Manifold
from igeom.core.points import Point, working_kind
from igeom.core.spaces import Space
from igeom.geometry.riemannian.bridges import Bridge
from igeom.geometry.spaces import (
    bridge_ahead,
    chunk_for,
    raise_for_paths,
    space_of,
    to_shown,
    with_detour,
)
from igeom.geometry.tensors import check_alpha, tangent


class _Anchors(NamedTuple):
    ends: Array  # as places of the space
    velocities: Array
    shift: Any  # that centres the family, if there is one


class Geodesic(eqx.Module):
    """A path at constant pace: path(0) is p and path(1) is q, in the coordinates of p."""

    family: Manifold
    length: Array  # in the Fisher metric
    error: Array  # an estimate of the error in the length
    anchors: _Anchors
    kind: type[Point] = eqx.field(static=True)
    alpha: float = eqx.field(static=True)

    def __call__(self, t: Any) -> Point:
        """The points at times t, of shape (*t.shape, *batch, dim). t may lie outside 0 to 1."""
        t = as_float64(t, "t")
        batch = self.length.ndim
        times, anchors = Rows(t.reshape(t.shape + (1,) * batch), 0), rows_of(self.anchors, batch)
        options = {"kind": self.kind, "alpha": self.alpha, **_shots(self.family)}
        return call(_along, self.family, anchors, times, **options)

    def __repr__(self) -> str:
        error = show(self.error, 2)
        return f"Geodesic(alpha={self.alpha:g}, length={show(self.length)}, error={error})"


def geodesic(family: Manifold, p: Point, q: Point, alpha: float = 0) -> Geodesic:
    """The geodesic from p to q: Fisher-Rao's shortest for alpha = 0, e for 1 and m for -1."""
    check_points(family, p, q)
    alpha = _number(family, alpha)
    length, error, anchors = _between(_geodesic, family, p, q, alpha=alpha)
    return Geodesic(family, length, error, anchors, type(p), alpha)


def exp(family: Manifold, p: Point, v: Any, alpha: float = 0) -> Point:
    """Where the geodesic that leaves p with velocity v is after unit time."""
    check_points(family, p)
    return call(
        _exp, family, p, tangent(family, v, "v"), alpha=_number(family, alpha), **_shots(family)
    )


def stays_inside(family: Manifold, p: Point, v: Array) -> Array:
    """Whether the geodesic with this velocity can be followed for unit time."""
    _, status = attempt(_exp, family, p, Rows(v, 1), alpha=0.0, **_shots(family))
    return (status == int(Status.OK)) | (status == int(Status.IMPRECISE))


def log(family: Manifold, p: Point, q: Point, alpha: float = 0) -> Float[Array, "*batch dim"]:
    """The velocity at p of the geodesic to q, so that exp(family, p, log(family, p, q)) is q."""
    check_points(family, p, q)
    return _between(_log, family, p, q, alpha=_number(family, alpha))


def transport(
    family: Manifold, p: Point, q: Point, v: Any, alpha: float = 0
) -> Float[Array, "*batch dim"]:
    """The vector v at p, carried parallel along the geodesic to q."""
    check_points(family, p, q)
    v = tangent(family, v, "v")
    return _between(_transport, family, p, q, v, alpha=_number(family, alpha))


def _number(family: Manifold, alpha: Any) -> float:
    if not (isinstance(alpha, Real) and abs(float(alpha)) < 1e3):
        raise UsageError(f"alpha must be one plain number, below 1000 in size, not {alpha!r:.60}.")
    check_alpha(family, alpha)
    return float(alpha)


def _shots(family: Manifold) -> dict[str, Any]:
    """Each row of a line has room for all its panels."""
    return chunk_for(family) if family.dim == 1 else {}


def _between(kernel: Kernel, family: Manifold, *rows: Any, alpha: float) -> Any:
    bridge = bridge_ahead(family, rows[0], rows[1], alpha)
    found, status = attempt(kernel, family, *rows, bridge, alpha=alpha, **chunk_for(family, alpha))
    return raise_for_paths(found, status, family, rows)


def _geodesic(
    family: Manifold, p: Point, q: Point, bridge: Bridge | None, alpha: float
) -> tuple[WithReport, Array]:
    family = centred(family, p, q)
    (p, first), (q, second) = working_point(family.frame, p), working_point(family.frame, q)
    segment = space_of(family, alpha, bridge).segment(p, q)
    shift = family.by if isinstance(family, Centred) else None
    anchors = _Anchors(segment.ends, segment.velocities, shift)
    result = with_detour((segment.length.value, segment.error, anchors), family, segment.length)
    return result, first_failure(first, second, segment.length.status)


def _along(
    family: Manifold, anchors: _Anchors, time: Array, kind: type[Point], alpha: float
) -> tuple[Point, Array]:
    space = space_of(family, alpha)
    if anchors.shift is not None:
        family = Centred(family, anchors.shift)
    place, arrived = space.along(anchors.ends, anchors.velocities, time)
    point, status = to_shown(family, space, kind, place)
    return point, first_failure(require(jnp.isfinite(time), Status.NOT_FINITE), arrived, status)


def _exp(family: Manifold, p: Point, v: Array, alpha: float) -> tuple[Point, Array]:
    family = centred(family, p)
    space, (working, given) = space_of(family, alpha), working_point(family.frame, p)
    place, located = space.place(working)
    velocity, usable = _velocity(family, space, p, place, v)
    end, arrived = space.shoot(place, velocity)
    point, status = to_shown(family, space, type(p), end)
    return point, first_failure(given, located, usable, arrived, status)


def _log(
    family: Manifold, p: Point, q: Point, bridge: Bridge | None, alpha: float
) -> tuple[WithReport, Array]:
    family = centred(family, p, q)
    space = space_of(family, alpha, bridge)
    (start, first), (end, second) = working_point(family.frame, p), working_point(family.frame, q)
    segment = space.heading(start, end)
    vector, usable = _vector(family, space, type(p), segment.ends[0], segment.velocities[0])
    status = first_failure(first, second, segment.length.status, usable)
    return with_detour(vector, family, segment.length), status


def _transport(
    family: Manifold, p: Point, q: Point, v: Array, bridge: Bridge | None, alpha: float
) -> tuple[WithReport, Array]:
    family = centred(family, p, q)
    space = space_of(family, alpha, bridge)
    (start, first), (end, second) = working_point(family.frame, p), working_point(family.frame, q)
    segment = space.heading(start, end)
    velocity, leaves = _velocity(family, space, p, segment.ends[0], v)
    carried, arrived = space.carry(segment, velocity)
    vector, lands = _vector(family, space, type(q), segment.ends[1], carried)
    status = first_failure(first, second, segment.length.status, leaves, arrived, lands)
    return with_detour(vector, family, segment.length), status


def _velocity(
    family: Manifold, space: Space, p: Point, place: Array, v: Array
) -> tuple[Array, Array]:
    """A vector at p, as the space has it."""
    working, vector = working_point(family.frame, p)[0], family.frame.tangent_to_working(type(p), v)
    finite = require(jnp.isfinite(v).all(), Status.NOT_FINITE)
    inside = require(~space.on_edge(place), Status.OUTSIDE_DOMAIN)
    return space.velocity_of(type(working), place, working.value, vector), first_failure(
        finite, inside
    )


def _vector(
    family: Manifold, space: Space, kind: type[Point], place: Array, velocity: Array
) -> tuple[Array, Array]:
    """A velocity of the space, in the coordinates of a point of this kind."""
    vector = family.frame.tangent_to_shown(
        kind, space.vector_of(working_kind(kind), place, velocity)
    )
    return vector, require(~space.on_edge(place), Status.OUTSIDE_DOMAIN)
