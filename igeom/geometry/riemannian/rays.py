"""Rays to the sides of a route, which look for positive curvature and for an edge within reach.

Each is straight in x. Most leave the route at right angles. The last few go along the axes, since
an edge is most often reached by taking one parameter to its limit.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.connections import Connection, Node
from igeom.geometry.riemannian.refining import STATIONS, Route
from igeom.numerics.batching import in_any_row, select
from igeom.numerics.linalg import MAX_INFLATION, Factor, dot, irregular, matvec

_ORIGINS = np.array([4, 2, 6, 4]) * (STATIONS - 1) // 8  # the stations from which rays set out
# How far those go, as a share of the route's length. A shorter path stays within a half, and that
# far is enough to see its curvature. But a ray is no geodesic, so it needs more to come to an edge.
_REACHES, _LOOKOUT = np.array([2, 2, 2, 0.6]), 0.6
_MOST_TURNS = 2  # directions across the route at each origin, each of which is tried both ways
_MOST_AXES = 4  # likewise
_STRIDE = 0.25  # of one step of a ray, likewise
_ARRIVED, _ARRIVED_ON_AXIS = 2e-3, 1e-4  # a step this short, likewise, has come to the edge
_MOST_DISTORTION = 8  # of the metric, over one step of a ray
_MOST_STRIDES = 40
# Curvature times squared length. Geodesics meet again at pi^2, but rays may miss the peak; and a
# way by the edge can be the shorter well before that.
FOCUSING, FOCUSING_BY_EDGE = 3, 0.5


class Ray(NamedTuple):
    node: Node  # where it is
    direction: Array
    speed: Array  # the length of its direction, by the metric there
    travelled: Array
    step: Array  # the next to try, as a multiple of the direction
    curvature: Array  # the largest so far, in the plane of the ray and the route
    lookout: Array  # where it was when it had gone _LOOKOUT of the route's length
    arrived: Array  # whether it stopped at an edge
    strides: Array
    going: Array


def ray_count(dim: int) -> int:
    return _square_rays(dim) + 2 * min(dim, _MOST_AXES)


def is_axial(index: Array, dim: int) -> Array:
    return index >= _square_rays(dim)


def _square_rays(dim: int) -> int:
    return 2 * len(_ORIGINS) * min(dim - 1, _MOST_TURNS)


def send_ray(connection: Connection, route: Route, index: Array, wanted: Array) -> Ray:
    """Ray number `index`."""
    dim = route.stations.shape[1]
    axial, side, turn = is_axial(index, dim), index % 2, index // (2 * len(_ORIGINS))
    origin = jnp.where(axial, 0, index // 2 % len(_ORIGINS))
    least_step = jnp.where(axial, _ARRIVED_ON_AXIS, _ARRIVED)
    station, farthest = jnp.asarray(_ORIGINS)[origin], jnp.asarray(_REACHES)[origin]
    length, start = route.bound, route.stations[station]
    along = route.stations[station + 1] - route.stations[station - 1]

    def stride(ray: Ray) -> Ray:
        x = ray.node.x + ray.step * ray.direction
        node, metric, curvature = connection.probe(x, jnp.stack([along, ray.direction]))
        # The first stride stays where it is, to find the direction.
        setting_out = ray.strides == 0
        across = _across(along, metric, turn + _MOST_TURNS * origin)
        axis = _axis(along, metric, (index - _square_rays(dim)) // 2)
        across = (1 - 2 * side) * jnp.where(axial, axis, across)
        ray = ray._replace(direction=jnp.where(setting_out, across, ray.direction))

        speed = jnp.sqrt(metric.along(ray.direction))
        gone = jnp.sqrt(connection.chord_energy(ray.node, node))
        lengths = jnp.array([ray.step * ray.speed, gone, ray.step * speed])
        gentle = (lengths.max() / lengths.min()) ** 2 < _MOST_DISTORTION
        inside = node.inside & (metric.inflation < MAX_INFLATION)
        moved = ray._replace(
            node=node,
            speed=speed,
            travelled=ray.travelled + gone,
            step=jnp.minimum(
                _STRIDE * length / speed, jnp.where(setting_out, jnp.inf, 2 * ray.step)
            ),
            curvature=jnp.fmax(ray.curvature, curvature),
            lookout=jnp.where(ray.travelled < _LOOKOUT * length, x, ray.lookout),
        )
        new = select(inside & (gentle | setting_out), moved, ray._replace(step=ray.step / 3))
        reach = jnp.where(new.curvature * length**2 > FOCUSING_BY_EDGE, farthest, _LOOKOUT)
        arrived = ~(new.step * new.speed > least_step * length) | (ray.strides >= _MOST_STRIDES)
        going = (new.travelled < reach * length) & ~arrived
        new = new._replace(arrived=arrived, strides=ray.strides + 1, going=going)
        return select(ray.going, new, ray)

    zero = jnp.zeros(())
    at_rest = Ray(
        node=connection.blank(start),
        direction=jnp.zeros_like(start),
        speed=zero,
        travelled=zero,
        step=zero,
        curvature=zero,
        lookout=start,
        arrived=jnp.array(False),
        strides=jnp.array(0),
        going=wanted,
    )
    return lax.while_loop(lambda ray: in_any_row(ray.going), stride, at_rest)


def _across(along: Array, metric: Factor, seed: Array) -> Array:
    """A unit vector at right angles to `along`. Each seed gives another, where there is room."""
    vector = matvec(metric.whitener.T, jnp.cos((1.0 + seed) * 7 * irregular(len(along))))
    pushed = matvec(metric.matrix, along)
    vector -= along * dot(vector, pushed) / dot(along, pushed)
    return vector / jnp.sqrt(metric.along(vector))


def _axis(along: Array, metric: Factor, rank: Array) -> Array:
    """A unit vector along an axis. Rank 0 gives the one that is most nearly across the route."""
    cosines = jnp.abs(matvec(metric.matrix, along)) / metric.scale
    return (jnp.arange(len(along)) == jnp.argsort(cosines)[rank]) / metric.scale
