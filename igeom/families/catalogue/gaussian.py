"""The normal family and its relatives. A symmetric matrix is listed as its upper triangle."""

from collections.abc import Callable
from math import log, pi
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.manifold import Predicate
from igeom.core.parameters import POSITIVE, REAL
from igeom.core.parts import Parameter
from igeom.core.points import Mean, Natural, Point
from igeom.families.catalogue.entry import SLACK, Entry, size, supported
from igeom.families.catalogue.normal_distance import normal_distance
from igeom.families.catalogue.pathwise import log_gammas
from igeom.families.catalogue.spaces import HalfPlane
from igeom.numerics.batching import select
from igeom.numerics.compensated import compensated_dot
from igeom.numerics.gamma import log_gamma
from igeom.numerics.linalg import dot, irregular, matvec
from igeom.numerics.tables import scatter_matrix

Shift = tuple[Array, Callable[[Array], Array]]

_FARTHEST = 4e9  # in standard deviations. Past it, theta's rounding moves a mean by 1e-6 of one.
_UNROLLED = 4  # sizes for which straight-line code beats LAPACK on batches


class Normal(Entry):
    """t = (x, x^2) and theta = (mean, -1/2) / sd^2."""

    interior, bounds = (0, -0.5), (None, [None, 0])
    everyday = {"mean": REAL, "sd": POSITIVE}
    guess_is_exact = unique_geodesics = draws_differentiate = True

    def potential(self, x: Array) -> Array:
        return -(x[0] ** 2) / (4 * x[1]) + jnp.log(-pi / x[1]) / 2

    def guess(self, y: Array) -> Array:
        return jnp.array([y[0], -0.5]) / (y[1] - y[0] ** 2)

    @property
    def closed_form(self) -> HalfPlane:
        return HalfPlane()

    def statistics(self, observation: Array) -> Array:
        return jnp.array([observation, observation**2])

    def log_base(self, observation: Array) -> Array:
        return jnp.zeros(())

    def from_everyday(self, mean: Array, sd: Array) -> Array:
        precision = lax.optimization_barrier(1 / sd**2)  # rounded once, so the ratio is the mean
        return precision * jnp.array([mean, -0.5])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        location, spread = self.everyday
        return {location: -theta[0] / (2 * theta[1]), spread: jnp.sqrt(-0.5 / theta[1])}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        mean, sd = self.to_everyday(x).values()
        return mean + sd * jax.random.normal(key, (count,))

    def location(self, x: Array) -> Array:
        mean = -x[0] / (2 * x[1])
        return jnp.where(mean * x[0] < _FARTHEST**2, mean, 0)

    def shifted(self, kind: type[Point], working: Array, by: Array) -> Array:
        if kind is Mean:
            return working - by * jnp.array([1, 2 * working[0] - by])
        return working.at[0].set(compensated_dot(working, jnp.array([1, 2 * by])))

    def lowered(self, observation: Array, by: Array) -> Array:
        return observation - by

    def without_cancelling(self, x: Array, observation: Array) -> tuple[Array, Array]:
        mean = lax.stop_gradient(-x[0] / (2 * x[1]))
        return self.shifted(Natural, x, mean), self.lowered(observation, mean)

    def centre(self, data: Array, shares: Array) -> Shift:
        middle = shares @ self.statistics(data)[0]
        return self.lowered(data, middle), lambda x: x.at[0].add(-2 * x[1] * middle)


class LogNormal(Normal):
    """log x is normal, with mean mu and standard deviation sigma."""

    everyday = {"mu": REAL, "sigma": POSITIVE}

    def statistics(self, observation: Array) -> Array:
        return super().statistics(jnp.log(observation))

    def log_base(self, observation: Array) -> Array:
        return supported(observation > 0, -jnp.log(observation))

    def mean_log_base(self, theta: Array) -> Array:
        return -self.to_everyday(theta)["mu"]

    def from_everyday(self, mu: Array, sigma: Array) -> Array:
        return super().from_everyday(mu, sigma)

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return jnp.exp(super().draw(key, x, count))

    def lowered(self, observation: Array, by: Array) -> Array:
        return observation * jnp.exp(-by)


