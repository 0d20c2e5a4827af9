"""Divergences between members of a family."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.calls import call, check_points
from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import PRECISION, Member, locate
from igeom.core.points import Point
from igeom.numerics.linalg import EPS, dot


def kl(family: Family, p: Point, q: Point) -> Array:
    """The Kullback-Leibler divergence, KL(p || q) = E_p log(p / q), in nats."""
    check_points(family, p, q)
    return call(_kl, family, p, q)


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
