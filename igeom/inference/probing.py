"""Standard errors in a family too large for its covariance to be formed.

The variances are a diagonal of the inverse metric, which Hutchinson's method estimates from solves
with random signs. It is exact where the estimates are uncorrelated.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from igeom.numerics.operators import Operator

_LEAST, _MOST = 12, 800  # probes
_AIM, _LIMIT = 0.02, 0.05  # the relative uncertainty of a standard error
_LUCK = 3  # among thousands of sums, some are high by so many of their own errors


def probed_errors(
    results: Callable[[Array], Any], theta: Array, hessian: Operator, is_covariance: bool
) -> Any:
    """Of results(theta), for one observation; NaN where the probes leave one too uncertain.

    `hessian` is the information about theta or, if it `is_covariance`, its inverse.
    """
    found, change = jax.linearize(results, theta)
    flat, unflatten = ravel_pytree(found)
    scale = 1 / hessian.scale if is_covariance else hessian.scale

    def probe(count: Array, total: Array, squares: Array) -> tuple[Array, Array, Array]:
        key = jax.random.fold_in(jax.random.key(0), count)
        signs = jax.random.rademacher(key, theta.shape, float)
        source = signs * scale
        image = hessian.times(source) if is_covariance else hessian.solve(source, tolerance=1e-6)
        variance = ravel_pytree(change(image))[0] * ravel_pytree(change(signs / scale))[0]
        return count + 1, total + variance, squares + variance**2

    def is_within(bound: float, count: Array, total: Array, squares: Array) -> Array:
        scatter = jnp.sqrt(jnp.maximum(squares - total**2 / count, 0))
        return scatter <= 2 * bound * (total - _LUCK * scatter)

    def step(sums: Any, _: None) -> tuple[Any, None]:
        done = (sums[0] >= _LEAST) & jnp.all(is_within(_AIM, *sums) | jnp.isnan(sums[1]))
        return lax.cond(done, lambda *sums: sums, probe, *sums), None

    sums = lax.scan(step, (jnp.array(0), 0 * flat, 0 * flat), length=_MOST)[0]
    errors = jnp.sqrt(sums[1] / sums[0])
    return unflatten(jnp.where(is_within(_LIMIT, *sums), errors, jnp.nan))