class Quadratic(Entry):
    """theta ends with the coefficients of X_ij, i <= j, in -trace(precision X) / 2."""

    d: int = size(1, 64)
    draws_differentiate = True

    @property
    def domain(self) -> Predicate | None:
        return None

    @property
    def matrix_parameter(self) -> Parameter:
        return Parameter(_is_definite, "symmetric and positive definite", (self.d, self.d))

    def triangle(self, matrix: Any) -> Array:
        return matrix[np.triu_indices(self.d)]

    def symmetric(self, entries: Array) -> Array:
        """The matrix whose triangle is the end of `entries`."""
        places = np.zeros((self.d, self.d), dtype=int)
        places[np.triu_indices(self.d)] = np.arange(-self.d * (self.d + 1) // 2, 0)
        return entries[np.minimum(places, places.T)]

    def precision(self, theta: Array) -> Array:
        return -self.symmetric(theta) * (1 + np.eye(self.d))

    def coefficients(self, precision: Array) -> Array:
        return -self.triangle(precision / (1 + np.eye(self.d)))


class MultivariateNormal(Quadratic):
    """t = (x, x x^T), and theta begins with precision @ mean."""

    guess_is_exact = True

    @property
    def start(self) -> Array:
        return jnp.asarray(np.append(np.zeros(self.d), self.triangle(-np.eye(self.d) / 2)))

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.d,)

    @property
    def everyday(self) -> dict[str, Parameter]:
        return {"mean": REAL._replace(shape=(self.d,)), "cov": self.matrix_parameter}

    def potential(self, x: Array) -> Array:
        log_det, quadratic = _eliminate(self.precision(x), x[: self.d])
        return (quadratic - log_det + self.d * log(2 * pi)) / 2

    def guess(self, y: Array) -> Array:
        mean = y[: self.d]
        return self.from_everyday(mean, self.symmetric(y) - jnp.outer(mean, mean))

    def distance(self, x: Array, other: Array) -> Array:
        # The order of the ends is fixed by their values, so that it is exactly symmetric.
        ends = select(dot(other - x, irregular(len(x))) < 0, (other, x), (x, other))
        return normal_distance(*((end[: self.d], self.precision(end)) for end in ends))

    def whitener(self, x: Array) -> Array:
        """A unit change of each standardised mean, and then of each variance and covariance."""
        (i, j), axes = np.triu_indices(self.d), jnp.linalg.cholesky(self.precision(x)).T
        first, second, scale = axes[i], axes[j], np.where(i == j, 0.5**0.5, 1)[:, None]
        # The precision changes by scale (first second^T + second first^T), and the mean stays.
        mean = self.to_everyday(x)["mean"]
        linear = first * (second @ mean)[:, None] + second * (first @ mean)[:, None]
        quadratic = -(first[:, i] * second[:, j] + second[:, i] * first[:, j]) / (1 + (i == j))
        return jnp.block([[axes, jnp.zeros((self.d, len(i)))], [scale * linear, scale * quadratic]])

    def statistics(self, observation: Array) -> Array:
        return jnp.append(observation, self.triangle(jnp.outer(observation, observation)))

    def mean_statistics(self, data: Array, shares: Array) -> Array:
        second = scatter_matrix(data, shares, jnp.zeros(self.d), shards=1)
        return jnp.append(shares @ data, self.triangle(second))

    def log_base(self, observation: Array) -> Array:
        return jnp.zeros(())

    def from_everyday(self, mean: Array, cov: Array) -> Array:
        coefficients = lax.optimization_barrier(self.coefficients(_inverse(cov)))
        return jnp.append(compensated_dot(self.precision(coefficients), mean), coefficients)

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        cov = _inverse(self.precision(theta))
        return {"mean": cov @ theta[: self.d], "cov": cov}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        mean, cov = self.to_everyday(x).values()
        return jax.random.multivariate_normal(key, mean, cov, (count,))

    def without_cancelling(self, x: Array, observation: Array) -> tuple[Array, Array]:
        mean = lax.stop_gradient(self.to_everyday(x)["mean"])
        return self.shifted(Natural, x, mean), observation - mean

    def location(self, x: Array) -> Array:
        mean = self.to_everyday(x)["mean"]
        return jnp.where(mean @ x[: self.d] < _FARTHEST**2, mean, 0)

    def shifted(self, kind: type[Point], working: Array, by: Array) -> Array:
        first = working[: self.d]
        if kind is Mean:
            cross = jnp.outer(by, first - by / 2)
            return working - jnp.append(by, self.triangle(cross + cross.T))
        rows = jnp.column_stack([first, self.precision(working)])
        return working.at[: self.d].set(compensated_dot(rows, jnp.append(1, -by)))

    def centre(self, data: Array, shares: Array) -> Shift:
        middle = data[0] + matvec((data - data[0]).T, shares)  # exact where a column is constant
        return data - middle, lambda x: x.at[: self.d].add(self.precision(x) @ middle)


