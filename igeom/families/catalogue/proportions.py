"""Families of proportions."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from igeom.core.parameters import POSITIVE, PROBABILITY
from igeom.core.parts import Parameter
from igeom.families.catalogue import pathwise
from igeom.families.catalogue.entry import Entry, size, sums_to_one, supported, unless_lost
from igeom.numerics import sampling
from igeom.numerics.convex import Derivatives
from igeom.numerics.gamma import log_beta, log_gamma, log_rising, polygamma, polygamma_rise
from igeom.numerics.linalg import EPS, TINY
from igeom.numerics.special import decay_quantile
from igeom.special import log_exprel

_GUESS_STEPS = 4  # each is far cheaper than one of the solver's, and spares it one


class Proportions(Entry):
    """t is the logarithm of each proportion, and theta = alpha - 1."""

    bounds = (-1, None)
    unique_geodesics = draws_differentiate = True

    def potential(self, x: Array) -> Array:
        # The log Gamma of an alpha far above the rest would cancel that of the sum.
        is_top, top, rest = _split_top(x + 1)
        return jnp.sum(log_gamma(jnp.where(is_top, 1, x + 1))) - log_rising(top, rest)

    def derivatives(self, x: Array) -> Derivatives:
        alpha = x + 1
        is_top, top, rest = _split_top(alpha)
        both = jnp.append(alpha, alpha.sum())

        def less_that_of_total(n: int) -> tuple[Array, Array]:
            each, rise = polygamma(n, both), polygamma_rise(n, top, rest)
            return jnp.where(is_top, -rise, each[:-1] - each[-1]), -each[-1]

        (mean, _), (variance, covariance) = less_that_of_total(0), less_that_of_total(1)
        return self.potential(x), mean, jnp.where(np.eye(len(x), dtype=bool), variance, covariance)

    def reaches(self, y: Array) -> Array:
        return _shortfall(y) > 0

    def guess(self, y: Array) -> Array:
        # digamma(alpha) = y + digamma(total), with digamma(a) near log(a - 1/2) or -1/a - gamma.
        level = y + jnp.log((len(y) - 1) / (2 * _shortfall(y)))
        rough = jnp.where(level > -2.22, jnp.exp(level) + 0.5, -1 / (level + np.euler_gamma))

        def improve(_: int, alpha: Array) -> Array:
            """Newton's step in 1 / alpha, with Minka's inverse of the Hessian."""
            both = jnp.append(alpha, alpha.sum())
            first, second = polygamma(0, both), polygamma(1, both)
            miss, inverse = y - (first[:-1] - first[-1]), 1 / second[:-1]
            step = inverse * (miss + jnp.sum(miss * inverse) / (1 / second[-1] - inverse.sum()))
            return alpha / (1 - jnp.clip(jnp.nan_to_num(step / alpha), -1, 0.5))

        return lax.fori_loop(0, _GUESS_STEPS, improve, rough) - 1

    def proportions(self, key: Array, x: Array, count: int) -> Array:
        shares = jax.nn.softmax(pathwise.log_gammas(key, x + 1, (count, len(x))))
        return jnp.clip(shares, TINY, 1 - EPS / 2)


def _split_top(values: Array) -> tuple[Array, Array, Array]:
    """Which of `values` is the largest, that value, and the sum of the others."""
    is_top = jnp.arange(len(values)) == jnp.argmax(values)
    return is_top, jnp.sum(jnp.where(is_top, values, 0)), jnp.sum(jnp.where(is_top, 0, values))


def _shortfall(y: Array) -> Array:
    """1 less the sum of the geometric means exp(y)."""
    return -jnp.expm1(jnp.max(y)) - _split_top(jnp.exp(y))[2]


def _log_share_below(limits: ArrayLike, alpha: Array) -> Array:
    """The log of the probability that each proportion is under its tiny limit."""
    is_top, _, rest = _split_top(alpha)
    others = jnp.where(is_top, rest, alpha.sum() - alpha)
    leading = alpha * jnp.log(limits) - jnp.log(alpha) - log_beta(alpha, others)
    return jnp.where(others * limits < 1, leading, -jnp.inf)  # else `sample` must judge


class Beta(Proportions):
    interior = (0, 0)
    everyday = {"a": POSITIVE, "b": POSITIVE}

    def statistics(self, observation: Array) -> Array:
        return jnp.array([jnp.log(observation), jnp.log1p(-observation)])

    def log_base(self, observation: Array) -> Array:
        return supported((observation >= 0) & (observation <= 1))

    def from_everyday(self, a: Array, b: Array) -> Array:
        return jnp.array([a, b]) - 1

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"a": theta[0] + 1, "b": theta[1] + 1}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        lost = _log_share_below(np.array([TINY, EPS / 2]), x + 1)  # floats are coarse near 1
        return unless_lost(self.proportions(key, x, count)[:, 0], lost)


class Dirichlet(Proportions):
    k: int = size(2, 5000)

    @property
    def start(self) -> Array:
        return jnp.zeros(self.k)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.k,)

    @property
    def everyday(self) -> dict[str, Parameter]:
        return {"alpha": POSITIVE._replace(shape=(self.k,))}

    def statistics(self, observation: Array) -> Array:
        _, top, rest = _split_top(observation)  # rounded proportions are scaled to a sum of 1
        return jnp.log(observation / top) - jnp.log1p(rest / top)

    def log_base(self, observation: Array) -> Array:
        return supported((observation >= 0) & sums_to_one(observation))

    def from_everyday(self, alpha: Array) -> Array:
        return alpha - 1

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"alpha": theta + 1}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return unless_lost(self.proportions(key, x, count), _log_share_below(TINY, x + 1))


class ContinuousBernoulli(Entry):
    """The density on 0 <= x <= 1 that is proportional to p^x (1 - p)^(1 - x)."""

    interior = (0,)
    everyday = {"p": PROBABILITY}

    def potential(self, x: Array) -> Array:
        return log_exprel(x[0])

    def guess(self, y: Array) -> Array:
        return 1 / (1 - y) - 1 / y

    def reaches(self, y: Array) -> Array:
        return (y[0] > 0) & (y[0] < 1)

    def statistics(self, observation: Array) -> Array:
        return observation[None]

    def log_base(self, observation: Array) -> Array:
        return supported((observation >= 0) & (observation <= 1))

    def from_everyday(self, p: Array) -> Array:
        return jax.scipy.special.logit(p)[None]

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"p": jax.nn.sigmoid(theta[0])}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return decay_quantile(sampling.uniform(key, count), -x[0], jnp.ones(()))
