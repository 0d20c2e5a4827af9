"""Given a species' abundance n: the integral over eps, and the moments of u = n (eps - 1).

eps - 1 is exponential with the rate lambda2 n, cut off at the `width` E - 1. With lambda2 < 0 the
mass lies at that end, and the weights are measured down from there.
"""

from math import factorial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.batching import in_any_row, select
from igeom.numerics.gamma import BERNOULLI
from igeom.numerics.special import magnitude, polynomial

# 1 / z - 1 / (e^z - 1) = 1/2 - z (c_0 + c_1 z^2 + ...), and the terms of minus its slope.
_MEAN_SERIES = [b / factorial(2 * k + 2) for k, b in enumerate(BERNOULLI)]
_VARIANCE_SERIES = [(2 * k + 1) * c for k, c in enumerate(_MEAN_SERIES)]


class Energies(NamedTuple):
    """What all n have in common is kept apart, so that Cov(n, u) is not lost in its rounding."""

    weight: Array
    mean: Array
    variance: Array
    log_scale: Array  # of the weights
    common: Array  # to add to each mean; its square is to add to each variance


def unlimited(lambda2: Array, n: Array) -> Energies:
    return Energies(1 / n, jnp.zeros(()), jnp.zeros(()), -jnp.log(lambda2), 1 / lambda2)


def limited(lambda2: Array, n: Array, width: Array) -> Energies:
    steepness = magnitude(lambda2) * width
    is_steep = lax.stop_gradient(steepness) > 1

    def steep() -> Energies:
        return _steep(jnp.where(is_steep, steepness, 1), n)

    def either() -> Energies:
        return select(is_steep, steep(), _gentle(jnp.where(is_steep, 1, steepness), n))

    # Every fit is steep, but for a few with S near 1, and so is spared the series.
    share, sign = lax.cond(in_any_row(~is_steep), either, steep), jnp.where(lambda2 < 0, -1, 1)
    return Energies(
        weight=share.weight,
        mean=width * (jnp.where(lambda2 < 0, n, 0) + sign * share.mean),
        variance=width**2 * share.variance,
        log_scale=jnp.log(width) + share.log_scale,
        common=width * sign * share.common,
    )


def _steep(steepness: Array, n: Array) -> Energies:
    """In units of the width, as is the next."""
    fallen = jnp.exp(-steepness * n)
    lack = n * fallen / (1 - fallen)
    return Energies((1 - fallen) / n, -lack, -lack * (n + lack), -jnp.log(steepness), 1 / steepness)


def _gentle(steepness: Array, n: Array) -> Energies:
    near = steepness * n < 1
    small, z = jnp.where(near, steepness * n, 0), jnp.where(near, 1, steepness * n)
    odds, series = jnp.exp(-z) / (1 - jnp.exp(-z)), 0.5 - small * polynomial(_MEAN_SERIES, small**2)
    weight = jnp.where(near, jnp.exp(-small) / (1 - small * series), 1 / (z * (1 + odds)))
    mean = jnp.where(near, series, 1 / z - odds)
    variance = jnp.where(near, polynomial(_VARIANCE_SERIES, small**2), z**-2 - odds * (1 + odds))
    return Energies(weight, n * mean, n**2 * variance, jnp.zeros(()), jnp.zeros(()))