class Wishart(Quadratic):
    """t = (log det X, X); theta begins with (df - d - 1) / 2, and the precision is 1 / scale."""

    @property
    def start(self) -> Array:
        return jnp.asarray(np.append(0, self.triangle(-np.eye(self.d) / 2)))

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.d, self.d)

    @property
    def everyday(self) -> dict[str, Parameter]:
        df = Parameter(lambda df: (df > self.d - 1) & (df < jnp.inf), "above d - 1", relative=True)
        return {"df": df, "scale": self.matrix_parameter}

    def potential(self, x: Array) -> Array:
        half_df = x[0] + (self.d + 1) / 2
        gammas = log_gamma(half_df - np.arange(self.d) / 2).sum()
        log_det = _log_det(self.precision(x) / 2)
        return gammas + self.d * (self.d - 1) / 4 * log(pi) - half_df * log_det

    def guess(self, y: Array) -> Array:
        mean = self.symmetric(y)
        df = self.d - 1 + self.d * (self.d + 1) / (2 * (_log_det(mean) - y[0]))
        return self.from_everyday(df, mean / df)

    def statistics(self, observation: Array) -> Array:
        return jnp.append(_log_det(observation), self.triangle(observation))

    def log_base(self, observation: Array) -> Array:
        return supported(_is_definite(observation))

    def from_everyday(self, df: Array, scale: Array) -> Array:
        return jnp.append((df - self.d - 1) / 2, self.coefficients(_inverse(scale)))

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"df": 2 * theta[0] + self.d + 1, "scale": _inverse(self.precision(theta))}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        # Bartlett's decomposition.
        (df, scale), (chi_key, normal_key) = self.to_everyday(x).values(), jax.random.split(key)
        log_halves = log_gammas(chi_key, (df - np.arange(self.d)) / 2, (count, self.d))
        chi = 2**0.5 * jnp.exp(log_halves / 2)
        below = jnp.tril(jax.random.normal(normal_key, (count, self.d, self.d)), -1)
        root = jnp.linalg.cholesky(scale) @ (below + chi[:, None] * np.eye(self.d))
        return root @ root.mT


def _eliminate(matrix: Array, vector: Array) -> tuple[Array, Array]:
    """log det M and v . M^-1 v. They are NaN unless M is positive definite."""
    if len(vector) > _UNROLLED:
        lower = jnp.linalg.cholesky(matrix)
        white = jax.scipy.linalg.solve_triangular(lower, vector, lower=True)
        return 2 * jnp.log(jnp.diagonal(lower)).sum(), white @ white
    log_det = quadratic = jnp.zeros(())
    while len(vector):
        pivot, column = matrix[0, 0], matrix[1:, 0]
        log_det, quadratic = log_det + jnp.log(pivot), quadratic + vector[0] ** 2 / pivot
        matrix = matrix[1:, 1:] - jnp.outer(column / pivot, column)
        vector = vector[1:] - column / pivot * vector[0]
    return log_det, quadratic


def _log_det(matrix: Array) -> Array:
    return _eliminate(matrix, matrix[0])[0]


@jax.custom_jvp
def _inverse(matrix: Array) -> Array:
    return jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(matrix), True), jnp.eye(len(matrix)))


@_inverse.defjvp
def _inverse_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Two products, where autodiff would take six triangular solves."""
    inverse = _inverse(*primals)
    return inverse, -inverse @ ((tangents[0] + tangents[0].T) / 2) @ inverse


def _is_definite(matrix: Array) -> Array:
    scale = jnp.sqrt(jnp.outer(jnp.diagonal(matrix), jnp.diagonal(matrix)))
    return jnp.all(jnp.abs(matrix - matrix.T) <= SLACK * scale) & jnp.isfinite(_log_det(matrix))
