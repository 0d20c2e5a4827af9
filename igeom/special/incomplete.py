"""The regularised incomplete Gamma and Beta functions, and their complements.

The smaller of the two is a series or a quadrature with fixed nodes, which autodiff can follow in
both arguments to any order. The other is its complement.
"""

from functools import cache
from math import factorial, log, pi

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.gamma import log_gamma, log_rising, stirling_series
from igeom.numerics.special import log_one_minus_exp, polynomial, powers, split_at
from igeom.special.arguments import elementwise

_TERMS = 24  # of the series in x < 1
_NODES = 80
_DEPTH = 60.0  # the integrand is followed down to exp(-60) of its peak
_BETA_NODES = 320
_LARGE_SHAPE = 8.0  # from here on Stirling's series holds


@elementwise
def log_gammainc(a: Array, x: Array) -> Array:
    """log P(a, x): the share of Gamma(a) that lies below x, for a > 0 and x >= 0."""
    return _log_share(a, x, upper=False)


@elementwise
def log_gammaincc(a: Array, x: Array) -> Array:
    """log Q(a, x): the share of Gamma(a) that lies above x, for a > 0 and x >= 0."""
    return _log_share(a, x, upper=True)


def _log_share(a: Array, x: Array, upper: bool) -> Array:
    edge, valid = (x == 0) | (x == jnp.inf), (a > 0) & (x >= 0)
    limit = jnp.where((x == 0) == upper, 0, -jnp.inf)
    x = jnp.where(edge, 1, x)
    tail = split_at(1.0, x, lambda x: _log_lower_series(a, x), lambda x: _log_tail(a, x))
    is_wanted = ((x >= 1) & (x >= a)) == upper
    # Below a = 1 the quadrature gives Q / a: through log a, the complement's derivatives cancel.
    scaled = (a < 1) & (x >= 1)
    factor, other = jnp.where(scaled, a, 1), jnp.where(is_wanted, -1, tail)
    complement = jnp.where(
        scaled, jnp.log1p(-factor * jnp.exp(jnp.where(scaled, other, -1))), log_one_minus_exp(other)
    )
    value = jnp.where(is_wanted, tail + jnp.log(factor), complement)
    return jnp.where(valid, jnp.where(edge, limit, value), jnp.nan)


def _log_lower_series(a: Array, x: Array) -> Array:
    """log P for x <= 1. Every term vanishes with a, so the complement keeps its digits too."""
    k = np.arange(1, _TERMS + 1)
    terms = powers(_TERMS, x)[..., 1:] / np.cumprod(-1.0 * k) * (a[..., None] / (a[..., None] + k))
    return a * jnp.log(x) - log_rising(jnp.ones_like(a), a) + jnp.log1p(jnp.sum(terms, axis=-1))


def _log_tail(a: Array, x: Array) -> Array:
    """log Q where x >= a, else log P: the integral over s of the density at x exp(s)."""
    s, weights = _tail_nodes(lax.stop_gradient(a), lax.stop_gradient(x))
    fall = (x - a)[..., None] * s + x[..., None] * _exp_remainder(s)
    return _log_density(a, x) + jnp.log(jnp.sum(weights * jnp.exp(-fall), axis=-1))


