"""The tails of the normal distribution."""

from functools import partial
from math import log, pi, sqrt

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.special import split_at
from igeom.special.arguments import elementwise

# erfcx(x) x sqrt(pi) is the mean of 1 / (1 + t^2 / x^2) under exp(-t^2). The midpoint rule misses
# it by exp(x^2 - 2 pi x / step), which from x = 2 on is under 1e-20.
_JOINT, _STEP = 2.0, 0.25
_SQUARES = (_STEP * (np.arange(32) + 0.5)) ** 2
_WEIGHTS = 2 * _STEP / sqrt(pi) * np.exp(-_SQUARES)


@elementwise
def log_ndtr(x: Array) -> Array:
    """log Phi(x), the logarithm of the standard normal distribution function."""
    return split_at(
        0.0,
        x,
        lambda x: log_erfcx(-x / sqrt(2)) - log(2) - x * x / 2,
        lambda x: jnp.log1p(-lax.erfc(x / sqrt(2)) / 2),
    )


@elementwise
def log_erfcx(x: Array) -> Array:
    """x^2 + log(erfc(x)). So t^2 / 2 + log_ndtr(t) is log_erfcx(-t / sqrt(2)) - log(2)."""

    def directly(x: Array) -> Array:
        return x * x + split_at(
            0.5, x, lambda x: jnp.log1p(-lax.erf(x)), lambda x: jnp.log(lax.erfc(x))
        )

    def by_quadrature(x: Array) -> Array:
        return jnp.log(sound_tail_moment(0, x**-2) / sqrt(pi)) - jnp.log(x)

    return split_at(_JOINT, x, directly, by_quadrature)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
@partial(jax.jit, static_argnums=0)
def sound_tail_moment(m: int, u: Array) -> Array:
    """The mean of t^2m / (1 + u t^2)^(m + 1) under exp(-t^2)."""
    return jnp.sum(_WEIGHTS * _SQUARES**m / (1 + u[..., None] * _SQUARES) ** (m + 1), axis=-1)


@sound_tail_moment.defjvp
def _tail_moment_jvp(m: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    slope = -(m + 1) * sound_tail_moment(m + 1, *primals)
    return sound_tail_moment(m, *primals), slope * tangents[0]
