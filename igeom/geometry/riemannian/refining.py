"""One route between two points: ever finer chains, extrapolated to a smooth curve.

A chain's error is a series in the square of its links' length, so Richardson's extrapolation
resolves a geodesic in a few halvings. A route that runs to the edge of the domain is no geodesic.
Its chains shorten only in proportion to their links, and one link stays distorted.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.connections import Connection
from igeom.geometry.riemannian.chain import Chain, Relaxed, Task, relax
from igeom.geometry.riemannian.elimination import Clock
from igeom.numerics.batching import in_any_row, select
from igeom.numerics.linalg import Factor, matvec

TOLERANCE = 1e-8  # relative, of a length and of a velocity
STATIONS = 9  # nodes that are kept of each route, with both ends
_ORDERS = 5  # chains in one extrapolation
_EVEN = 1e3  # a clock with scales this large is even
_GRADING_LINKS = 16  # the coarsest chain that can tell where links should crowd
_MOST_GRADINGS = 6
_SHARP = 2  # an end link that is this much longer by the end's own metric needs shorter links
_LARGEST_GAIN = 1e3  # in accuracy, from one halving; a smaller change is small by chance
_UNSETTLED = 0.01  # the share of its length that a chain which did not settle may yet lose
_STUCK = 0.03  # and the most, where rounding by an edge spoils Newton's step and holds it back
_EXACT = 1e-11  # a length this good leaves the velocities nothing to gain but rounding


class Journey(NamedTuple):
    """What all the routes between two points share."""

    connection: Connection
    ends: Array
    metrics: Factor  # at both ends
    with_velocities: Array  # whether they must be resolved too, or only the length


class Route(NamedTuple):
    energy: Array  # the squared length
    momenta: Array  # g x' at both ends
    length_error: Array  # relative, as is the next
    velocity_error: Array
    bound: Array  # some path on this route is no longer than this
    least: Array  # an estimate, on the low side, of the length that finer chains would reach
    meets_edge: Array  # or a singularity of the metric
    contact: Array  # the node nearest to where it does
    stations: Array

    @property
    def resolved(self) -> Array:
        return self.length_error <= TOLERANCE


def no_route(ends: Array) -> Route:
    unknown, ends = jnp.full((), jnp.inf, float), lax.stop_gradient(ends)
    return Route(
        energy=unknown,
        momenta=jnp.zeros_like(ends),
        length_error=unknown,
        velocity_error=unknown,
        bound=unknown,
        least=unknown,
        meets_edge=jnp.array(False),
        contact=ends[0],
        stations=ends[0] + np.linspace(0, 1, STATIONS)[:, None] * (ends[1] - ends[0]),
    )


class _Romberg(NamedTuple):
    row: Array  # the table's last, of the energy and the momenta
    depth: Array  # how many chains it rests on
    length_change: Array  # relative, that the last chain made
    velocity_change: Array


class _Refinement(NamedTuple):
    chain: Chain
    clock: Clock
    gradings: Array
    romberg: _Romberg
    route: Route
    going: Array
    unread: Array  # whether the chain on this clock has yet to be relaxed
    halve: Array  # whether it is yet to be made, from the last one


def refine(
    journey: Journey,
    chain: Chain,
    links: Array,
    pins: Array,
    wanted: Array,
    to_beat: Array,
    abandon: Callable[[Route, Array], Array | bool],
) -> tuple[Route, Chain]:
    """Relax the first `links` of `chain`, and halve them until the route is resolved.

    It stops sooner if there is no more room, or once `abandon(route, links)` holds. `to_beat` is
    the length of the best geodesic so far. A chain with `pins` at the edge only gives a bound.
    """
    grading_links, connection = jnp.maximum(links, _GRADING_LINKS), journey.connection
    is_pinned = pins.any()

    def step(state: _Refinement) -> _Refinement:
        due, clock = state.going & state.unread, state.clock
        relaxed = relax(Task(connection, clock, state.halve, due, to_beat), state.chain)
        relaxed = relaxed._replace(
            settled=relaxed.settled & ~is_pinned, hit_boundary=relaxed.hit_boundary | is_pinned
        )
        romberg = _extrapolate(state.romberg, relaxed, journey.metrics)
        route = _improved(connection, state, relaxed, romberg)
        done = _is_resolved(journey, state, route, romberg) | abandon(route, clock.links)
        going = state.going & ~(due & (done | jnp.isinf(relaxed.reading.merit)))
        romberg, route = select(due, (romberg, route), (state.romberg, state.route))

        # Twice the links; or the same again, crowded towards an end where the metric changes fast.
        dx, dy = lax.stop_gradient(relaxed.reading.end_links).swapaxes(0, 1)
        stretch = lax.stop_gradient(jax.vmap(connection.end_stretch)(dx, dy, journey.metrics))
        may_grade = due & going & (clock.links == grading_links) & (state.gradings < _MOST_GRADINGS)
        sharp = may_grade & ~is_pinned & (stretch > _SHARP)
        end_times = clock.interval(jnp.array([0, clock.links - 1]))
        scales = jnp.where(sharp, jnp.minimum(clock.scales, end_times / stretch), clock.scales)
        again = in_any_row(sharp)
        return _Refinement(
            chain=relaxed.chain,
            clock=Clock(clock.links * (2 - again), scales, clock.pins),
            gradings=state.gradings + again,
            romberg=romberg._replace(depth=jnp.where(sharp.any(), 0, romberg.depth)),
            route=route,
            going=going,
            unread=sharp.any() | ~again,
            halve=~again,
        )

    none, zero = no_route(journey.ends), jnp.array(0)
    table = jnp.zeros((_ORDERS, 1 + journey.ends.size))
    start = _Refinement(
        chain=chain,
        clock=Clock(links, jnp.full(2, _EVEN, float), pins),
        gradings=zero,
        romberg=_Romberg(table, zero, none.length_error, none.velocity_error),
        route=none,
        going=wanted,
        unread=jnp.array(True),
        halve=jnp.array(False),
    )
    end = lax.while_loop(
        lambda state: in_any_row(state.going) & (state.clock.links < len(chain.path)), step, start
    )
    return end.route, end.chain


def _is_resolved(journey: Journey, before: _Refinement, route: Route, romberg: _Romberg) -> Array:
    resolved = route.length_error <= TOLERANCE / 2
    # Rounding grows as links shorten, and may set a floor to the velocities' error.
    at_floor = romberg.velocity_change > before.romberg.velocity_change
    steered = (route.velocity_error <= TOLERANCE / 2) | (at_floor & (route.length_error < _EXACT))
    resolved &= steered | ~journey.with_velocities
    return resolved & (before.clock.links >= journey.connection.least_links)


def _extrapolate(old: _Romberg, relaxed: Relaxed, metrics: Factor) -> _Romberg:
    """Richardson's step. A chain that did not settle begins the table again."""
    row = [jnp.append(relaxed.reading.energy, relaxed.reading.momenta)]
    for j in range(1, _ORDERS):
        correction = (row[-1] - old.row[j - 1]) / (4**j - 1)
        row.append(row[-1] + jnp.where(j <= old.depth, correction, 0))
    energy, change = lax.stop_gradient((row[-1][0], row[-1] - old.row[-1]))
    turned = lax.stop_gradient(matvec(metrics.whitener, change[1:].reshape(2, 1, -1)))
    changes = jnp.array([jnp.abs(change[0] / energy) / 2, jnp.sqrt(jnp.sum(turned**2) / energy)])
    known = relaxed.settled & (old.depth > 0) & (changes < jnp.inf)
    depth = jnp.where(relaxed.settled, old.depth + 1, 0)
    return _Romberg(jnp.stack(row), depth, *jnp.where(known, changes, jnp.inf))


