"""The geodesic between two members, as its energy and its momenta, with what may be wrong in them.

Near members take a series in their chord. Others take the family's closed-form distance, if it has
one, and otherwise the shortest of the routes that routes.py refines.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from igeom.core.errors import DomainError, Status, first_failure, require
from igeom.core.family import Family
from igeom.core.rounding import blur, lost_digits
from igeom.geometry.refining import TOLERANCE, Problem, Route, no_route
from igeom.geometry.routes import choose_route
from igeom.geometry.sensitivity import moving_numbers
from igeom.numerics.batching import select
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.linalg import EPS, MAX_INFLATION, Factor, dot, factor, irregular, matvec

MAX_DIM = 500
VELOCITY_TOLERANCE = 30 * TOLERANCE  # a velocity is a difference, so it has more rounding
SOLVED_FLOOR = 1e-12  # in standard deviations: what a point that was solved for may be off by
_EVEN_METRIC = 0.5  # if it changes less than this along the chord, no other route can be shorter
_SPOILING = 1e-3  # rounding that is this share of a tolerance can keep fine chains from agreeing
_SWAMPING = 1e-4  # relative rounding along a way by the edge, past which its bound is no bound


class Connection(NamedTuple):
    """All are floats, so that it can be differentiated as a whole."""

    energy: Array  # the squared length; with the verdict NO_SHORTEST, a bound on it
    momenta: Array  # g x' at both ends
    velocities: Array  # x' at both ends
    length_error: Array  # relative, as is the next
    velocity_error: Array
    verdict: Array
    stations: Array  # members along the way: the first end, three more, the last end
    contact: Array  # the member at which the metric changes fastest
    by_series: Array  # 1 if the ends are near, so that it rests on the metric and not on y

    def status(self, with_velocities: bool) -> Array:
        """Without regard to the rounding of the family's formula."""
        resolved = self.length_error <= TOLERANCE
        if with_velocities:
            resolved &= self.velocity_error <= VELOCITY_TOLERANCE
        return first_failure(self.verdict.astype(int), require(resolved, Status.NO_GEODESIC))


def has_closed_distance(family: Family) -> bool:
    return jax.eval_shape(lambda f: f.distance(f.start, f.start), family) is not None


def most_links(dim: int) -> int:
    return 2048 if dim <= 100 else 256


