"""Maximum likelihood: by matching moments in a family, and by climbing in a model."""

from dataclasses import replace
from typing import Any

import jax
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
from igeom.core.batches import Rows, any_failed, first_row
from igeom.core.blocks import in_host_memory
from igeom.core.calls import attempt, check_points, signed
from igeom.core.errors import Status, UsageError
from igeom.core.manifold import Manifold
from igeom.core.model import StatisticalModel
from igeom.core.points import Parameters, Point
from igeom.inference import likelihood, matching
from igeom.inference.distribution import event_shape
from igeom.inference.estimate import Estimate

_SHORTEST, _LONG = 256, 2**14  # observations; up to the second, padding costs next to nothing


def fit(
    family: Manifold, data: Any, weights: Any = None, *, start: Point | None = None
) -> Estimate:
    """The maximum-likelihood point for `data`, of shape (..., observations, *event).

    A weight counts an observation that many times, so the errors depend on the weights' scale.
    A Series of weights is aligned by its index. An observation with a masked entry, or a masked
    weight, is left out.

    A model's likelihood is climbed from `start`, by default the model's own. A `curved` model of n
    observations takes data of shape (n, ...), or replicates of them, and a weight for each.
    """
    event = event_shape(family)
    parts = family.parts_shape if isinstance(family, StatisticalModel) else ()
    data, weights = _observations(data, weights, event, parts)
    given = Rows(data, 1 + len(event)), Rows(weights, 1 + len(parts))
    rows: tuple[Any, ...] = tuple(map(_copied, given)) if parts else _padded(*given)
    if isinstance(family, StatisticalModel):
        check_points(family, start := Parameters(family.start) if start is None else start)
        method: Any = likelihood
        rows += (start,)
    elif start is None:
        method = matching
    else:
        raise UsageError("An exponential family has one maximum at most, so fit takes no start.")

    count = rows[0].value.shape[-1 - len(event)]
    (estimate, precise), status = attempt(method.fit, family, *rows, cost=count)
    if not is_traced((estimate, status)) and any_failed(status):
        index, where = first_row(np.asarray(status) != 0)
        sample, shares = (_copied(row).broadcast(status.shape)[index] for row in given)
        if family.batch_shape:
            family = jax.tree.map(lambda a: jnp.broadcast_to(a, status.shape)[index], family)
        failure = Status(int(status[index]))
        raise failure.error(where + method.explain(family, sample, shares, failure))
    log_likelihood = estimate.log_likelihood * jnp.where(precise, 1, jnp.nan)
    return signed(family, replace(estimate, log_likelihood=log_likelihood))


def _copied(rows: Rows) -> Rows:
    return Rows(as_float64(rows.value, "data"), rows.ndim)


def _padded(data: Rows, weights: Rows) -> tuple[Rows, Rows]:
    """Lengthened by observations of no weight, so that samples of many sizes share their code."""
    if is_traced((data, weights)) or not in_host_memory((data, weights)):
        return _copied(data), _copied(weights)
    count, is_batch = weights.value.shape[-1], any(data.batch_shapes() + weights.batch_shapes())
    length = 1 if is_batch else _SHORTEST
    while length < count:
        length *= 4 if length < _LONG and not is_batch else 2

    def pad(rows: Rows) -> Rows:
        axes, value = len(rows.batch_shapes()[0]), np.asarray(rows.value)
        padded = host_array((*value.shape[:axes], length, *value.shape[axes + 1 :]))
        before, after = np.split(padded, [count], axis=axes)
        before[...], after[...] = value, 0
        return Rows(padded, rows.ndim)

    return pad(data), pad(weights)


def _observations(
    data: Any, weights: Any, event: tuple[int, ...], parts: tuple[int, ...]
) -> tuple[Array, Array]:
    """The data, and a weight for each part of each observation: 0 if anything in it is masked.

    They may still be the caller's own arrays.
    """
    values, masked = split_mask(data, "data")
    values = with_shape(values, event, "An observation")
    if parts and values.shape == event:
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
