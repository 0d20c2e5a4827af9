"""The geodesic between two members: ever finer chains, extrapolated to a smooth curve."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import DomainError, Status, first_failure, require
from igeom.core.family import Family
from igeom.geometry.chain import Chain, Clock, Reading, empty_chain, relax
from igeom.numerics.batching import in_any_row
from igeom.numerics.linalg import EPS, MAX_INFLATION, Factor, dot, factor, irregular, matvec

TOLERANCE = 1e-8  # relative, of a length and of a velocity
MAX_DIM = 500
_ORDERS = 5  # chains in one extrapolation
_SURVEY = 16  # the chain that sets the clock, and at which other routes are compared
_ROUTES = 5


class Connection(NamedTuple):
    """All are floats, so that it can be differentiated as a whole."""

    energy: Array  # the squared length
    momenta: Array  # g x' at both ends
    velocities: Array  # x' at both ends
    errors: Array  # relative, of the length and of the velocities
    verdict: Array

    def status(self, with_velocities: bool) -> Array:
        slack = jnp.array([1, 30 if with_velocities else jnp.inf])
        resolved = require(jnp.all(self.errors <= TOLERANCE * slack), Status.NO_GEODESIC)
        return first_failure(self.verdict.astype(int), resolved)


def most_links(dim: int) -> int:
    if dim > MAX_DIM:
        raise DomainError(f"Geodesics are limited to {MAX_DIM} dimensions, and this has {dim}.")
    return 2048 if dim <= 100 else 256


def pairs_at_once(family: Family) -> int:
    """Pairs that are solved together wait for the slowest, and each has room for a long chain."""
    room = most_links(family.dim) * family.dim * (family.dim + 5)
    return max(1, min(32, 2**22 // room) if jax.default_backend() == "cpu" else 2**28 // room)


def connect(
    with_velocities: bool, family: Family, own: Array | None, ends: Array, wanted: Array
) -> Connection:
    """The geodesic from ends[0] to ends[1], unless it is not `wanted`. See `relax` for `own`."""
    # The order of the ends is fixed by their values, so a Fisher-Rao distance is exactly symmetric.
    swap = dot(ends[1] - ends[0], irregular(ends.shape[1])) < 0
    ends = jnp.where(swap, ends[::-1], ends)
    chord = ends[1] - ends[0]
    places = jnp.stack([ends[0], ends[0] + chord / 2, ends[1]])
    _, y, g = jax.vmap(family.derivatives)(places)
    factors = jax.vmap(factor)(g)
    metrics = jax.tree.map(lambda leaf: leaf[::2], factors)
    whiteners = metrics.whitener

    # Between near members, differences of y are mostly rounding. A series in the chord serves.
    a = 0.5 if own is None else own
    pushes = matvec(g, chord)
    squares = matvec(pushes, chord)
    straight = (squares[0] + 4 * squares[1] + squares[2]) / 6
    sag = matvec(factors.whitener[1], pushes[2] - pushes[0])
    bow = (dot(sag, sag) + jnp.abs(squares[0] - 2 * squares[1] + squares[2])) / jnp.where(
        straight > 0, straight, 1
    )
    momenta = pushes[::2] + (1 - a) * (pushes[1] - pushes[::2])
    blur = EPS * dot(jnp.abs(chord), matvec(jnp.abs(g[1]), jnp.abs(chord))) / (straight + 1e-300)
    near_errors = jnp.array([bow**2 / 10 if own is None else bow, bow]) + blur
    near = near_errors[int(with_velocities)] <= TOLERANCE / (1 if with_velocities else 10)
    series = _Route(straight - dot(sag, sag) / 48, momenta, near_errors, jnp.array(False))

    inflation = jax.vmap(lambda factored: factored.inflation)(factors)[::2]
    verdict = require(jnp.all(inflation <= MAX_INFLATION), Status.SINGULAR)
    wanted = (wanted > 0) & (verdict == int(Status.OK)) & ~near
    route = _shortest_route(with_velocities, family, own, ends, metrics, wanted)
    rounding = EPS * jnp.max(matvec(jnp.abs(whiteners), jnp.abs(y[::2])[:, None]))
    route = route._replace(
        errors=route.errors + rounding / jnp.sqrt(lax.stop_gradient(route.energy))
    )
    energy, momenta, errors, pressed = jax.tree.map(partial(jnp.where, near), series, route)

    velocities = matvec(whiteners.mT, matvec(whiteners, momenta[:, None])[:, None])
    momenta, velocities = (jnp.where(swap, -v[::-1], v) for v in (momenta, velocities))
    verdict = first_failure(verdict, require(~pressed | (errors[0] <= TOLERANCE), Status.EDGE))
    return Connection(energy, momenta, velocities, lax.stop_gradient(errors), verdict.astype(float))


class _Route(NamedTuple):
    energy: Array
    momenta: Array
    errors: Array
    pressed: Array


class _Refinement(NamedTuple):
    chain: Chain
    clock: Clock
    regradings: Array
    table: Array  # Romberg's last row, of the energy and the momenta
    depth: Array  # how many chains it rests on
    changes: Array  # relative, that the last chain made to the length and the velocities
    route: _Route
    surveyed: Array  # the energy of the surveying chain, with an even clock
    going: Array
    stale: Array  # whether this chain has yet to be read
    halve: Array  # whether it is yet to be made, from the last one


def _shortest_route(
    with_velocities: bool,
    family: Family,
    own: Array | None,
    ends: Array,
    metrics: Factor,
    wanted: Array,
) -> _Route:
    """With positive curvature, several chains can be locally shortest. So it tries several."""
    dim, chord_middle = ends.shape[1], ends.mean(axis=0)
    last = most_links(dim)
    routes = 1 if own is not None or dim == 1 or family.unique_geodesics else _ROUTES
    far = jnp.full((), jnp.inf, float)
    none = _Route(far, jnp.zeros_like(ends), jnp.full(2, far), jnp.array(False))

    def try_route(state: tuple) -> tuple:
        index, chain, best, surveyed, middle, wanted = state
        bulge = middle - chord_middle
        via = jnp.stack(
            [chord_middle, chord_middle, family.start, middle + bulge, chord_middle - bulge]
        )

        def refine(state: _Refinement) -> _Refinement:
            # Other routes stay as drawn while they are coarse, or they would jump to the first.
            links = state.clock.links
            due = state.going & state.stale & ((index == 0) | (links >= _SURVEY // 2))
            relaxed = relax(family, own, state.chain, state.clock, state.halve, due)
            chain = relaxed.chain
            new = _extrapolate(
                state._replace(chain=chain), relaxed.reading, relaxed.settled, due, metrics
            )
            route = new.route._replace(pressed=jnp.where(due, relaxed.pressed, new.route.pressed))

            done = route.errors[: 1 + with_velocities].max() <= TOLERANCE / 2
            if with_velocities:  # rounding grows as links shorten, and may set a floor
                done |= (route.errors[0] < 1e-11) & (new.changes[1] > state.changes[1])
            lost = due & jnp.isinf(relaxed.reading.merit)
            same = (links == _SURVEY) & (jnp.abs(new.surveyed / surveyed - 1) < 1e-8)
            longer = route.energy * (1 - 6 * route.errors[0]) > best.energy * (1 - TOLERANCE)
            going = state.going & ~(done | lost | same | (longer & (best.errors[0] <= TOLERANCE)))
            return _next_clock(
                new._replace(route=route, going=going), relaxed.reading, due, metrics
            )

        # The first route begins as one link, and the others as two.
        opening = jnp.stack([ends[0], jnp.where(index == 0, ends[1], via[index]), ends[1]])
        chain = chain._replace(
            path=chain.path.at[:3].set(jnp.stack([opening, 0 * opening], axis=1))
        )
        clock, zero = Clock(jnp.where(index == 0, 1, 2), jnp.full(2, 1e3, float)), jnp.array(0)
        romberg = jnp.zeros((_ORDERS, 1 + 2 * dim)), zero, none.errors
        flags = wanted, jnp.array(True), jnp.array(False)
        end = lax.while_loop(
            lambda state: in_any_row(state.going) & (state.clock.links <= last),
            refine,
            _Refinement(chain, clock, zero, *romberg, none, far, *flags),
        )

        route, sound = end.route, best.errors[0] <= TOLERANCE
        shorter = route.energy * (1 + 2 * route.errors[0]) < best.energy * (1 - TOLERANCE)
        rescues = (
            ~sound
            & (route.errors[0] <= TOLERANCE)
            & (route.energy < best.energy * (1 + 2 * best.errors[0]))
        )
        best = jax.tree.map(partial(jnp.where, (index == 0) | shorter | rescues), route, best)
        first = (end.surveyed, end.chain.path[end.clock.links // 4, 0])
        surveyed, middle = jax.tree.map(partial(jnp.where, index == 0), first, (surveyed, middle))
        return index + 1, end.chain, best, surveyed, middle, wanted & ~(best.energy < 1)

    chain = empty_chain(last, dim)
    state = jnp.array(0), chain, none, jnp.full((), jnp.nan, float), chord_middle, wanted
    return lax.while_loop(lambda s: (s[0] < routes) & in_any_row(s[-1]), try_route, state)[2]


def _extrapolate(
    state: _Refinement, reading: Reading, settled: Array, due: Array, metrics: Factor
) -> _Refinement:
    """Richardson's step. A chain's error is a series in the square of its links' length."""
    row = [jnp.append(reading.energy, reading.momenta)]
    for j in range(1, _ORDERS):
        correction = (row[-1] - state.table[j - 1]) / (4**j - 1)
        row.append(row[-1] + jnp.where(j <= state.depth, correction, 0))
    energy, momenta = row[-1][0], row[-1][1:].reshape(2, -1)
    change = lax.stop_gradient(row[-1] - state.table[-1])
    turned = jnp.sum(matvec(metrics.whitener, change[1:].reshape(2, 1, -1)) ** 2)
    changes = jnp.abs(jnp.array([change[0] / 2, turned]) / energy) ** jnp.array([1, 0.5])
    changes = lax.stop_gradient(jnp.where(settled & (state.depth > 0), changes, jnp.inf))

    # The change before guards against one that is small by chance.
    errors = jnp.maximum(changes, 1e-3 * state.changes)
    errors = jnp.where(errors < jnp.inf, errors, jnp.inf)
    old = state.route
    keep = (errors[1] > old.errors[1]) & (old.errors[0] <= TOLERANCE / 2)
    route = jax.tree.map(
        partial(jnp.where, keep), old, _Route(energy, momenta, errors, old.pressed)
    )
    surveying = (state.clock.links == _SURVEY) & (state.regradings == 0)
    new = (
        jnp.stack(row),
        jnp.where(settled, state.depth + 1, 0),
        changes,
        route,
        jnp.where(surveying, reading.energy, state.surveyed),
    )
    table, depth, changes, route, surveyed = jax.tree.map(partial(jnp.where, due), new, state[3:8])
    return state._replace(table=table, depth=depth, changes=changes, route=route, surveyed=surveyed)


def _next_clock(state: _Refinement, reading: Reading, due: Array, metrics: Factor) -> _Refinement:
    """Twice the links; or the same again, crowded towards an end where the metric changes fast."""
    clock = state.clock
    dx, dy = lax.stop_gradient(reading.end_links).swapaxes(0, 1)
    by_dual = jnp.sum(matvec(metrics.whitener, dy[:, None]) ** 2, axis=1)
    by_own = matvec(dx, matvec(metrics.matrix, dx[:, None]))
    stretch = lax.stop_gradient(jnp.sqrt(jnp.maximum(by_dual, by_own) / matvec(dx, dy)))
    intervals = clock.interval(jnp.array([0, clock.links - 1]))
    sharp = (stretch > 2) & due & state.going & (clock.links == _SURVEY) & (state.regradings < 6)
    scales = jnp.where(sharp, jnp.minimum(clock.scales, intervals / stretch), clock.scales)
    again = in_any_row(sharp)
    return state._replace(
        clock=Clock(jnp.where(again, clock.links, 2 * clock.links), scales),
        regradings=state.regradings + again,
        depth=jnp.where(sharp.any(), 0, state.depth),
        stale=sharp.any() | ~again,
        halve=~again,
    )