def pairs_at_once(dim: int) -> int:
    """Pairs that are solved together wait for the slowest, and each has room for a long chain."""
    room = most_links(dim) * dim * (dim + 5)
    return max(1, min(32, 2**22 // room) if jax.default_backend() == "cpu" else 2**28 // room)


def connect(
    with_velocities: bool, family: Family, own: Array | None, ends: Array, wanted: Array
) -> Connection:
    """The geodesic from ends[0] to ends[1], unless it is not `wanted`. See chain.py for `own`."""
    # The order of the ends is fixed by their values, so a Fisher-Rao distance is exactly symmetric.
    swap = dot(ends[1] - ends[0], irregular(ends.shape[1])) < 0
    ends = jnp.where(swap, ends[::-1], ends)
    _, y, g = jax.vmap(family.derivatives)(jnp.stack([ends[0], ends.mean(axis=0), ends[1]]))
    factors = jax.vmap(factor)(g)
    metrics, middle = (jax.tree.map(lambda a, i=i: a[i], factors) for i in (slice(0, 3, 2), 1))
    inflation = jax.vmap(lambda metric: metric.inflation)(metrics)
    verdict = require(jnp.all(inflation <= MAX_INFLATION), Status.SINGULAR)

    series = _series(own, ends, g, middle.whitener)
    near = (
        series.velocity_error <= TOLERANCE
        if with_velocities
        else series.length_error <= TOLERANCE / 10
    )
    problem = Problem(family, own, ends, metrics, with_velocities)
    if own is None and has_closed_distance(family):
        route, found = _closed_form(problem, near), jnp.array(int(Status.OK))
    else:
        wanted = (wanted > 0) & (verdict == int(Status.OK)) & ~near
        strains = middle.whitener @ (g[::2] - g[1]) @ middle.whitener.T
        uneven = ~(jnp.linalg.norm(strains, axis=(1, 2)).sum() < _EVEN_METRIC)
        route, found = _by_chains(problem, y[::2], wanted, uneven)
    route = select(near, series, route)
    verdict = first_failure(verdict, jnp.where(near, int(Status.OK), found))

    velocities = jax.vmap(Factor.solve)(metrics, route.momenta)
    return Connection(
        energy=route.energy,
        momenta=jnp.where(swap, -route.momenta[::-1], route.momenta),
        velocities=jnp.where(swap, -velocities[::-1], velocities),
        length_error=lax.stop_gradient(route.length_error),
        velocity_error=lax.stop_gradient(route.velocity_error),
        verdict=verdict.astype(float),
        stations=route.stations[::2],
        contact=route.contact,
        by_series=near.astype(float),
    )


def _series(own: Array | None, ends: Array, g: Array, whitener: Array) -> Route:
    """From the metric at both ends and the middle, since differences of y are mostly rounding."""
    chord = ends[1] - ends[0]
    pushes = matvec(g, chord)
    first, middle, last = matvec(pushes, chord)
    straight = (first + 4 * middle + last) / 6
    sag = matvec(whitener, pushes[2] - pushes[0])
    # The error of the velocities: how far the geodesic bows from the chord, squared.
    bow = (dot(sag, sag) + jnp.abs(first - 2 * middle + last)) / jnp.where(
        straight > 0, straight, 1
    )
    rounding = (
        EPS * dot(jnp.abs(chord), matvec(jnp.abs(g[1]), jnp.abs(chord))) / (straight + 1e-300)
    )
    return no_route(ends)._replace(
        energy=straight - dot(sag, sag) / 48,
        momenta=pushes[::2] + (0.5 if own is None else 1 - own) * (pushes[1] - pushes[::2]),
        length_error=(bow**2 / 10 if own is None else bow) + jnp.abs(rounding),
        velocity_error=bow + jnp.abs(rounding),
    )


def _closed_form(problem: Problem, near: Array) -> Route:
    """The momenta are the slopes of half the squared distance, which is not smooth at 0."""
    apart = 1e-6 * problem.metrics.whitener[0, 0]
    ends = problem.ends.at[1].add(jnp.where(near, lax.stop_gradient(apart), 0))
    energy, slopes = jax.value_and_grad(lambda ends: problem.family.distance(*ends) ** 2)(ends)  # type: ignore[operator]
    momenta, exact = slopes * jnp.array([[-0.5], [0.5]]), jnp.full((), 8 * EPS, float)
    return no_route(ends)._replace(
        energy=energy, momenta=momenta, length_error=exact, velocity_error=exact
    )


def _by_chains(problem: Problem, y: Array, wanted: Array, uneven: Array) -> tuple[Route, Array]:
    dim = problem.ends.shape[1]
    if dim > MAX_DIM:
        raise DomainError(
            f"Geodesics without a closed form are limited to {MAX_DIM} dimensions, and this has "
            f"{dim}. Use a divergence, such as hellinger or jeffreys."
        )
    choice = choose_route(problem, most_links(dim), wanted, uneven)
    geodesic, detour = choice
    by_edge = detour.meets_edge & (choice.undercut | ~geodesic.resolved)
    edge = Status.NO_SHORTEST if problem.own is None else Status.EDGE
    verdict = first_failure(require(~by_edge, edge), require(~choice.undercut, Status.NO_GEODESIC))
    route = select(by_edge, detour._replace(energy=detour.bound**2), geodesic)
    last_digit = EPS * jnp.max(matvec(jnp.abs(problem.metrics.whitener), jnp.abs(y)[:, None]))
    rounding = lax.stop_gradient(last_digit / jnp.sqrt(route.energy))
    return route._replace(
        length_error=route.length_error + rounding, velocity_error=route.velocity_error + rounding
    ), verdict


def judge(family: Family, found: Connection, with_velocities: bool, solved: bool) -> Array:
    """The Status of a connection, in view of the digits that the family's formula loses.

    A chain's length rests on y alone, a series on the metric, and a velocity on both. An end that
    was `solved` for is as uncertain as y is there.
    """
    status = found.status(with_velocities)
    if family.keeps_digits:
        return status
    found = lax.stop_gradient(found)
    noise = jax.vmap(partial(blur, family))(jnp.vstack([found.stations, found.contact]))
    gradient, metric = (jnp.nan_to_num(part, nan=jnp.inf) for part in noise)
    length = jnp.sqrt(found.energy)
    gradient /= jnp.where(length > 0, length, jnp.inf)
    # The middle value of the inner stations, since a narrow spoiled stretch does no harm.
    (y_ends, y_inside), (g_ends, g_inside) = (
        ((part[0] + part[4]) / 2, jnp.median(part[1:4])) for part in (gradient, metric)
    )
    # A length takes half of each error, and the blur overstates one by a factor of 3 or more.
    effect = jnp.where(found.by_series > 0, (g_ends + g_inside) / 8, (y_ends + y_inside) / 3)
    kept = (effect <= TOLERANCE) | (length == 0)
    if solved:
        kept &= y_ends * length <= TOLERANCE * length + SOLVED_FLOOR
    if with_velocities:
        kept &= g_ends <= VELOCITY_TOLERANCE

    # A path that failed may have failed by rounding, which can even pass for an edge.
    suspect = (gradient.max() > _SPOILING * TOLERANCE) | (metric.max() > VELOCITY_TOLERANCE)
    swamped = (y_ends > TOLERANCE) | (g_ends > VELOCITY_TOLERANCE) | (y_inside > _SWAMPING)
    cases = {Status.OK: ~kept, Status.NO_GEODESIC: suspect, Status.SINGULAR: jnp.array(False)}
    spoiled = jnp.select([status == int(case) for case in cases], list(cases.values()), swamped)
    return jnp.where(spoiled, int(lost_digits(family)), status)


@jax.custom_jvp
def shortest(family: Family, ends: Array, wanted: Array) -> Connection:
    """Fisher-Rao's connection, of which only the energy is resolved and has a derivative."""
    return connect(False, family, None, ends, wanted)


@partial(shortest.defjvp, symbolic_zeros=True)
def _shortest_jvp(primals: tuple[Family, Array, Array], tangents: tuple[Any, ...]) -> Any:
    (family, ends, wanted), (family_change, change, _) = primals, tangents

    def solve(family: Family) -> Connection:
        return by_forward_mode(partial(connect, True), family, None, ends, wanted)

    if (moving := moving_numbers(family, family_change)) is None:
        found, slope = solve(family), jnp.zeros(())
    else:
        found, changed = jax.jvp(
            lambda values: solve(moving.rebuild(family, values)), (moving.values,), (moving.change,)
        )
        slope = changed.energy
    if not isinstance(change, SymbolicZero):  # the first variation of the energy
        slope += 2 * (dot(found.momenta[1], change[1]) - dot(found.momenta[0], change[0]))
    sure = jnp.where(found.status(with_velocities=True) == int(Status.OK), 1, jnp.nan)
    return found, jax.tree.map(jnp.zeros_like, found)._replace(energy=sure * slope)
