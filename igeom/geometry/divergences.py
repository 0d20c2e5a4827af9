"""Divergences between members of a family."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_float64
from igeom.core.calls import call, check_points
from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import PRECISION, Member, at_theta, locate
from igeom.core.points import Point
from igeom.core.rules import enforce
from igeom.numerics.linalg import EPS, dot, root
from igeom.numerics.roots import bisect


def kl(family: Family, p: Point, q: Point) -> Array:
    """The Kullback-Leibler divergence, KL(p || q) = E_p log(p / q), in nats."""
    check_points(family, p, q)
    return call(_kl, family, p, q)


def jeffreys(family: Family, p: Point, q: Point) -> Array:
    """KL(p || q) + KL(q || p)."""
    check_points(family, p, q)
    return call(_jeffreys, family, p, q)


def renyi(family: Family, p: Point, q: Point, order: Any) -> Array:
    """Renyi's divergence, log(integral of p^order q^(1 - order)) / (order - 1). Order 1 is KL."""
    check_points(family, p, q)
    order = as_float64(order, "order")
    enforce(
        [((order >= 0) & (order < jnp.inf), "it must be finite and not negative.")], order=order
    )
    return call(_renyi, family, p, q, order[..., None])


def bhattacharyya(family: Family, p: Point, q: Point) -> Array:
    """Minus the log of the integral of sqrt(p q)."""
    return renyi(family, p, q, 0.5) / 2


def hellinger(family: Family, p: Point, q: Point) -> Array:
    """sqrt(1 - the integral of sqrt(p q)), a distance between 0 and 1."""
    return root(-jnp.expm1(-bhattacharyya(family, p, q)))


def chernoff(family: Family, p: Point, q: Point) -> Array:
    """Chernoff's information: the largest -log(integral of p^a q^(1 - a)) for 0 < a < 1."""
    check_points(family, p, q)
    return call(_chernoff, family, p, q)


def _jeffreys(family: Family, p: Point, q: Point) -> tuple[Array, Array]:
    first, second = locate(family, p), locate(family, q)
    (there, status), (back, other) = member_kl(first, second), member_kl(second, first)
    return there + back, first_failure(status, other)


def _from_between(p: Member, q: Member, share: Array) -> tuple[Array, Array, Array]:
    """KL(m || p) and KL(m || q), where m is proportional to p^share q^(1 - share)."""
    between = at_theta(p.family, share * p.theta + (1 - share) * q.theta)
    (to_p, first), (to_q, second) = member_kl(between, p), member_kl(between, q)
    exists = require(between.status == int(Status.OK), Status.INFINITE)
    return to_p, to_q, first_failure(p.status, q.status, exists, first, second)


def _renyi(family: Family, p: Point, q: Point, order: Array) -> tuple[Array, Array]:
    a = jnp.where(order[0] >= 0, order[0], jnp.nan)
    first, second = locate(family, p), locate(family, q)
    to_p, to_q, status = _from_between(first, second, a)
    # KL(m || p) vanishes like (1 - a)^2 Var_p(log p / q) / 2.
    gap = first.theta - second.theta
    leading = (1 - a) * dot(gap, first.working_metric(of_means=False)[0] @ gap) / 2
    at_one = jnp.abs(1 - a) < 1e-9
    return to_q + a * jnp.where(at_one, leading, to_p / jnp.where(at_one, 1, 1 - a)), status


def _chernoff(family: Family, p: Point, q: Point) -> tuple[Array, Array]:
    first, second = locate(family, p), locate(family, q)

    def imbalance(odds: Array) -> Array:
        to_p, to_q, _ = _from_between(first, second, jax.nn.sigmoid(odds))
        return to_q - to_p

    share = jax.nn.sigmoid(bisect(imbalance, -32.0, 32.0, steps=44))
    to_p, to_q, status = _from_between(first, second, share)
    return share * to_p + (1 - share) * to_q, status


def _kl(family: Family, p: Point, q: Point) -> tuple[Array, Array]:
    return member_kl(locate(family, p), locate(family, q))


def member_kl(p: Member, q: Member) -> tuple[Array, Array]:
    """Bregman's divergence: the potential at one member, less its tangent from the other."""
    base, end = (q, p) if p.family.given_by_entropy else (p, q)
    f, step = p.family.potential, end.x - base.x
    terms = jnp.array([f(end.x), -f(base.x), -dot(step, base.y)])
    direct, size = jnp.sum(terms), jnp.sum(jnp.abs(terms))

    # Between near members those terms cancel, but Taylor's remainder is a sum of positive ones.
    def bend(t: Array) -> Array:
        def slope(x: Array) -> Array:
            return jax.jvp(f, (x,), (step,))[1]

        return jax.jvp(slope, (base.x + t * step,), (step,))[1]

    coarse, fine = jnp.sum(_WEIGHTS * jax.vmap(bend)(jnp.asarray(_NODES)), axis=1)
    resolved = jnp.abs(fine - coarse) <= 1e-11 * fine + EPS * size
    near = resolved & (jnp.abs(fine - direct) <= 1e-9 * (1 + size))
    value = jnp.where(near, fine, direct)
    precise = require(near | (EPS * size <= PRECISION * jnp.abs(direct)), Status.IMPRECISE)
    convex = require(~(value < -EPS * size), Status.NOT_CONVEX)
    return value, first_failure(p.status, q.status, precise, convex)


def _remainder_rules() -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and two rows of weights, for the integral of (1 - t) g(t) over 0 < t < 1."""
    (few, few_weights), (many, many_weights) = map(np.polynomial.legendre.leggauss, (5, 7))
    nodes = (1 + np.concatenate([few, many])) / 2
    weights = np.block([[few_weights, 0 * many], [0 * few, many_weights]]) / 2
    return nodes, weights * (1 - nodes)


_NODES, _WEIGHTS = _remainder_rules()
