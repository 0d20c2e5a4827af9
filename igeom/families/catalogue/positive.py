"""Families of one positive number."""

from math import log
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import xlogy

from igeom.core.frames import Frame
from igeom.core.parameters import POSITIVE
from igeom.families.catalogue import pathwise
from igeom.families.catalogue.entry import Entry, setting, supported, unless_lost
from igeom.numerics.gamma import log_gamma, polygamma
from igeom.numerics.linalg import TINY, norm
from igeom.special.bessel import log_bessel_integral


class Decay(Entry):
    """Families whose one statistic is exponentially distributed, with the rate -theta."""

    interior, bounds, guess_is_exact = (-1,), (None, 0), True
    draws_differentiate = True

    def potential(self, x: Array) -> Array:
        return -jnp.log(-x[0])

    def guess(self, y: Array) -> Array:
        return -1 / y

    def distance(self, x: Array, other: Array) -> Array:
        return jnp.log1p(norm((x - other) / jnp.maximum(x, other)))

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return self.with_statistic(jax.random.exponential(key, (count,)) / -x)

    def with_statistic(self, t: Array) -> Array:
        return t

    def mean_log_statistic(self, theta: Array) -> Array:
        return -jnp.euler_gamma - jnp.log(-theta[0])


class Exponential(Decay):
    everyday = {"rate": POSITIVE}

    def statistics(self, observation: Array) -> Array:
        return observation[None]

    def log_base(self, observation: Array) -> Array:
        return supported(observation >= 0)

    def from_everyday(self, rate: Array) -> Array:
        return -rate[None]

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"rate": -theta[0]}


class Rayleigh(Decay):
    """t = x^2."""

    everyday = {"scale": POSITIVE}

    def statistics(self, observation: Array) -> Array:
        return observation[None] ** 2

    def with_statistic(self, t: Array) -> Array:
        return jnp.sqrt(t)

    def log_base(self, observation: Array) -> Array:
        return supported(observation > 0, jnp.log(2 * observation))

    def mean_log_base(self, theta: Array) -> Array:
        return log(2) + self.mean_log_statistic(theta) / 2

    def from_everyday(self, scale: Array) -> Array:
        return -0.5 / scale[None] ** 2

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"scale": jnp.sqrt(-0.5 / theta[0])}


class Weibull(Decay):
    """t = x^shape."""

    shape: Array = setting(POSITIVE)
    everyday = {"scale": POSITIVE}

    def statistics(self, observation: Array) -> Array:
        return observation[None] ** self.shape

    def with_statistic(self, t: Array) -> Array:
        return jnp.maximum(t ** (1 / self.shape), TINY)

    def draw(self, key: Array, x: Array, count: int) -> Array:
        underflow = jnp.log(-jnp.expm1(x * TINY**self.shape))
        return unless_lost(super().draw(key, x, count), underflow)

    def log_base(self, observation: Array) -> Array:
        slope = jnp.log(self.shape) + xlogy(self.shape - 1, observation)
        return supported(observation >= 0, slope)

    def mean_log_base(self, theta: Array) -> Array:
        return jnp.log(self.shape) + (1 - 1 / self.shape) * self.mean_log_statistic(theta)

    def from_everyday(self, scale: Array) -> Array:
        return -(scale[None] ** -self.shape)

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"scale": (-theta[0]) ** (-1 / self.shape)}


class Pareto(Decay):
    """x >= scale, with t = log x, q = 1 / x and theta = -shape."""

    scale: Array = setting(POSITIVE)
    everyday = {"shape": POSITIVE}

    @property
    def frame(self) -> Frame:
        return Frame(offset=jnp.log(self.scale))

    def statistics(self, observation: Array) -> Array:
        ratio, logs = observation / self.scale, jnp.log(observation) - jnp.log(self.scale)
        return jnp.where(ratio < jnp.inf, jnp.log(ratio), logs)[None]

    def with_statistic(self, t: Array) -> Array:
        return self.scale * jnp.exp(t)

    def log_base(self, observation: Array) -> Array:
        return supported(observation >= self.scale, -jnp.log(observation))

    def mean_log_base(self, theta: Array) -> Array:
        return 1 / theta[0] - jnp.log(self.scale)

    def from_everyday(self, shape: Array) -> Array:
        return -shape[None]

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"shape": -theta[0]}


class Positive(Entry):
    unique_geodesics = draws_differentiate = True

    def log_base(self, observation: Array) -> Array:
        return supported(observation > 0)


