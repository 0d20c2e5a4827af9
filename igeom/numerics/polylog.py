"""The polylogarithms of quantum gases, as sums that autodiff can follow to any order."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.numerics.gamma import log_gamma
from igeom.numerics.special import magnitude, softplus, split_at
from igeom.numerics.sums import decaying_terms

_SPACING = 0.28  # of the trapezoid rules, whose integrands have poles pi from the real line


def bose_function(s: Array | float, mu: Array) -> Array:
    """Li_s(exp(mu)), for mu <= -1e-25."""
    n, weight, *_ = decaying_terms(-mu, jnp.array(1e30))
    return jnp.exp(mu) * jnp.sum(weight * n**-s)


def fermi_function(s: Array | float, mu: Array) -> Array:
    """-Li_s(-exp(mu)), for -0.9 <= s <= 40 and any mu."""

    def over_energies(mu: Array) -> Array:
        # The nodes are evenly spaced at large energies, and crowd towards zero.
        t = np.arange(-23, 425) * _SPACING
        stretched = t - np.exp(-t - 0.5)
        log_energy = np.log(np.logaddexp(0, stretched))
        log_slope = np.log1p(np.exp(-t - 0.5)) - np.logaddexp(0, -stretched)
        # By parts, the occupation gives way to its integral or a derivative. That keeps the power
        # of the energy away from -1, where derivatives in s would cancel.
        # A gas's s is fixed and above 1, and there the integral keeps the most digits in mu.
        x, cases = (
            mu - np.exp(log_energy),
            [s >= (1.9 if isinstance(s, Array) else 1.05), s >= -0.1],
        )
        power = jnp.select(cases, [s - 2.0, s + 0.0], s + 1.0)
        kernel = jnp.select(cases, [softplus(x), _bell(x)], -_bell(x) * jnp.tanh(x / 2))
        weights = jnp.exp(power * log_energy + log_slope - log_gamma(jnp.asarray(power + 1)))
        return _SPACING * jnp.sum(weights * kernel)

    def about_fermi_level(mu: Array) -> Array:
        t = np.arange(-169, 170) * _SPACING
        total = jnp.sum(_SPACING / (2 * np.cosh(t / 2)) ** 2 * (mu + t) ** s)
        return total * jnp.exp(-log_gamma(jnp.asarray(s + 1.0)))

    return split_at(50.0, mu, over_energies, about_fermi_level)


def _bell(x: Array) -> Array:
    """The slope of the logistic function."""
    small = jnp.exp(-magnitude(x))
    return small / (1 + small) ** 2
