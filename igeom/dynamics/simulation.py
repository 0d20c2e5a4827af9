"""Ensembles of paths, and single steps."""

import math
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_numbers, common_shape, is_traced
from igeom.core.batches import Rows, WithReport
from igeom.core.calls import call, check_points
from igeom.core.draws import split_key
from igeom.core.errors import UsageError
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.dynamics.barriers import Barriers
from igeom.dynamics.driving import (
    Drive,
    Potential,
    absorbs,
    check_dt,
    check_times,
    make_drive,
    of_coordinates,
    shown_kind,
)
from igeom.dynamics.ensembles import Ensemble
from igeom.dynamics.pacing import ordinary
from igeom.dynamics.walking import Task, walk
from igeom.numerics.forward import by_forward_mode

MAX_STEPS = 10**9  # of one path
MAX_SAVED = 10**9  # numbers in an ensemble


class Step(NamedTuple):
    """The `point` after a step, and whether any part of the step was `rejected`."""

    point: Point
    rejected: Array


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
    stop: Callable[[Point], Array] | None = None,
    coordinates: type[Point] | None = None,
) -> Ensemble:
    """`paths` independent paths from each start, which is at time 0.

    Args:
        times: when to save the paths, in increasing order. Steps land on them exactly.
        dt: the longest step. Steps shorten where the drift, the noise or the metric asks.
        potential: "entropy", None for Brownian motion, or a function of a point and the time.
            That point is a `Mean`, or a model's `Parameters`.
        strength, noise: factors on the potential and on dW.
        edges: "reflect", or "absorb" to stop a path where it first reaches an edge.
        stop: a function of such a point that is positive inside. A path ends where it reaches 0.
        coordinates: the kind of the points that are saved. By default it is that kind too.
    """
    check_points(family, start)
    times, dt, kind = check_times(times), check_dt(dt), coordinates or shown_kind(family)
    if kind not in family.kinds:
        kinds = ", ".join(each.__name__ for each in family.kinds)
        raise UsageError(f"coordinates must be one of {kinds}, not {coordinates!r:.60}.")
    if not (isinstance(paths, Integral) and paths > 0) or dt.shape:
        raise UsageError("paths must be a positive integer, and dt one number.")
    batch = (*common_shape("the batches", start.value.shape[:-1], family.batch_shape), int(paths))
    if math.prod(batch) * len(times) * family.dim > MAX_SAVED:
        raise UsageError(
            f"An ensemble may hold {MAX_SAVED:.0e} numbers. Save fewer times or paths."
        )
    drive = make_drive(family, potential, strength, noise)
    with jax.ensure_compile_time_eval():
        is_endless = times[-1] > MAX_STEPS * ordinary(dt, drive.noise)
    if not is_traced(is_endless) and is_endless:
        raise UsageError(
            f"A path may have {MAX_STEPS:.0e} steps. Raise dt, lower the noise, or stop sooner."
        )
    barriers = Barriers(
        None if stop is None else of_coordinates(family, stop, "stop"), absorbs(edges)
    )

    if family.batch_shape:
        family = jax.tree.map(lambda setting: setting[..., None], family)
    keys, generator = split_key(key, batch)
    starts = type(start)(
        jnp.broadcast_to(start.value[..., None, :], (*batch, start.value.shape[-1]))
    )
    arguments = Rows(keys, 1), np.float64(0), times, dt, drive, barriers
    points, (stop_time, rejected) = call(
        _path, family, starts, *arguments, kind=kind, generator=generator
    )
    return Ensemble(jnp.asarray(times), points, stop_time < jnp.inf, stop_time, rejected)


def step(
    key: Array,
    family: Manifold,
    p: Point,
    dt: Any = 0.01,
    *,
    potential: Potential = "entropy",
    strength: Any = 1.0,
    noise: Any = 1.0,
    time: Any = 0.0,
) -> Step:
    """Each point a time dt later, in its own coordinates. Pure, for your own loops.

    It is a short path of `simulate`, with reflecting edges, so it takes several smaller steps.
    """
    check_points(family, p)
    dt, time = check_dt(dt), as_numbers(time, "time")
    batch = common_shape("the batches", p.value.shape[:-1], dt.shape, family.batch_shape)
    (keys, generator), drive = split_key(key, batch), make_drive(family, potential, strength, noise)
    rows = Rows(keys, 1), Rows(time, 0), Rows(dt, 0)
    return Step(*call(_step, family, p, *rows, drive, generator=generator))


def _path(
    family: Manifold,
    start: Point,
    key: Array,
    begin: Array,
    times: Array,
    dt: Array,
    drive: Drive,
    barriers: Barriers,
    kind: type[Point],
    generator: Any,
) -> tuple[WithReport, Array]:
    task = Task(family, drive, barriers, dt)
    run = _without_derivative if barriers else by_forward_mode
    path = run(partial(walk, kind, generator), task, start, key, begin, times)
    report = path.stop_time, path.rejected.astype(int)
    return WithReport(path.points, report), path.status.astype(int)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _without_derivative(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


@_without_derivative.defjvp
def _refuse_derivative(*_: Any) -> Any:
    raise UsageError(
        "Paths that can stop have no derivative that gives an expectation's, since which of them "
        "stop changes by jumps. Take differences of two runs with one key, or of fokker_planck."
    )


def _step(
    family: Manifold, p: Point, key: Array, time: Array, dt: Array, drive: Drive, generator: Any
) -> tuple[WithReport, Array]:
    (points, (_, rejected)), status = _path(
        family,
        p,
        key,
        time,
        (time + dt)[None],
        dt,
        drive,
        Barriers(None, False),
        type(p),
        generator,
    )
    return WithReport(points[0], rejected > 0), status
