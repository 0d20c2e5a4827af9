"""The usual models that are not exponential families."""

from math import log, pi
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_float64
from igeom.core.parameters import POSITIVE, REAL
from igeom.core.parts import Parameter
from igeom.core.points import Point
from igeom.families.catalogue.pathwise import log_gammas
from igeom.families.supports import Integers, Interval
from igeom.models.entry import Entry
from igeom.numerics.gamma import log_gamma, log_rising, polygamma_rise
from igeom.numerics.linalg import matmul, norm
from igeom.numerics.sampling import uniform
from igeom.numerics.special import polynomial, softplus
from igeom.special import log_exprel

Matrix = list[list[Any]]

_GUMBEL = [[1, np.euler_gamma - 1], [np.euler_gamma - 1, (np.euler_gamma - 1) ** 2 + pi**2 / 6]]


class LocationScale(Entry):
    """The law of loc + scale z. With both free, it is a hyperbolic plane."""

    rules = {"loc": REAL, "scale": POSITIVE}
    interior = {"loc": 0, "scale": 1}
    standard_fisher: ClassVar[Any]  # at scale 1

    def log_standard(self, z: Array, *args: Any, **shape: Any) -> Array:
        raise NotImplementedError

    def standard_variates(self, key: Array, count: int, *args: Any, **shape: Any) -> Array:
        raise NotImplementedError

    def log_p(self, x: Array, loc: Array, scale: Array, **shape: Array) -> Array:
        return self.log_standard((x - loc) / scale, **shape) - jnp.log(scale)

    def fisher(self, loc: Array, scale: Array) -> Array:
        return jnp.array(self.standard_fisher) / scale**2

    def variates(self, key: Array, count: int, loc: Array, scale: Array, **shape: Array) -> Array:
        return loc + scale * self.standard_variates(key, count, **shape)

    @property
    def unique_geodesics(self) -> bool:
        return list(self.everyday) == ["loc", "scale"]

    @property
    def distance(self) -> Any:
        return self._hyperbolic if self.unique_geodesics else None

    def _hyperbolic(self, u: Array, other: Array) -> Array:
        (a, b), (_, e) = self.metric(self.start)
        c, (by_loc, by_scale) = e - b * b / a, other - u
        chord = jnp.array([jnp.sqrt(a / c) * (by_loc + b / a * by_scale), by_scale])
        return 2 * jnp.sqrt(c) * jnp.arcsinh(norm(chord / jnp.sqrt(u[1]) / jnp.sqrt(other[1])) / 2)


class Cauchy(LocationScale):
    standard_fisher = [[1 / 2, 0], [0, 1 / 2]]

    def log_standard(self, z: Array) -> Array:
        return -jnp.log1p(z * z) - log(pi)

    def standard_variates(self, key: Array, count: int) -> Array:
        return jax.random.cauchy(key, (count,))


class Laplace(LocationScale):
    standard_fisher = [[1, 0], [0, 1]]

    def log_standard(self, z: Array) -> Array:
        return -jnp.abs(z) - log(2)

    def standard_variates(self, key: Array, count: int) -> Array:
        return jax.random.laplace(key, (count,))


class Logistic(LocationScale):
    standard_fisher = [[1 / 3, 0], [0, (pi**2 + 3) / 9]]

    def log_standard(self, z: Array) -> Array:
        return z - 2 * softplus(z)

    def standard_variates(self, key: Array, count: int) -> Array:
        return jax.random.logistic(key, (count,))


class Gumbel(LocationScale):
    """Of maxima."""

    standard_fisher = _GUMBEL

    def log_standard(self, z: Array) -> Array:
        return -z - jnp.exp(-z)

    def standard_variates(self, key: Array, count: int) -> Array:
        return -jnp.log(-jnp.log(uniform(key, count)))


class StudentT(LocationScale):
    rules = LocationScale.rules | {"df": POSITIVE}
    interior = LocationScale.interior | {"df": 4}

    def log_standard(self, z: Array, df: Array) -> Array:
        constant = log_rising(df / 2, jnp.array(0.5)) - jnp.log(df * pi) / 2
        return constant - (df + 1) / 2 * jnp.log1p(z * z / df)

    def fisher(self, loc: Array, scale: Array, df: Array) -> Matrix:  # type: ignore[override]
        mixed = -2 / ((df + 1) * (df + 3) * scale)
        of_df = -polygamma_rise(1, df / 2, jnp.array(0.5)) / 4
        return [
            [(df + 1) / (df + 3) / scale**2, 0, 0],
            [0, 2 * df / (df + 3) / scale**2, mixed],
            [0, mixed, of_df - (df + 5) / (2 * df * (df + 1) * (df + 3))],
        ]

    def standard_variates(self, key: Array, count: int, df: Array) -> Array:
        normal_key, gamma_key = jax.random.split(key)
        log_variance = jnp.log(df / 2) - log_gammas(gamma_key, df / 2, (count,))
        return jax.random.normal(normal_key, (count,)) * jnp.exp(log_variance / 2)


