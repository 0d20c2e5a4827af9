"""The edge of a convex domain, as planes: those of a box, or one found by bisection."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.linalg import dot, matvec

_BISECTIONS = 50
_FAN = 1e-4  # the angle between the rays that locate a wall: curvature against rounding


class Walls(NamedTuple):
    """The domain lies within normals @ x < bounds. A row of zeros with the bound 1 is no wall."""

    normals: Array
    bounds: Array

    def slack(self, x: Array) -> Array:
        return self.bounds - matvec(self.normals, x)

    def adding(self, normal: Array, bound: Array) -> "Walls":
        """With this wall in place of the oldest."""
        return Walls(
            *(
                jnp.concatenate([new[None], old[:-1]])
                for new, old in zip((normal, bound), self, strict=True)
            )
        )


def planes(normals: Array, bounds: Array) -> Walls:
    """The walls among these rows that are finite."""
    real = jnp.isfinite(bounds) & jnp.all(jnp.isfinite(normals), axis=1)
    return Walls(jnp.where(real[:, None], normals, 0), jnp.where(real, bounds, 1))


def faces(lower: Array, upper: Array) -> Walls:
    """Those of the box lower < x < upper."""
    axes = jnp.eye(len(lower))
    return planes(jnp.concatenate([-axes, axes]), jnp.concatenate([-lower, upper]))


def none_yet(size: int) -> Walls:
    """Room for the walls that meet at a corner."""
    return Walls(jnp.zeros((size + 1, size)), jnp.ones(size + 1))


def find_wall(
    inside: Callable[[Array], Array], x: Array, step: Array, scale: Array, needed: Array
) -> tuple[Array, Array]:
    """The normal and bound of the tangent plane where `step` leaves the domain from x.

    A ray x + t d meets the wall normal . (z - x) = 1 at 1 / t = normal . d. So rays that fan out
    along each axis give the normal by differences. `scale` makes the axes comparable.
    """
    offsets = _FAN * jnp.max(jnp.abs(step * scale)) / scale
    rays = jnp.concatenate([step[None], step + jnp.diag(offsets)])

    def bisect(state: tuple[Array, Array]) -> tuple[Array, Array]:
        reach, width = state
        further = reach + width / 2
        return jnp.where(jax.vmap(inside)(x + further[:, None] * rays), further, reach), width / 2

    reach, _ = lax.while_loop(
        lambda state: needed & (state[1] > 2.0**-_BISECTIONS),
        bisect,
        (jnp.zeros(len(rays)), jnp.full((), 4.0, float)),
    )
    normal = (1 / reach[1:] - 1 / reach[0]) / offsets
    normal /= jnp.max(jnp.abs(normal))
    return normal, dot(normal, x + reach[0] * step)
