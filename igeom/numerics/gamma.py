"""log Gamma, its derivatives and their differences, for positive arguments."""

from functools import cache, partial
from math import factorial, fsum, log, pi, prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from igeom.numerics.special import polynomial

_SHIFT = 8  # Stirling's series is summed at 8 or more, and the recurrence brings it back
_TERMS = 9  # of that series
BERNOULLI = [  # B2, B4, ...
    1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798,
    -174611 / 330, 854513 / 138,
]  # fmt: skip


def log_gamma(x: Array) -> Array:
    """NaN for x <= 0: past its pole log Gamma is finite and convex again, but of no family."""
    return polygamma(-1, jnp.where(x > 0, x, 1.0)) + jnp.where(x > 0, 0, jnp.nan)


def log_beta(a: Array, b: Array) -> Array:
    smaller, larger = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
    return log_gamma(smaller) - log_rising(larger, smaller)


def log_rising(a: Array, k: Array) -> Array:
    """log Gamma(a + k) - log Gamma(a), however far apart a and k are. NaN unless a, a + k > 0."""
    inside = (a > 0) & (a + k > 0)
    rise = polygamma_rise(-1, jnp.where(inside, a, 1.0), jnp.where(inside, k, 1.0))
    return rise + jnp.where(inside, 0, jnp.nan)


def stirling_series(order: int, z: Array) -> Array:
    """That derivative of log Gamma(z) - (z - 1/2) log z + z - log sqrt(2 pi), for z >= 8."""
    return polynomial(_stirling_terms(order), 1 / z**2) / z ** (order + 1)


def _stirling_terms(order: int) -> list[float]:
    terms = [
        b * factorial(2 * k + order) / factorial(2 * k + 2)
        for k, b in enumerate(BERNOULLI[:_TERMS])
    ]
    return [(-1) ** order * term for term in terms]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def polygamma(n: int, x: Array) -> Array:
    """Derivative n + 1 of log Gamma, for x > 0."""
    return sound_log_gamma(x) if n == -1 else _digamma(x) if n == 0 else sound_polygamma(n, x)


@polygamma.defjvp
def _polygamma_jvp(n: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return polygamma(n, *primals), polygamma(n + 1, *primals) * tangents[0]


@jax.jit
def sound_log_gamma(x: Array) -> Array:
    """Stirling's series, or Taylor's around 2, which keeps the digits at the zeros 1 and 2."""
    whole = jnp.floor(x + 0.5)
    factors = prod(jnp.where(whole > k + 1, x - k, 1) for k in range(1, _SHIFT - 1))
    divisors = jnp.where(whole == 0, x * (1 + x), x)
    logarithm = jnp.log(jnp.where(x >= _SHIFT, x, jnp.where(whole < 2, divisors, factors)))
    # Three short chains of Horner's rule run side by side, and so faster than one long one.
    t = x - whole
    first, second, third = (polynomial(_taylor_at_two()[k::3], t**3) for k in range(3))
    small = first + t * (second + t * third) + jnp.where(whole < 2, -logarithm, logarithm)
    large = (x - 0.5) * (logarithm - 1) + (log(2 * pi) - 1) / 2 + stirling_series(0, x)
    return jnp.where(x >= _SHIFT, large, small)


@cache
def _taylor_at_two() -> list[float]:
    """Term k is (zeta(k) - 1) (-1)^k / k, summed up to z and from there by Stirling's series."""
    terms, z = [0.0, 1 - np.euler_gamma], 2.0 * _SHIFT
    for k in range(2, 27):  # the series is used within 1/2 of 2, where term k is 4^-k
        total = fsum([*np.arange(2.0, z) ** -k, z**-k / 2, z ** (1 - k) / (k - 1)])
        rest = np.polyval(_stirling_terms(k)[::-1], z**-2) / z ** (k + 1)
        terms.append((-1) ** k * total / k + rest / factorial(k))
    return terms


@jax.jit
def _digamma(x: Array) -> Array:
    z = x + _SHIFT
    near = 0.5 / z + sum(1 / (x + k) for k in reversed(range(_SHIFT)))
    return jnp.log(z) + (stirling_series(1, z) - near)


@partial(jax.jit, static_argnums=0)
def sound_polygamma(n: int, x: Array) -> Array:
    z = x + _SHIFT
    near = 0.5 / z ** (n + 1) + sum(1 / (x + k) ** (n + 1) for k in reversed(range(_SHIFT)))
    leading = (-1) ** (n + 1) * float(factorial(n)) * (near + 1 / (n * z**n))
    return leading + stirling_series(n + 1, z)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def polygamma_rise(n: int, a: Array, k: Array) -> Array:
    """polygamma(n, a + k) - polygamma(n, a), with each term's difference taken by algebra."""
    low, step = jnp.where(k < 0, a + k, a), jnp.where(k < 0, -k, k)
    rise = _log_gamma_rise(low, step) if n == -1 else sound_polygamma_rise(n, low, step)
    return jnp.where(k < 0, -rise, rise)


@partial(polygamma_rise.defjvp, symbolic_zeros=True)
def _rise_jvp(n: int, primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    (a, k), (da, dk) = primals, tangents
    by_a = 0 if isinstance(da, SymbolicZero) else polygamma_rise(n + 1, a, k) * da
    by_k = 0 if isinstance(dk, SymbolicZero) else polygamma(n + 1, a + k) * dk
    return polygamma_rise(n, a, k), jnp.add(by_a, by_k)


@jax.jit
def _log_gamma_rise(a: Array, k: Array) -> Array:
    z = a + _SHIFT
    excess = k / a  # the product of 1 + k / (a + j), less 1
    for j in range(1, _SHIFT):
        excess += (1 + excess) * jnp.minimum(k / (a + j), 1e18)  # past that, k log k is all
    leading = (z - 0.5) * jnp.log1p(k / z) + k * (jnp.log(z + k) - 1)
    return leading + sound_stirling_rise(0, z, k) - jnp.log1p(excess)


@partial(jax.jit, static_argnums=0)
def sound_polygamma_rise(n: int, a: Array, k: Array) -> Array:
    z = a + _SHIFT
    near = sum(_power_drop(n + 1, a + j, k) for j in reversed(range(_SHIFT)))
    far = jnp.log1p(k / z) if n == 0 else _power_drop(n, z, k) / n
    leading = (-1) ** n * float(factorial(n)) * (near + _power_drop(n + 1, z, k) / 2 + far)
    return leading + sound_stirling_rise(n + 1, z, k)


@partial(jax.jit, static_argnums=0)
def sound_stirling_rise(order: int, z: Array, k: Array) -> Array:
    """stirling_series at z + k less that at z: Horner's rule, carrying the difference along."""
    u, v = 1 / z, 1 / (z + k)
    value = drop = jnp.zeros_like(z)
    square_drop = _power_drop(2, z, k)
    for term in reversed(_stirling_terms(order)):
        value, drop = value * u**2 + term, drop * v**2 + value * square_drop
    return -(drop * v ** (order + 1) + value * _power_drop(order + 1, z, k))


def _power_drop(m: int, z: Array, k: Array) -> Array:
    """z^-m - (z + k)^-m."""
    u, v = 1 / z, 1 / (z + k)
    total = jnp.ones_like(z)
    for _ in range(m - 1):
        total = total * (z * v) + 1
    return k * v * total * u**m
