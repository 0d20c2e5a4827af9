"""The four METE families: rho(n, eps) = exp(-lambda1 n - lambda2 n eps) / Z.

Each shows the statistics (n, n eps), but works with (n - origin, n (eps - 1)). Their multipliers
are beta = lambda1 + lambda2 and lambda2, so that sum, which can cancel badly, is never formed.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_float64, common_shape, show
from igeom.core.domains import Box
from igeom.core.duality import to_natural
from igeom.core.errors import Status, require
from igeom.core.family import Family
from igeom.core.frames import Frame
from igeom.core.parameters import REAL
from igeom.core.parts import Parameter
from igeom.core.points import Natural, Point
from igeom.core.rules import Rule, all_hold, enforce
from igeom.mete.energies import Energies, limited, unlimited
from igeom.mete.guesses import guess_multipliers
from igeom.numerics import sampling
from igeom.numerics.convex import Derivatives
from igeom.numerics.linalg import dot, norm, once
from igeom.numerics.special import (
    decay_quantile,
    log_decay_integral,
    log_log_series,
)
from igeom.numerics.sums import decaying_terms

MAX_N = 9e15  # float64 holds every whole number up to here


class Mete(Family):
    """What the four share. Here x = (-beta, -lambda2) and y = (N/S - origin, (E - N)/S)."""

    @property
    def origin(self) -> Any:
        return 1.0

    @property
    def frame(self) -> Frame:
        matrix, inverse = jnp.array([[1.0, 0], [1, 1]]), jnp.array([[1.0, 0], [-1, 1]])
        return Frame(matrix, inverse, self.origin)

    @property
    def start(self) -> Array:
        return jnp.array([-0.1, -1.0])

    @property
    def everyday(self) -> dict[str, Parameter]:
        return {"beta": REAL, "lambda2": REAL}

    def from_everyday(self, beta: Array, lambda2: Array) -> Array:
        return -jnp.array([beta, lambda2])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"beta": -theta[0], "lambda2": -theta[1]}

    def point(self, **parameters: Any) -> Point:
        """The member with this lambda2, and either beta or lambda1."""
        if parameters.keys() != {"lambda1", "lambda2"}:
            return super().point(**parameters)
        multipliers = [as_float64(parameters[name], name) for name in ("lambda1", "lambda2")]
        return to_natural(self, Natural(-jnp.stack(jnp.broadcast_arrays(*multipliers), axis=-1)))

    @property
    def unique_geodesics(self) -> bool:
        return not isinstance(self, Exact)  # the others are products of two lines

    @property
    def limits(self) -> tuple[Any, Any]:
        """The largest n and the largest eps."""
        return jnp.inf, jnp.inf

    @property
    def event_shape(self) -> tuple[int, ...] | None:
        """An observation is a species: its abundance n, and the rate eps of one individual."""
        return (2,)

    def statistics(self, observation: Array) -> Array:
        n, eps = observation
        return jnp.array([n - self.origin, n * (eps - 1)])

    def log_base(self, observation: Array) -> Array:
        inside = (observation >= 1) & (observation <= jnp.array(self.limits))
        return jnp.where(inside.all() & (observation[0] % 1 == 0), 0.0, -jnp.inf)

    def mean_log_base(self, theta: Array) -> Array:
        return jnp.zeros(())

    def draw(self, key: Array, x: Array, count: int) -> Array:
        n_key, eps_key = jax.random.split(key)
        n = self.draw_abundances(n_key, x, count)
        excess = decay_quantile(sampling.uniform(eps_key, count), -x[1] * n, self.limits[1] - 1)
        return jnp.column_stack([n, 1 + excess])

    def draw_abundances(self, key: Array, x: Array, count: int) -> Array:
        (N, E), (beta, lambda2) = self.limits, -x
        peak = jnp.where(beta < 0, N, 1)

        def log_weight(n: Array) -> Array:
            return -beta * (n - peak) + log_decay_integral(lambda2 * n, E - 1)

        return sampling.log_convex_integers(key, log_weight, N, count)

    def __repr__(self) -> str:
        N, E = map(show, self.limits)
        return f"<METE family {type(self).__name__}, with n <= {N} and eps <= {E}>"


class Lambert(Mete):
    """The paper's approximation. It is a potential only: no distribution has this normalizer."""

    @property
    def origin(self) -> float:
        return 0.0

    @property
    def event_shape(self) -> None:
        return None

    def potential(self, x: Array) -> Array:
        beta, lambda2 = -x
        return jnp.log(-jnp.log(beta)) - jnp.log(lambda2)

    @property
    def domain(self) -> Box:
        return Box([-1 / np.e, None], 0)

    def distance(self, x: Array, other: Array) -> Array:
        """(2 (w - arctan w), log lambda2) is flat, where w^2 = -log(beta) - 1."""
        w, other_w = (jnp.sqrt(-jnp.log(-end[0]) - 1) for end in (x, other))
        sign = jnp.where(x < other, -1, 1)
        log_ratios = sign * jnp.log1p(sign * (other - x) / jnp.where(x < other, other, x))
        u = log_ratios[0] / ((w + other_w) * (1 + w * other_w))  # tan(arctan w - arctan other_w)
        series = u**3 * (1 / 3 - u**2 / 5 + u**4 / 7)
        shortfall = jnp.where(jnp.abs(u) < 1e-2, series, u - jnp.arctan(u))
        return norm(jnp.array([2 * (u * w * other_w + shortfall), log_ratios[1]]))

    def reaches(self, y: Array) -> Array:
        return (y[0] > np.e) & (y[1] > 0)

    def guess(self, y: Array) -> Array:
        return -1 / jnp.array([y[0] * (1 + jnp.log(y[0])), y[1]])  # free of W, which it must check