class GEV(LocationScale):
    """The generalised extreme value law. SciPy's c is minus the shape.

    An end of its support moves, but above the shape -1/2 the density vanishes there so fast that
    the information is finite.
    """

    rules = LocationScale.rules | {
        "shape": Parameter(lambda shape: (shape > -0.5) & (shape < jnp.inf), "above -1/2")
    }
    interior = LocationScale.interior | {"shape": 0}

    def log_standard(self, z: Array, shape: Array) -> Array:
        inside = shape * z > -1
        gumbel = z * _log1p_over(jnp.where(inside, shape * z, 0))
        return jnp.where(inside, -(1 + shape) * gumbel - jnp.exp(-gumbel), -jnp.inf)

    def fisher(self, loc: Array, scale: Array, shape: Array) -> Array:  # type: ignore[override]
        """By the trapezoid rule in Gumbel's w, where z = expm1(shape w) / shape."""
        t = np.arange(-6, 11, 0.08)
        w = t + np.exp(t)
        log_root = (np.log(0.08 * (1 + np.exp(t))) - w - np.exp(-w)) / 2  # of each node's weight
        pull = 1 + shape - np.exp(-w)
        log_ratio, slope = jax.jvp(log_exprel, (-shape * w,), (np.ones_like(w),))
        by_z = pull * w * jnp.exp(log_root + log_ratio)
        scores = jnp.stack([
            pull * jnp.exp(log_root - shape * w) / scale,
            (by_z - np.exp(log_root)) / scale,
            w * (by_z * (1 - slope) - np.exp(log_root)),
        ])  # fmt: skip
        return matmul(scores, scores.T)

    def standard_variates(self, key: Array, count: int, shape: Array) -> Array:
        gumbel = -jnp.log(-jnp.log(uniform(key, count)))
        return gumbel * jnp.exp(log_exprel(shape * gumbel))


@jax.jit
def _log1p_over(w: Array) -> Array:
    """log(1 + w) / w."""
    small, series = jnp.abs(w) < 0.2, [(-1) ** k / (k + 1) for k in range(32)]
    far = jnp.where(small, 1, w)
    return jnp.where(small, polynomial(series, jnp.where(small, w, 0)), jnp.log1p(far) / far)


class Weibull(Entry):
    """Minus the log of its variable is Gumbel's, with the scale 1 / shape."""

    rules = {"scale": POSITIVE, "shape": POSITIVE}
    interior = {"scale": 1, "shape": 1}
    support = Interval(0)
    unique_geodesics = True

    def log_p(self, x: Array, scale: Array, shape: Array) -> Array:
        log_ratio = jnp.log(x / scale)
        return jnp.log(shape / scale) + (shape - 1) * log_ratio - jnp.exp(shape * log_ratio)

    def fisher(self, scale: Array, shape: Array) -> Array:
        slopes = jnp.array([shape / scale, 1 / shape])
        return jnp.array(_GUMBEL) * jnp.outer(slopes, slopes)

    def variates(self, key: Array, count: int, scale: Array, shape: Array) -> Array:
        return scale * (-jnp.log(uniform(key, count))) ** (1 / shape)


class NegativeBinomial(Entry):
    """Counts with the variance mean + mean^2 / r."""

    rules = {"r": POSITIVE, "mean": POSITIVE}
    interior = {"r": 1, "mean": 1}
    support = Integers(0)

    def log_p(self, x: Array, r: Array, mean: Array) -> Array:
        ways = log_rising(r, x) - log_gamma(x + 1)
        return ways - r * jnp.log1p(mean / r) - x * jnp.log1p(r / mean)

    def point(self, **parameters: Any) -> Point:
        """The point with this r, and either its mean or the p of the exponential family."""
        if (
            "p" in parameters
            and "mean" not in parameters
            and "r" in (named := parameters | self.held)
        ):
            r, p = as_float64(named["r"], "r"), as_float64(parameters.pop("p"), "p")
            parameters["mean"] = r * (1 - p) / p
        return super().point(**parameters)


CATALOGUE = {
    "cauchy": Cauchy,
    "student-t": StudentT,
    "laplace": Laplace,
    "logistic": Logistic,
    "gumbel": Gumbel,
    "gev": GEV,
    "weibull": Weibull,
    "negative-binomial": NegativeBinomial,
}
