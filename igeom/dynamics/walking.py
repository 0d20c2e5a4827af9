"""One path. Each step follows a geodesic to third order, with the velocity drift dt + noise dW.

Each pass of its loop takes one look at the manifold. It begins a step if the last one has ended, so
the paths of a batch do not wait for one another's searches.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.centring import Centred, centred
from igeom.core.errors import Status, first_failure, require
from igeom.core.manifold import Manifold
from igeom.core.points import Mean, Natural, Point
from igeom.dynamics.barriers import Barriers, Room, reach, time_within
from igeom.dynamics.coefficients import kernels
from igeom.dynamics.driving import Drive
from igeom.dynamics.pacing import Pace, evenly, first_pace, ordinary
from igeom.dynamics.sites import Site
from igeom.dynamics.stepping import (
    GeodesicStep,
    change_of_drift,
    corrected,
    mirrored,
    speed_error,
    standing_at,
    towards,
)
from igeom.numerics.batching import in_any_row, select
from igeom.numerics.linalg import EPS, MAX_INFLATION, dot, matvec
from igeom.numerics.sampling import normals_at

_MOST_REJECTED = 200  # in a row; at an edge about half are
_MOST_BLURRED = 3  # steps in a row. One step may land all but on a true edge, but not so many.
_BLUR = 1e-5  # the distance that the rounding of a position spans
_LARGEST_SCALE = 1e100  # of the root of the metric, and of its reciprocal
_MISPLACED = 1e-3  # the distance by which rounding may move a saved point
_OFF_CENTRE = 1e4  # an inflation at which a family is measured from its location anew
_MOST_CRAWLING, _CRAWL = 10_000, 1e-9  # steps in a row, each this share of the time that remains
_MOST_COARSE = 0.1  # the share of its time for which a path may outrun the metric
_FALSE_EDGES = (Status.UNRESOLVED, Status.LOST_DIGITS, Status.UNCOVERED)


class Path(NamedTuple):
    """All are floats, so that it can be differentiated as a whole."""

    points: Point
    stop_time: Array
    rejected: Array
    status: Array


class Task(NamedTuple):
    manifold: Manifold
    drive: Drive
    barriers: Barriers
    dt: Array


class _Streaks(NamedTuple):
    rejected: Array
    blurred: Array
    crawling: Array


class _Walk(NamedTuple):
    site: Site
    force: Array  # there, as a gradient in the position
    centre: Any  # the shift of a family that has a location
    time: Array
    step: GeodesicStep
    is_ready: Array  # for a new step
    is_off_centre: Array
    pace: Pace
    room: Room
    draws: Array
    rejected: Array
    coarse_time: Array
    streaks: _Streaks
    stop_time: Array
    status: Array


def walk(
    kind: type[Point],
    generator: Any,
    task: Task,
    start: Point,
    key: Array,
    begin: Array,
    times: Array,
) -> Path:
    """From `start` at the time `begin`, with a point of this `kind` for each of `times`."""
    key, kernel = jax.random.wrap_key_data(key, impl=generator), kernels(task.manifold)

    def run_to(state: _Walk, leg: tuple[Array, Array]) -> tuple[_Walk, Point]:
        end, seed = leg

        def going(state: _Walk) -> Array:
            return (
                (state.time < end) & jnp.isinf(state.stop_time) & (state.status == int(Status.OK))
            )

        def advance(state: _Walk) -> _Walk:
            state = select(state.is_ready, _begun(task, state, end, seed), state)
            return select(jnp.isinf(state.stop_time), _after_look(task, state, end), state)

        state = lax.while_loop(going, advance, state._replace(draws=jnp.zeros((), int)))
        manifold = _about(task.manifold, state.centre)
        point, misplaced = kernel.shown(manifold, state.site, kind)
        spent = state.time - begin + 10 * ordinary(task.dt, task.drive.noise)
        status = first_failure(
            state.status,
            kernel.digits(*lax.stop_gradient((task.manifold, state.site, state.room.beyond))),
            require(state.coarse_time <= _MOST_COARSE * spent, Status.COARSE_STEPS),
            require(misplaced <= _MISPLACED, Status.NOT_HELD),
        )
        return state._replace(status=status), point

    span = jnp.min(jnp.where(times > begin, times - begin, jnp.inf))
    first = _at_rest(task, start, begin, span)
    end, points = lax.scan(run_to, first, (times, jax.random.bits(key, times.shape, jnp.uint64)))
    ordered = require(
        jnp.all(jnp.diff(times, prepend=begin) >= 0) & (times[-1] < jnp.inf), Status.NOT_FINITE
    )
    status = first_failure(ordered, end.status, require(jnp.isfinite(end.time), Status.STUCK))
    return Path(points, end.stop_time, end.rejected.astype(float), status.astype(float))


def _about(manifold: Manifold, centre: Any) -> Any:
    return manifold if centre is None else Centred(manifold, centre)


def _at_rest(task: Task, start: Point, time: Array, span: Array) -> _Walk:
    manifold, kernel, centre = task.manifold, kernels(task.manifold), None
    if location := manifold.shortcuts.location:
        unshifted = jax.tree.map(jnp.zeros_like, location(manifold.start))
        centre = getattr(centred(manifold, start), "by", unshifted)
    site, status = kernel.set_out(_about(manifold, centre), start)
    force = kernel.force(_about(manifold, centre), site, task.drive, time)
    zero, none, never = jnp.zeros(()), jnp.zeros((), int), jnp.full((), jnp.inf, float)
    return _Walk(
        site=site,
        force=force,
        centre=centre,
        time=time + zero,
        step=standing_at(site.position, site.x),
        is_ready=jnp.array(True),
        is_off_centre=site.inflation > _OFF_CENTRE,
        pace=first_pace(task.dt, task.drive.noise, span),
        room=Room(never, zero, lax.stop_gradient(site.x)),
        draws=none,
        rejected=none,
        coarse_time=zero,
        streaks=_Streaks(none, none, none),
        stop_time=never,
        status=first_failure(status, require(jnp.isfinite(force).all(), Status.BAD_POTENTIAL)),
    )


def _begun(task: Task, state: _Walk, end: Array, seed: Array) -> _Walk:
    """With a new step, whose end is yet to be looked at; or stopped, if it is on a barrier."""
    manifold = _about(task.manifold, state.centre)
    site, room, dim = state.site, state.room, len(state.site.x)
    drift = matvec(site.out, state.force)
    dt, noise, speed = lax.stop_gradient((task.dt, task.drive.noise, jnp.sqrt(dot(drift, drift))))
    allowed, is_coarse = state.pace.allowed(dt, noise, speed, dim)
    pace, stop_time = state.pace.having_allowed(allowed, noise, speed), state.stop_time
    if task.barriers:
        room = task.barriers.room_at(manifold, site, reach(allowed, noise, speed, dim), room)
        allowed = jnp.fmin(allowed, time_within(room.radius, noise, speed, dim) * (1 + 1e-9))
        stop_time = jnp.where(room.is_used_up, state.time, jnp.inf)

    time = evenly(allowed, dt, end - state.time)
    jolt = normals_at(seed, state.draws * dim + jnp.arange(dim))
    velocity = time * drift + task.drive.noise * jnp.sqrt(time) * jolt
    crawling = (state.streaks.crawling + 1) * (time < _CRAWL * (end - state.time))
    begun = state._replace(
        step=towards(manifold, site, velocity, time),
        pace=pace,
        room=room,
        draws=state.draws + 1,
        coarse_time=state.coarse_time + jnp.where(is_coarse, lax.stop_gradient(time), 0),
        streaks=state.streaks._replace(crawling=crawling),
        stop_time=stop_time,
    )
    if state.centre is None:
        return begun
    return lax.cond(
        in_any_row(state.is_off_centre),
        lambda: select(state.is_off_centre, _recentred(task.manifold, state), begun),
        lambda: begun,
    )


def _recentred(family: Manifold, state: _Walk) -> _Walk:
    """With a step of no time, to the same member measured from its own location."""
    shortcuts, site = family.shortcuts, state.site
    assert shortcuts.location is not None
    wanted = shortcuts.location(lax.stop_gradient(site.refined))
    centre = jax.tree.map(jnp.add, state.centre, wanted)
    by = jax.tree.map(jnp.subtract, lax.optimization_barrier(centre), state.centre)  # as rounded
    x, position = (
        shortcuts.shifted(Natural, site.refined, by),
        shortcuts.shifted(Mean, site.position, by),
    )
    return state._replace(centre=centre, step=standing_at(position, x))


def _after_look(task: Task, state: _Walk, end: Array) -> _Walk:
    """A step that still leaves the domain stays put; or ends the path, if edges absorb."""
    manifold, kernel, step = _about(task.manifold, state.centre), kernels(task.manifold), state.step
    if not task.barriers.absorbing:
        step = mirrored(task.manifold, state.site, step)
    look = kernel.look(task.manifold, step.trial)
    look = look._replace(site=corrected(task.manifold, look.site, step))
    ended = look.found | look.lost
    time = jnp.where(step.time > (end - state.time) * (1 - 1e-9), end, state.time + step.time)
    force = kernel.force(manifold, look.site, task.drive, time)

    change = change_of_drift((state.site, state.force), (look.site, force))
    pace = state.pace.after(
        step.time, step.length, speed_error(state.site, look.site, step), change
    )
    site, force = select(look.found, (look.site, force), (state.site, state.force))
    streaks = state.streaks._replace(
        rejected=jnp.where(look.found, 0, state.streaks.rejected + look.lost),
        blurred=jnp.where(
            ended, (state.streaks.blurred + 1) * _is_blurred(site), state.streaks.blurred
        ),
    )
    is_outside = look.lost & (look.status != int(Status.OK))
    is_outside |= step.is_mirrored & ~state.step.is_mirrored
    beyond = jnp.where(is_outside, lax.stop_gradient(state.step.trial.x), state.room.beyond)
    is_absorbed = look.lost & task.barriers.absorbing
    is_false = look.lost & jnp.isin(look.status, jnp.array(_FALSE_EDGES))
    return state._replace(
        site=site,
        force=force,
        time=jnp.where(ended, time, state.time),
        step=step._replace(trial=look.trial),
        is_ready=ended,
        is_off_centre=(step.time > 0) & (site.inflation > _OFF_CENTRE),
        pace=select(look.found & (step.time > 0) & ~step.is_mirrored, pace, state.pace),
        room=state.room._replace(beyond=beyond),
        rejected=state.rejected + (ended & (look.lost | step.is_mirrored) & ~is_absorbed),
        streaks=streaks,
        stop_time=jnp.where(is_absorbed, time, state.stop_time),
        status=first_failure(jnp.where(is_false, look.status, 0), _health(site, force, streaks)),
    )


def _is_blurred(site: Site) -> Array:
    rounding = EPS * jnp.sum(jnp.abs(site.into * site.position))
    return (site.inflation > MAX_INFLATION / 10) | (rounding > _BLUR)


def _health(site: Site, force: Array, streaks: _Streaks) -> Array:
    """Neither rounding nor the end of float64's range may pass for an edge."""
    scale = jnp.abs(jnp.diagonal(site.whitener))
    in_range = jnp.all((scale > 1 / _LARGEST_SCALE) & (scale < _LARGEST_SCALE))
    moving = (streaks.rejected < _MOST_REJECTED) & (streaks.crawling < _MOST_CRAWLING)
    return first_failure(
        require(jnp.isfinite(force).all(), Status.BAD_POTENTIAL),
        require(in_range & moving, Status.STUCK),
        require(streaks.blurred < _MOST_BLURRED, Status.IMPRECISE),
    )
