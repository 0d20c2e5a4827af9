"""Families whose psi stays finite at an edge of its domain, where a simpler family lies.

Data that are more spread out than that simpler family have no estimate.
"""

from math import inf
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from igeom.core.arrays import as_float64, common_shape
from igeom.core.domains import Box
from igeom.core.frames import Frame
from igeom.core.parameters import POSITIVE, REAL
from igeom.core.parts import Parameter
from igeom.core.rules import Rule
from igeom.families.catalogue.entry import Entry, is_count, setting, supported
from igeom.numerics import sampling
from igeom.numerics.gamma import log_gamma, log_rising
from igeom.numerics.special import log_gaussian_integral
from igeom.numerics.sums import terms_around
from igeom.numerics.walls import Walls, faces
from igeom.special import log_bessel_k
from igeom.special.bessel import log_bessel_integral

END = Parameter(lambda end: ~jnp.isnan(end), "a number, or infinite")
_MOST_COUNT = 1e12  # of a mode that is summed


class NotSteep(Entry):
    def walls(self) -> Walls:
        box = Box(*self.bounds)
        return faces(*jnp.broadcast_arrays(box.lower, box.upper, self.start)[:2])


class TruncatedNormal(NotSteep):
    """A normal of mean mu and sd sigma, kept to lower <= x <= upper. t = (x, x^2).

    It computes with x less the `origin`, so that an interval far from 0 loses no digits.
    """

    lower: Array = setting(END)
    upper: Array = setting(END)
    interior, bounds = (0, -0.5), (None, [None, 0])
    everyday = {"mu": REAL, "sigma": POSITIVE}

    def __init__(self, lower: Any = 0.0, upper: Any = inf) -> None:
        ends = (
            as_float64(-inf if lower is None else lower, "lower"),
            as_float64(inf if upper is None else upper, "upper"),
        )
        common_shape("lower and upper", *(end.shape for end in ends))
        self.lower, self.upper = jnp.broadcast_arrays(*ends)

    @property
    def origin(self) -> Array:
        return lax.stop_gradient(jnp.clip(0, self.lower, self.upper))

    @property
    def frame(self) -> Frame:
        c = self.origin
        there, back = jnp.array([[1, 0], [2 * c, 1]]), jnp.array([[1, 0], [-2 * c, 1]])
        return Frame(there, back, jnp.array([c, c * c]))

    def potential(self, x: Array) -> Array:
        return log_gaussian_integral(x[0], x[1], self.lower - self.origin, self.upper - self.origin)

    def guess(self, y: Array) -> Array:
        return jnp.array([y[0], -0.5]) / (y[1] - y[0] ** 2)

    def reaches(self, y: Array) -> Array:
        return (
            (y[1] > y[0] ** 2)
            & (self.lower - self.origin < y[0])
            & (y[0] < self.upper - self.origin)
        )

    def statistics(self, observation: Array) -> Array:
        return jnp.array([observation - self.origin, (observation - self.origin) ** 2])

    def log_base(self, observation: Array) -> Array:
        return supported((self.lower <= observation) & (observation <= self.upper))

    def from_everyday(self, mu: Array, sigma: Array) -> Array:
        return jnp.array([mu - self.origin, -0.5]) / sigma**2

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"mu": self.origin - theta[0] / (2 * theta[1]), "sigma": jnp.sqrt(-0.5 / theta[1])}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        mode = jnp.clip(self.to_everyday(x)["mu"], self.lower, self.upper)
        slope = x[0] + 2 * x[1] * (mode - self.origin)
        psi = log_gaussian_integral(slope, x[1], self.lower - mode, self.upper - mode)

        def log_p(u: Array) -> Array:
            inside = (self.lower <= u) & (u <= self.upper)
            return jnp.where(inside, (slope + x[1] * (u - mode)) * (u - mode) - psi, -inf)

        return sampling.log_concave(key, log_p, mode, count)

    def _rules(self) -> list[Rule]:
        return [*super()._rules(), (self.lower < self.upper, "lower must be below upper.")]


