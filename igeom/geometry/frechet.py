"""The centre of a set of points by the Fisher-Rao distance."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import aligned, as_float64, is_traced
from igeom.core.calls import any_failed, attempt, check_points, raise_for_points
from igeom.core.centring import centred
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.points import Point
from igeom.geometry.distances import check_members
from igeom.geometry.spaces import space_of, to_shown, to_working


def frechet_mean(family: Family, points: Point, weights: Any = None) -> Point:
    """The member with the least weighted sum of squared distances to `points` (..., count, dim).

    Where curvature is positive and the points are far apart, it may be only a local minimum.
    """
    check_points(family, points)
    *batch, count, dim = (0,) * (2 - points.value.ndim) + points.value.shape
    if not count or dim != family.dim or family.batch_shape:
        raise UsageError(
            f"Give one family, and at least one point, in shape (..., count, {family.dim})."
        )
    weights = jnp.ones(count) if weights is None else aligned(weights, points.value, "weights")
    weights = as_float64(weights, "weights")
    if weights.shape[-1:] != (count,):
        raise UsageError(f"There are {count} points, but weights has shape {weights.shape}.")
    row = points.value.reshape(*batch, count * dim)
    mean, status = attempt(_frechet, family, row, weights, kind=type(points), most=1)
    if not is_traced((mean, status)) and any_failed(status):
        check_members(family, points)
        raise_for_points(status, family, ())
    return mean


def _frechet(family: Family, row: Array, weights: Array, kind: type[Point]) -> tuple[Point, Array]:
    points = kind(row.reshape(len(weights), -1))
    family = centred(family, points)
    space, (working, statuses) = space_of(family), jax.vmap(lambda p: to_working(family, p))(points)
    valid = jnp.all(weights >= 0) & (weights.sum() > 0) & (weights.sum() < jnp.inf)
    place, found = space.mean(working, weights / weights.sum())
    mean, status = to_shown(family, space, kind, place)
    return mean, first_failure(statuses.max(), require(valid, Status.BAD_WEIGHTS), found, status)
