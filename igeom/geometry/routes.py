"""The shortest of several routes between two members.

Where no curvature is positive, the first geodesic found is the shortest path. Otherwise there may
be others, or a way by the edge of the family that is shorter than any. So rays are sent out to the
sides of the first route, as far as a shorter path could stray, or to the edge. If they find enough
positive curvature, a chain is drawn through the far part of each and refined.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.family import Family
from igeom.geometry.chain import Chain, empty_chain
from igeom.geometry.refining import STATIONS, TOLERANCE, Problem, Route, no_route, refine
from igeom.numerics.batching import in_any_row, select
from igeom.numerics.linalg import MAX_INFLATION, dot, factor, irregular, matvec

_ORIGINS = np.array([4, 2, 6, 4]) * (STATIONS - 1) // 8  # the stations from which rays set out
# How far those go, as a share of the route's length. A shorter path stays within a half, and that
# far is enough to see its curvature. But a ray is no geodesic, so it needs more to come to an edge.
_REACHES, _LOOKOUT = np.array([2, 2, 2, 0.6]), 0.6
_MOST_AXES = 2  # directions across the route at each origin, each of which is tried both ways
_STRIDE = 0.25  # of one step of a ray, likewise
_ARRIVED = 0.002  # a step this short, likewise, has come to the edge
_MOST_DISTORTION = 8  # of the metric, over one step of a ray
_MOST_STRIDES = 40
# Curvature times squared length. Geodesics meet again at pi^2, but rays may miss the peak; and a
# way by the edge can be the shorter well before that.
_FOCUSING, _FOCUSING_BY_EDGE = 3, 0.5
_RIVAL_LINKS, _EDGE_LINKS = 16, 32  # a coarse chain slides back from an edge, which repels it
_SAME_LENGTH, _SAME_VELOCITY = 1e-6, 1e-3  # relative gaps at which two routes are one
_TRUSTED_LINKS = 128  # from here on, the trend of a route by the edge can be read
_SLACK_LINKS = 8  # by this many links' length, a chain by the edge may yet shorten
_BOUNDING_LINKS = 512  # a route that still meets the edge here will not be resolved


class Choice(NamedTuple):
    geodesic: Route  # the shortest route that was resolved, or else the first
    detour: Route  # the shortest that was not

    @property
    def length(self) -> Array:
        """That of the geodesic, or infinity if none was resolved."""
        length = jnp.sqrt(lax.stop_gradient(self.geodesic.energy))
        return jnp.where(self.geodesic.resolved, length, jnp.inf)

    @property
    def undercut(self) -> Array:
        """Whether some path is shorter than the geodesic, or too close to tell."""
        length = jnp.where(self.detour.meets_edge, self.detour.least, self.detour.bound)
        return length**2 < self.geodesic.energy * (1 - 4 * TOLERANCE)


class _Search(NamedTuple):
    tried: Array  # how many routes
    chain: Chain
    first: Route
    choice: Choice
    curvature: Array  # the largest that any ray has met


def choose_route(problem: Problem, most_links: int, wanted: Array, far: Array) -> Choice:
    """Refine the direct route; and rivals, if the ends are `far` and may have other geodesics."""
    family, ends, dim = problem.family, problem.ends, problem.ends.shape[1]
    contested = problem.own is None and not family.unique_geodesics
    rays = 2 * len(_ORIGINS) * min(dim - 1, _MOST_AXES) if contested else 0

    def try_route(search: _Search) -> _Search:
        direct, members, links, due = search.tried == 0, ends, jnp.array(1), wanted
        curvature = search.curvature
        if rays:
            length = lax.stop_gradient(search.first.bound)
            scouting = wanted & far & ~direct & (length < jnp.inf)
            ray = _scout(lax.stop_gradient(family), search.first, search.tried - 1, scouting)
            curvature = jnp.maximum(curvature, ray.curvature)
            at_edge = scouting & ray.arrived & (curvature * length**2 > _FOCUSING_BY_EDGE)
            due = jnp.where(
                direct, wanted, at_edge | (scouting & (curvature * length**2 > _FOCUSING))
            )
            links = jnp.where(in_any_row(at_edge), _EDGE_LINKS, _RIVAL_LINKS)
            members = _by_way_of(ends, jnp.where(ray.arrived, ray.x, ray.lookout), links)
            members = jnp.where(direct, members.at[1].set(ends[1]), members)
            links = jnp.where(direct, 1, links)

        def abandon(route: Route, links: Array) -> Array:
            return _is_decided(route, links, search.choice) | _is_same(
                route, search.choice, problem
            )

        route, chain = refine(
            problem, search.chain.through(members), links, due, search.choice.length, abandon
        )
        first = select(direct, route, search.first)
        choice = _with_route(search.choice, route, problem)
        choice = choice._replace(geodesic=select(direct, route, choice.geodesic))
        return _Search(search.tried + 1, chain, first, choice, curvature)

    none = no_route(ends)
    start = _Search(
        jnp.array(0), empty_chain(most_links, dim), none, Choice(none, none), jnp.zeros(())
    )
    if not rays:
        route = refine(
            problem,
            start.chain.through(ends),
            jnp.array(1),
            wanted,
            none.bound,
            lambda *_: jnp.array(False),
        )[0]
        return Choice(route, select(route.resolved, none, route))

    def unfinished(search: _Search) -> Array:
        return (search.tried == 0) | ((search.tried <= rays) & in_any_row(wanted & far))

    return lax.while_loop(unfinished, try_route, start).choice


def _with_route(choice: Choice, route: Route, problem: Problem) -> Choice:
    geodesic, detour = choice
    shorter = ~geodesic.resolved | (route.energy < geodesic.energy * (1 - TOLERANCE))
    stray = ~route.resolved & ~_is_same(route, choice, problem) & (route.bound < detour.bound)
    return Choice(select(route.resolved & shorter, route, geodesic), select(stray, route, detour))


def _is_decided(route: Route, links: Array, choice: Choice) -> Array:
    """Whether finer chains on this route could no longer change the choice."""
    geodesic, detour = choice
    length = choice.length
    readable = (links >= _TRUSTED_LINKS) | (~route.meets_edge & (route.length_error < jnp.inf))
    least = route.least * jnp.where(route.meets_edge, 1 - _SLACK_LINKS / links, 1)
    beaten = readable & (least > jnp.minimum(length, detour.bound))
    # Once a way by the edge is known to be the shorter, finer chains only tighten the bound.
    proved = jnp.minimum(route.bound, detour.bound) < length
    enough = jnp.where(detour.bound < length, _TRUSTED_LINKS, _BOUNDING_LINKS)
    # Rounding that kept the direct route from settling does the same to its rivals.
    unsettled = ~geodesic.resolved & (detour.bound < jnp.inf) & jnp.isinf(route.length_error)
    hopeless = unsettled & ~route.meets_edge & (links >= 2 * _TRUSTED_LINKS)
    return beaten | hopeless | (route.meets_edge & proved & (links >= enough))


def _is_same(route: Route, choice: Choice, problem: Problem) -> Array:
    geodesic = choice.geodesic
    turned = matvec(problem.metrics.whitener, (route.momenta - geodesic.momenta)[:, None])
    parallel = jnp.sum(turned**2) < _SAME_VELOCITY**2 * geodesic.energy
    return (
        geodesic.resolved & parallel & (jnp.abs(route.energy / geodesic.energy - 1) < _SAME_LENGTH)
    )


def _by_way_of(ends: Array, via: Array, links: Array) -> Array:
    """The members of a rival's first chain, with spare rows after them."""
    time = 2 * np.arange(_EDGE_LINKS + 1)[:, None] / links
    share = 1 - jnp.abs(time - 1)
    return (1 - share) * jnp.where(time < 1, ends[0], ends[1]) + share * via


