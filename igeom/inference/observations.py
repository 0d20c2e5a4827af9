"""Data and weights as users give them, and padded so that many lengths share their code."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import (
    aligned,
    as_float64,
    common_shape,
    host_array,
    is_traced,
    split_mask,
    with_shape,
)
from igeom.core.batches import Rows
from igeom.core.blocks import in_host_memory
from igeom.core.calls import check_family_points
from igeom.core.errors import UsageError
from igeom.core.family import Family
from igeom.inference.distribution import event_shape

_SHORTEST, _LONG = 256, 2**14  # observations; up to the second, padding costs next to nothing


def copied(rows: Rows) -> Rows:
    return Rows(as_float64(rows.value, "data"), rows.ndim)


def padded(data: Rows, weights: Rows) -> tuple[Rows, Rows]:
    """Lengthened by observations of no weight, so that samples of many sizes share their code."""
    if is_traced((data, weights)) or not in_host_memory((data, weights)):
        return copied(data), copied(weights)
    count, is_batch = weights.value.shape[-1], any(data.batch_shapes() + weights.batch_shapes())
    each = math.prod(data.value.shape[len(data.batch_shapes()[0]) + 1 :])
    exact = is_batch or each > _SHORTEST  # where more rows would cost more than compiling again
    length = 1 if exact else _SHORTEST
    while length < count:
        length *= 4 if length < _LONG and not exact else 2

    def pad(rows: Rows) -> Rows:
        axes, value = len(rows.batch_shapes()[0]), np.asarray(rows.value)
        longer = host_array((*value.shape[:axes], length, *value.shape[axes + 1 :]))
        before, after = np.split(longer, [count], axis=axes)
        before[...], after[...] = value, 0
        return Rows(longer, rows.ndim)

    return pad(data), pad(weights)


def read_observations(
    data: Any, weights: Any, event: tuple[int, ...], parts: tuple[int, ...]
) -> tuple[Array, Array]:
    """The data, and a weight for each part of each observation: 0 if anything in it is masked.

    They may still be the caller's own arrays.
    """
    values, masked = split_mask(data, "data")
    values = with_shape(values, event, "An observation")
    if (parts or len(event) > 1) and values.shape == event:
        values = values[None]
    if values.ndim == len(event) or not (count := values.shape[-1 - len(event)]):
        raise UsageError("data must hold at least one observation, along its first axis.")
    shape = (count, *parts)
    weights = np.broadcast_to(1.0, shape) if weights is None else aligned(weights, data, "weights")
    weights, _ = split_mask(weights, "weights")
    if parts and weights.shape == parts:
        weights = jnp.broadcast_to(weights, shape)
    if weights.shape[-len(shape) :] != shape:
        counted = " x ".join(map(str, shape[count == 1 and bool(parts) :]))
        raise UsageError(
            f"There are {counted} observations, but weights has shape {weights.shape}."
        )
    listed = values.shape[: values.ndim - len(event) + len(parts)]
    common_shape("the data and the weights", listed, weights.shape)
    if masked is not None:
        weights = jnp.where(masked.reshape(*listed, -1).any(axis=-1), 0, weights)
    return values, weights


def one_sample(family: Family, data: Any, weights: Any, purpose: str) -> tuple[Any, Any]:
    """For work that takes one list of observations of one family. Those left out have weight 0."""
    check_family_points(family)
    event = event_shape(family)
    data, weights = read_observations(data, weights, event, ())
    if family.batch_shape or data.ndim != 1 + len(event) or weights.ndim != 1:
        wanted = ", ".join(map(str, ("n", *event)))
        raise UsageError(
            f"{purpose} takes one family and one sample, of shape ({wanted}), but the data have "
            f"shape {data.shape}. Flatten a column, and loop over a batch."
        )
    return data, weights
