"""Maximum likelihood, which in an exponential family matches the mean statistics."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import show
from igeom.core.batches import WithReport
from igeom.core.conjugate import Conjugate
from igeom.core.errors import NO_MEMBER, UNSOLVED, Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, at_mean
from igeom.core.points import Mean, Natural, Point
from igeom.core.rounding import hessian_products
from igeom.inference.distribution import keeps_digits, observed
from igeom.inference.estimate import BAD_WEIGHTS, with_errors, without_covariance
from igeom.inference.probing import probed_errors
from igeom.inference.ridge import Penalised
from igeom.numerics.batching import map_rows
from igeom.numerics.linalg import dot

_BLOCK = 2**19  # statistics
_AT_SIZE = (
    " At this size, the usual cause is a statistic that never varies, such as a count that is "
    "always 0, or a redundant one. Drop it, or pass penalty=."
)
_STALLED = (
    "the solver stalled, which does not show that there is no estimate. Centre and rescale the "
    "data; if the family is your own, make it with a start nearer the answer."
)


def fit(
    family: Family, data: Array, weights: Array, penalty: Array | None = None
) -> tuple[WithReport, Array]:
    """The estimate, with a report of what is known in those of its fields that may not be."""
    used, size = weights > 0, jnp.sum(weights)
    shares = weights / size
    data = jnp.where(used.reshape(-1, *(1,) * (data.ndim - 1)), data, data[jnp.argmax(used)])
    base = dot(shares, jax.vmap(observed(family).log_base)(data))
    valid = jnp.all(weights >= 0) & jnp.isfinite(base) & jnp.all(jnp.isfinite(data))

    if penalty is None:
        centred, restore = observed(family).centre(data, shares)
        member = at_mean(family, mean_statistics(family, centred, shares))
        entropy, entropy_status = member.entropy()
    else:
        by_psi = Conjugate(family) if family.given_by_entropy else family
        penalised, restore = Penalised(by_psi, by_psi, penalty / size), jnp.asarray
        member = at_mean(penalised, mean_statistics(family, data, shares))
        entropy, entropy_status = member.entropy()
        entropy -= penalised.penalty(member.x)
    status = member.point(Natural)[1]

    def results(centred_theta: Array) -> tuple[Point, dict[str, Array]]:
        theta = restore(centred_theta)
        everyday = naming.to_everyday(theta) if (naming := family.naming) else {}
        return family.frame.to_shown(Natural, theta), everyday

    log_likelihood, known = size * (base - entropy), {}
    if family.is_matrix_free:
        hessian, by_entropy = (
            hessian_products(member.local, member.x),
            member.family.given_by_entropy,
        )
        errors = probed_errors(results, member.theta, hessian, is_covariance=by_entropy)
        known = {"standard_errors": errors[0].value, "parameter_errors": errors[1]}
        known = jax.tree.map(jnp.isfinite, known)
        errors = jax.tree.map(lambda e: jnp.where(jnp.isfinite(e), e, 0) / jnp.sqrt(size), errors)
        estimate = without_covariance(results(member.theta), errors, log_likelihood, size)
    else:
        if family.written_by_user:
            status = first_failure(status, member.working_metric(of_means=True)[1])
        whitener = _whitener(member) / jnp.sqrt(size)
        estimate = with_errors(results, member.theta, whitener, log_likelihood, size)
    precise = keeps_digits(base - entropy, base, dot(jnp.abs(member.x), jnp.abs(member.y)))
    precise &= entropy_status == int(Status.OK)
    return WithReport(estimate, known | {"log_likelihood": precise}), first_failure(
        observed(family).density_status(None), require(valid, Status.OUTSIDE_DOMAIN), status
    )


def _whitener(member: Member) -> Array:
    """W, such that W^T W is the covariance of theta's estimate from one observation."""
    by_entropy, formula = member.family.given_by_entropy, member.family.shortcuts.whitener
    if formula and not by_entropy:
        return formula(member.x)
    hessian = member.hessian()
    return hessian.whitener @ hessian.matrix if by_entropy else hessian.whitener


