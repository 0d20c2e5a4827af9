"""The structure function, and the abundances of species that follow from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from igeom.mete.patterns.law import Discrete
from igeom.numerics import sampling
from igeom.numerics.special import log_decay_integral
from igeom.numerics.sums import decaying_terms

ENDLESS = 1e30  # stands for no limit on n


class Structure(NamedTuple):
    """R(n, eps) = exp(-beta n - lambda2 n (eps - 1)) / Z, up to the limits N and E."""

    beta: Array
    lambda2: Array
    N: Array
    E: Array

    @property
    def top(self) -> Array:
        return jnp.minimum(self.N, ENDLESS)

    @property
    def peak(self) -> Array:
        """Weights are measured from this n, so that none overflows."""
        return jnp.where(self.beta < 0, self.top, 1)

    def log_weight(self, n: Array) -> Array:
        """Of all the rates at an abundance."""
        return -self.beta * (n - self.peak) + log_decay_integral(self.lambda2 * n, self.E - 1)

    def total(self, f: Callable[[Array], Any] = lambda n: 1.0, up_to: Array | None = None) -> Array:
        """The sum of weight(n) f(n), for an f that is smooth in log n."""
        n, weights, peak, _ = decaying_terms(self.beta, self.top if up_to is None else up_to)
        rates = jnp.exp(log_decay_integral(self.lambda2 * n, self.E - 1))
        return jnp.sum(weights * rates * f(n)) * jnp.exp(-self.beta * (peak - self.peak))

    def expect(self, f: Callable[[Array], Array]) -> Array:
        """The mean of f(n) over species."""
        return self.total(f) / self.total()

    def density(self, n: Array, eps: Array) -> Array:
        inside = (n >= 1) & (n <= self.N) & (n % 1 == 0) & (eps >= 1) & (eps <= self.E)
        exponent = -self.beta * (n - self.peak) - self.lambda2 * n * (eps - 1)
        return jnp.exp(jnp.where(inside, exponent, -jnp.inf)) / self.total()


class SpeciesAbundance(Discrete):
    """Phi(n): the chance that a species has n individuals."""

    structure: Structure

    def _ends(self) -> tuple[Any, Any]:
        return 1.0, self.structure.N

    def _log_density(self, x: Array) -> Array:
        return self.structure.log_weight(x) - jnp.log(self.structure.total())

    def _cdf(self, x: Array) -> Array:
        return (
            self.structure.total(up_to=jnp.clip(jnp.floor(x), 1, ENDLESS)) / self.structure.total()
        )

    def _mean(self) -> Array:
        return self.structure.expect(lambda n: n)

    def _draw(self, key: Array, count: int) -> Array:
        top = jnp.minimum(self.structure.N, 9e15)
        return sampling.log_convex_integers(key, self.structure.log_weight, top, count)
