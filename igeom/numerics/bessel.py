"""The logarithm of Bessel's I, as a smooth function of the argument's square."""

from fractions import Fraction
from functools import cache
from math import lgamma, log, pi

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.numerics.special import polynomial, split_at

_JOINT = 26.0  # Debye's expansion is used where sqrt(order^2 + x^2) is at least this


def log_bessel(order: float, square: Array) -> Array:
    """log(I_order(x) / x^order) at x^2 = `square`, for order > -1."""

    def by_series(square: Array) -> Array:
        k = np.arange(1, 46)
        terms = np.cumprod(np.r_[1, 1 / (4 * k * (order + k))])
        return jnp.log1p(polynomial([0, *terms[1:]], square)) - order * log(2) - lgamma(order + 1)

    def by_debye(square: Array) -> Array:
        w, unit = jnp.sqrt(order**2 + square), max(order, _JOINT)
        correction = polynomial(_debye_series(order, unit), unit / w)
        return w - order * jnp.log(order + w) - jnp.log(2 * pi * w) / 2 + jnp.log1p(correction)

    if order >= _JOINT:
        return by_debye(square)
    return split_at(_JOINT**2 - order**2, square, by_series, by_debye)


@cache
def _debye_series(order: float, unit: float) -> list[float]:
    """The sum of u_k(order / w) / order^k over k = 1..18, as a polynomial in unit / w."""
    u, series = {0: Fraction(1)}, [0.0] * 55
    for k in range(1, 19):
        following = dict.fromkeys(range(k, 3 * k + 1, 2), Fraction(0))
        for j, c in u.items():  # u' p^2 (1 - p^2) / 2, and the integral of u (1 - 5 p^2) / 8
            following[j + 1] += c * (Fraction(j, 2) + Fraction(1, 8 * (j + 1)))
            following[j + 3] -= c * (Fraction(j, 2) + Fraction(5, 8 * (j + 3)))
        u = following
        for j, c in u.items():
            series[j] += float(c) * (order / unit) ** (j - k) / unit**k
    return series