def _improved(connection: Connection, state: _Refinement, relaxed: Relaxed, now: _Romberg) -> Route:
    """The route, with what one more chain says of it."""
    old, before, links, reading = state.route, state.romberg, state.clock.links, relaxed.reading
    bound = jnp.minimum(old.bound, reading.length) if connection.has_duals else reading.length
    # By an edge, each halving gains about half as much as the last: as much again is to come.
    promised = lax.stop_gradient(jnp.abs(1 - reading.energy / reading.merit))  # by Newton's step
    unsettled = jnp.fmin(_UNSETTLED + promised, _STUCK)
    margin = jnp.maximum(1 / links, jnp.where(relaxed.settled, 0, unsettled))
    least = bound - jnp.maximum(2 * jnp.abs(old.bound - bound), bound * margin)
    meets_edge = relaxed.hit_boundary | reading.singular
    smooth = jnp.sqrt(lax.stop_gradient(now.row[-1, 0])) * (1 - 3 * now.length_change)
    least = jnp.where(~meets_edge & (now.length_change < 1), jnp.fmax(least, smooth), least)
    path, pinned = relaxed.chain.path, (state.clock.pins * links).astype(int)
    stations = path[links * np.arange(STATIONS) // (STATIONS - 1), 0]
    new = Route(
        energy=now.row[-1, 0],
        momenta=now.row[-1, 1:].reshape(2, -1),
        length_error=jnp.maximum(now.length_change, before.length_change / _LARGEST_GAIN),
        velocity_error=jnp.maximum(now.velocity_change, before.velocity_change / _LARGEST_GAIN),
        bound=bound,
        least=jnp.clip(least, 0, bound),
        meets_edge=meets_edge,
        contact=lax.stop_gradient(
            jnp.where(pinned.any(), path[pinned[0], 0], reading.most_distorted)
        ),
        stations=lax.stop_gradient(stations),
    )
    no_better = (new.velocity_error > old.velocity_error) & (old.length_error <= TOLERANCE / 2)
    # Unless the finer chain has met a feature of the metric that the last one stepped over.
    no_better &= (links > connection.least_links) | (now.length_change <= TOLERANCE / 2)
    return select(no_better | jnp.isinf(reading.merit), old, new)
