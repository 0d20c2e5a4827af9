"""Where a solve for METE's multipliers begins: so near the answer that one step confirms it."""

from math import factorial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.mete.closed_forms import log_series_beta
from igeom.numerics.special import mean_decay, polynomial

_STEPS = 6
_FAR = 18.0  # a beta N past which the limit on n cuts off under 1e-7, and Ein's series cancels
_EIN = [0.0] + [-((-1) ** k) / (k * factorial(k)) for k in range(1, 70)]


def guess_multipliers(above_one: Array, below_top: Array, excess: Array, E: Array | float) -> Array:
    """(beta, lambda2), for a mean abundance this far from each end of its range."""
    N = 1 + above_one + below_top
    beta = jnp.where(above_one < below_top, log_series_beta(above_one), -jnp.log1p(1 / below_top))
    rough = jnp.array([beta * N, jnp.zeros(())])

    def multipliers(z: Array) -> Array:
        return jnp.array([z[0] / N, jnp.exp(z[1]) / excess])

    def miss(z: Array) -> tuple[Array, Array]:
        means = -jax.grad(_rough_log_z)(multipliers(z), N, E)
        logs = jnp.log(means / jnp.array([1 + above_one, excess]))
        return logs, logs

    def improve(_: int, z: Array) -> Array:
        ((a, b), (c, d)), (first, second) = jax.jacfwd(miss, has_aux=True)(z)
        step = jnp.array([d * first - b * second, a * second - c * first]) / (a * d - b * c)
        return z - jnp.clip(step, -2, 2)

    z = lax.fori_loop(0, _STEPS, improve, rough)
    # Where nearly every species is a singleton, or holds nearly all, the first guess is the better.
    usable = jnp.isfinite(z).all() & (z[0] > -_FAR) & (above_one > 1e-3)
    return multipliers(jnp.where(usable, z, rough))


def _rough_log_z(multipliers: Array, N: Array, E: Array | float) -> Array:
    """The sum over n is the log-series less a tail, which is nearly an exponential integral."""
    beta, lambda2 = multipliers
    w = beta * (N + 0.5)
    is_cut, endless = w < _FAR, jnp.isinf(E)
    cut = np.euler_gamma + jnp.log((N + 0.5) / mean_decay(beta))
    cut -= polynomial(_EIN, jnp.where(is_cut, w, 0))
    total = jnp.where(is_cut, cut, -jnp.log(-jnp.expm1(-jnp.where(is_cut, 1, beta))))
    beyond_E = -jnp.log1p(-jnp.exp(-beta - lambda2 * jnp.where(endless, 0, E - 1) - 40 * endless))
    return jnp.log(total - beyond_E) - jnp.log(lambda2)
