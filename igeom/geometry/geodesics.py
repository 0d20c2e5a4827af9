"""Geodesics of the alpha-connections, the maps exp and log, and parallel transport.

Tangent vectors are plain arrays, in the coordinates of the point at which they sit.
"""

from numbers import Real
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from igeom.core.arrays import as_float64, show
from igeom.core.calls import Kernel, Partly, attempt, call, check_points
from igeom.core.centring import Centred, centred
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.points import Point
from igeom.core.spaces import Space
from igeom.geometry.spaces import (
    chunk_for,
    raise_for_paths,
    space_of,
    to_shown,
    to_working,
    with_detour,
    working_kind,
)
from igeom.geometry.tensors import tangent


class Geodesic(eqx.Module):
    """A path at constant pace: path(0) is p and path(1) is q, in the coordinates of p."""

    family: Family
    length: Array  # in the Fisher metric
    error: Array  # an estimate of the error in the length
    anchors: Array  # the places of both ends, their velocities, and any shift that centres them
    kind: type[Point] = eqx.field(static=True)
    alpha: float = eqx.field(static=True)

    def __call__(self, t: Any) -> Point:
        """The points at times t, of shape (*t.shape, *batch, dim). t may lie outside 0 to 1."""
        t = as_float64(t, "t")
        t = t.reshape(t.shape + (1,) * self.anchors.ndim)
        return call(
            _along,
            self.family,
            self.anchors,
            t,
            kind=self.kind,
            alpha=self.alpha,
            **_shots(self.family),
        )

    def __repr__(self) -> str:
        error = show(self.error, 2)
        return f"Geodesic(alpha={self.alpha:g}, length={show(self.length)}, error={error})"


def geodesic(family: Family, p: Point, q: Point, alpha: float = 0) -> Geodesic:
    """The geodesic from p to q: Fisher-Rao's shortest for alpha = 0, e for 1 and m for -1."""
    check_points(family, p, q)
    alpha = _number(alpha)
    length, error, anchors = _between(_geodesic, family, p, q, alpha=alpha)
    return Geodesic(family, length, error, anchors, type(p), alpha)


def exp(family: Family, p: Point, v: Any, alpha: float = 0) -> Point:
    """Where the geodesic that leaves p with velocity v is after unit time."""
    check_points(family, p)
    return call(_exp, family, p, tangent(family, v, "v"), alpha=_number(alpha), **_shots(family))


def log(family: Family, p: Point, q: Point, alpha: float = 0) -> Array:
    """The velocity at p of the geodesic to q, so that exp(family, p, log(family, p, q)) is q."""
    check_points(family, p, q)
    return _between(_log, family, p, q, alpha=_number(alpha))


def transport(family: Family, p: Point, q: Point, v: Any, alpha: float = 0) -> Array:
    """The vector v at p, carried parallel along the geodesic to q."""
    check_points(family, p, q)
    v = tangent(family, v, "v")
    return _between(_transport, family, p, q, v, alpha=_number(alpha))


def _number(alpha: Any) -> float:
    if not (isinstance(alpha, Real) and abs(float(alpha)) < 1e3):
        raise UsageError(f"alpha must be one plain number, below 1000 in size, not {alpha!r:.60}.")
    return float(alpha)


def _shots(family: Family) -> dict[str, Any]:
    """Each row of a line has room for all its panels."""
    return chunk_for(family) if family.dim == 1 else {}


def _between(kernel: Kernel, family: Family, *rows: Any, alpha: float) -> Any:
    found, status = attempt(kernel, family, *rows, alpha=alpha, **chunk_for(family, alpha))
    return raise_for_paths(found, status, family, rows)


def _geodesic(family: Family, p: Point, q: Point, alpha: float) -> tuple[Partly, Array]:
    family = centred(family, p, q)
    (p, first), (q, second) = to_working(family, p), to_working(family, q)
    link = space_of(family, alpha).link(p, q)
    shift = family.by if isinstance(family, Centred) else None
    anchors = ravel_pytree((link.ends, link.velocities, shift))[0]
    result = with_detour((link.length.value, link.error, anchors), family, link.length)
    return result, first_failure(first, second, link.length.status)


def _along(
    family: Family, anchors: Array, time: Array, kind: type[Point], alpha: float
) -> tuple[Point, Array]:
    space = space_of(family, alpha)
    path, shift = jnp.split(anchors, [4 * space.size])
    if shift.size:
        family = Centred(family, ravel_pytree(family.location(family.start))[1](shift))
    ends, velocities = path.reshape(2, 2, -1)
    place, arrived = space.along(ends, velocities, time[0])
    point, status = to_shown(family, space, kind, place)
    return point, first_failure(require(jnp.isfinite(time[0]), Status.NOT_FINITE), arrived, status)


def _exp(family: Family, p: Point, v: Array, alpha: float) -> tuple[Point, Array]:
    family = centred(family, p)
    space, (working, given) = space_of(family, alpha), to_working(family, p)
    place, located = space.place(working)
    velocity, usable = _velocity(family, space, p, place, v)
    end, arrived = space.shoot(place, velocity)
    point, status = to_shown(family, space, type(p), end)
    return point, first_failure(given, located, usable, arrived, status)


def _log(family: Family, p: Point, q: Point, alpha: float) -> tuple[Partly, Array]:
    family = centred(family, p, q)
    space = space_of(family, alpha)
    (start, first), (end, second) = to_working(family, p), to_working(family, q)
    link = space.heading(start, end)
    vector, usable = _vector(family, space, type(p), link.ends[0], link.velocities[0])
    status = first_failure(first, second, link.length.status, usable)
    return with_detour(vector, family, link.length), status


def _transport(family: Family, p: Point, q: Point, v: Array, alpha: float) -> tuple[Partly, Array]:
    family = centred(family, p, q)
    space = space_of(family, alpha)
    (start, first), (end, second) = to_working(family, p), to_working(family, q)
    link = space.heading(start, end)
    velocity, leaves = _velocity(family, space, p, link.ends[0], v)
    carried, arrived = space.carry(link, velocity)
    vector, lands = _vector(family, space, type(q), link.ends[1], carried)
    status = first_failure(first, second, link.length.status, leaves, arrived, lands)
    return with_detour(vector, family, link.length), status


def _velocity(
    family: Family, space: Space, p: Point, place: Array, v: Array
) -> tuple[Array, Array]:
    """A vector at p, as the space has it."""
    working, vector = to_working(family, p)[0], family.frame.tangent_to_working(type(p), v)
    finite = require(jnp.isfinite(v).all(), Status.NOT_FINITE)
    inside = require(~space.on_edge(place), Status.OUTSIDE_DOMAIN)
    return space.velocity_of(type(working), place, working.value, vector), first_failure(
        finite, inside
    )


def _vector(
    family: Family, space: Space, kind: type[Point], place: Array, velocity: Array
) -> tuple[Array, Array]:
    """A velocity of the space, in the coordinates of a point of this kind."""
    vector = family.frame.tangent_to_shown(
        kind, space.vector_of(working_kind(kind), place, velocity)
    )
    return vector, require(~space.on_edge(place), Status.OUTSIDE_DOMAIN)
