"""Geodesics of the alpha-connections, the maps exp and log, and parallel transport.

Tangent vectors are plain arrays, in the coordinates of the point at which they sit.
"""

from functools import partial
from numbers import Real
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import as_float64, show
from igeom.core.bases import basis_at
from igeom.core.calls import call, check_points
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, at_argument, at_gradient, locate
from igeom.core.points import Point
from igeom.geometry.connecting import Connection, connect, pairs_at_once
from igeom.geometry.distances import locate_ends
from igeom.geometry.shooting import own_share, shoot
from igeom.geometry.tensors import tangent
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.linalg import matvec, root


class Geodesic(eqx.Module):
    """A path at constant pace: path(0) is p and path(1) is q, in the coordinates of p."""

    family: Family
    length: Array  # in the Fisher metric
    error: Array  # an estimate of the error in the length
    anchors: Array  # both ends and their velocities, in the family's own coordinates
    kind: type[Point] = eqx.field(static=True)
    alpha: float = eqx.field(static=True)

    def __call__(self, t: Any) -> Point:
        """The points at times t, of shape (*t.shape, *batch, dim). t may lie outside 0 to 1."""
        t = as_float64(t, "t")
        t = t.reshape(t.shape + (1,) * self.anchors.ndim)
        return call(_along, self.family, self.anchors, t, kind=self.kind, alpha=self.alpha)

    def __repr__(self) -> str:
        error = show(self.error, 2)
        return f"Geodesic(alpha={self.alpha:g}, length={show(self.length)}, error={error})"


def geodesic(family: Family, p: Point, q: Point, alpha: float = 0) -> Geodesic:
    """The geodesic from p to q: Fisher-Rao's shortest for alpha = 0, e for 1 and m for -1."""
    check_points(family, p, q)
    alpha = _number(alpha)
    length, error, anchors = call(_geodesic, family, p, q, alpha=alpha, most=pairs_at_once(family))
    return Geodesic(family, length, error, anchors, type(p), alpha)


def exp(family: Family, p: Point, v: Any, alpha: float = 0) -> Point:
    """Where the geodesic that leaves p with velocity v is after unit time."""
    check_points(family, p)
    return call(_exp, family, p, tangent(family, v, "v"), alpha=_number(alpha))


def log(family: Family, p: Point, q: Point, alpha: float = 0) -> Array:
    """The velocity at p of the geodesic to q, so that exp(family, p, log(family, p, q)) is q."""
    check_points(family, p, q)
    return call(_log, family, p, q, alpha=_number(alpha), most=pairs_at_once(family))


def transport(family: Family, p: Point, q: Point, v: Any, alpha: float = 0) -> Array:
    """The vector v at p, carried parallel along the geodesic to q."""
    check_points(family, p, q)
    v = tangent(family, v, "v")
    return call(_transport, family, p, q, v, alpha=_number(alpha), most=pairs_at_once(family))


def _number(alpha: Any) -> float:
    if not (isinstance(alpha, Real) and abs(float(alpha)) < 1e3):
        raise UsageError(f"alpha must be one plain number, below 1000 in size, not {alpha!r:.60}.")
    return float(alpha)


def _connect(family: Family, ends: Array, status: Array, alpha: float, steer: bool) -> Connection:
    own = jnp.asarray(own_share(family, alpha), float) if alpha else None
    wanted = (status == int(Status.OK)).astype(float)
    return by_forward_mode(partial(connect, steer), family, own, ends, wanted)


def _velocities(family: Family, ends: Array, status: Array, alpha: float) -> tuple[Array, Array]:
    if abs(alpha) != 1:
        connection = _connect(family, ends, status, alpha, steer=True)
        return connection.velocities, first_failure(status, connection.status(True))
    if own_share(family, alpha) == 1:
        return jnp.stack([ends[1] - ends[0]] * 2), status
    members = [at_argument(family, x) for x in ends]
    return jnp.stack([m.hessian().solve(members[1].y - members[0].y) for m in members]), status


