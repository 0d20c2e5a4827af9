"""Modified Bessel functions."""

import jax.numpy as jnp
from jax import Array

from igeom.numerics.bessel import JOINT, log_bessel_series, log_debye_factor
from igeom.numerics.special import magnitude, split_at
from igeom.special.arguments import elementwise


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
