"""Elementary functions, written so that their derivatives keep their digits too."""

from collections.abc import Callable, Sequence
from math import factorial

import jax.numpy as jnp
from jax import Array

Function = Callable[[Array], Array]


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """c[0] + c[1] x + c[2] x^2 + ..., by Horner's rule."""
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def split_at(joint: float, x: Array, below: Function, above: Function) -> Array:
    """below(x) where x < joint, else above(x). The unused formula cannot spoil a derivative."""
    low = x < joint
    return jnp.where(low, below(jnp.where(low, x, joint)), above(jnp.where(low, joint, x)))


def mean_decay(z: Array) -> Array:
    """(1 - exp(-z)) / z for z >= 0: the mean of exp(-t) over 0 < t < z."""
    series = [(-1) ** k / factorial(k + 1) for k in range(22)]
    return split_at(1.0, z, lambda z: polynomial(series, z), lambda z: (1 - jnp.exp(-z)) / z)


def log_log_series(beta: Array) -> Array:
    """log of the sum over n >= 1 of exp(-beta (n - 1)) / n, for beta > 0."""
    series = [0.0] + [1 / n for n in range(2, 26)]
    return split_at(
        2.5,
        beta,
        lambda beta: beta + jnp.log(-jnp.log(-jnp.expm1(-beta))),
        lambda beta: jnp.log1p(polynomial(series, jnp.exp(-beta))),
    )
