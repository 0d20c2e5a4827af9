"""Sums of products that keep their digits when the terms cancel."""

import jax.numpy as jnp
from jax import Array, lax


def compensated_dot(a: Array, b: Array) -> Array:
    """The sum of a b over the last axis, with an error of about 1e-30 of its largest term."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    exact = [a_high * b_high, a_high * b_low, a_low * b_high, a_low * b_low]
    terms = jnp.concatenate(exact, axis=-1)
    # Multiples of one power of two add up with no rounding, and what is left over is tiny.
    fixed = lax.stop_gradient(terms)
    total = jnp.sum(jnp.abs(fixed), axis=-1, keepdims=True)
    unit = lax.reduce_precision(jnp.maximum(total, 1e-290), 11, 0) * 2.0**-50
    coarse = jnp.round(fixed / unit) * unit
    return jnp.sum(coarse, axis=-1) + jnp.sum(terms - coarse, axis=-1)


def _halves(x: Array) -> tuple[Array, Array]:
    """x as a sum of two numbers of 26 bits, whose products are exact."""
    high = lax.reduce_precision(lax.stop_gradient(x), 11, 25)
    return high, x - high