def _geodesic(family: Family, p: Point, q: Point, alpha: float) -> tuple[Any, Array]:
    ends, status = locate_ends(family, p, q)
    steer = abs(alpha) != 1
    connection = _connect(family, ends, status, alpha, steer)
    length = root(connection.energy)
    anchors = jnp.concatenate([ends, connection.velocities]).ravel()
    result = length, length * connection.errors[0], anchors
    return result, first_failure(status, connection.status(steer))


def _along(
    family: Family, anchors: Array, time: Array, kind: type[Point], alpha: float
) -> tuple[Point, Array]:
    (ends, velocities), t = anchors.reshape(2, 2, -1), time[0]
    if abs(alpha) == 1:
        straight = own_share(family, alpha) == 1
        first, last = ends if straight else jax.vmap(lambda x: at_argument(family, x).y)(ends)
        point, status = _on_line(family, straight, (1 - t) * first + t * last).point(kind)
        status = require(status == int(Status.OK), Status.EDGE)
    else:
        # From the nearer end, since an error in the velocity can grow exponentially.
        side = (t > 0.5).astype(int)
        point, status = _shot(family, ends[side], (t - side) * velocities[side], kind, alpha)
    return point, first_failure(require(jnp.isfinite(t), Status.NOT_FINITE), status)


def _on_line(family: Family, straight: bool, coordinates: Array) -> Member:
    return (at_argument if straight else at_gradient)(family, coordinates)


def _shot(
    family: Family, x: Array, velocity: Array, kind: type[Point], alpha: float
) -> tuple[Point, Array]:
    end, _, status = shoot(family, own_share(family, alpha), x, velocity[None])
    point, found = at_argument(family, end).point(kind)
    return point, first_failure(status, found)


def _to_own(member: Member, kind: type[Point], vector: Array) -> tuple[Array, Array]:
    basis = basis_at(member, kind)
    finite = require(jnp.isfinite(vector).all(), Status.NOT_FINITE)
    own = matvec(basis.hessian.whitener.T, matvec(basis.into, vector))
    return own, first_failure(finite, basis.status)


def _from_own(family: Family, x: Array, kind: type[Point], vector: Array) -> Array:
    return jax.jvp(lambda x: at_argument(family, x).point(kind)[0].value, (x,), (vector,))[1]


def _exp(family: Family, p: Point, v: Array, alpha: float) -> tuple[Point, Array]:
    member = locate(family, p)
    velocity, status = _to_own(member, type(p), v)
    point, arrived = _shot(family, member.x, velocity, type(p), alpha)
    return point, first_failure(status, arrived)


def _log(family: Family, p: Point, q: Point, alpha: float) -> tuple[Array, Array]:
    ends, status = locate_ends(family, p, q)
    velocities, status = _velocities(family, ends, status, alpha)
    return _from_own(family, ends[0], type(p), velocities[0]), status


def _transport(family: Family, p: Point, q: Point, v: Array, alpha: float) -> tuple[Array, Array]:
    ends, status = locate_ends(family, p, q)
    velocities, status = _velocities(family, ends, status, alpha)
    vector, located = _to_own(at_argument(family, ends[0]), type(p), v)

    # A basis from each end is carried to the middle, where the two are compared.
    def carry(x: Array, velocity: Array) -> tuple[Array, Array, Array, Array]:
        hessian = at_argument(family, x).hessian()
        vectors = jnp.vstack([velocity, hessian.whitener])
        _, carried, arrived = shoot(family, own_share(family, alpha), x, vectors)
        return hessian.whitener, hessian.matrix, carried[1:], arrived

    bases, metrics, carried, arrived = jax.vmap(carry)(
        ends, velocities * jnp.array([[0.5], [-0.5]])
    )
    in_middle = (bases[0] @ (metrics[0] @ vector)) @ carried[0]
    at_end = jnp.linalg.solve(carried[1].T, in_middle) @ bases[1]
    return _from_own(family, ends[1], type(q), at_end), first_failure(status, located, *arrived)
