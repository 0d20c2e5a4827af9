"""First passage: steps shrink as an absorbing edge or a `stop` nears, until the path is on it.

A step never spans more than a small part of the room that is left. So no crossing hides within
one, and the error is not of the order sqrt(dt).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.manifold import Manifold
from igeom.dynamics.coefficients import kernels
from igeom.dynamics.driving import shown_kind
from igeom.dynamics.sites import Site
from igeom.numerics.linalg import matmul, matvec

_ARRIVED = 3e-4  # the room, against the most that a step has used, at which a path has arrived
_LEAST_ROOM = 1e-10


class Room(NamedTuple):
    radius: Array  # of a ball about the path that no barrier enters
    widest: Array  # so far
    beyond: Array  # the last x that was found outside the domain

    @property
    def is_used_up(self) -> Array:
        return self.radius <= jnp.maximum(_ARRIVED * self.widest, _LEAST_ROOM)


class Barriers(eqx.Module):
    stop: Callable[[Array], Array] | None  # of shown coordinates; positive inside
    absorbing: bool = eqx.field(static=True)

    def __bool__(self) -> bool:
        return self.absorbing or self.stop is not None

    def room_at(self, manifold: Manifold, site: Site, wanted: Array, before: Room) -> Room:
        """Up to the radius that is `wanted`. It is probed both ways along each axis."""
        self, manifold, site, wanted = lax.stop_gradient((self, manifold, site, wanted))
        walk, dim = kernels(manifold), len(site.x)
        turns = jax.vmap(lambda axis: walk.acceleration(manifold, site, axis))(jnp.eye(dim))
        steps, own_steps = (jnp.concatenate([rows, -rows]) for rows in (site.out, site.whitener))
        bends = jnp.tile(matmul(turns, site.out), (2, 1))

        def height(position: Array) -> Array:
            assert self.stop is not None
            return self.stop(manifold.frame.to_shown(shown_kind(manifold), position).value)

        radius = jnp.fmax(wanted, 2 * _ARRIVED * before.widest + 2 * _LEAST_ROOM)
        if self.absorbing:  # beside an edge at which the metric is singular, this is its distance
            radius = jnp.fmin(radius, 1 / jnp.linalg.norm(turns.sum(axis=0)))
        if self.stop is not None:  # which also finds a target too small for the probes
            value, slope = jax.value_and_grad(height)(site.position)
            radius = jnp.fmin(radius, value / jnp.linalg.norm(matvec(site.out, slope)))
            radius = jnp.where(value > 0, radius, 0)

        def probe(state: tuple[Room, Array]) -> tuple[Room, Array]:
            room, clear = state[0], jnp.array(True)
            if self.absorbing:
                places = site.x + room.radius * own_steps
                inside = jax.vmap(lambda x: walk.holds(manifold, x))(places)
                clear, beyond = inside.all(), places[jnp.argmin(inside)]
                room = room._replace(beyond=jnp.where(clear, room.beyond, beyond))
            if self.stop is not None:
                positions = site.position + room.radius * steps + room.radius**2 / 2 * bends
                clear &= ~jnp.any(jax.vmap(height)(positions) <= 0)
            return room._replace(radius=jnp.where(clear, 1, 0.6) * room.radius), clear

        first = before._replace(radius=jnp.minimum(radius, 3 * before.radius)), jnp.array(False)
        room, _ = lax.while_loop(lambda state: ~state[1] & ~state[0].is_used_up, probe, first)
        return room._replace(widest=jnp.maximum(room.widest, room.radius))


def reach(time: Array, noise: Array, drift: Array, dim: int) -> Array:
    """The room that a step of this time needs."""
    return _spread(noise, dim) * jnp.sqrt(time) + 2 * drift * time


def time_within(radius: Array, noise: Array, drift: Array, dim: int) -> Array:
    """The inverse of `reach`."""
    spread = _spread(noise, dim)
    return (2 * radius / (spread + jnp.sqrt(spread**2 + 8 * drift * radius))) ** 2


def _spread(noise: Array, dim: int) -> Any:
    """Four standard deviations on a line. More are needed for a barrier between the probes."""
    return (2 + 2 * dim**0.5) * noise
