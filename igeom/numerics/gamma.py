"""log Gamma and its derivatives for positive arguments, many times faster than JAX's."""

from functools import partial
from math import factorial, log, pi, prod

import jax
import jax.numpy as jnp
from jax import Array

from igeom.numerics.special import polynomial

_SHIFT = 8  # Stirling's series is summed at x + 8, and the recurrence brings it back
_BERNOULLI = [  # B2, B4, ...
    1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798,
]  # fmt: skip


def log_gamma(x: Array) -> Array:
    """NaN for x <= 0: past its pole log Gamma is finite and convex again, but of no family."""
    return polygamma(-1, jnp.where(x > 0, x, 1)) + jnp.where(x > 0, 0, jnp.nan)


def log_beta(a: Array, b: Array) -> Array:
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def log_rising(a: Array, k: Array) -> Array:
    """log Gamma(a + k) - log Gamma(a) for k > -1, without their cancellation when a is large."""
    z = jnp.maximum(a, _SHIFT + 1)
    leading = (z - 0.5) * jnp.log1p(k / z) + k * (jnp.log(z + k) - 1)
    large = leading + stirling_series(0, z + k) - stirling_series(0, z)
    return jnp.where(a > _SHIFT + 1, large, log_gamma(a + k) - log_gamma(a))


def stirling_series(order: int, z: Array) -> Array:
    """That derivative of log Gamma(z) - (z - 1/2) log z + z - log sqrt(2 pi), for z >= 8."""
    series = [b * factorial(2 * k + order) / factorial(2 * k + 2) for k, b in enumerate(_BERNOULLI)]
    return (-1) ** order * polynomial(series, 1 / z**2) / z ** (order + 1)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
@partial(jax.jit, static_argnums=0)
def polygamma(n: int, x: Array) -> Array:
    """Derivative n + 1 of log Gamma, for x > 0."""
    z = x + _SHIFT
    rest = stirling_series(n + 1, z)
    if n == -1:
        rising = prod(jnp.minimum(x, 1e30) + k for k in range(_SHIFT))
        return (z - 0.5) * jnp.log(z) - z + log(2 * pi) / 2 + rest - jnp.log(rising)
    near = 0.5 / z ** (n + 1) + sum(1 / (x + k) ** (n + 1) for k in reversed(range(_SHIFT)))
    if n == 0:
        return jnp.log(z) + (rest - near)
    return (-1) ** (n + 1) * float(factorial(n)) * (near + 1 / (n * z**n)) + rest


@polygamma.defjvp
def _polygamma_jvp(n: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return polygamma(n, *primals), polygamma(n + 1, *primals) * tangents[0]
