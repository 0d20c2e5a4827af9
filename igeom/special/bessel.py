"""Modified Bessel functions."""

from math import log, pi

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.bessel import (
    JOINT,
    SERIES_TERMS,
    debye_table,
    log_bessel_series,
    log_debye_factor,
)
from igeom.numerics.gamma import log_gamma
from igeom.numerics.special import magnitude, powers, split_at
from igeom.special.arguments import elementwise

_K_NODES = 400
_K_DEPTH = 60.0  # the integrand is followed down to exp(-60) of its peak
_K_MAX_STEP = 0.26  # the trapezoid rule errs by about exp(-pi^2 / step)


@elementwise
def log_i0(x: Array) -> Array:
    """log I_0(x), for any real x. It is even and smooth."""
    return split_at(
        JOINT, magnitude(x), lambda x: log_bessel_series(0, x * x), lambda x: x + _log_scaled(0, x)
    )


@elementwise
def i0e(x: Array) -> Array:
    """exp(-|x|) I_0(x). Its kink at 0 is that of `abs`, so that adding |x| to its log undoes it."""
    return jnp.exp(
        split_at(
            JOINT,
            jnp.abs(x),
            lambda x: log_bessel_series(0, x * x) - x,
            lambda x: _log_scaled(0, x),
        )
    )


@elementwise
def i1e(x: Array) -> Array:
    """exp(-|x|) I_1(x)."""
    near = jnp.abs(x) < JOINT
    small, large = jnp.where(near, x, 0), jnp.where(near, JOINT, x)
    return jnp.where(
        near,
        small * jnp.exp(log_bessel_series(1, small * small) - jnp.abs(small)),
        jnp.sign(large) * jnp.exp(_log_scaled(1, jnp.abs(large))),
    )


def _log_scaled(order: int, x: Array) -> Array:
    """log I_order(x) - x, past the joint."""
    if order == 0:
        return log_debye_factor(0, x)
    w, exponent = _debye_exponent(order, x)
    return exponent + log_debye_factor(order, w)


def _debye_exponent(nu: Array | float, x: Array) -> tuple[Array, Array]:
    """w = sqrt(nu^2 + x^2) and w - x - nu asinh(nu / x), for x >= |nu|."""
    ratio = nu / x
    root = jnp.sqrt(1 + ratio * ratio)
    return x * root, nu * (ratio / (1 + root) - jnp.arcsinh(ratio))


@elementwise
def log_bessel_i(nu: Array, x: Array) -> Array:
    """log I_nu(x), for nu > -1 and x >= 0. It differentiates in both."""
    near, endless = nu * nu + x * x < JOINT**2, x == jnp.inf
    vanishes = (x == 0) & (nu > 0)
    unused = near | endless | vanishes
    by_series = _log_i_series(jnp.where(near, nu, 0), jnp.where(near, x, 1))
    by_debye = _log_i_debye(jnp.where(unused, 0, nu), jnp.where(unused, JOINT, x))
    limit = jnp.where(endless, jnp.inf, -jnp.inf)
    value = jnp.where(endless | vanishes, limit, jnp.where(near, by_series, by_debye))
    return jnp.where((nu > -1) & (x >= 0), value, jnp.nan)


def _log_i_series(nu: Array, x: Array) -> Array:
    # The series is taken times nu + 1, so that no term has a pole at nu = -1.
    k = np.arange(1, SERIES_TERMS + 1)
    log_ratios = jnp.log(jnp.where(k == 1, 1, k * (nu[..., None] + k)))
    terms = jnp.exp(-log_ratios @ np.triu(np.ones((len(k), len(k)))))
    total = jnp.sum(terms * powers(len(k), x * x / 4)[..., 1:], axis=-1)
    leading = nu * jnp.log(jnp.where((x == 0) & (nu == 0), 1, x / 2)) - log_gamma(nu + 2)
    return leading + jnp.log1p(nu + total)


