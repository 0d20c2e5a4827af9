"""Maximum likelihood, which in an exponential family matches the mean statistics."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import aligned, as_rows, common_shape, is_traced, show, split_mask
from igeom.core.calls import Partly, attempt, first_row, signed
from igeom.core.distribution import event_shape, keeps_digits
from igeom.core.errors import NO_MEMBER, UNSOLVED, Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.member import at_mean
from igeom.core.points import Mean, Natural
from igeom.numerics.linalg import dot

_STALLED = (
    "the solver stalled, which does not show that there is no estimate. Centre and rescale the "
    "data; if the family is your own, make it with a start nearer the answer."
)


class Estimate(eqx.Module):
    """The result of `fit`. Errors are those of the Fisher metric, for independent observations."""

    point: Natural
    standard_errors: Array  # of the natural parameters
    covariance: Array  # of the natural parameters
    parameters: dict[str, Array]  # the everyday ones, if the family has any
    parameter_errors: dict[str, Array]
    log_likelihood: Array  # NaN where rounding would spoil it alone, as with counts of 1e10
    size: Array  # the number of observations: the sum of their weights

    def __repr__(self) -> str:
        values = self.parameters or {"theta": self.point.value}
        errors = self.parameter_errors or {"theta": self.standard_errors}
        lines = [f"  {name} = {show(values[name])} +- {show(errors[name], 3)}" for name in values]
        heading = f"Estimate from {show(self.size)} observations"
        return "\n".join([heading, *lines, f"  log-likelihood {show(self.log_likelihood)}"])


def fit(family: Family, data: Any, weights: Any = None) -> Estimate:
    """The maximum-likelihood member for `data`, of shape (..., observations, *event).

    A weight counts an observation that many times, so the errors depend on the weights' scale.
    A Series of weights is aligned by its index. An observation with a masked entry, or a masked
    weight, is left out.
    """
    event = event_shape(family)
    rows, weights = _observations(data, weights, event)
    count = rows.shape[-2]
    flat = rows.reshape(*rows.shape[:-2], count * rows.shape[-1])
    (estimate, precise), status = attempt(_fit, family, flat, weights, cost=count)
    if not is_traced((estimate, status)) and status.any():
        index, where = first_row(np.asarray(status) != 0)
        rows = jnp.broadcast_to(rows, status.shape + rows.shape[-2:])[index]
        weights = jnp.broadcast_to(weights, (*status.shape, count))[index]
        if family.batch_shape:
            family = jax.tree.map(lambda a: jnp.broadcast_to(a, status.shape)[index], family)
        failure = Status(int(status[index]))
        raise failure.error(where + _explain(family, rows.reshape(count, *event), weights, failure))
    likelihood = estimate.log_likelihood * jnp.where(precise, 1, jnp.nan)
    return signed(family, replace(estimate, log_likelihood=likelihood))


def _observations(data: Any, weights: Any, event: tuple[int, ...]) -> tuple[Array, Array]:
    """Each observation as a row, and its weight, which is 0 if anything about it is masked."""
    values, masked = split_mask(data, "data")
    rows = as_rows(values, event, "An observation")
    if rows.ndim < 2 or not rows.shape[-2]:
        raise UsageError("data must hold at least one observation, along its first axis.")
    count = rows.shape[-2]
    weights = jnp.ones(count) if weights is None else aligned(weights, data, "weights")
    weights, _ = split_mask(weights, "weights")
    if weights.shape[-1:] != (count,):
        raise UsageError(f"There are {count} observations, but weights has shape {weights.shape}.")
    common_shape("the data and the weights", rows.shape[:-1], weights.shape)
    if masked is not None:
        weights = jnp.where(masked.reshape(rows.shape).any(axis=-1), 0, weights)
    return rows, weights


def _fit(family: Family, flat: Array, weights: Array) -> tuple[Partly, Array]:
    data = flat.reshape(len(weights), *event_shape(family))
    used, size = weights > 0, jnp.sum(weights)
    shares = weights / size
    data = jnp.where(used.reshape(-1, *(1,) * (data.ndim - 1)), data, data[jnp.argmax(used)])
    base = dot(shares, jax.vmap(family.log_base)(data))
    valid = jnp.all(weights >= 0) & jnp.isfinite(base) & jnp.all(jnp.isfinite(data))

    centred, restore = family.centre(data, shares)
    member = at_mean(family, _mean_statistics(family, centred, shares))
    entropy, entropy_status = member.entropy()
    hessian, status = member.hessian(), member.point(Natural)[1]
    if family.written_by_user:
        status = first_failure(status, member.working_metric(of_means=True)[1])
    # The estimate's covariance is root root^T, the metric in the means over the size.
    root = hessian.matrix @ hessian.whitener.T if family.given_by_entropy else hessian.whitener.T
    root /= jnp.sqrt(size)

    def results(centred_theta: Array) -> tuple[Array, dict[str, Array]]:
        theta = restore(centred_theta)
        everyday = family.to_everyday(theta) if family.everyday else {}
        return family.frame.to_shown(Natural, theta).value, everyday

    (theta, parameters), changes = jax.vmap(
        lambda column: jax.jvp(results, (member.theta,), (column,)), in_axes=1, out_axes=(None, 0)
    )(root)
    errors = jax.tree.map(lambda change: jnp.sqrt(jnp.sum(change**2, axis=0)), changes)
    spread, likelihood = changes[0].T @ changes[0], size * (base - entropy)
    estimate = Estimate(Natural(theta), errors[0], spread, parameters, errors[1], likelihood, size)
    precise = keeps_digits(base - entropy, base, dot(jnp.abs(member.x), jnp.abs(member.y)))
    precise &= entropy_status == int(Status.OK)
    return Partly(estimate, precise), first_failure(require(valid, Status.OUTSIDE_DOMAIN), status)


def _mean_statistics(family: Family, data: Array, shares: Array) -> Array:
    # The second pass removes the rounding of the first, which could move a mean off the edge.
    t = jax.vmap(family.statistics)(data)
    rough = shares @ t
    return rough + shares @ (t - rough)


def _explain(family: Family, data: Array, weights: Array, failure: Status) -> str:
    if not (jnp.all(weights >= 0) and 0 < weights.sum() < jnp.inf):
        return (
            "The weights must be finite and not negative, and some observation must have a "
            "positive weight and no masked entry."
        )
    finite = jnp.isfinite(data).reshape(len(data), -1).all(axis=1)
    outside = (weights > 0) & ~(finite & (jax.vmap(family.log_base)(data) > -jnp.inf))
    if outside.any():
        i = int(jnp.argmax(outside))
        return f"Observation {i}, {show(data[i])}, is outside the family's support."
    terms = jnp.column_stack([jax.vmap(family.statistics)(data), jax.vmap(family.log_base)(data)])
    if (on_edge := (weights > 0) & ~jnp.isfinite(terms).all(axis=1)).any():
        i = int(jnp.argmax(on_edge))
        return (
            f"Observation {i}, {show(data[i])}, is on the edge of the support, where a statistic "
            "or the density is infinite. Leave it out, or move it inside."
        )
    if failure not in UNSOLVED:
        return f"The fit failed: {failure.message}"
    data, shares = data[weights > 0], weights[weights > 0] / weights.sum()
    if len(weights) == 1:
        return (
            "No estimate was found from a single observation. If you meant a column as one "
            "sample, flatten it: leading axes of the data are separate fits."
        )
    identical = bool(jnp.all(data == data[0]))
    if failure not in NO_MEMBER:
        why = failure.message if failure is Status.ILL_CONDITIONED else _STALLED
        hint = " The observations are identical, which leaves many families without an estimate."
        return f"The fit failed: {why}{hint * identical}"
    if identical:
        return (
            f"The estimate does not exist: the observations are identical ({show(data[0])}), "
            "so the likelihood keeps rising as the distribution narrows. Add observations."
        )
    mean: Any = family.frame.to_shown(Mean, _mean_statistics(family, data, shares))
    statistics = f"the data's mean statistics, {show(mean.value)}"
    if reason := family.why_unreachable(mean):
        return (
            f"The estimate is on the edge of the family, where no member has {statistics}: {reason}"
        )
    if failure is Status.ON_EDGE:
        return (
            "The estimate is on the edge of the family, or closer to it than float64 can resolve: "
            f"members come ever nearer to {statistics}, as when an outcome never occurs or the "
            "observations are too few. Add observations, or fit a family with fewer statistics; "
            "if the data are far from 0 for their spread, centre them."
        )
    return (
        f"The estimate does not exist: no member has {statistics}, so the likelihood keeps rising "
        "up to the edge of the family's domain. The data may be more spread out than this family "
        "allows. Fit the simpler family on that edge, or one with other statistics."
    )