def _tail_nodes(a: Array, x: Array) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights from 0 to where the integrand has surely died."""
    depth = _DEPTH / x
    above = jnp.log1p(depth + jnp.sqrt(2 * depth))
    below = _DEPTH / a + jnp.sqrt(2 * _DEPTH / a)
    width = jnp.minimum(jnp.where(x >= a, above, below), _DEPTH / jnp.abs(x - a))[..., None]
    nodes, weights = _unit_rule()
    return jnp.where((x >= a)[..., None], width, -width) * nodes, width * weights


@cache
def _unit_rule() -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return (nodes + 1) / 2, weights / 2


def _exp_remainder(s: Array) -> Array:
    """exp(s) - 1 - s."""
    series = [0.0, 0.0] + [1 / factorial(k) for k in range(2, 16)]
    return jnp.where(jnp.abs(s) < 0.5, polynomial(series, s), jnp.exp(s) - 1 - s)


def _log_density(a: Array, x: Array) -> Array:
    """log(x^a exp(-x) / Gamma(a)), less log a if a < 1. For large a its terms cancel near x = a."""
    close = (a >= _LARGE_SHAPE) & (x > a / 2) & (x < 2 * a)
    b, y = jnp.where(close, a, _LARGE_SHAPE), jnp.where(close, x, _LARGE_SHAPE)
    # Loader's series for y - b - b log(y / b), in |v| < 1/3.
    v = (y - b) / (y + b)
    deviance = (y - b) * v - 2 * b * v**3 * polynomial([1 / (2 * k + 3) for k in range(22)], v * v)
    by_stirling = (jnp.log(b) - log(2 * pi)) / 2 - stirling_series(0, b) - deviance
    return jnp.where(close, by_stirling, a * jnp.log(x) - x - log_gamma(jnp.where(a < 1, a + 1, a)))


@elementwise
def log_betainc(a: Array, b: Array, x: Array) -> Array:
    """log I_x(a, b): the share of Beta(a, b) that lies below x, for a, b > 0 and 0 <= x <= 1."""
    return _log_beta_share(a, b, x, 1 - x)


@elementwise
def log_betaincc(a: Array, b: Array, x: Array) -> Array:
    """log(1 - I_x(a, b)): the share of Beta(a, b) that lies above x."""
    return _log_beta_share(b, a, 1 - x, x)


def _log_beta_share(a: Array, b: Array, x: Array, y: Array) -> Array:
    """log I_x(a, b), with y = 1 - x given apart so that both keep their digits."""
    edge, valid = (x == 0) | (y == 0), (a > 0) & (b > 0) & (x >= 0) & (y >= 0)
    limit, (x, y) = jnp.where(x == 0, -jnp.inf, 0), jnp.where(edge, 0.5, jnp.array([x, y]))
    below = x * (b + 1) < y * (a + 1)
    tail = _log_beta_tail(*jnp.where(below, jnp.array([a, b, x, y]), jnp.array([b, a, y, x])))
    value = jnp.where(below, tail, log_one_minus_exp(jnp.where(below, -1, tail)))
    return jnp.where(valid, jnp.where(edge, limit, value), jnp.nan)


def _log_beta_tail(a: Array, b: Array, x: Array, y: Array) -> Array:
    """The integral over s > 0 of the density of the log-odds, at s below those of x."""
    n, log_a, log_b = a + b, jnp.log(jnp.where(a < 1, a, 1)), jnp.log(jnp.where(b < 1, b, 1))
    # x^a y^b / B(a, b), as Gamma densities, in which large terms do not cancel.
    peak = _log_density(a, n * x) + _log_density(b, n * y) - _log_density(n, n)
    peak += log_a + log_b - jnp.log(jnp.where(n < 1, n, 1))
    s, weights = _beta_nodes(*lax.stop_gradient((a, b, x, y)))
    a, b, n, x, y, high = (each[..., None] for each in (a, b, n, x, y, x > 0.75))
    share, rise = jnp.where(high, y, x), jnp.where(high, s, -s)
    fall = jnp.where(high, -b, a) * s + n * jnp.log1p(share * jnp.expm1(rise))
    return peak + jnp.log(jnp.sum(weights * jnp.exp(-fall), axis=-1))


def _beta_nodes(a: Array, b: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """The trapezoid rule in t, with s = width exp(t - exp(-t)), out to where the tail has died."""
    width = 1 / (1 + jnp.abs(a * y - b * x) + jnp.sqrt((a + b) * x * y))
    reach = jnp.where(a > _DEPTH, 4 * _DEPTH * width, _DEPTH + 2 * _DEPTH / a)
    step = ((jnp.log(reach / width) + 3.8) / _BETA_NODES)[..., None]
    t = step * np.arange(_BETA_NODES) - 3.8
    s = width[..., None] * jnp.exp(t - jnp.exp(-t))
    return s, step * s * (1 + jnp.exp(-t))
