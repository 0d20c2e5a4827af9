"""Second derivatives of a divergence where a kink of one density lies on a kink of the other.

Nodes can follow only one of two knots that coincide. That leaves a value and a gradient right, but
misses part of a Hessian. So under a second derivative, and only then, the knots are set apart.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from igeom.models.scores import Density
from igeom.numerics.expectations import knots_of
from igeom.numerics.linalg import EPS, irregular

_APART = 1024 * EPS  # as a share of a parameter, plus its standard deviation
_UNFELT = 1e-7  # in nats: the most that the move may change the density at a knot


@jax.custom_jvp
def apart(model: Density, u: Array, other: Array) -> Array:
    """`other`."""
    return other


@jax.custom_jvp
def _apart_in_a_derivative(model: Density, u: Array, other: Array) -> Array:
    return other


@apart.defjvp
def _apart_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _apart_in_a_derivative(*primals), tangents[2]


@_apart_in_a_derivative.defjvp
def _apart_in_a_derivative_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return primals[2] + _move(*lax.stop_gradient(primals)), tangents[2]


def _move(model: Density, u: Array, other: Array) -> Array:
    """0 if no kinks coincide, and NaN if float64 cannot part them by a harmless step."""
    (base, own), (_, others) = (knots_of(Partial(model.formula, v), model.axes) for v in (u, other))
    places, shared = [], []
    for k, (axis, a, b) in enumerate(zip(model.axes, own, others, strict=True)):
        near = jnp.abs(a.x[:, None] - b.x) <= 16 * EPS * jnp.abs(a.x[:, None])
        coincide = jnp.any(near & b.sharp, axis=1) & a.sharp & jnp.isfinite(a.x)
        places.append(jnp.tile(base, (len(a.x), 1)).at[:, k].set(a.x))
        shared.append(coincide & (not axis.discrete))
    scores = jax.vmap(jax.jacfwd(model.log_density), (None, 0))(other, jnp.concatenate(places))
    counts = jnp.concatenate(shared)[:, None] & jnp.isfinite(scores)
    steepness = jnp.max(jnp.where(counts, jnp.abs(scores), 0), axis=0)
    deviation = jnp.minimum(1 / steepness, 1 + jnp.abs(other).max())
    step = _APART * irregular(len(u)) * (jnp.abs(other) + deviation)
    step = jnp.where(jnp.abs(step) @ steepness <= _UNFELT, step, jnp.nan)
    return jnp.where(jnp.concatenate(shared).any(), step, 0)
