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
from igeom.numerics.knots import Knots, displacements
from igeom.numerics.linalg import EPS, irregular

_APART = 1024 * EPS  # as a share of a parameter, plus its standard deviation
_LEAST_JUMP = 1e-6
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
    steepness = jnp.zeros_like(other)
    for k, (axis, fixed, knots) in enumerate(zip(model.axes, own, others, strict=True)):
        if not axis.discrete:
            near = jnp.abs(knots.x[:, None] - fixed.x) <= 16 * EPS * jnp.abs(knots.x[:, None])
            shared = jnp.any(near & fixed.sharp, axis=1) & knots.sharp & jnp.isfinite(knots.x)
            slopes = _steepness(model, other, base, k, knots)
            steepness = jnp.maximum(steepness, jnp.where(shared[:, None], slopes, 0).max(axis=0))
    # A kink at which the score is 0, as that of |z|^1.5, needs no parting.
    matters = steepness * (1 + jnp.abs(other).max()) > _LEAST_JUMP
    step = jnp.where(matters, _APART * irregular(len(u)) * (jnp.abs(other) + 1 / steepness), 0)
    return jnp.where(jnp.abs(step) @ steepness <= _UNFELT, step, jnp.nan)


def _steepness(model: Density, u: Array, base: Array, k: int, knots: Knots) -> Array:
    """For each knot on axis k, the size of the score beside it, in the parameters that move it."""

    def score(x: Array) -> Array:
        return jnp.abs(jax.jacfwd(model.log_density)(u, base.at[k].set(x)))

    speeds = jax.jacfwd(lambda u: displacements(Partial(model.formula, u), base, k, knots))(u)
    gap = 4 * EPS * jnp.abs(knots.x) + 1e-100
    scores = jax.vmap(jax.vmap(score))(jnp.stack([knots.x - gap, knots.x + gap]))
    return jnp.where(jnp.isfinite(scores) & (speeds != 0), scores, 0).max(axis=0)
