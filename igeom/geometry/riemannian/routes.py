"""The shortest of several routes between two points.

Where no curvature is positive, the first geodesic found is the shortest path. Otherwise there may
be others, or a way by the edge of the domain that is shorter than any. So rays (rays.py) go out to
the sides of the first route, as far as a shorter path could stray, or to the edge. If they find
enough positive curvature, a chain is drawn through the far part of each and refined.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.geometry.riemannian.chain import Chain, empty_chain
from igeom.geometry.riemannian.rays import FOCUSING, FOCUSING_BY_EDGE, is_axial, ray_count, send_ray
from igeom.geometry.riemannian.refining import TOLERANCE, Journey, Route, no_route, refine
from igeom.numerics.batching import in_any_row, select
from igeom.numerics.linalg import matmul, matvec

_RIVAL_LINKS = 32  # a coarser chain slides back from an edge, which repels it
_CORNERS = np.array([14, 18]) / _RIVAL_LINKS  # where a way along the edge joins it and leaves it
_SAME_LENGTH, _SAME_VELOCITY = 1e-6, 1e-3  # relative gaps at which two routes are one
_BESIDE = 0.05  # the share of a length that a neighbour of a geodesic spends in other directions
_TRUSTED_LINKS = 128  # from here on, the trend of a route by the edge can be read
_PINNED_LINKS = 256  # the most for a way along the edge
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
        # A route that broke off after one chain has no trend, but will not lose half its length.
        least = jnp.maximum(self.detour.least, self.detour.bound / 2)
        length = jnp.where(self.detour.meets_edge, least, self.detour.bound)
        return length**2 < self.geodesic.energy * (1 - 4 * TOLERANCE)


class _Search(NamedTuple):
    tried: Array  # how many routes
    chain: Chain
    first: Route
    choice: Choice
    curvature: Array  # the largest that any ray has met


class _Opening(NamedTuple):
    """The first chain of a route."""

    nodes: Array  # with spare rows after them
    links: Array
    pins: Array
    due: Array  # whether the route is worth refining
    curvature: Array  # the largest that any ray has met


def choose_route(journey: Journey, most_links: int, wanted: Array, far: Array) -> Choice:
    """Refine the direct route; and rivals, if the ends are `far` and may have other geodesics."""
    connection, ends = journey.connection, journey.ends
    none, chain = no_route(ends), empty_chain(most_links, ends.shape[1])
    if connection.alpha or connection.manifold.shortcuts.unique_geodesics:
        route, _ = refine(
            journey,
            chain.through(ends),
            jnp.array(1),
            jnp.zeros(2),
            wanted,
            none.bound,
            lambda *_: False,
        )
        return Choice(route, select(route.resolved, none, route))

    def unfinished(search: _Search) -> Array:
        rays_left = search.tried <= ray_count(ends.shape[1])
        return (search.tried == 0) | (rays_left & in_any_row(wanted & far))

    start = _Search(jnp.array(0), chain, none, Choice(none, none), jnp.zeros(()))
    return lax.while_loop(unfinished, partial(_try_route, journey, wanted, far), start).choice


def _try_route(journey: Journey, wanted: Array, far: Array, search: _Search) -> _Search:
    """The direct route first, and then a rival for each ray. One loop compiles `refine` once."""
    is_direct = search.tried == 0
    rival = _rival(journey, search, wanted & far & ~is_direct)
    nodes = rival.nodes.at[:2].set(journey.ends)
    direct = _Opening(nodes, jnp.array(1), jnp.zeros(2), wanted, search.curvature)
    opening = select(is_direct, direct, rival)

    def abandon(route: Route, links: Array) -> Array:
        bounded = opening.pins.any() & (links >= _PINNED_LINKS)
        decided = _is_decided(route, links, search.choice)
        return bounded | decided | _is_same(route, search.choice, journey)

    chain = search.chain.through(opening.nodes)
    route, chain = refine(
        journey, chain, opening.links, opening.pins, opening.due, search.choice.length, abandon
    )
    is_idle = opening.pins.any() & _is_beside(route, search.choice, journey)
    choice = select(is_idle, search.choice, _with_route(search.choice, route, journey))
    return _Search(
        tried=search.tried + 1,
        chain=chain,
        first=select(is_direct, route, search.first),
        choice=choice._replace(geodesic=select(is_direct, route, choice.geodesic)),
        curvature=opening.curvature,
    )


def _rival(journey: Journey, search: _Search, wanted: Array) -> _Opening:
    """Send out the next ray, and draw a chain through its far part."""
    connection, first = lax.stop_gradient((journey.connection, search.first))
    wanted &= first.bound < jnp.inf
    ray = send_ray(connection, first, search.tried - 1, wanted)
    curvature = jnp.maximum(search.curvature, ray.curvature)
    needed = jnp.where(ray.arrived, FOCUSING_BY_EDGE, FOCUSING)
    due = wanted & (curvature * first.bound**2 > needed)
    ends, via = journey.ends, jnp.where(ray.arrived, ray.node.x, ray.lookout)
    nodes, pins = _through([ends[0], via, ends[1]], [0.5]), jnp.zeros(2)

    # By an axis, each end goes straight to the edge, and the way between them runs along it. A free
    # chain can slide back from an edge although that way is the shorter, so this one is pinned.
    axial = is_axial(search.tried - 1, len(via))
    corners = jnp.where(ray.direction == 0, ends, via)
    along_edge = _through([ends[0], *corners, ends[1]], _CORNERS), _CORNERS
    nodes, pins = select(axial, along_edge, (nodes, pins))
    return _Opening(nodes, jnp.array(_RIVAL_LINKS), pins, due & (ray.arrived | ~axial), curvature)


def _with_route(choice: Choice, route: Route, journey: Journey) -> Choice:
    geodesic, detour = choice
    shorter = ~geodesic.resolved | (route.energy < geodesic.energy * (1 - TOLERANCE))
    stray = ~route.resolved & ~_is_same(route, choice, journey) & (route.bound < detour.bound)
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


def _is_same(route: Route, choice: Choice, journey: Journey) -> Array:
    geodesic = choice.geodesic
    turned = matvec(journey.metrics.whitener, (route.momenta - geodesic.momenta)[:, None])
    parallel = jnp.sum(turned**2) < _SAME_VELOCITY**2 * geodesic.energy
    return (
        geodesic.resolved & parallel & (jnp.abs(route.energy / geodesic.energy - 1) < _SAME_LENGTH)
    )


def _is_beside(pinned: Route, choice: Choice, journey: Journey) -> Array:
    """Whether a way along the edge is only a longer neighbour of a geodesic that runs near it.

    Its leg from each end to the edge then goes the geodesic's way, or is short.
    """
    legs, headings = (
        matvec(journey.metrics.whitener, lax.stop_gradient(momenta)[:, None])
        for momenta in (pinned.momenta * _CORNERS[0], choice.geodesic.momenta / choice.length)
    )
    wasted = jnp.linalg.norm(legs, axis=1).sum() - jnp.sum(legs * headings)
    return (pinned.bound >= choice.length) & (wasted < _BESIDE * choice.length)


def _through(places: list[Array], times: Any) -> Array:
    """A rival's first nodes, straight from place to place. It passes inner places at `times`."""
    nodes = np.linspace(0, 1, _RIVAL_LINKS + 1)
    shares = [np.interp(nodes, [0, *times, 1], row) for row in np.eye(len(places))]
    return matmul(jnp.array(shares).T, jnp.stack(places))
