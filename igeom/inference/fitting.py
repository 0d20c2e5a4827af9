"""Maximum likelihood: by matching moments in a family, and by climbing in a model."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from igeom.core.arrays import (
    is_traced,
)
from igeom.core.batches import Rows, any_failed, first_row
from igeom.core.calls import attempt, check_points, signed
from igeom.core.errors import Status, UsageError
from igeom.core.manifold import Manifold
from igeom.core.model import StatisticalModel
from igeom.core.points import Parameters, Point
from igeom.inference import likelihood, matching
from igeom.inference.distribution import event_shape
from igeom.inference.estimate import Estimate
from igeom.inference.observations import copied, padded, read_observations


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
    data, weights = read_observations(data, weights, event, parts)
    given = Rows(data, 1 + len(event)), Rows(weights, 1 + len(parts))
    rows: tuple[Any, ...] = tuple(map(copied, given)) if parts else padded(*given)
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
        sample, shares = (copied(row).broadcast(status.shape)[index] for row in given)
        if family.batch_shape:
            family = jax.tree.map(lambda a: jnp.broadcast_to(a, status.shape)[index], family)
        failure = Status(int(status[index]))
        raise failure.error(where + method.explain(family, sample, shares, failure))
    log_likelihood = estimate.log_likelihood * jnp.where(precise, 1, jnp.nan)
    return signed(family, replace(estimate, log_likelihood=log_likelihood))
