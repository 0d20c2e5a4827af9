"""Families of proportions."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family, Parameter
from igeom.core.parameters import POSITIVE
from igeom.families.catalogue.entry import SLACK, Entry, size, supported
from igeom.numerics.gamma import log_gamma
from igeom.numerics.linalg import EPS, TINY


class Proportions(Entry):
    """t is the logarithm of each proportion, and theta = alpha - 1."""

    bounds = (-1, None)
    unique_geodesics = True

    def potential(self, x: Array) -> Array:
        alpha = x + 1
        terms = log_gamma(jnp.append(alpha, alpha.sum()))
        return terms[:-1].sum() - terms[-1]

    def near(self, x: Array) -> tuple[Family, Array]:
        # With one alpha far above the rest, its log Gamma cancels that of the sum.
        total, largest = jnp.sum(x + 1), jnp.max(x + 1)
        precise = require(total - largest > 1e-9 * total, Status.IMPRECISE)
        return self, first_failure(super().near(x)[1], precise)

    def reaches(self, y: Array) -> Array:
        return jnp.exp(y).sum() < 1

    def guess(self, y: Array) -> Array:
        # digamma(alpha) = y + digamma(total), with digamma(a) near log(a - 1/2) or -1/a - gamma.
        level = y + jnp.log((len(y) - 1) / (2 - 2 * jnp.exp(y).sum()))
        return jnp.where(level > -2.22, jnp.exp(level) + 0.5, -1 / (level + np.euler_gamma)) - 1

    def proportions(self, key: Array, x: Array, count: int) -> Array:
        shares = jax.nn.softmax(jax.random.loggamma(key, x + 1, (count, len(x))))
        return jnp.clip(shares, TINY, 1 - EPS / 2)


class Beta(Proportions):
    interior = (0, 0)
    everyday = {"a": POSITIVE, "b": POSITIVE}

    def statistics(self, observation: Array) -> Array:
        return jnp.array([jnp.log(observation), jnp.log1p(-observation)])

    def log_base(self, observation: Array) -> Array:
        return supported((observation > 0) & (observation < 1))

    def from_everyday(self, a: Array, b: Array) -> Array:
        return jnp.array([a, b]) - 1

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"a": theta[0] + 1, "b": theta[1] + 1}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return self.proportions(key, x, count)[:, 0]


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
        return jnp.log(observation)

    def log_base(self, observation: Array) -> Array:
        return supported((observation > 0) & (jnp.abs(observation.sum() - 1) <= SLACK))

    def from_everyday(self, alpha: Array) -> Array:
        return alpha - 1

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"alpha": theta + 1}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return self.proportions(key, x, count)