class LogSeries(Mete):
    """No upper limit on n or on eps."""

    def potential(self, x: Array) -> Array:
        beta, lambda2 = -x
        return log_log_series(beta) - jnp.log(lambda2)

    @property
    def domain(self) -> Box:
        return Box(upper=0)

    def reaches(self, y: Array) -> Array:
        return jnp.all(y > 0)

    def guess(self, y: Array) -> Array:
        return -jnp.array([jnp.log1p(1 / (y[0] * (1 + jnp.log1p(y[0])))), 1 / y[1]])

    def draw_abundances(self, key: Array, x: Array, count: int) -> Array:
        return sampling.log_series(key, x[0], count)


class Truncated(Mete):
    """Harte's model: n <= N, and no upper limit on eps."""

    N: Array
    end: Array  # 1, or N for means that are too near N to tell apart otherwise

    @property
    def origin(self) -> Array:
        return self.end

    @property
    def limits(self) -> tuple[Any, Any]:
        return self.N, jnp.inf

    def potential(self, x: Array) -> Array:
        return self.derivatives(x)[0]

    @property
    def domain(self) -> Box | None:
        return Box(upper=[None, 0])

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.N.shape

    def health(self) -> Array:
        return require(all_hold(support_rules(self.N, None)), Status.BAD_SETTINGS)

    def reaches(self, y: Array) -> Array:
        return (1 - self.origin < y[0]) & (y[0] < self.N - self.origin) & (y[1] > 0)

    def guess(self, y: Array) -> Array:
        above_one, below_top = y[0] + (self.origin - 1), (self.N - self.origin) - y[0]
        return -guess_multipliers(above_one, below_top, y[1], self.limits[1])

    def derivatives(self, x: Array) -> Derivatives:
        """As moments, which take a third of the time that autodiff of so long a sum does."""
        beta, lambda2 = once((-x[0], -x[1]))
        tilt = self._tilt(lambda2)
        n, weight, peak, offset = decaying_terms(beta + tilt, self.N)
        given = self._given_abundance(lambda2, n)
        shares = once(weight * given.weight)
        total = shares.sum()

        def mean(values: Array) -> Array:
            return dot(shares, values) / total

        means = jnp.array([mean(offset), mean(given.mean)])
        dn, du = offset - means[0], given.mean - means[1]
        cross, spread = mean(dn * du), mean(du * du + given.variance)
        hessian = jnp.array([[mean(dn * dn), cross], [cross, spread + given.common**2]])
        log_z = jnp.log(total) + given.log_scale - tilt * peak - beta * (peak - self.origin)
        return log_z, means + jnp.array([peak - self.origin, given.common]), hessian

    def _given_abundance(self, lambda2: Array, n: Array) -> Energies:
        return unlimited(lambda2, n)

    def _tilt(self, lambda2: Array) -> Array:
        """What is added to beta, where eps is measured from its upper limit."""
        return jnp.zeros(())


class Exact(Truncated):
    """Equation (9): n <= N and eps <= E."""

    E: Array

    @property
    def limits(self) -> tuple[Any, Any]:
        return self.N, self.E

    def _given_abundance(self, lambda2: Array, n: Array) -> Energies:
        return limited(lambda2, n, self.E - 1)

    def _tilt(self, lambda2: Array) -> Array:
        return jnp.where(lambda2 < 0, lambda2 * (self.E - 1), 0)

    @property
    def domain(self) -> None:
        return None

    def health(self) -> Array:
        return require(all_hold(support_rules(self.N, self.E)), Status.BAD_SETTINGS)

    def reaches(self, y: Array) -> Array:
        return super().reaches(y) & (y[1] < (self.E - 1) * (y[0] + self.origin))


def support_rules(N: Any, E: Any) -> list[Rule]:
    """What the upper limits of n and eps must satisfy."""
    rules = [
        ((N >= 2) & (N <= MAX_N), f"N must be between 2 and {MAX_N:g}."),
        (N.round() == N, "N is a number of individuals, so it must be a whole number."),
    ]
    return (
        rules if E is None else [*rules, ((E > 1) & (np.inf > E), "E must be finite and above 1.")]
    )


def exact(N: Any, E: Any) -> Exact:
    """METE on 1 <= n <= N and 1 <= eps <= E. Arrays of N and E broadcast with batches of points."""
    N, E = as_float64(N, "N"), as_float64(E, "E")
    common_shape("N and E", N.shape, E.shape)
    N, E = jnp.broadcast_arrays(N, E)
    enforce(support_rules(N, E), N=N, E=E)
    return Exact(N, jnp.ones_like(N), E)


def truncated(N: Any) -> Truncated:
    """METE on 1 <= n <= N and eps >= 1. An array of N broadcasts with batches of points."""
    N = as_float64(N, "N")
    enforce(support_rules(N, None), N=N)
    return Truncated(N, jnp.ones_like(N))
