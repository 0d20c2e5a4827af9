"""Zeta functions and the polylogarithm, as sums that autodiff can follow in the order too."""

from math import factorial

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.numerics.gamma import BERNOULLI
from igeom.numerics.polylog import bose_function, fermi_function
from igeom.numerics.special import powers
from igeom.special.arguments import elementwise

_HEAD = 16  # terms that are summed before Euler and Maclaurin's formula takes the rest
_TERMS = 110  # of the power series in |z| <= 1/2
_LEAST_ORDER, _FERMI_ORDERS = -6.0, (-0.9, 40.0)  # within which the sums and the nodes suffice


def zeta(s: Array, q: Array | float = 1.0) -> Array:
    """The sum of (n + q)^-s over n >= 0, for s > 1 and q > 0: Riemann's, or Hurwitz's."""
    return _zeta(s, q)


@elementwise
def _zeta(s: Array, q: Array) -> Array:
    head = jnp.sum((q[..., None] + np.arange(_HEAD)) ** -s[..., None], axis=-1)
    z = q + _HEAD
    tail, slope = z ** (1 - s) / (s - 1) + z**-s / 2, s * z ** (-s - 1)
    for k, bernoulli in enumerate(BERNOULLI, 1):
        tail += bernoulli / float(factorial(2 * k)) * slope
        slope = slope * ((s + 2 * k - 1) / z) * ((s + 2 * k) / z)
    return jnp.where((s > 1) & (q > 0), head + tail, jnp.nan)


@elementwise
def log_zeta(s: Array) -> Array:
    """The log of Riemann's zeta function, for s > 1. It keeps its digits where zeta is near 1."""
    return jnp.log1p(zeta(s, 2.0))


@elementwise
def polylog(s: Array, z: Array) -> Array:
    """Li_s(z), the sum of z^n / n^s over n >= 1, for z <= 1 and s >= -6.

    Below z = -1/2 it needs -0.9 <= s <= 40. At z = 1 it is zeta(s), with no derivative in z.
    """
    bose, fermi, at_one = (z > 0.5) & (z < 1), z < -0.5, z == 1
    small = jnp.where(jnp.abs(z) <= 0.5, z, 0)
    series = powers(_TERMS, small)[..., 1:] * np.arange(1.0, _TERMS + 1) ** -s[..., None]
    below_one = jnp.vectorize(bose_function)(s, jnp.log(jnp.where(bose, z, 0.5)))
    negative = jnp.vectorize(fermi_function)(
        jnp.where(fermi, s, 2), jnp.log(jnp.where(fermi, -z, 1))
    )
    limit = zeta(jnp.where(at_one, s, 2)) + 0 * jnp.sqrt(jnp.where(at_one, 1 - z, 1))
    value = jnp.select([bose, fermi, at_one], [below_one, -negative, limit], series.sum(axis=-1))
    least, most = _FERMI_ORDERS
    known = jnp.where(fermi, (least <= s) & (s <= most), _LEAST_ORDER <= s)
    return jnp.where(known & (z <= 1), value, jnp.nan)
