"""Metabolic rates, in units of the smallest: of individuals, within a species, and of its mean."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.mete.patterns.abundance import Structure
from igeom.mete.patterns.law import Continuous
from igeom.numerics.roots import bisect
from igeom.numerics.special import decay_quantile, log_decay_integral, log_geometric_sum
from igeom.numerics.sums import log_decaying_integral


class IndividualRates(Continuous):
    """Psi(eps): the rate of an individual drawn from the whole community."""

    structure: Structure

    def _ends(self) -> tuple[Any, Any]:
        return 1.0, self.structure.E

    def _fall(self, z: Array) -> Array:
        """log(G(beta + z) / G(beta)), where G(r) sums exp(-r n), and z = lambda2 (eps - 1)."""
        beta, terms = self.structure.beta, self.structure.top - 1
        return log_geometric_sum(beta + z, terms) - log_geometric_sum(beta, terms) - z

    @property
    def _last(self) -> Array:
        s = self.structure
        return jnp.minimum(s.lambda2 * jnp.minimum(s.E - 1, 1e300), 800 + jnp.abs(s.beta))

    def _log_density(self, x: Array) -> Array:
        lambda2 = self.structure.lambda2
        fall, slope = jax.jvp(self._fall, (lambda2 * (x - 1),), (lambda2,))
        return fall + jnp.log(slope / jnp.expm1(self._fall(self._last)))

    def _cdf(self, x: Array) -> Array:
        z = self.structure.lambda2 * (x - 1)
        return jnp.expm1(self._fall(z)) / jnp.expm1(self._fall(self._last))

    def _ppf(self, q: Array) -> Array:
        wanted = jnp.log1p(q * jnp.expm1(self._fall(self._last)))
        log_z = bisect(lambda t: wanted - self._fall(jnp.exp(t)), -90.0, jnp.log(self._last))
        return 1 + jnp.exp(log_z) / self.structure.lambda2

    def _mean(self) -> Array:
        return self.moment(jnp.ones(()))

    def moment(self, power: Array) -> Array:
        """Of one fit, by Gauss-Legendre panels in log(eps - 1)."""
        nodes, weights = np.polynomial.legendre.leggauss(16)
        panels, lambda2 = 200, self.structure.lambda2
        steps = (np.arange(panels)[:, None] + (1 + nodes) / 2).ravel() / 2
        excess = self._last / lambda2 * np.exp(-steps)
        log_density = jax.vmap(self._log_density)(1 + excess)
        return jnp.sum(
            np.tile(weights, panels) / 4 * excess * jnp.exp(log_density + power * jnp.log1p(excess))
        )


class SpeciesRates(Continuous):
    """Theta(eps | n): the rate of an individual in a species of abundance n, which is `count`."""

    structure: Structure

    @property
    def _decay(self) -> tuple[Array, Array]:
        return self.structure.lambda2 * self.count, self.structure.E - 1

    def _ends(self) -> tuple[Any, Any]:
        return 1.0, self.structure.E

    def _log_density(self, x: Array) -> Array:
        return -self._decay[0] * (x - 1) - log_decay_integral(*self._decay)

    def _cdf(self, x: Array) -> Array:
        rate, width = self._decay
        return jnp.expm1(-rate * (x - 1)) / jnp.expm1(-rate * jnp.minimum(width, 1e200))

    def _ppf(self, q: Array) -> Array:
        return 1 + decay_quantile(q, *self._decay)

    def _mean(self) -> Array:
        return 1 - jax.grad(log_decay_integral)(*self._decay)


class MeanRates(Continuous):
    """nu(eps): the mean rate of a species, 1 + 1 / (lambda2 n), with n continuous from 1 to N."""

    structure: Structure

    def _rate(self, n: Any) -> Array:
        return 1 + 1 / (self.structure.lambda2 * n)

    def _abundance(self, x: Array) -> Array:
        return jnp.clip(1 / (self.structure.lambda2 * (x - 1)), 1, self.structure.top)

    def _log_beyond(self, n: Any, power: int = -1) -> Array:
        s = self.structure
        return log_decaying_integral(s.beta, jnp.asarray(n, float), s.top, power)

    def _ends(self) -> tuple[Any, Any]:
        return self._rate(self.structure.top), self._rate(1)

    def _log_density(self, x: Array) -> Array:
        s, n = self.structure, self._abundance(x)
        return -s.beta * n + jnp.log(s.lambda2 * n) - self._log_beyond(1)

    def _cdf(self, x: Array) -> Array:
        return jnp.exp(self._log_beyond(self._abundance(x)) - self._log_beyond(1))

    def _ppf(self, q: Array) -> Array:
        wanted, most = jnp.log(q) + self._log_beyond(1), jnp.log(self.structure.top)
        return self._rate(
            jnp.exp(bisect(lambda t: wanted - self._log_beyond(jnp.exp(t)), 0.0, most))
        )

    def _mean(self) -> Array:
        return self._rate(jnp.exp(self._log_beyond(1) - self._log_beyond(1, -2)))
