"""A geodesic from its starting velocity, with vectors carried along it."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.linalg import EPS, MAX_INFLATION, dot, factor, matmul
from igeom.numerics.ode import integrate

_STEP_ERROR = 1e-11  # in the Fisher metric, for a method two orders below the one that is used


def own_share(family: Family, alpha: Any) -> Any:
    """1 for the connection that is flat in the family's own coordinates, and 0 for its dual."""
    return (1 - alpha) / 2 if family.given_by_entropy else (1 + alpha) / 2


def shoot(family: Family, own: Any, x: Array, vectors: Array) -> tuple[Array, Array, Array]:
    """Follow vectors[0] for unit time. Gives the end, all the vectors there, and a Status."""
    state, status = by_forward_mode(_fly, family, jnp.asarray(own, float), jnp.vstack([x, vectors]))
    return state[0], state[1:], status.astype(int)


def _fly(family: Family, own: Array, start: Array) -> tuple[Array, Array]:
    def slope(state: Array) -> Array:
        x, vectors = state[0], state[1:]
        (f, _, g), (_, _, bend) = jax.jvp(family.derivatives, (x,), (vectors[0],))
        whitener = factor(g).whitener
        turning = (own - 1) * matmul(matmul(matmul(vectors, bend), whitener.T), whitener)
        inside = family.contains(x) & jnp.isfinite(f)
        return jnp.where(inside, jnp.vstack([vectors[0], turning]), jnp.nan)

    def excess(state: Array, error: Array) -> Array:
        f, _, g = family.derivatives(state[0])
        hessian = factor(g)
        sizes, errors = (
            jnp.sqrt(jnp.abs(jnp.sum(matmul(a, g) * a, axis=1))) for a in (state, error)
        )
        sizes = sizes.at[0].set(jnp.minimum(sizes[1], 1))
        blur = EPS * (hessian.inflation + dot(jnp.abs(state[0]), hessian.scale))
        sound = family.contains(state[0]) & jnp.isfinite(f) & (hessian.inflation < MAX_INFLATION)
        return jnp.where(sound, jnp.max(errors / ((_STEP_ERROR + blur) * sizes + 1e-300)), jnp.inf)

    flight = integrate(slope, excess, start)
    arrived = require(flight.time == 1, Status.NO_GEODESIC)
    return flight.state, first_failure(require(~flight.blocked, Status.EDGE), arrived).astype(float)
