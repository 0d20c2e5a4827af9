"""A geodesic from its starting velocity, with vectors carried along it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.rounding import PRECISION, blur, lost_digits
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.linalg import EPS, MAX_INFLATION, dot, factor, matmul, matvec
from igeom.numerics.ode import integrate

_STEP_ERROR = 1e-11  # in the Fisher metric, for a method two orders below the one that is used
_RUNAWAY = 1e3  # a path whose x gains speed this fast, or that ends in a blink, is at the edge


def own_share(family: Family, alpha: Any) -> Any:
    """1 for the connection that is flat in the family's own coordinates, and 0 for its dual."""
    return (1 - alpha) / 2 if family.given_by_entropy else (1 + alpha) / 2


class _Shot(NamedTuple):
    """All are floats, so that it can be differentiated as a whole."""

    state: Array  # x, and then the vectors
    stations: Array  # members along the way, with both ends
    arrived: Array
    blocked: Array


def shoot(family: Family, own: float, x: Array, vectors: Array) -> tuple[Array, Array, Array]:
    """Follow vectors[0] for unit time. Gives the end, all the vectors there, and a Status."""
    shot = by_forward_mode(partial(_fly, own), family, jnp.vstack([x, vectors]))
    status = _judge(own, *lax.stop_gradient((family, vectors[0], shot)))
    return shot.state[0], shot.state[1:], status


def _fly(own: float, family: Family, start: Array) -> _Shot:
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
        rounding = EPS * (hessian.inflation + dot(jnp.abs(state[0]), hessian.scale))
        sound = family.contains(state[0]) & jnp.isfinite(f) & (hessian.inflation < MAX_INFLATION)
        allowed = (_STEP_ERROR + rounding) * sizes + 1e-300
        return jnp.where(sound, jnp.max(errors / allowed), jnp.inf)

    flight = integrate(slope, excess, start)
    outcome = (flight.time == 1).astype(float), flight.blocked.astype(float)
    return _Shot(flight.state, jnp.vstack([flight.passed[:, 0], flight.state[0]]), *outcome)


def _judge(own: float, family: Family, velocity: Array, shot: _Shot) -> Array:
    """Tell a path that meets the edge from one that rounding, or a kink, has spoiled."""
    velocities = jnp.stack([velocity, shot.state[1]])
    _, _, g = jax.vmap(family.derivatives)(shot.stations[jnp.array([0, -1])])
    first, last = jnp.sqrt(matvec(matvec(g, velocities[:, None]), velocities))
    noise = jnp.nan_to_num(jax.vmap(partial(blur, family))(shot.stations).metric, nan=jnp.inf)
    # The worst inner station is left out, since a narrow spoiled stretch does no harm.
    typical = (noise[0] + noise[-1]) / 2 + jnp.median(noise[1:-1])
    kept = typical <= PRECISION
    if own == 0.5:  # Fisher-Rao's speed is constant, unless the metric jumps
        kept &= jnp.abs(last - first) <= PRECISION * first

    # Towards an edge either x or y runs away, or else x comes to the end of the domain.
    step = shot.state[1] / _RUNAWAY
    ahead, _, g_ahead = family.derivatives(shot.state[0] + step)
    growth = dot(step, matvec(g_ahead, step)) / dot(step, matvec(g[1], step))
    open_road = (
        family.contains(shot.state[0] + step) & jnp.isfinite(ahead) & (abs(growth - 1) < 0.5)
    )
    stalled_by_noise = (noise[0] > PRECISION) | (open_road & (noise[-1] > _STEP_ERROR))
    spoiled = jnp.where(shot.arrived > 0, ~kept, stalled_by_noise)
    return first_failure(
        require(factor(g[0]).inflation <= MAX_INFLATION, Status.SINGULAR),
        require(~spoiled, lost_digits(family)),
        require(shot.blocked == 0, Status.EDGE),
        require(shot.arrived > 0, Status.NO_GEODESIC),
    )
