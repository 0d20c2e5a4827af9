"""Divergences between two densities p and q, from the exponential family that joins them.

Its members are proportional to p^(1 - t) q^t, and its statistic is D = log(q / p). With psi(t) the
log of its normalizer, Renyi's divergence of order a = 1 - t is the sag of psi below its chord,
over t. Between near densities that cancels, and is found from the variance of D instead.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from igeom.core.errors import Status, first_failure, require
from igeom.core.rounding import PRECISION, reruns, scatter, within
from igeom.models.coinciding import apart
from igeom.models.scores import MOST_ERROR, Density
from igeom.numerics.expectations import Moments, Quadrature, audit, moments, survey
from igeom.numerics.linalg import TINY, not_negative

_NEAR = 1e-4  # a variance of D below which a parabola follows its change with t
_AT_KL = 1e-7  # an order this near 1 takes KL and its slope
_SUMS = 2e-14  # the error of a normalizer, in nats, that no rerun shows
_LEVEL_ROUNDING = 1e-14
_EVEN = 1e-3
_STRAY = 1e-16  # mass of p, where q has none, that makes KL infinite


class _Member(NamedTuple):
    model: Density
    u: Array
    other: Array
    powers: Array  # of p and of q
    taming: Array  # the survey watches D / (1 + D^2)^taming, which cannot outgrow what is needed


def _formulas(member: _Member, x: Array) -> Array:
    return jnp.array([member.model.formula(u, x) for u in (member.u, member.other)])


def _channels(member: _Member, x: Array) -> Array:
    """D; 1 where only one of p and q has mass; and the log of the member's density."""
    model, u, other, powers, _ = member
    at_ends = [
        jax.jvp(lambda u: model.log_density(u, x), (end,), (other - u,)) for end in (u, other)
    ]
    levels, slopes = jnp.array(at_ends).T
    # Between very near densities the difference is mostly rounding, and the score is not. But the
    # score must be the same at both ends, or a kink may lie between them.
    difference, by_score = levels[1] - levels[0], slopes.mean()
    agrees = jnp.abs(by_score - difference) <= _LEVEL_ROUNDING * (1 + jnp.abs(levels[0]))
    agrees &= jnp.abs(slopes[1] - slopes[0]) <= _EVEN * jnp.abs(by_score)
    shared = jnp.isfinite(difference)
    difference = jnp.where(shared, jnp.where(agrees, by_score, difference), 0)
    level = jnp.sum(jnp.where(powers == 0, 0, powers * levels))
    return jnp.array([difference, ~shared, level])


def _watched(member: _Member, x: Array) -> Array:
    difference, _, level = _channels(member, x)
    return jnp.array([difference / jnp.hypot(1, difference) ** (2 * member.taming), level])


def renyi_by_tilting(model: Density, u: Array, other: Array, order: Array) -> tuple[Array, Array]:
    other, at_kl = apart(model, u, other), jnp.abs(order - 1) < _AT_KL
    # The members at t = 0, 1/2, 1 and 1 - order. The last has no mass where p has none.
    powers = jnp.array([[1, 0], [0.5, 0.5], [0, 1], [jnp.maximum(order, TINY), 1 - order]])
    powers = powers.at[3].set(jnp.where(at_kl, 0.5, powers[3]))
    tamings = jnp.full(4, 0.5).at[0].set(jnp.where(at_kl, 0.25, 0.5))

    def member(row: Any) -> _Member:
        return _Member(model, u, other, *row)

    def look(row: Any) -> Quadrature:
        found = survey(Partial(_watched, member(row)), Partial(_formulas, member(row)), model.axes)
        whole = audit(found, Partial(_watched, member(row))).whole
        return found._replace(
            mean=jnp.append(found.mean, 0),
            spread=jnp.append(found.spread, 1),
            error=jnp.where(whole, found.error, jnp.inf),
        )

    def total(pair: tuple[Quadrature, Any]) -> Moments:
        at = member(pair[1])
        return moments(pair[0], Partial(_channels, at), Partial(_formulas, at))

    found = lax.map(look, (powers, tamings))

    def both_ways() -> tuple[Moments, Array]:
        sums = lax.map(total, (found, (powers, tamings)))
        return sums, jnp.array([_by_normalizers(sums, order, at_kl), _by_variances(sums, order)])

    sums, values = both_ways()
    (direct, near), errors = values, scatter(values, reruns(model, lambda: both_ways()[1]))
    blur = _SUMS * (1 + jnp.abs(sums.log_mass).max()) + found.error[np.array([0, 2, 3])].max() / 1e4
    direct_error = errors[0] + blur * jnp.where(at_kl, 1, order / jnp.abs(1 - order))
    variances = sums.covariance[:3, 0, 0]
    is_near = (variances.max() * jnp.maximum(order, 1) ** 2 < _NEAR) & (
        sums.mean[:3, 1].max() <= _STRAY
    )
    is_near &= jnp.abs(near - direct) <= PRECISION / 10 * near + direct_error + blur
    value, error = jnp.where(is_near, near, direct), jnp.where(is_near, errors[1], direct_error)

    needed = jnp.array([True, is_near, True, ~at_kl])
    infinite = (order > 1 - _AT_KL) & ((sums.mean[0, 1] > _STRAY) | found.divergent[3] & ~at_kl)
    resolved = (found.error <= MOST_ERROR) & ~found.divergent
    return not_negative(value), first_failure(
        require(~found.divergent[:3:2].any(), Status.DIVERGENT),
        require(~infinite, Status.INFINITE),
        require(jnp.all(resolved | ~needed), Status.UNRESOLVED),
        within(model, error, PRECISION * jnp.abs(value)),
    )


def _by_normalizers(sums: Moments, order: Array, at_kl: Array) -> Array:
    first, _, last, between = sums.log_mass
    slope = jnp.nan_to_num(sums.covariance[0, 0, 0], posinf=0) / 2
    kl = last - first - sums.mean[0, 0] + (order - 1) * slope
    t = jnp.where(at_kl, 1, 1 - order)
    return jnp.where(at_kl, kl, (last - first) - (between - first) / t)


def _by_variances(sums: Moments, order: Array) -> Array:
    """psi'' is taken as the parabola a + b t + c t^2 through its three values."""
    (first, middle, last), t = sums.covariance[:3, 0, 0], 1 - order
    a, b, c = first, 4 * middle - 3 * first - last, 2 * (first - 2 * middle + last)
    return order * (a / 2 + b * (1 + t) / 6 + c * (1 + t + t * t) / 12)
