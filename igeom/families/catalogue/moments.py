"""The mean of a smooth function of a count, such as the log of its factorial."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.sums import terms_around

Function = Callable[[Array], Array]


def mean_of(
    f: Function, log_weight: Function, mean: Array, least: float, most: Array | float
) -> Array:
    """E f(n), for a law of one mode with this mean. Both functions take real n between the ends.

    f's tangent at the mean is averaged exactly, so the weights' rounding meets only what is left.
    """

    def log_term(n: Array) -> Array:
        inside = jnp.clip(n, least, most)
        return jnp.where(n == inside, jnp.vectorize(log_weight)(inside), -jnp.inf)

    centre = lax.stop_gradient(jnp.round(mean))
    n, weight = terms_around(log_term, centre)
    weight *= jnp.exp(log_term(n) - lax.stop_gradient(log_term(centre)))
    value, slope = jax.value_and_grad(f)(centre)
    slope = lax.stop_gradient(slope)
    rest = jax.vmap(f)(jnp.clip(n, least, most)) - value - slope * (n - centre)
    return value + slope * (mean - centre) + jnp.sum(weight * rest) / jnp.sum(weight)
