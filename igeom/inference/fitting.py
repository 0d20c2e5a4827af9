"""Maximum likelihood: by matching moments in a family, and by climbing in a model."""

from dataclasses import replace
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_float64, is_traced
from igeom.core.batches import Rows, any_failed, first_row
from igeom.core.calls import attempt, check_points, signed
from igeom.core.errors import UNSOLVED, Status, UsageError
from igeom.core.family import Family
from igeom.core.manifold import Manifold
from igeom.core.model import StatisticalModel
from igeom.core.points import Parameters, Point
from igeom.families.catalogue.ising import LargeIsing
from igeom.inference import inverse_ising, likelihood, matching
from igeom.inference.distribution import event_shape
from igeom.inference.estimate import Estimate
from igeom.inference.observations import copied, padded, read_observations

_PENALISED_FAILURE = (
    "No maximum of the penalised likelihood was found inside the family's domain. Try a larger "
    "penalty, or centre and rescale the data."
)


def fit(
    family: Manifold,
    data: Any,
    weights: Any = None,
    *,
    start: Point | None = None,
    penalty: Any = 0,
    key: Array | None = None,
) -> Estimate:
    """The maximum-likelihood point for `data`, of shape (..., observations, *event).

    A weight counts an observation that many times, so the errors depend on the weights' scale.
    A Series of weights is aligned by its index. An observation with a masked entry, or a masked
    weight, is left out.

    A model's likelihood is climbed from `start`, by default the model's own. A `curved` model of n
    observations takes data of shape (n, ...), or replicates of them, and a weight for each.

    In a family, `penalty` takes penalty |theta|^2 / 2 from the summed log-likelihood: a normal
    prior of variance 1 / penalty, whose posterior gives the errors. `key` is for an Ising model of
    over 16 spins, which is fitted by Monte Carlo.
    """
    event, ridge = event_shape(family), _read_penalty(family, penalty)
    if start is not None and not isinstance(family, StatisticalModel):
        raise UsageError("An exponential family has one maximum at most, so fit takes no start.")
    if isinstance(family, LargeIsing):
        return signed(family, inverse_ising.fit(key, family, data, weights, penalty))
    parts = family.parts_shape if isinstance(family, StatisticalModel) else ()
    data, weights = read_observations(data, weights, event, parts)
    given = Rows(data, 1 + len(event)), Rows(weights, 1 + len(parts))
    rows: tuple[Any, ...] = tuple(map(copied, given)) if parts else padded(*given)
    if isinstance(family, StatisticalModel):
        check_points(family, start := Parameters(family.start) if start is None else start)
        method: Any = likelihood
        rows += (start,)
    else:
        method = matching
        rows += () if ridge is None else (Rows(ridge, 0),)

    count = rows[0].value.shape[-1 - len(event)]
    (estimate, known), status = attempt(method.fit, family, *rows, cost=count)
    if not is_traced((estimate, status)) and any_failed(status):
        index, where = first_row(np.asarray(status) != 0)
        sample, shares = (copied(row).broadcast(status.shape)[index] for row in given)
        if family.batch_shape:
            family = jax.tree.map(lambda a: jnp.broadcast_to(a, status.shape)[index], family)
        failure = Status(int(status[index]))
        if ridge is not None and failure in UNSOLVED:
            reason = matching.bad_observations(cast(Family, family), sample, shares)
            raise failure.error(where + (reason or _PENALISED_FAILURE))
        raise failure.error(where + method.explain(family, sample, shares, failure))
    fields = {name: getattr(estimate, name) for name in known}
    fields = jax.tree.map(lambda value, ok: value * jnp.where(ok, 1, jnp.nan), fields, known)
    return signed(family, replace(estimate, **fields))


def _read_penalty(family: Manifold, penalty: Any) -> Array | None:
    """None for no penalty at all. A bad one that is traced gives NaN."""
    value = as_float64(penalty, "penalty")
    if not is_traced(penalty):
        if not np.all((np.asarray(penalty) >= 0) & np.isfinite(penalty)):
            raise UsageError(f"penalty must be finite and not negative, not {penalty!r:.60}.")
        if np.ndim(penalty) == 0 and penalty == 0:
            return None
    if isinstance(family, StatisticalModel):
        raise UsageError("penalty is a ridge on natural parameters, which a model does not have.")
    return jnp.where(value >= 0, value, jnp.nan)
