"""Elementary functions, written so that their derivatives keep their digits too."""

from collections.abc import Callable, Sequence
from functools import partial
from math import factorial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Function = Callable[[Array], Array]

_DEPTH = 64.0  # an integrand is followed down to exp(-64) of its peak
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(80)


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """c[0] + c[1] x + c[2] x^2 + ... Each derivative costs one more such evaluation.

    The rounding check takes it for one operation, so use it only where its terms hardly cancel.
    """
    return sound_polynomial(tuple(map(float, coefficients)), x)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
@partial(jax.jit, static_argnums=0)
def sound_polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    total = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


@sound_polynomial.defjvp
def _polynomial_jvp(
    coefficients: tuple[float, ...], primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    slopes = tuple(k * c for k, c in enumerate(coefficients))[1:]
    slope = sound_polynomial(slopes, *primals)
    return sound_polynomial(coefficients, *primals), slope * tangents[0]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def powers(degree: int, x: Array) -> Array:
    """1, x, ..., x^degree along a new last axis, with derivatives that hold at x = 0."""
    return x[..., None] ** np.arange(degree + 1.0)


@powers.defjvp
def _powers_jvp(degree: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    values = powers(degree, *primals)
    slopes = jnp.concatenate([values[..., :1], values[..., :-1]], -1) * np.arange(degree + 1.0)
    return values, slopes * tangents[0][..., None]


def split_at(joint: float, x: Array, below: Function, above: Function) -> Array:
    """below(x) where x < joint, else above(x). The unused formula cannot spoil a derivative."""
    low = x < joint
    return jnp.where(low, below(jnp.where(low, x, joint)), above(jnp.where(low, joint, x)))


def magnitude(x: Array) -> Array:
    """|x|, with the slope 1 at 0: for formulas that are smooth across 0 once put together."""
    return jnp.where(x < 0, -x, x)


def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    positive = x > 0
    return jnp.where(positive, x, 0) + jnp.log1p(jnp.exp(jnp.where(positive, -x, x)))


def log_one_minus_exp(x: Array) -> Array:
    """log(1 - exp(x)) for x < 0."""
    return split_at(-1.0, x, lambda x: jnp.log1p(-jnp.exp(x)), lambda x: jnp.log(-jnp.expm1(x)))


def log_sum_exp(terms: Array) -> Array:
    """log(sum(exp(terms))). Measured from the largest term, no variance is a small difference."""
    return log_sum_exp_last(terms.ravel())


def log_sum_exp_last(terms: Array) -> Array:
    """The same along the last axis. Terms may be infinite."""
    is_top = jnp.arange(terms.shape[-1]) == jnp.argmax(terms, axis=-1, keepdims=True)
    top = jnp.sum(jnp.where(is_top, terms, 0), axis=-1, keepdims=True)
    gaps = jnp.where(is_top | jnp.isinf(top), -jnp.inf, terms - top)
    return top[..., 0] + jnp.log1p(jnp.sum(jnp.exp(gaps), axis=-1))


def mean_decay(z: Array) -> Array:
    """(1 - exp(-z)) / z for z > -1: the mean of exp(-t) over 0 < t < z."""
    series = [(-1) ** k / factorial(k + 1) for k in range(22)]
    return split_at(1.0, z, lambda z: polynomial(series, z), lambda z: (1 - jnp.exp(-z)) / z)


def log_decay_integral(rate: Array, width: Array) -> Array:
    """log of the integral of exp(-rate t) over 0 < t < width. With rate > 0, width may be inf."""
    endless = jnp.isinf(width)
    width, rate_or_one = jnp.where(endless, 1, width), jnp.where(endless, rate, 1)
    z = rate * width
    finite = jnp.log(width * mean_decay(magnitude(z))) - jnp.where(z < 0, z, 0)
    return jnp.where(endless, -jnp.log(rate_or_one), finite)


def log_geometric_sum(rate: Array, last: Array) -> Array:
    """log of the sum of exp(-rate n) over n = 0..last."""
    falling = split_at(
        1.0,
        magnitude(rate),
        lambda r: jnp.log((last + 1) * mean_decay(r * (last + 1)) / mean_decay(r)),
        lambda r: jnp.log1p(-jnp.exp(-r * (last + 1))) - jnp.log1p(-jnp.exp(-r)),
    )
    return falling - jnp.where(rate < 0, rate * last, 0)


def decay_quantile(q: Array, rate: Array, width: Array) -> Array:
    """The t below which lies the share q of that integral."""
    steepness, share = jnp.maximum(jnp.abs(rate), 1e-200), jnp.where(rate < 0, 1 - q, q)
    t = jnp.minimum(-jnp.log1p(share * jnp.expm1(-steepness * width)) / steepness, width)
    return jnp.where(rate < 0, width - t, t)


def log_log_series(beta: Array) -> Array:
    """log of the sum over n >= 1 of exp(-beta (n - 1)) / n, for beta > 0."""
    series = [0.0] + [1 / n for n in range(2, 26)]
    return split_at(
        2.5,
        beta,
        lambda beta: beta + jnp.log(-jnp.log(-jnp.expm1(-beta))),
        lambda beta: jnp.log1p(polynomial(series, jnp.exp(-beta))),
    )


def log_gaussian_integral(a: Array, b: Array, lower: Array, upper: Array) -> Array:
    """log of the integral of exp(a x + b x^2) from `lower` to `upper`, for b < 0.

    The difference of two error functions would cancel in a tail, or on a short interval.
    """
    fixed_a, fixed_b = jax.lax.stop_gradient((a, b))
    peak = jax.lax.stop_gradient(jnp.clip(-a / (2 * b), lower, upper))
    slope = jnp.abs(fixed_a + 2 * fixed_b * peak)
    reach = 2 * _DEPTH / (slope + jnp.sqrt(slope**2 - 4 * fixed_b * _DEPTH))
    low = jnp.where(lower - peak > -reach, lower - peak, -reach)
    high = jnp.where(upper - peak < reach, upper - peak, reach)
    x = (low + high) / 2 + (high - low) / 2 * _NODES
    total = jnp.sum(_WEIGHTS * jnp.exp(a * x + b * (x * (2 * peak + x))))
    return a * peak + b * peak**2 + jnp.log(total * (high - low) / 2)