class _Ray(NamedTuple):
    x: Array
    y: Array
    speed: Array  # the length of the ray's direction, by the metric at x
    travelled: Array
    step: Array  # the next to try, as a multiple of the direction
    curvature: Array  # the largest so far, in the plane of the ray and the route
    lookout: Array  # where it was when it had gone _LOOKOUT of the route's length
    arrived: Array  # whether it stopped at an edge
    strides: Array
    going: Array


def _scout(family: Family, route: Route, index: Array, wanted: Array) -> _Ray:
    """Ray number `index`. It leaves the route at right angles, and is straight in x."""
    side, origin, axis = index % 2, index // 2 % len(_ORIGINS), index // (2 * len(_ORIGINS))
    station, farthest = jnp.asarray(_ORIGINS)[origin], jnp.asarray(_REACHES)[origin]
    length = route.bound
    start, along = (
        route.stations[station],
        route.stations[station + 1] - route.stations[station - 1],
    )

    def stride(state: tuple[_Ray, Array]) -> tuple[_Ray, Array]:
        ray, direction = state
        x = ray.x + ray.step * direction
        plane = jnp.stack([along, direction])
        (f, y, g), (_, _, bends) = jax.vmap(
            lambda v: jax.jvp(family.derivatives, (x,), (v,)), out_axes=(None, 0)
        )(plane)
        hessian = factor(g)
        curvature = _sectional_curvature(plane, g, hessian.whitener, bends)
        # The first stride stays where it is, to find the direction.
        setting_out = ray.strides == 0
        across = (1 - 2 * side) * _across(along, g, hessian.whitener, axis + _MOST_AXES * origin)
        direction = jnp.where(setting_out, across, direction)

        speed, gone = (
            jnp.sqrt(dot(direction, matvec(g, direction))),
            jnp.sqrt(dot(x - ray.x, y - ray.y)),
        )
        lengths = jnp.array([ray.step * ray.speed, gone, ray.step * speed])
        gentle = (lengths.max() / lengths.min()) ** 2 < _MOST_DISTORTION
        inside = family.contains(x) & jnp.isfinite(f) & (hessian.inflation < MAX_INFLATION)
        step = jnp.minimum(_STRIDE * length / speed, jnp.where(setting_out, jnp.inf, 2 * ray.step))
        moved = ray._replace(
            x=x,
            y=y,
            speed=speed,
            travelled=ray.travelled + gone,
            step=step,
            curvature=jnp.fmax(ray.curvature, curvature),
            lookout=jnp.where(ray.travelled < _LOOKOUT * length, x, ray.lookout),
        )
        new = select(inside & (gentle | setting_out), moved, ray._replace(step=ray.step / 3))
        reach = jnp.where(new.curvature * length**2 > _FOCUSING_BY_EDGE, farthest, _LOOKOUT)
        arrived = ~(new.step * new.speed > _ARRIVED * length) | (ray.strides >= _MOST_STRIDES)
        going = (new.travelled < reach * length) & ~arrived
        new = new._replace(arrived=arrived, strides=ray.strides + 1, going=going)
        return select(ray.going, new, ray), direction

    zero, nowhere = jnp.zeros(()), jnp.zeros_like(start)
    ray = _Ray(
        start, nowhere, zero, zero, zero, zero, start, jnp.array(False), jnp.array(0), wanted
    )
    return lax.while_loop(lambda state: in_any_row(state[0].going), stride, (ray, nowhere))[0]


def _across(along: Array, g: Array, whitener: Array, seed: Array) -> Array:
    """A unit vector at right angles to `along`. Each seed gives another, where there is room."""
    vector = matvec(whitener.T, jnp.cos((1.0 + seed) * 7 * irregular(len(along))))
    pushed = matvec(g, along)
    vector -= along * dot(vector, pushed) / dot(along, pushed)
    return vector / jnp.sqrt(dot(vector, matvec(g, vector)))


def _sectional_curvature(plane: Array, g: Array, whitener: Array, bends: Array) -> Array:
    """Of a Hessian metric, in the plane of two vectors along which g changes by `bends`."""
    (u, v), gram = plane, matvec(matvec(g, plane[:, None])[:, None], plane)
    uu, uv, vv = (matvec(whitener, matvec(bends[i], w)) for i, w in ((0, u), (0, v), (1, v)))
    return (dot(uv, uv) - dot(uu, vv)) / (4 * (gram[0, 0] * gram[1, 1] - gram[0, 1] ** 2))
