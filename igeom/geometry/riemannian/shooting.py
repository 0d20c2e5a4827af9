"""A geodesic from its starting velocity, with vectors carried along it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from igeom.core.connections import Connection
from igeom.core.errors import Status, first_failure, require
from igeom.core.rounding import PRECISION, blurs, lost_digits
from igeom.numerics.batching import map_rows
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.linalg import EPS, MAX_INFLATION, TINY, dot, factor, matmul, matvec

_STEP_ERROR = 1e-11  # in the Fisher metric, for a method an order below the one that is used
_RUNAWAY = 1e3  # a path whose x gains speed this fast, or that ends in a blink, is at the edge


class _Shot(NamedTuple):
    """All are floats, so that it can be differentiated as a whole."""

    state: Array  # x, and then the vectors
    stations: Array  # places along the way, with both ends
    arrived: Array
    blocked: Array


def shoot(connection: Connection, x: Array, vectors: Array) -> tuple[Array, Array, Array]:
    """Follow vectors[0] for unit time. Gives the end, all the vectors there, and a Status."""
    shot = by_forward_mode(_fly, connection, jnp.vstack([x, vectors]))
    status = _judge(*lax.stop_gradient((connection, vectors[0], shot)))
    return shot.state[0], shot.state[1:], status


def _fly(connection: Connection, start: Array) -> _Shot:
    from igeom.numerics.ode import integrate  # only now, since diffrax is slow to import

    def slope(state: Array) -> Array:
        x, vectors = state[0], state[1:]
        inside, g, symbols = connection.turning(x, vectors[0])
        whitener = factor(g).whitener
        turning = -matmul(matmul(matmul(vectors, symbols), whitener.T), whitener)
        return jnp.where(inside, jnp.vstack([vectors[0], turning]), jnp.nan)

    def excess(state: Array, error: Array) -> Array:
        inside, g = connection.metric_at(state[0])
        metric = factor(g)
        sizes, errors = (
            jnp.sqrt(jnp.abs(jnp.sum(matmul(a, g) * a, axis=1))) for a in (state, error)
        )
        sizes = sizes.at[0].set(jnp.minimum(sizes[1], 1))
        rounding = EPS * (metric.inflation + dot(jnp.abs(state[0]), metric.scale))
        allowed = (_STEP_ERROR + rounding) * sizes + TINY
        sound = inside & (metric.inflation < MAX_INFLATION)
        return jnp.where(sound, jnp.max(errors / allowed), jnp.inf)

    flight = integrate(slope, excess, start, longest_step=min(1, 16 / connection.least_links))
    outcome = flight.arrived.astype(float), flight.blocked.astype(float)
    return _Shot(flight.state, jnp.vstack([flight.passed[:, 0], flight.state[0]]), *outcome)


def _judge(connection: Connection, velocity: Array, shot: _Shot) -> Array:
    """Tell a path that meets the edge from one that rounding, or a kink, has spoiled."""
    manifold, (end, last_velocity, *_) = connection.manifold, shot.state
    # Towards an edge either x or g runs away, or else x comes to the end of the domain.
    step = last_velocity / _RUNAWAY
    places, vectors = (
        jnp.stack([shot.stations[0], end, end + step]),
        [velocity, *[last_velocity] * 2],
    )
    inside, g = map_rows(connection.metric_at, (places,), (3,), manifold.row_size())
    first, last, ahead = (jnp.sqrt(dot(v, matvec(m, v))) for m, v in zip(g, vectors, strict=True))
    open_road = inside[-1] & (abs((ahead / last) ** 2 - 1) < 0.5)

    _, noise, statuses = blurs(manifold, shot.stations)
    # The worst inner station is left out, since a narrow spoiled stretch does no harm.
    kept = (noise[0] + noise[-1]) / 2 + jnp.median(noise[1:-1]) <= PRECISION
    if not connection.alpha:  # Levi-Civita's speed is constant, unless the metric jumps
        kept &= jnp.abs(last - first) <= PRECISION * first
    stalled_by_noise = (noise[0] > PRECISION) | (open_road & (noise[-1] > _STEP_ERROR))
    spoiled = jnp.where(shot.arrived > 0, ~kept, stalled_by_noise)
    return first_failure(
        statuses[0],
        require(factor(g[0]).inflation <= MAX_INFLATION, Status.SINGULAR),
        require(~spoiled, lost_digits(manifold)),
        require(shot.blocked == 0, Status.EDGE),
        require(shot.arrived > 0, Status.NO_GEODESIC),
        statuses.max(),
    )
