"""Ensembles of paths."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.arrays import common_shape, is_traced
from igeom.core.batches import Rows, WithReport
from igeom.core.calls import attempt, check_family_points, check_points, raise_for_points
from igeom.core.draws import split_key
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.manifold import Manifold
from igeom.core.points import Mean, Point
from igeom.core.progress import in_blocks
from igeom.dynamics.coefficients import kernels
from igeom.dynamics.driving import Drive, Potential, check_times, make_drive
from igeom.dynamics.stepping import check_dt
from igeom.geometry.dual.bases import skewness_at

MAX_STEPS = 10**9  # of one path
MAX_SAVED = 10**9  # numbers in an ensemble
_MAX_REJECTED = 200  # in a row; at an edge about half are


class Ensemble(eqx.Module):
    """The result of `simulate`. With many starts, their batch axes come first."""

    times: Array
    points: Point  # (paths, times, dim): means, or a model's parameters; a stopped path stays put
    stopped: Array  # (paths,): whether an absorbing edge was reached
    stop_time: Array  # (paths,): when, or inf
    rejected: Array  # (paths,): steps that would have left the family, and so stayed put

    def __repr__(self) -> str:
        shape = f"Ensemble of {self.stopped.size} paths at {len(self.times)} times"
        if is_traced(self):
            return shape
        return f"{shape}: {self.stopped.sum()} stopped, {self.rejected.sum()} steps rejected"


def simulate(
    key: Array,
    family: Manifold,
    start: Point,
    times: Any,
    dt: float = 0.01,
    paths: int = 1,
    *,
    potential: Potential = "entropy",
    strength: Any = 1.0,
    noise: Any = 1.0,
    edges: str = "reflect",
) -> Ensemble:
    """`paths` independent paths from each start, which is at time 0.

    Args:
        times: when to save the paths, in increasing order. Steps land on them exactly.
        dt: the longest step. Errors in expectations shrink in proportion to it.
        potential: "entropy", None for Brownian motion, or a function of a `Mean` and the time.
            On a model it is None, or a function of `Parameters` and the time.
        strength, noise: factors on the potential and on dW.
        edges: "reflect", or "absorb" to stop a path where it first reaches an edge.
    """
    (check_family_points if edges == "absorb" else check_points)(family, start)
    times, dt = check_times(times), check_dt(dt)
    if edges not in ("reflect", "absorb"):
        raise UsageError(f"edges must be 'reflect' or 'absorb', not {edges!r}.")
    if not (isinstance(paths, Integral) and paths > 0) or dt.shape:
        raise UsageError("paths must be a positive integer, and dt one number.")
    batch = (*common_shape("the batches", start.value.shape[:-1], family.batch_shape), int(paths))
    if math.prod(batch) * len(times) * family.dim > MAX_SAVED:
        raise UsageError(
            f"An ensemble may hold {MAX_SAVED:.0e} numbers. Save fewer times or paths."
        )

    xp: Any = jnp if is_traced((times, dt)) else np
    counts = xp.ceil(xp.diff(times, prepend=0) / dt * (1 - 1e-12))
    if xp is np and counts.sum() > MAX_STEPS:
        raise UsageError(f"A path may have {MAX_STEPS:.0e} steps. Raise dt, or stop sooner.")
    longest = int(counts.max()) if xp is np and edges == "reflect" else None

    if family.batch_shape:
        family = jax.tree.map(lambda setting: setting[..., None], family)
    keys, generator = split_key(key, batch)
    starts = type(start)(
        jnp.broadcast_to(start.value[..., None, :], (*batch, start.value.shape[-1]))
    )
    shared = make_drive(family, potential, strength, noise), times, counts.astype(int)
    options: Any = {"generator": generator, "absorb": edges == "absorb", "longest": longest}

    def job(starts: Point, keys: Array) -> tuple[WithReport, Array]:
        return attempt(_path, family, starts, Rows(keys, 1), *shared, long_running=True, **options)

    rows = starts, keys
    (points, (stop_time, rejected)), status = (
        job(*rows) if family.batch_shape else in_blocks("Paths", job, rows, 1024)
    )
    if not is_traced((points, status)):
        raise_for_points(status, family, (starts,))
    return Ensemble(jnp.asarray(times), points, stop_time < jnp.inf, stop_time, rejected)


class _State(NamedTuple):
    walker: Any
    time: Array
    steps: Array
    rejected: Array
    streak: Array  # of rejections
    status: Array
    stop_time: Array


def _path(
    family: Manifold,
    start: Point,
    key: Array,
    drive: Drive,
    times: Array,
    counts: Array,
    generator: Any,
    absorb: bool,
    longest: int | None,
) -> tuple[WithReport, Array]:
    key, walk = jax.random.wrap_key_data(key, impl=generator), kernels(family)

    def move(state: _State, dt: Array) -> _State:
        step_key = jax.random.fold_in(key, state.steps)
        walker, accepted, sound = walk.advance(
            family, drive, state.walker, state.time, dt, step_key
        )
        streak = jnp.where(accepted, 0, state.streak + 1)
        status = first_failure(
            state.status,
            sound,
            require(streak < _MAX_REJECTED, Status.STUCK),
        )
        counters = state.steps + 1, state.rejected + ~accepted, streak
        return _State(walker, state.time + dt, *counters, status, state.stop_time)

    def reflecting(state: _State, end: Array, count: Array) -> _State:
        dt = (end - state.time) / jnp.maximum(count, 1)
        if longest is None:
            return lax.fori_loop(0, count, lambda _, state: move(state, dt), state)

        def move_if_due(i: Array, state: _State) -> _State:  # a fixed count can be run in reverse
            return lax.cond(i < count, move, lambda state, _: state, state, dt)

        return lax.fori_loop(0, longest, move_if_due, state)

    def absorbing(state: _State, end: Array, count: Array) -> _State:
        """Skewness grows like 1 / distance near a reachable edge, and steps shrink with it."""
        usual, limit = (end - state.time) / jnp.maximum(count, 1), state.steps + 10**5 + 100 * count

        def approach(state: _State) -> _State:
            T = skewness_at(state.walker.member(family), Mean).tensor
            room = lax.stop_gradient(0.5 / jnp.linalg.norm(jnp.einsum("abb->a", T)))
            dt = jnp.minimum(jnp.minimum(usual, (room / drive.noise) ** 2), end - state.time)
            moved = move(state, dt)
            stopped = (room < 1e-4) | (moved.streak > 0)
            return moved._replace(
                time=jnp.where(end - moved.time <= 1e-9 * usual, end, moved.time),
                rejected=state.rejected,
                status=first_failure(moved.status, require(moved.steps < limit, Status.STUCK)),
                stop_time=jnp.where(stopped, moved.time, jnp.inf),
            )

        def going(state: _State) -> Array:
            return (
                (state.time < end) & jnp.isinf(state.stop_time) & (state.status == int(Status.OK))
            )

        return lax.while_loop(going, approach, state)

    def run_to(state: _State, leg: tuple[Array, Array]) -> tuple[_State, Point]:
        state = (absorbing if absorb else reflecting)(state, *leg)
        state = state._replace(
            status=first_failure(state.status, walk.digits(family, state.walker))
        )
        return state, walk.shown(family, state.walker)

    (walker, status), zero = walk.set_out(family, start), jnp.array(0)
    state = _State(walker, jnp.zeros(()), zero, zero, zero, status, jnp.full((), jnp.inf, float))
    state, points = lax.scan(run_to, state, (times, counts))
    ordered = require(jnp.all(counts >= 0), Status.NOT_FINITE)
    return WithReport(points, (state.stop_time, state.rejected)), first_failure(
        state.status, ordered
    )