def _log_i_debye(nu: Array, x: Array) -> Array:
    # Each side takes the larger of nu and x out of the root, or their derivatives would cancel.
    wide = x >= nu
    wide_w, exponent = _debye_exponent(jnp.where(wide, nu, 0), jnp.where(wide, x, 1))
    order, argument = jnp.where(wide, 1, nu), jnp.where(wide, 1, x)
    root = jnp.sqrt(1 + (argument / order) ** 2)
    narrow = order * (root - jnp.log1p(root) + (jnp.log(argument) - jnp.log(order)))
    w = jnp.where(wide, wide_w, order * root)
    table = debye_table()
    by_power_of_w = powers(len(table) - 1, (nu / w) ** 2) @ table.T
    correction = jnp.sum(by_power_of_w * powers(len(table) - 1, 1 / w), axis=-1)
    factor = jnp.log1p(correction) - (jnp.log(w) + log(2 * pi)) / 2
    return jnp.where(wide, x + exponent, narrow) + factor


@elementwise
def log_bessel_k(nu: Array, x: Array) -> Array:
    """log K_nu(x), for real nu and x >= 0. It differentiates in both.

    2 K is the integral of exp(nu t - x cosh t) over the line. For |nu| < 1 that is too wide below
    x = 1e-20 or so, and the result is NaN.
    """
    edge = (x == 0) | (x == jnp.inf)
    limit = jnp.where(x == 0, jnp.inf, -jnp.inf) + nu
    nu, x = magnitude(nu), jnp.where(edge, 1, x)
    mode, offsets, step = _k_nodes(lax.stop_gradient(nu), lax.stop_gradient(x))
    # Both statistics are measured from the mode, so that no cumulant is a small difference.
    rise = 2 * jnp.sinh(mode[..., None] + offsets / 2) * jnp.sinh(offsets / 2)
    total = jnp.sum(jnp.exp(nu[..., None] * offsets - x[..., None] * rise), axis=-1)
    value = nu * mode - x * jnp.cosh(mode) + jnp.log(total * step / 2)
    return jnp.where(edge, limit, jnp.where((x > 0) & (step <= _K_MAX_STEP), value, jnp.nan))


def log_bessel_integral(p: Array, a: Array, b: Array) -> Array:
    """log of the integral of x^(p - 1) exp(-(a x + b / x) / 2).

    That is 2 K_p(sqrt(a b)) (b / a)^(p / 2), whose factors cancel as a or b nears 0. So this takes
    K's nodes in the variable log x.
    """
    order, root_a, root_b = lax.stop_gradient((p, jnp.sqrt(a), jnp.sqrt(b)))
    mode, offsets, step = _k_nodes(jnp.abs(order), root_a * root_b, moments=4)
    side = jnp.where(order < 0, -1, 1)
    peak, u = side * mode + jnp.log(root_b / root_a), side * offsets
    up, down = a * jnp.exp(peak) / 2, b * jnp.exp(-peak) / 2
    total = jnp.sum(jnp.exp(p * u - up * jnp.expm1(u) - down * jnp.expm1(-u)))
    return p * peak - up - down + jnp.log(total * jnp.where(step <= _K_MAX_STEP, step, jnp.nan))


def _k_nodes(nu: Array, x: Array, moments: int = 0) -> tuple[Array, Array, Array]:
    """The mode of K's integrand, even offsets from it that span its mass, and their step.

    They also span that many `moments` of exp(-t).
    """
    mode, w = jnp.arcsinh(nu / x), jnp.hypot(nu, x)

    def reach(curvature: Array) -> Array:  # where curvature (cosh d - 1) is the depth
        return 2 * jnp.arcsinh(jnp.sqrt(_K_DEPTH / 2) / jnp.sqrt(curvature))

    # At d to the left the exponent has fallen by (w - nu) (cosh d - 1) + nu (exp(-d) - 1 + d).
    slope = _K_DEPTH / jnp.maximum(nu - moments, 0)
    left = jnp.minimum(reach(x * (x / (w + nu))), slope + jnp.sqrt(2 * slope))
    step = (left + reach(w)) / _K_NODES
    return mode, step[..., None] * np.arange(_K_NODES) - left[..., None], step
