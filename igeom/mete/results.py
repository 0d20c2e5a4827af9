"""A fitted community, and what it predicts."""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_float64, show
from igeom.core.errors import UsageError
from igeom.core.points import Mean
from igeom.core.rules import enforce
from igeom.mete import models
from igeom.mete.patterns import space
from igeom.mete.patterns.abundance import SpeciesAbundance, Structure
from igeom.mete.patterns.law import each
from igeom.mete.patterns.metabolism import IndividualRates, MeanRates, SpeciesRates

NEED_ENERGY = ("lambda1", "lambda2", "log_z", "entropy", "covariance", "metric")

_FRACTION = "a fraction of the plot lies between 0 and 1."
_PRESENT, _ENDEMIC = partial(space.richness, False), partial(space.richness, True)


class Fit(eqx.Module):
    """One fitted community, or a batch of them. Without E, all that depends on energy is None."""

    model: str = eqx.field(static=True)
    S: Array
    N: Array
    E: Array | None
    beta: Array  # lambda1 + lambda2, with all its digits
    abundance_variance: Array
    beta_precision: Array  # the metric's entry for N/S at fixed (E - N)/S
    lambda1: Array | None = None
    lambda2: Array | None = None
    log_z: Array | None = None
    entropy: Array | None = None
    covariance: Array | None = None  # of (n, n eps)
    metric: Array | None = None  # in the means (N/S, E/S): the inverse of the covariance

    @property
    def family(self) -> models.Mete:
        """The family that was fitted, with its support fixed at this N and E."""
        if self.model == "mete":
            return models.exact(self.N, self.E)
        if self.model == "mete-truncated":
            return models.truncated(self.N)
        return models.LogSeries() if self.model == "mete-logseries" else models.Lambert()

    @property
    def mean(self) -> Mean | None:
        """The community as a point of `family`: (N/S, E/S)."""
        if self.E is None:
            return None
        return Mean(jnp.stack([self.N / self.S, self.E / self.S], axis=-1))

    @property
    def standard_errors(self) -> dict[str, Array]:
        """Of the multipliers, if the S species are independent draws of (n, eps) from the model."""
        variances = {"beta": self.beta_precision}
        if self.metric is not None:
            variances |= {"lambda1": self.metric[..., 0, 0], "lambda2": self.metric[..., 1, 1]}
        return {name: jnp.sqrt(variance / self.S) for name, variance in variances.items()}

    @property
    def sad(self) -> SpeciesAbundance:
        """The species abundance distribution."""
        return SpeciesAbundance(self.S, self._structure())

    @property
    def ipd(self) -> IndividualRates:
        """The distribution of metabolic rates over all individuals."""
        return IndividualRates(self.N, self._structure(with_energy=True))

    def sipd(self, n: Any) -> SpeciesRates:
        """The distribution of metabolic rates within a species of n individuals."""
        n = as_float64(n, "n")
        enforce([((n >= 1) & (n < np.inf), "an abundance is at least 1, and finite.")], n=n)
        return SpeciesRates(n * jnp.where(n >= 1, 1, jnp.nan), self._structure(with_energy=True))

    @property
    def spd(self) -> MeanRates:
        """The distribution of species' mean metabolic rates."""
        return MeanRates(self.S, self._structure(with_energy=True))

    def mean_rate(self, n: Any) -> Array:
        """The abundance-metabolism relation: the mean rate in a species of n individuals."""
        return self.sipd(n).mean()

    def structure_function(self, n: Any, eps: Any) -> Array:
        """R(n, eps): a probability in the abundance, and a density in the metabolic rate."""
        structure = self._structure(with_energy=True)
        return each(Structure.density, structure, "both must be numbers.", n=n, eps=eps)

    def biomass(self, exponent: Any = 0.75) -> Array:
        """S <n eps^(1 / exponent)>, in units of the smallest individual's mass."""
        exponent = as_float64(exponent, "exponent")
        power = 1 / jnp.where(exponent >= 0.1, exponent, jnp.nan)
        needs = "the exponent must be at least 0.1."
        return self.N * each(IndividualRates.moment, self.ipd, needs, power=power)

    def sar(self, fraction: Any) -> Array:
        """The direct species-area curve: the species expected in this fraction of the plot."""
        return self.S * each(_PRESENT, self._structure(), _FRACTION, fraction=fraction)

    def ear(self, fraction: Any) -> Array:
        """The direct endemics-area curve: the species found in this fraction and nowhere else."""
        return self.S * each(_ENDEMIC, self._structure(), _FRACTION, fraction=fraction)

    def recursive_sar(self, halvings: int) -> Array:
        """The species in 1, 1/2, 1/4, ... of the plot, refitting the truncated model at each."""
        return space.downscale(self.S, self.N, halvings)

    def recursive_ear(self, halvings: int) -> Array:
        """The endemics of 1, 1/2, 1/4, ... of the plot, if each halving splits a species anew."""
        structure = jax.tree.map(lambda leaf: leaf[..., None], self._structure())
        steps = space.scale_count(halvings)
        return self.S[..., None] * each(
            space.endemic_after_halving, structure, "it failed.", step=steps
        )

    def _structure(self, with_energy: bool = False) -> Structure:
        if self.model == "mete-lambert":
            raise UsageError("The Lambert-W model is no distribution. Predict with another one.")
        if with_energy and self.E is None:
            raise UsageError("This fit has no E, so it predicts nothing about metabolic rates.")
        endless = jnp.asarray(np.inf, float)
        N = endless if self.model == "mete-logseries" else self.N
        E = self.E if self.model == "mete" and self.E is not None else endless
        return Structure(self.beta, jnp.ones(()) if self.lambda2 is None else self.lambda2, N, E)

    def __repr__(self) -> str:
        fields = {name: getattr(self, name) for name in ("S", "N", "E", "beta", *NEED_ENERGY)}
        shown = {name: show(value) for name, value in fields.items() if value is not None}
        lines = [
            f"  {name:<10} " + text.replace("\n", "\n" + " " * 13) for name, text in shown.items()
        ]
        return "\n".join([f"Fit of {self.model}", *lines])
