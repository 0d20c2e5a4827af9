"""Bayes' rule with Diaconis and Ylvisaker's prior, exp(weight (mean . theta - psi(theta))) d theta.

Data add their number to the weight, and their statistics to weight * mean.
"""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_float64, is_traced, show, with_shape
from igeom.core.batches import Rows, WithReport, nan_unless_ok, raise_for
from igeom.core.calls import attempt, check_family_points, signed
from igeom.core.compiling import run_compiled
from igeom.core.draws import MAX_DRAWS, sample_shape, split_key
from igeom.core.errors import NO_MEMBER, DomainError, Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.member import at_mean, at_theta, locate
from igeom.core.points import Mean, Natural, Point
from igeom.core.rounding import PRECISION
from igeom.inference.bayes.laws import Law, check_conjugacy, law_of
from igeom.inference.distribution import event_shape, observed
from igeom.inference.matching import bad_observations, mean_statistics
from igeom.inference.observations import one_sample, padded
from igeom.numerics.linalg import EPS, dot

_FOR_X = {Status.OUTSIDE_DOMAIN: "a statistic is infinite on this edge of the support. Move x."}


class Posterior(eqx.Module):
    """The result of `posterior`: a law of the natural parameters."""

    family: Family
    weight: Array  # that of the prior, plus the number of observations
    log_evidence: Array  # the log of the data's probability, averaged over the prior
    _law: Law
    _mean: Array  # measured from the prior's location, as the law is
    _prior_theta: Array

    @property
    def mode(self) -> Natural:
        """The member whose mean statistics average the prior's and the data's, by their weights."""
        point, status = attempt(_mode, self.family, self._mean, self._prior_theta)
        if not is_traced((point, status)):
            raise_for(status, lambda _: "The posterior's mode, for its mean statistics")
        return point

    def log_predictive(self, x: Any) -> Array:
        """The log of a next observation's density, averaged over the posterior."""
        event = event_shape(self.family)
        x = with_shape(as_float64(x, "x"), event, "An observation")
        shape, rows = x.shape[: x.ndim - len(event)], Rows(x.reshape(-1, *event), len(event))
        if not math.prod(shape):
            return jnp.zeros(shape)
        (_, (t, base)), status = attempt(
            _seen, self.family, self._prior_theta, self._mean, rows, in_bulk=True
        )
        value, error = self._law.log_average(t)
        value, status = run_compiled(_judged, None, base, value, error, status)
        if not is_traced((value, status)):
            raise_for(
                status.reshape(shape),
                lambda i: f"x = {show(x[i])}",
                lambda s: _FOR_X.get(s, s.message),
            )
        return value.reshape(shape)

    def sample(self, key: Array, shape: int | tuple[int, ...] = ()) -> Natural:
        """Independent draws of the natural parameters, as a batch of points of this shape."""
        shape = sample_shape(shape)
        split_key(key, ())
        if math.prod(shape) * self.family.dim > MAX_DRAWS:
            raise DomainError(f"A sample is limited to {MAX_DRAWS:.0e} numbers. Draw it in parts.")
        theta = self._law.draw(key, math.prod(shape))
        points = run_compiled(_shown, None, self.family, theta, self._prior_theta)
        return signed(self.family, Natural(points.reshape(*shape, self.family.dim)))

    def __repr__(self) -> str:
        return f"Posterior(weight={show(self.weight)}, log_evidence={show(self.log_evidence)})"


def posterior(
    family: Family, data: Any, prior: Point, weight: Any, *, weights: Any = None
) -> Posterior:
    """The law of the natural parameters after `data`, from a conjugate prior.

    Args:
        data: of shape (observations, *event). With none, the result is the prior itself.
        prior: the prior's mode, usually as a Mean. It must be inside the family.
        weight: the number of observations that the prior is worth. It must be positive.
        weights: as in `fit`, one counts an observation that many times.
    """
    check_family_points(family, prior)
    event, weight = event_shape(family), as_float64(weight, "weight")
    if weight.ndim or prior.value.ndim != 1:
        raise UsageError("posterior takes one prior and one weight. Loop over several.")
    if not is_traced(weight) and not 0 < weight < jnp.inf:
        raise DomainError(
            f"With the weight {show(weight)} the prior is improper. It must be positive and finite."
        )
    check_conjugacy(family)
    if not is_traced(data) and np.shape(data)[:1] == (0,):
        data, weights = np.zeros((1, *event)), np.zeros(1)
    data, weights = one_sample(family, data, weights, "posterior")

    rows = padded(Rows(data, 1 + len(event)), Rows(weights, 1))
    (update, (of_prior, valid)), status = attempt(_update, family, prior, *rows, weight)
    if not is_traced((update, status)) and status:
        if int(of_prior) in NO_MEMBER:
            raise DomainError(
                f"The prior {prior} is the mean of no member. On or past the edge of the family's "
                "means a prior is improper: move it inside."
            )
        reason = (
            None if valid else bad_observations(family, jnp.asarray(data), jnp.asarray(weights))
        )
        if reason:
            raise DomainError(reason)
        raise_for(status, lambda _: f"The prior {prior}", family.explain)

    before = law_of(family, weight, update.prior_mean)
    after = law_of(family, update.weight, update.mean, before)
    (top, error), (bottom, other_error) = after.log_normalizer(), before.log_normalizer()
    evidence, status = run_compiled(
        _judged, None, update.log_base, top - bottom, error + other_error, status
    )
    if not is_traced((evidence, status)):
        raise_for(status, lambda _: "The evidence")
    return Posterior(family, update.weight, evidence, after, update.mean, update.prior_theta)


