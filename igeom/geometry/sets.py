"""Functions of a weighted set of points, which a kernel takes as one row."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import aligned, as_float64, is_traced
from igeom.core.batches import Kernel, Rows, any_failed
from igeom.core.calls import attempt, check_points, raise_for_points
from igeom.core.centring import centred
from igeom.core.errors import Status, UsageError, require
from igeom.core.manifold import Manifold
from igeom.core.points import Point


def set_size(family: Manifold, points: Point) -> int:
    check_points(family, points)
    *_, count, dim = (0,) * (2 - points.value.ndim) + points.value.shape
    if not count or dim != family.dim or family.batch_shape:
        raise UsageError(
            f"Give one {family.noun}, and at least one point, in shape (..., count, {family.dim})."
        )
    return count


def call_on_sets(
    kernel: Kernel,
    family: Manifold,
    points: Point,
    weights: Any,
    *rows: Any,
    check: Callable[[Any, Point], Any],
    **options: Any,
) -> Any:
    """As `call`, for `kernel(family, points, weights, *rows)`. `check` names a bad point."""
    count = set_size(family, points)
    weights = np.ones(count) if weights is None else aligned(weights, points.value, "weights")
    weights = as_float64(weights, "weights")
    if weights.shape[-1:] != (count,):
        raise UsageError(f"There are {count} points, but weights has shape {weights.shape}.")
    result, status = attempt(kernel, family, Rows(points, 2), Rows(weights, 1), *rows, **options)
    if not is_traced((result, status)) and any_failed(status):
        check(family, points)
        raise_for_points(status, family, ())
    return result


def centred_set(family: Manifold, points: Point, weights: Array) -> tuple[Any, Array, Array]:
    """In a kernel: the family centred among the points, their shares, and a Status."""
    return centred(family, points), *_shares(weights)


@jax.jit
def _shares(weights: Array) -> tuple[Array, Array]:
    valid = jnp.all(weights >= 0) & (weights.sum() > 0) & (weights.sum() < jnp.inf)
    return weights / weights.sum(), require(valid, Status.BAD_WEIGHTS)
