"""A cheaper log-normalizer for the usual communities, where the limit on eps cuts off nothing."""

from math import factorial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.domains import Box
from igeom.mete.closed_forms import log_series_beta
from igeom.mete.models import Mete
from igeom.numerics.special import log_log_series, mean_decay, polynomial, split_at

_JOINT = 4.0  # of beta N
_EIN = [0.0] + [-((-1) ** k) / (k * factorial(k)) for k in range(1, 34)]


class Shortcut(Mete):
    """The truncated model, with its sum over n taken as the log-series less a tail."""

    N: Array

    def potential(self, x: Array) -> Array:
        beta, lambda2 = -x
        return split_at(_JOINT, beta * self.N, self._gentle, self._steep) - jnp.log(lambda2)

    def _steep(self, z: Array) -> Array:
        """1 / n is the integral of exp(-n t), which makes the tail one for Gauss and Laguerre."""
        beta, (nodes, weights) = z / self.N, np.polynomial.laguerre.laggauss(24)
        gaps = -jnp.expm1(-beta) - jnp.exp(-beta) * jnp.expm1(-nodes / (self.N + 1))
        whole = log_log_series(beta)
        return whole + jnp.log1p(-jnp.exp(-z - whole) * jnp.sum(weights / gaps) / (self.N + 1))

    def _gentle(self, z: Array) -> Array:
        """By Euler and Maclaurin the tail is an exponential integral, whose logarithm cancels."""
        beta, M = z / self.N, self.N + 0.5
        w = beta * M
        ends = (w + 1) / (24 * M**2) - 7 * polynomial([6, 6, 3, 1], w) / (5760 * M**4)
        harmonic = np.euler_gamma + jnp.log(M / mean_decay(beta))
        return beta + jnp.log(harmonic - polynomial(_EIN, w) + jnp.exp(-w) * ends)

    @property
    def domain(self) -> Box:
        return Box(upper=jnp.array([_JOINT / self.N, 0]))

    def guess(self, y: Array) -> Array:
        return -jnp.array([log_series_beta(y[0]), 1 / y[1]])

    def is_exact(self, beta: Array, lambda2: Array, E: Any) -> Array:
        """True where it differs from the model with these limits by no more than rounding."""
        return (self.N > jnp.where(beta * self.N > _JOINT, 64, 500)) & (lambda2 * (E - 1) > 48)
