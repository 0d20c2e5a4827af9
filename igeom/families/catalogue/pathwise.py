"""Derivatives of draws that were made by rejection or by a coin.

A draw keeps its quantile as the parameters move: dx = -dF(x) / f(x). This is the implicit
reparameterisation, and it gives the derivative of an expectation to any order.
"""

from collections.abc import Callable
from functools import partial
from math import pi, sqrt

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.special import log_erfcx, log_gammainc

Velocity = Callable[[Array, Array], Array]  # from the draws and their parameter to dx / dparameter

_POWER_LAW = -50.0  # below this log x, Gamma's distribution function is a power of x
_NODES = 80
_REACH = 12.0  # standard deviations of an angle that hold all its mass


def following(velocity: Velocity, draws: Array, parameter: Array) -> Array:
    """`draws`, whose derivative in `parameter` is now `velocity`."""
    return _following(velocity, lax.stop_gradient(draws), parameter)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _following(velocity: Velocity, draws: Array, parameter: Array) -> Array:
    return draws


@_following.defjvp
def _following_jvp(velocity: Velocity, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    draws = _following(velocity, *primals)
    return draws, velocity(draws, primals[1]) * tangents[1]


def log_gammas(key: Array, shape: Array, size: tuple[int, ...]) -> Array:
    """The logarithms of draws from Gamma(shape, 1), which cannot underflow."""
    draws = jax.random.loggamma(key, lax.stop_gradient(shape), size)
    return following(_log_gamma_velocity, draws, shape)


def _log_gamma_velocity(log_x: Array, shape: Array) -> Array:
    def log_cdf(log_x: Array, shape: Array) -> Array:
        floored = jnp.where(log_x < _POWER_LAW, _POWER_LAW, log_x)
        return jnp.sum(log_gammainc(shape, jnp.exp(floored)) + shape * (log_x - floored))

    by_x, by_shape = jax.grad(log_cdf, (0, 1))(log_x, jnp.broadcast_to(shape, log_x.shape))
    return -by_shape / by_x


def inverse_gaussian_velocity(x: Array, shape: Array) -> Array:
    """For the mean 1, from F = Phi(r (x - 1)) + exp(2 shape) Phi(-r (x + 1)), r^2 = shape / x."""
    r = jnp.sqrt(shape / x)
    mills = sqrt(pi / 2) * jnp.exp(log_erfcx(r * (x + 1) / sqrt(2)))
    return x * (1 / shape - 2 * mills / r)


def angle_velocity(m: int, angle: Array, kappa: Array) -> Array:
    """For the angle from the mean on the m-sphere, of density exp(kappa cos a) sin(a)^(m - 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    nodes, weights = (nodes + 1) / 2, weights / 2

    def log_ratio(a: Array, b: Array) -> Array:  # of the density at a to that at b
        sines = (m - 1) * jnp.log(jnp.sin(a) / jnp.sin(b)) if m > 1 else 0
        return sines - 2 * kappa * jnp.sin((a + b) / 2) * jnp.sin((a - b) / 2)

    def gap(a: Array) -> Array:  # 1 - cos a
        return 2 * jnp.sin(a / 2) ** 2

    fixed = lax.stop_gradient(kappa)
    usual = 2 * jnp.arctan(jnp.sqrt(m / (2 * fixed + jnp.hypot(2 * fixed, m))))
    reach = _REACH / jnp.sqrt(jnp.hypot(fixed, m))
    low, high = jnp.maximum(usual - reach, 0), jnp.minimum(usual + reach, pi)
    grid = low + (high - low) * nodes
    mean_gap = jax.nn.softmax(log_ratio(grid, usual) + np.log(weights)) @ gap(grid)
    # dF / dkappa is an integral over either side of the draw. On this side it keeps its sign.
    width = jnp.where(gap(angle) < mean_gap, low, high) - angle
    side = angle[:, None] + width[:, None] * nodes
    return width * (((mean_gap - gap(side)) * jnp.exp(log_ratio(side, angle[:, None]))) @ weights)