class GeneralizedInverseGaussian(NotSteep):
    """The density is proportional to x^(p - 1) exp(-(a x + b / x) / 2). t = (log x, x, 1 / x)."""

    interior, bounds = (-1, -1, -1), (None, [None, 0, 0])
    everyday = {"p": REAL, "a": POSITIVE, "b": POSITIVE}

    def potential(self, x: Array) -> Array:
        return log_bessel_integral(**self.to_everyday(x))

    def guess(self, y: Array) -> Array:
        """The inverse Gaussian with this mean and harmonic mean."""
        b = 1 / (y[2] - 1 / y[1])
        return self.from_everyday(jnp.array(-0.5), b / y[1] ** 2, b)

    def reaches(self, y: Array) -> Array:
        return (-jnp.log(y[2]) < y[0]) & (y[0] < jnp.log(y[1]))

    def statistics(self, observation: Array) -> Array:
        return jnp.array([jnp.log(observation), observation, 1 / observation])

    def log_base(self, observation: Array) -> Array:
        return supported(observation > 0)

    def from_everyday(self, p: Array, a: Array, b: Array) -> Array:
        return jnp.array([p - 1, -a / 2, -b / 2])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"p": theta[0] + 1, "a": -2 * theta[1], "b": -2 * theta[2]}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        p, a, b = self.to_everyday(x).values()
        w = jnp.sqrt(a) * jnp.sqrt(b)
        psi = jnp.log(2) + log_bessel_k(p, w)
        logs = sampling.log_concave(
            key, lambda u: p * u - w * jnp.cosh(u) - psi, jnp.arcsinh(p / w), count
        )
        return jnp.sqrt(b / a) * jnp.exp(logs)


class ConwayMaxwellPoisson(NotSteep):
    """P(n) is proportional to rate^n / n!^nu. t = (n, log n!) and theta = (log rate, -nu)."""

    interior, bounds = (0, -1), (None, [None, 0])
    everyday = {"rate": POSITIVE, "nu": POSITIVE}

    def potential(self, x: Array) -> Array:
        mode = self._mode(x)
        return jnp.sum(x * self.statistics(mode)) + self._log_sum(x, mode)

    def guess(self, y: Array) -> Array:
        """The variance is about mean / nu, and adds about 1 / (2 nu) to the mean of log n!."""
        nu = jnp.minimum(y[0] / (2 * y[0] + 1) / (y[1] - log_gamma(y[0] + 1)), 2 + y[0])
        return jnp.array([jnp.log(y[0]) + (nu - 1) * jnp.log1p(y[0]), -nu])

    def reaches(self, y: Array) -> Array:
        whole = jnp.floor(y[0])
        return (y[0] > 0) & (y[1] > log_gamma(whole + 1) + (y[0] - whole) * jnp.log1p(whole))

    def statistics(self, observation: Array) -> Array:
        return jnp.array([observation, log_gamma(observation + 1)])

    def log_base(self, observation: Array) -> Array:
        return supported(is_count(observation))

    def from_everyday(self, rate: Array, nu: Array) -> Array:
        return jnp.array([jnp.log(rate), -nu])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"rate": jnp.exp(theta[0]), "nu": -theta[1]}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        mode = self._mode(x)
        psi = self._log_sum(x, mode)
        return sampling.log_concave(
            key, lambda n: self._log_ratio(x, mode, n) - psi, mode, count, whole=True
        )

    def _mode(self, x: Array) -> Array:
        mode = lax.stop_gradient(jnp.floor(jnp.exp(-x[0] / x[1])))
        return jnp.where(mode <= _MOST_COUNT, mode, jnp.nan)

    def _log_ratio(self, x: Array, mode: Array, n: Array) -> Array:
        """Of P(n) to P(mode). NaN for a negative n."""
        return x[0] * (n - mode) + x[1] * _log_factorial_ratio(mode, n)

    def _log_sum(self, x: Array, mode: Array) -> Array:
        n, weight = terms_around(lambda n: self._log_ratio(x, mode, n), mode)
        top = (n == mode) & (weight == 1)  # left out of the sum, which may be far smaller
        others = jnp.sum(jnp.where(top, 0, weight * jnp.exp(self._log_ratio(x, mode, n))))
        return jnp.where(top.any(), jnp.log1p(others), jnp.log(others + top.any()))


def _log_factorial_ratio(mode: Array, n: Array) -> Array:
    """log(n! / mode!), which is exactly 0 between 0! and 1!."""
    low, high = jnp.maximum(mode, 1), jnp.where(n == 0, 1, n)
    return log_rising(jnp.broadcast_to(low + 1, n.shape), high - low)