class Gamma(Positive):
    """t = (log x, x) and theta = (shape - 1, -rate)."""

    interior, bounds = (0, -1), ([-1, None], [None, 0])
    everyday = {"shape": POSITIVE, "rate": POSITIVE}

    def potential(self, x: Array) -> Array:
        shape, rate = x[0] + 1, -x[1]
        return log_gamma(shape) - shape * jnp.log(rate)

    def guess(self, y: Array) -> Array:
        return self.from_everyday(*_gamma_guess(y[0], y[1]))

    def reaches(self, y: Array) -> Array:
        return jnp.log(y[1]) > y[0]

    def statistics(self, observation: Array) -> Array:
        return jnp.array([jnp.log(observation), observation])

    def log_base(self, observation: Array) -> Array:
        return supported(observation >= 0)

    def from_everyday(self, shape: Array, rate: Array) -> Array:
        return jnp.array([shape - 1, -rate])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"shape": theta[0] + 1, "rate": -theta[1]}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        shape, log_rate = x[0] + 1, jnp.log(-x[1])
        draws = jnp.exp(pathwise.log_gammas(key, shape, (count,)) - log_rate)
        underflow = shape * (log(TINY) + log_rate) - log_gamma(shape + 1)
        return unless_lost(jnp.maximum(draws, TINY), underflow)


class InverseGamma(Positive):
    """t = (log x, 1 / x) and theta = (-shape - 1, -scale)."""

    interior, bounds = (-2, -1), (None, [-1, 0])
    everyday = {"shape": POSITIVE, "scale": POSITIVE}

    def potential(self, x: Array) -> Array:
        shape, scale = -x[0] - 1, -x[1]
        return log_gamma(shape) - shape * jnp.log(scale)

    def guess(self, y: Array) -> Array:
        return self.from_everyday(*_gamma_guess(-y[0], y[1]))

    def statistics(self, observation: Array) -> Array:
        return jnp.array([jnp.log(observation), 1 / observation])

    def from_everyday(self, shape: Array, scale: Array) -> Array:
        return jnp.array([-shape - 1, -scale])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"shape": -theta[0] - 1, "scale": -theta[1]}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return jnp.exp(jnp.log(-x[1]) - pathwise.log_gammas(key, -x[0] - 1, (count,)))


def _gamma_guess(mean_log: Array, mean: Array) -> tuple[Any, Any]:
    """A fit to log(shape) - digamma(shape) = gap, and two of Newton's steps in 1 / shape."""
    gap = jnp.log(mean) - mean_log
    shape = (3 - gap + jnp.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(2):
        error = jnp.log(shape) - polygamma(0, shape) - gap
        shape /= 1 + error / (1 - shape * polygamma(1, shape))
    return shape, shape / mean


class InverseGaussian(Positive):
    """t = (x, 1 / x) and theta = -(shape / mean^2, shape) / 2."""

    interior, bounds = (-0.5, -0.5), (None, 0)
    everyday = {"mean": POSITIVE, "shape": POSITIVE}

    def potential(self, x: Array) -> Array:
        return -2 * jnp.sqrt(-x[0]) * jnp.sqrt(-x[1]) - jnp.log(-2 * x[1]) / 2

    def guess(self, y: Array) -> Array:
        return self.from_everyday(y[0], 1 / (y[1] - 1 / y[0]))

    def statistics(self, observation: Array) -> Array:
        return jnp.array([observation, 1 / observation])

    def log_base(self, observation: Array) -> Array:
        return supported(observation > 0, -(jnp.log(2 * jnp.pi) + 3 * jnp.log(observation)) / 2)

    def mean_log_base(self, theta: Array) -> Array:
        mean_log = jax.grad(log_bessel_integral)(jnp.array(-0.5), *(-2 * theta))
        return -(jnp.log(2 * jnp.pi) + 3 * mean_log) / 2

    def from_everyday(self, mean: Array, shape: Array) -> Array:
        return -jnp.array([shape / mean**2, shape]) / 2

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"mean": jnp.sqrt(theta[1] / theta[0]), "shape": -2 * theta[1]}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        # Michael, Schucany and Haas: x / mean is a root of a quadratic, or its reciprocal.
        (mean, shape), (normal_key, side_key) = self.to_everyday(x).values(), jax.random.split(key)
        half = jax.random.normal(normal_key, (count,)) ** 2 / (2 * lax.stop_gradient(shape / mean))
        root = 1 + half + jnp.sqrt(half * (half + 2))
        ratio = jnp.where(jax.random.bernoulli(side_key, 1 / (1 + root)), root, 1 / root)
        return mean * pathwise.following(pathwise.inverse_gaussian_velocity, ratio, shape / mean)
