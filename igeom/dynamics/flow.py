"""The motion without noise."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from igeom.core.calls import call, check_family_points
from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import at_theta, locate
from igeom.core.points import Mean, Natural, Point
from igeom.core.rounding import lost_digits
from igeom.dynamics.driving import check_times
from igeom.numerics.batching import map_rows


def relax(family: Family, start: Point, times: Any) -> Mean:
    """The entropy's gradient flow, of shape (..., times, dim). It is lambda(0) exp(-t), exactly."""
    check_family_points(family, start)
    times = check_times(times)
    return call(_relax, family, start, times, cost=len(times))


def _relax(family: Family, start: Point, times: Array) -> tuple[Point, Array]:
    member = locate(family, start)

    def later(time: Array) -> tuple[Point, Array]:
        return at_theta(family, member.theta * jnp.exp(-time)).point(Mean)

    points, statuses = map_rows(later, (times,), times.shape, 256)
    inside = require(jnp.all(statuses == int(Status.OK)), Status.EDGE)
    kept = require(~jnp.any(statuses == int(lost_digits(family))), lost_digits(family))
    return points, first_failure(member.point(Natural)[1], kept, inside)
