"""Functions of a weighted set of points: how the set reaches a kernel as one row, and back."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import aligned, as_float64, is_traced
from igeom.core.calls import Kernel, any_failed, attempt, check_points, raise_for_points
from igeom.core.centring import centred
from igeom.core.errors import Status, UsageError, require
from igeom.core.family import Family
from igeom.core.points import Point


def set_size(family: Family, points: Point) -> int:
    check_points(family, points)
    *_, count, dim = (0,) * (2 - points.value.ndim) + points.value.shape
    if not count or dim != family.dim or family.batch_shape:
        raise UsageError(
            f"Give one family, and at least one point, in shape (..., count, {family.dim})."
        )
    return count


def call_on_sets(
    kernel: Kernel,
    family: Family,
    points: Point,
    weights: Any,
    *rows: Any,
    check: Callable[[Family, Point], Any],
    **options: Any,
) -> Any:
    """As `call`, for `kernel(family, row, weights, *rows, kind)`. `check` names a bad point."""
    count = set_size(family, points)
    weights = jnp.ones(count) if weights is None else aligned(weights, points.value, "weights")
    weights = as_float64(weights, "weights")
    if weights.shape[-1:] != (count,):
        raise UsageError(f"There are {count} points, but weights has shape {weights.shape}.")
    row = points.value.reshape(*points.value.shape[:-2], count * family.dim)
    result, status = attempt(kernel, family, row, weights, *rows, kind=type(points), **options)
    if not is_traced((result, status)) and any_failed(status):
        check(family, points)
        raise_for_points(status, family, ())
    return result


def unpack(
    family: Family, row: Array, weights: Array, kind: type[Point]
) -> tuple[Family, Point, Array, Array]:
    """In a kernel: the family centred among the points, they, their shares, and a Status."""
    points = kind(row.reshape(len(weights), -1))
    valid = jnp.all(weights >= 0) & (weights.sum() > 0) & (weights.sum() < jnp.inf)
    shares = weights / weights.sum()
    return centred(family, points), points, shares, require(valid, Status.BAD_WEIGHTS)
