"""One step of the dynamics. A step that would leave the domain is rejected."""

from typing import Any, NamedTuple

import jax
from jax import Array

from igeom.core.arrays import as_numbers, common_shape
from igeom.core.batches import Rows, WithReport
from igeom.core.calls import call, check_points
from igeom.core.draws import split_key
from igeom.core.errors import first_failure
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.core.rules import enforce
from igeom.dynamics.coefficients import kernels
from igeom.dynamics.driving import Drive, Potential, make_drive


class Step(NamedTuple):
    """The `point` after a step, and whether the step was `rejected`."""

    point: Point
    rejected: Array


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
    """One reflecting step from each point, in its own coordinates. Pure, for your own loops."""
    check_points(family, p)
    dt, time = check_dt(dt), as_numbers(time, "time")
    batch = common_shape("the batches", p.value.shape[:-1], dt.shape, family.batch_shape)
    (keys, generator), drive = split_key(key, batch), make_drive(family, potential, strength, noise)
    rows = Rows(keys, 1), Rows(dt, 0), Rows(time, 0)
    return Step(*call(_step, family, p, *rows, drive, generator=generator))


def check_dt(dt: Any) -> Any:
    dt = as_numbers(dt, "dt")
    enforce([((dt > 0) & (dt < float("inf")), "it must be positive and finite.")], dt=dt)
    return dt


def _step(
    family: Manifold, p: Point, key: Array, dt: Array, time: Array, drive: Drive, generator: Any
) -> tuple[WithReport, Array]:
    walk = kernels(family)
    walker, status = walk.set_out(family, p)
    key = jax.random.wrap_key_data(key, impl=generator)
    walker, accepted, sound = walk.advance(family, drive, walker, time, dt, key)
    status = first_failure(status, sound, walk.digits(family, walker))
    return WithReport(walk.shown(family, walker, type(p)), ~accepted), status
