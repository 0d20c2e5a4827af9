"""The root of an increasing function of one number, differentiable implicitly."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

Function = Callable[[Array], Array]


def bisect(f: Function, low: Array | float, high: Array | float, steps: int = 60) -> Array:
    """Where f crosses 0 between `low` and `high`, or the nearer of them if it does not."""
    width = lax.stop_gradient(jnp.asarray(high - low))

    def search(f: Function, middle: Array) -> Array:
        def narrow(i: Array, x: Array) -> Array:
            return x - jnp.sign(f(x)) * width / 2.0 ** (i + 2)

        return lax.fori_loop(0, steps, narrow, middle)

    def solve_tangent(times: Function, change: Array) -> Array:
        slope = times(jnp.ones(()))
        return change / jnp.where(slope == 0, 1, slope)

    return lax.custom_root(f, lax.stop_gradient(low + width / 2), search, solve_tangent)
