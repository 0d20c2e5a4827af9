"""Divergences between members of a family, as kernels."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.centring import centred
from igeom.core.errors import NO_MEMBER, Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, at_theta, locate
from igeom.core.points import Point
from igeom.core.rounding import PRECISION, hessian_products, within
from igeom.geometry.dual.bregman import Divergence, divergences, given_gap, x_gap, y_gap
from igeom.numerics.linalg import dot
from igeom.numerics.roots import bisect

_OUTSIDE = np.array([Status.OUTSIDE_DOMAIN, Status.OTHER_BRANCH, Status.DIVERGENT, *NO_MEMBER])


def member_kl(p: Member, q: Member, given: Array | None = None) -> tuple[Array, Array]:
    """KL(p || q) and its Status. See `x_gap` for `given`."""
    return _combined(divergences((p, q, x_gap(p, q, given))), jnp.ones(1)).judged(p, q)


def kl(family: Family, p: Point, q: Point) -> tuple[Array, Array]:
    return member_kl(*_locate_both(family, p, q))


def jeffreys(family: Family, p: Point, q: Point) -> tuple[Array, Array]:
    first, second, given = _locate_both(family, p, q)
    gap = x_gap(first, second, given)
    both = divergences((first, second, gap), (second, first, -gap))
    return _combined(both, jnp.ones(2)).judged(first, second)


def renyi(family: Family, p: Point, q: Point, order: Array) -> tuple[Array, Array]:
    """KL(m || q) + a KL(m || p) / (1 - a), where m is proportional to p^a q^(1 - a)."""
    a = jnp.where(order >= 0, order, jnp.nan)
    first, second, given = _locate_both(family, p, q)
    gap = _theta_gap(first, second, given)
    between, both = _from_between(first, second, gap, a)
    at_one = a == 1
    found = _combined(both, jnp.array([a / jnp.where(at_one, jnp.inf, 1 - a), 1]))
    # KL(m || p) vanishes like (1 - a)^2 Var_p(log p / q) / 2, which gives the slope at order 1.
    limit = jnp.where(at_one, 1 - a, 0) * _variance_along(first, jnp.where(at_one, gap, 0)) / 2
    value, status = found._replace(value=found.value + limit).judged(first, second, between)
    outside = (a > 1) & jnp.any(between.status == _OUTSIDE)
    return value, first_failure(
        first.status, second.status, require(~outside, Status.INFINITE), status
    )


def chernoff(family: Family, p: Point, q: Point) -> tuple[Array, Array]:
    first, second, given = _locate_both(family, p, q)
    gap = _theta_gap(first, second, given)

    def imbalance(odds: Array) -> Array:
        to_p, to_q = _from_between(first, second, gap, jax.nn.sigmoid(odds), measure=False)[1].value
        return to_q - to_p

    share = jax.nn.sigmoid(bisect(imbalance, -32.0, 32.0, steps=44))
    between, both = _from_between(first, second, gap, share)
    value, status = _combined(both, jnp.array([share, 1 - share])).judged(first, second, between)
    # The answer lies between the two, and its error is of second order in their difference.
    balanced = within(between.family, jnp.abs(jnp.diff(both.value)), PRECISION**0.75 * value)
    return value, first_failure(status, balanced)


def _locate_both(family: Family, p: Point, q: Point) -> tuple[Member, Member, Array | None]:
    family = centred(family, p, q)
    return locate(family, p), locate(family, q), given_gap(family, p, q)


def _combined(each: Divergence, weights: Array) -> Divergence:
    return Divergence(dot(weights, each.value), dot(jnp.abs(weights), each.error))


def _theta_gap(p: Member, q: Member, given: Array | None) -> Array:
    return (y_gap if p.family.given_by_entropy else x_gap)(p, q, given)


def _variance_along(p: Member, theta_gap: Array) -> Array:
    if p.family.given_by_entropy:
        hessian = hessian_products(p.local, p.x) if p.family.is_matrix_free else p.hessian()
        return dot(theta_gap, hessian.solve(theta_gap))
    return dot(theta_gap, jax.jvp(jax.grad(p.local.potential), (p.x,), (theta_gap,))[1])


def _from_between(
    p: Member, q: Member, theta_gap: Array, share: Array, measure: bool = True
) -> tuple[Member, Divergence]:
    """The m that is proportional to p^share q^(1 - share), with KL(m || p) and KL(m || q)."""
    m = at_theta(p.family, share * p.theta + (1 - share) * q.theta, measure=measure)
    to_p, to_q = (share - 1) * theta_gap, share * theta_gap
    if p.family.given_by_entropy:
        to_p, to_q = x_gap(m, p, to_p), x_gap(m, q, to_q)
    return m, divergences((m, p, to_p), (m, q, to_q))
