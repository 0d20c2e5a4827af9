"""The polylogarithms of quantum gases, as sums that autodiff can follow to any order."""

from math import gamma

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.numerics.special import softplus, split_at
from igeom.numerics.sums import decaying_terms

_SPACING = 0.28  # of the trapezoid rules, whose integrands have poles pi from the real line


def bose_function(s: float, mu: Array) -> Array:
    """Li_s(exp(mu)), for mu <= -1e-25."""
    n, weight, *_ = decaying_terms(-mu, jnp.array(1e30))
    return jnp.exp(mu) * jnp.sum(weight * n**-s)


def fermi_function(s: float, mu: Array) -> Array:
    """-Li_s(-exp(mu)), for 1.1 <= s <= 12 and any mu."""

    def over_energies(mu: Array) -> Array:
        # The nodes are evenly spaced at large energies, and crowd towards zero.
        t = np.arange(-23, 425) * _SPACING
        stretched = t - np.exp(-t - 0.5)
        log_energy = np.log(np.logaddexp(0, stretched))
        log_slope = np.log1p(np.exp(-t - 0.5)) - np.logaddexp(0, -stretched)
        weights = _SPACING * np.exp((s - 2) * log_energy + log_slope) / gamma(s - 1)
        return jnp.sum(weights * softplus(mu - np.exp(log_energy)))

    def about_fermi_level(mu: Array) -> Array:
        t = np.arange(-169, 170) * _SPACING
        return jnp.sum(_SPACING / (2 * np.cosh(t / 2)) ** 2 * (mu + t) ** s) / gamma(s + 1)

    return split_at(50.0, mu, over_energies, about_fermi_level)