def mean_statistics(family: Family, data: Array, shares: Array) -> Array:
    """A block at a time, so that no array has a row of statistics for every observation."""
    if formula := observed(family).mean_statistics:
        return formula(data, shares)
    size = min(len(data), max(1, _BLOCK >> len(family.start).bit_length()))
    spare = -len(data) % size
    data = jnp.concatenate([data, jnp.repeat(data[:1], spare, axis=0)])
    blocks = data.reshape(-1, size, *data.shape[1:]), jnp.pad(shares, (0, spare)).reshape(-1, size)

    def about(centre: Array) -> Array:
        @jax.checkpoint
        def add(total: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
            t = jax.vmap(observed(family).statistics)(block[0])
            return total + block[1] @ (t - centre), None

        return centre + jax.lax.scan(add, jnp.zeros_like(centre), blocks)[0]

    # The second pass removes the rounding of the first, which could move a mean off the edge.
    return about(about(jnp.zeros_like(family.start)))


def bad_observations(family: Family, data: Array, weights: Array) -> str | None:
    """Words for the first thing in the data or the weights that no fit can use."""
    if not (jnp.all(weights >= 0) and 0 < weights.sum() < jnp.inf):
        return BAD_WEIGHTS
    finite = jnp.isfinite(data).reshape(len(data), -1).all(axis=1)
    outside = (weights > 0) & ~(finite & (jax.vmap(observed(family).log_base)(data) > -jnp.inf))
    if outside.any():
        i, words = int(jnp.argmax(outside)), observed(family).support_words
        words = words and f": {words}"
        return f"Observation {i}, {show(data[i])}, is outside the family's support{words}."

    def is_finite(x: Array) -> Array:
        known = observed(family)
        return jnp.isfinite(known.statistics(x)).all() & jnp.isfinite(known.log_base(x))

    inner = map_rows(is_finite, (data,), (len(data),), len(family.start))
    if (on_edge := (weights > 0) & ~inner).any():
        i = int(jnp.argmax(on_edge))
        return (
            f"Observation {i}, {show(data[i])}, is on the edge of the support, where a statistic "
            "or the density is infinite. Leave it out, or move it inside."
        )
    return None


def explain(family: Family, data: Array, weights: Array, failure: Status) -> str:
    if reason := bad_observations(family, data, weights):
        return reason
    if failure not in UNSOLVED:
        at_size = family.is_matrix_free and failure is Status.LOST_DIGITS
        return f"The fit failed: {failure.message}{_AT_SIZE * at_size}"
    data, shares = data[weights > 0], weights[weights > 0] / weights.sum()
    mean: Any = family.frame.to_shown(Mean, mean_statistics(family, data, shares))
    reason = family.hints.why_unreachable(mean)
    is_one_whole = len(data) == 1 and data.ndim > 2  # such as a graph, which is a sample by itself
    if len(weights) == 1 and not is_one_whole:
        return (
            "No estimate was found from a single observation. If you meant a column as one "
            "sample, flatten it: leading axes of the data are separate fits."
        )
    identical = not is_one_whole and bool(jnp.all(data == data[0]))
    if failure not in NO_MEMBER:
        why = failure.message if failure is Status.ILL_CONDITIONED else _STALLED
        hint = " The observations are identical, which leaves many families without an estimate."
        return f"The fit failed: {why}{hint * identical}{_AT_SIZE * family.is_matrix_free}"
    if identical:
        return (
            f"The estimate does not exist: the observations are identical ({show(data[0])}), "
            "so the likelihood keeps rising as the distribution narrows. Add observations."
        )
    statistics = f"the data's mean statistics, {show(mean.value)}"
    if reason:
        return (
            f"The estimate is on the edge of the family, where no member has {statistics}: {reason}"
        )
    if failure is Status.ON_EDGE:
        return (
            "The estimate is on the edge of the family, or closer to it than float64 can resolve: "
            f"members come ever nearer to {statistics}, as when an outcome never occurs or the "
            "observations are too few. Add observations, pass penalty=, or fit fewer statistics; "
            "if the data are far from 0 for their spread, centre them."
        )
    return (
        f"The estimate does not exist: no member has {statistics}, so the likelihood keeps rising "
        "up to the edge of the family's domain. The data may be more spread out than this family "
        "allows. Fit the simpler family on that edge, or one with other statistics."
    )
