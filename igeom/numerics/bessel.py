"""The logarithm of Bessel's I at a fixed order, and the series that it is made of."""

from fractions import Fraction
from functools import cache, partial
from math import lgamma, log, pi

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.numerics.special import polynomial, split_at

JOINT = 20.0  # Debye's expansion is used where w = sqrt(order^2 + x^2) is at least this
SERIES_TERMS = 42  # of the power series, enough below the joint
_DEBYE_TERMS = 20


def log_bessel(order: float, square: Array) -> Array:
    """log(I_order(x) / x^order) at x^2 = `square`, for order > -1. It is smooth at 0."""

    def by_debye(square: Array) -> Array:
        w = jnp.sqrt(order**2 + square)
        return w - order * jnp.log(order + w) + log_debye_factor(order, w)

    if order >= JOINT:
        return by_debye(square)
    return split_at(JOINT**2 - order**2, square, partial(log_bessel_series, order), by_debye)


def log_bessel_series(order: float, square: Array) -> Array:
    """log_bessel below the joint."""
    k = np.arange(1, SERIES_TERMS + 1)
    terms = np.cumprod(1 / (4 * k * (order + k)))
    return jnp.log1p(polynomial([0, *terms], square)) - (order * log(2) + lgamma(order + 1))


def log_debye_factor(order: float, w: Array) -> Array:
    """log I_order(x) - w + order asinh(order / x), for w at or past the joint."""
    unit = max(order, JOINT)
    series = np.zeros(3 * _DEBYE_TERMS + 1)  # in powers of unit / w
    for (k, j), coefficient in np.ndenumerate(debye_table()):
        series[k + 2 * j] += coefficient * (order / unit) ** (2 * j) / unit**k
    correction = polynomial(np.trim_zeros(series, "b").tolist(), unit / w)
    return jnp.log1p(correction) - (jnp.log(w) + log(2 * pi)) / 2


@cache
def debye_table() -> np.ndarray:
    """Debye's sum of u_k(p) / order^k over k >= 1. Entry (k, j) multiplies p^2j / w^k."""
    u, table = {0: Fraction(1)}, np.zeros((_DEBYE_TERMS + 1, _DEBYE_TERMS + 1))
    for k in range(1, _DEBYE_TERMS + 1):
        following = dict.fromkeys(range(k, 3 * k + 1, 2), Fraction(0))
        for j, c in u.items():  # u' p^2 (1 - p^2) / 2, and the integral of u (1 - 5 p^2) / 8
            following[j + 1] += c * (Fraction(j, 2) + Fraction(1, 8 * (j + 1)))
            following[j + 3] -= c * (Fraction(j, 2) + Fraction(5, 8 * (j + 3)))
        u = following
        table[k, : k + 1] = [float(c) for c in u.values()]
    return table
