"""The geodesic between two points, as its energy and its momenta, with what may be wrong in them.

Near points take a series in their chord. Others take the family's closed-form distance, if it has
one, and otherwise the shortest of the routes that routes.py refines.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.connections import Connection
from igeom.core.errors import DomainError, Status, first_failure, require
from igeom.core.manifold import Manifold
from igeom.core.rounding import Blur, lost_digits
from igeom.geometry.riemannian.refining import TOLERANCE, Journey, Route, no_route
from igeom.geometry.riemannian.routes import choose_route
from igeom.numerics.batching import select
from igeom.numerics.linalg import EPS, MAX_INFLATION, TINY, Factor, dot, factor, irregular, matvec

MAX_DIM = {"family": 500, "model": 100}  # a model's node holds all the derivatives of g
VELOCITY_TOLERANCE = 30 * TOLERANCE  # a velocity is a difference, so it has more rounding
SOLVED_FLOOR = 1e-12  # in standard deviations: what a point that was solved for may be off by
SPOILING = 1e-3  # rounding that is this share of a tolerance can keep a refinement from ending
_EVEN_METRIC = 0.5  # if it changes less than this along the chord, no other route can be shorter
_SWAMPING = 1e-4  # relative rounding along a way by the edge, past which its bound is no bound
_APART = 1e-6  # in standard deviations: where a closed form is taken for ends that coincide
_CHAIN_ROOM = {"cpu": 2**22, "other": 2**28}  # numbers in the chains that are relaxed together


class Solved(NamedTuple):
    """A geodesic. All are floats, so that it can be differentiated as a whole."""

    energy: Array  # the squared length; with the verdict NO_SHORTEST, a bound on it
    momenta: Array  # g x' at both ends
    velocities: Array  # x' at both ends
    length_error: Array  # relative, as is the next
    velocity_error: Array
    verdict: Array
    end_places: Array
    inner_places: Array  # three, along the way
    contact: Array  # the place at which the metric changes fastest
    by_duals: Array  # 1 if the length rests on the dual coordinates y, and 0 if on the metric

    def status(self, with_velocities: bool) -> Array:
        """Without regard to the rounding of the formula."""
        resolved = self.length_error <= TOLERANCE
        if with_velocities:
            resolved &= self.velocity_error <= VELOCITY_TOLERANCE
        return first_failure(self.verdict.astype(int), require(resolved, Status.NO_GEODESIC))


def most_links(dim: int) -> int:
    return 2048 if dim <= 100 else 256


def pairs_at_once(dim: int) -> int:
    """Pairs that are solved together wait for the slowest, and each has room for a long chain."""
    room = most_links(dim) * dim * (dim + 5)
    if jax.default_backend() == "cpu":
        return max(1, min(32, _CHAIN_ROOM["cpu"] // room))
    return max(1, _CHAIN_ROOM["other"] // room)


def connect(connection: Connection, ends: Array, wanted: Array, with_velocities: Array) -> Solved:
    """The geodesic from ends[0] to ends[1]. Both flags are 0 or 1."""
    # The order of the ends is fixed by their values, so a distance is exactly symmetric.
    swap = dot(ends[1] - ends[0], irregular(ends.shape[1])) < 0
    ends = jnp.where(swap, ends[::-1], ends)
    connection, origin = connection.about(ends)
    route, metrics, verdict, by_series = _route(
        connection, ends - origin, wanted > 0, with_velocities > 0
    )
    velocities = jax.vmap(Factor.solve)(metrics, route.momenta)
    return Solved(
        energy=route.energy,
        momenta=jnp.where(swap, -route.momenta[::-1], route.momenta),
        velocities=jnp.where(swap, -velocities[::-1], velocities),
        length_error=lax.stop_gradient(route.length_error),
        velocity_error=lax.stop_gradient(route.velocity_error),
        verdict=verdict.astype(float),
        end_places=lax.stop_gradient(ends),
        inner_places=origin + route.stations[2:-1:2],
        contact=origin + route.contact,
        by_duals=(~by_series & connection.has_duals).astype(float),
    )


def _route(
    connection: Connection, ends: Array, wanted: Array, with_velocities: Array
) -> tuple[Route, Factor, Array, Array]:
    """The route; the metric at its ends; a Status; and whether it is the series."""
    y, g, turns = connection.along_chord(ends)
    factors = jax.vmap(factor)(g)
    metrics = jax.tree.map(lambda a: a[::2], factors)
    whitener = factors.whitener[1]
    inflations = jax.vmap(lambda metric: metric.inflation)(metrics)
    regular = require(jnp.all(inflations <= MAX_INFLATION), Status.SINGULAR)

    series = _series(connection, ends, g, turns, whitener)
    if not connection.has_duals:  # three points cannot show that no feature lies between them
        is_near, is_far = jnp.all(ends[0] == ends[1]), jnp.array(True)
    else:
        error = jnp.where(with_velocities, series.velocity_error, 10 * series.length_error)
        strains = whitener @ (g[::2] - g[1]) @ whitener.T
        is_near = error <= TOLERANCE
        is_far = ~(jnp.linalg.norm(strains, axis=(1, 2)).sum() < _EVEN_METRIC)

    journey = Journey(connection, ends, metrics, with_velocities)
    if not connection.alpha and connection.manifold.shortcuts.distance:
        route, found = _closed_form(journey, is_near), jnp.array(int(Status.OK))
    else:
        due = wanted & (regular == int(Status.OK)) & ~is_near
        route, found = _by_chains(journey, y, due, is_far)
    verdict = first_failure(regular, jnp.where(is_near, int(Status.OK), found))
    return select(is_near, series, route), metrics, verdict, is_near


def _series(connection: Connection, ends: Array, g: Array, turns: Array, whitener: Array) -> Route:
    """From the metric at both ends and the middle, since differences of y are mostly rounding.

    `turns` is Gamma(chord, chord) on each half. `bow` is the squared angle at which the geodesic
    leaves the chord, with the unevenness of the metric along it.
    """
    chord = ends[1] - ends[0]
    pushes = matvec(g, chord)
    first, middle, last = matvec(pushes, chord)
    straight = (first + 4 * middle + last) / 6  # the chord's energy, by Simpson's rule
    sag = matvec(whitener, pushes[2] - pushes[0]) / 2  # Levi-Civita's turn, if g is a Hessian
    size = jnp.maximum(straight, TINY)
    bow = (4 * dot(sag, sag) + jnp.abs(first - 2 * middle + last)) / jnp.where(size > TINY, size, 1)
    rounding = EPS * dot(jnp.abs(chord), matvec(jnp.abs(g[1]), jnp.abs(chord))) / size
    return no_route(ends)._replace(
        energy=straight - dot(sag, sag) / 12,
        momenta=pushes[::2] + turns * jnp.array([[0.5], [-0.5]]),
        length_error=(bow if connection.alpha else bow**2 / 10) + rounding,
        velocity_error=bow + rounding,
    )


def _closed_form(journey: Journey, is_near: Array) -> Route:
    """The momenta are the slopes of half the squared distance, which is not smooth at 0."""
    distance, apart = journey.connection.manifold.shortcuts.distance, journey.metrics.whitener[0, 0]
    ends = journey.ends.at[1].add(jnp.where(is_near, _APART * lax.stop_gradient(apart), 0))
    energy, slopes = jax.value_and_grad(lambda ends: distance(*ends) ** 2)(ends)
    momenta, exact = slopes * jnp.array([[-0.5], [0.5]]), jnp.full((), 8 * EPS, float)
    return no_route(ends)._replace(
        energy=energy, momenta=momenta, length_error=exact, velocity_error=exact
    )


def _by_chains(journey: Journey, y: Array, wanted: Array, is_far: Array) -> tuple[Route, Array]:
    connection, dim = journey.connection, journey.ends.shape[1]
    if dim > (limit := MAX_DIM[connection.manifold.noun]):
        raise DomainError(
            f"Geodesics without a closed form are limited to {limit} dimensions, and this has "
            f"{dim}. Use a divergence, such as hellinger or jeffreys."
        )
    choice = choose_route(journey, most_links(dim), wanted, is_far)
    geodesic, detour = choice
    by_edge = detour.meets_edge & (choice.undercut | ~geodesic.resolved)
    edge = Status.EDGE if connection.alpha else Status.NO_SHORTEST
    verdict = first_failure(require(~by_edge, edge), require(~choice.undercut, Status.NO_GEODESIC))
    route = select(by_edge, detour._replace(energy=detour.bound**2), geodesic)
    last_digit = EPS * jnp.max(matvec(jnp.abs(journey.metrics.whitener), jnp.abs(y)[:, None]))
    rounding = lax.stop_gradient(last_digit / jnp.sqrt(route.energy))
    return route._replace(
        length_error=route.length_error + rounding, velocity_error=route.velocity_error + rounding
    ), verdict


def judge(
    manifold: Manifold, found: Solved, noise: Blur | None, with_velocities: bool, ends_solved: bool
) -> Array:
    """The Status of a geodesic, in view of the digits that the formula loses.

    Its length rests on either y or the metric, and a velocity on both. An end that was solved for
    is as uncertain as y is there.
    """
    status = found.status(with_velocities)
    if noise is None:
        return status
    found = lax.stop_gradient(found)
    at_ends, inside = slice(0, 2), slice(2, -1)
    length = jnp.sqrt(found.energy)
    of_y, of_g = noise.dual / jnp.where(length > 0, length, jnp.inf), noise.metric
    # The middle value of the inner places, since a narrow spoiled stretch does no harm.
    y_ends, y_inside = of_y[at_ends].mean(), jnp.median(of_y[inside])
    g_ends, g_inside = of_g[at_ends].mean(), jnp.median(of_g[inside])
    # A length takes half of each error, and the blur overstates one by a factor of 3 or more.
    effect = jnp.where(found.by_duals > 0, (y_ends + y_inside) / 3, (g_ends + g_inside) / 8)
    kept = (effect <= TOLERANCE) | (length == 0)
    if ends_solved:
        kept &= y_ends * length <= TOLERANCE * length + SOLVED_FLOOR
    if with_velocities:
        kept &= g_ends <= VELOCITY_TOLERANCE

    # A path that failed may have failed by rounding, which can even pass for an edge.
    suspect = (of_y.max() > SPOILING * TOLERANCE) | (of_g.max() > VELOCITY_TOLERANCE)
    swamped = (y_ends > TOLERANCE) | (g_ends > VELOCITY_TOLERANCE) | (y_inside > _SWAMPING)
    cases = {Status.OK: ~kept, Status.NO_GEODESIC: suspect, Status.SINGULAR: jnp.array(False)}
    spoiled = jnp.select([status == int(case) for case in cases], list(cases.values()), swamped)
    status = jnp.where(spoiled, int(lost_digits(manifold)), status)
    return first_failure(*noise.status[at_ends], status, *noise.status[inside])