class _Update(NamedTuple):
    prior_theta: Array
    prior_mean: Array  # this and the next are measured from the prior's location
    mean: Array
    weight: Array
    log_base: Array  # summed over the data


def _update(
    family: Family, prior: Point, data: Array, weights: Array, weight: Array
) -> tuple[WithReport, Array]:
    member, part = locate(family, prior), observed(family)
    theta, used, size = jax.lax.stop_gradient(member.theta), weights > 0, weights.sum()
    if location := family.shortcuts.location:
        kind, given = (Mean, member.mean) if isinstance(prior, Mean) else (Natural, member.theta)
        moved = family.shortcuts.shifted(kind, given, location(theta))
        before = moved if kind is Mean else at_theta(family, moved, measure=False).mean
    else:
        before = member.mean

    data = jnp.where(used.reshape(-1, *(1,) * (data.ndim - 1)), data, data[jnp.argmax(used)])
    seen = jax.vmap(lambda x: _from_location(family, theta, x))(data)
    sample = mean_statistics(family, seen, weights / jnp.where(size > 0, size, 1))
    after = jnp.where(size > 0, (weight * before + size * sample) / (weight + size), before)
    log_base = dot(weights, jnp.where(used, jax.vmap(part.log_base)(data), 0))
    valid = jnp.all(weights >= 0) & jnp.isfinite(log_base + size) & jnp.isfinite(after).all()
    status = first_failure(
        part.density_status(None),
        member.gradient_status(),
        require(valid & (weight > 0), Status.OUTSIDE_DOMAIN),
    )
    return WithReport(
        _Update(theta, before, after, weight + size, log_base), (member.status, valid)
    ), status


def _from_location(family: Family, theta: Array, observation: Array) -> Array:
    """Measured from the location of that member, where a shift maps the family onto itself."""
    shift = observed(family).without_cancelling if family.shortcuts.location else None
    return shift(theta, observation)[1] if shift else observation


def _restored(family: Family, theta: Array, prior_theta: Array) -> Point:
    if location := family.shortcuts.location:
        theta = family.shortcuts.shifted(
            Natural, theta, jax.tree.map(jnp.negative, location(prior_theta))
        )
    return family.frame.to_shown(Natural, theta)


def _mode(family: Family, mean: Array, prior_theta: Array) -> tuple[Point, Array]:
    member = at_mean(family, mean)
    return _restored(family, member.theta, prior_theta), member.gradient_status()


def _shown(_: None, family: Family, theta: Array, prior_theta: Array) -> Array:
    return jax.vmap(lambda theta: _restored(family, theta, prior_theta).value)(theta)


def _seen(family: Family, prior_theta: Array, usual: Array, x: Array) -> tuple[WithReport, Array]:
    """The statistics and log q of an observation. Where it has none, `usual` ones stand in."""
    part = observed(family)
    base = jnp.where(jnp.isfinite(x).all(), part.log_base(x), -jnp.inf)
    t = part.statistics(_from_location(family, prior_theta, x))
    regular = jnp.isfinite(t).all() & jnp.isfinite(base)
    status = first_failure(
        require(~jnp.isnan(x).any(), Status.NOT_FINITE),
        require(regular | (base == -jnp.inf), Status.OUTSIDE_DOMAIN),
    )
    return WithReport((), (jnp.where(regular, t, usual), base)), status


def _judged(
    _: None, log_base: Array, rest: Array, error: Array, status: Array
) -> tuple[Array, Array]:
    value = log_base + rest
    precise = error + 8 * EPS * jnp.abs(log_base) <= PRECISION * (1 + jnp.abs(value))
    status = jnp.where(status == int(Status.OK), require(precise, Status.IMPRECISE), status)
    return value * nan_unless_ok(status), status
