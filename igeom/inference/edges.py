"""The limit of a log-density at an edge of the support, where some of its terms are infinite."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.family import Family
from igeom.numerics.linalg import dot

# Distances from an edge, nearest first and evenly spaced in their logarithm: from an edge at 0,
# and from any other, as a share of its size.
_FROM_ZERO = np.array([1e-100, 1e-75, 1e-50])
_RELATIVE = 2.0 ** np.array([-48, -40, -32])
_FLAT = 1e-7  # a change of the log-density between two of them that counts as none
_STEEP = 0.1  # and one that rounding cannot have caused


def infinite_terms(theta: Array, t: Array) -> Array:
    """The sum of theta_i t_i over the infinite t_i, with 0 times infinity as 0. No derivative."""
    return lax.stop_gradient(jnp.sum(jnp.where(jnp.isinf(t) & (theta != 0), theta * t, 0)))


def infinite_slopes(theta: Array, t: Array) -> Array:
    """0, with the derivative of that sum in theta.

    Infinity is applied as two vast factors, so that the derivatives in the other entries of theta,
    and those of a row that the caller masks, meet no NaN.
    """
    vast, change = (
        jnp.where(jnp.isinf(t), jnp.finfo(float).max, 0),
        theta - lax.stop_gradient(theta),
    )
    return jnp.sum(jnp.where(t > 0, change * vast, -change * vast) * vast)


def approach(family: Family, theta: Array, edge: Array, needed: Array) -> Array:
    """The limit of log q + theta . t at an end of a line, from its trend there; NaN if unclear.

    It settles infinite terms of both signs, as those in log x and 1 / x at 0. It has no derivative.
    """
    family, theta, edge = lax.stop_gradient((family, theta, edge))
    observed = family.observations
    assert observed is not None

    def log_weight(x: Array) -> Array:
        base = observed.log_base(x)
        return jnp.where(base > -jnp.inf, base + dot(theta, observed.statistics(x)), jnp.nan)

    def limit(_: tuple[Array, Array]) -> tuple[Array, Array]:
        power = lax.bitcast_convert_type(edge, jnp.int64) & (0x7FF << 52)  # the exponent's bits
        gaps = jnp.maximum(_FROM_ZERO, lax.bitcast_convert_type(power, float).sum() * _RELATIVE)
        both = jax.vmap(lambda gap: log_weight(edge + gap))(jnp.append(gaps, -gaps))
        above, below = both.reshape(2, -1)
        values = jnp.where(jnp.isnan(above).all(), below, above)
        last, before = -jnp.diff(values)
        # A trend counts only if it does not slacken.
        falls = (values[0] == -jnp.inf) | ((last < -_STEEP) & (last <= before + _STEEP))
        rises = (last > _STEEP) & (last >= before - _FLAT)
        flat = jnp.abs(last) + jnp.abs(before) < _FLAT
        found = jnp.select([falls, rises, flat], [-jnp.inf, jnp.inf, values[0]], jnp.nan)
        return jnp.array(False), found

    # Unlike a cond, a loop is still skipped in a batch of which no row needs it.
    return lax.while_loop(lambda state: state[0], limit, (needed, jnp.array(jnp.nan)))[1]
