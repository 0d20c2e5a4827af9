"""A conjugate density along one ray from a point inside it: where it ends, and its values.

The density is log-concave, so it ends once: where it has faded, or at the edge of the domain.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.family import Family
from igeom.core.legendre import walls_of
from igeom.numerics.batching import select
from igeom.numerics.linalg import dot, matvec

FADED = 36.0  # in nats below the centre; a ray ends between that and three times as far
_MOST_PROBES = 300
_BULGE = 1e-2  # in nats: psi passes its chord by more than this only beside a pole
_MOST_POLES = 6
_CHORD, _STEEPER = 1e-10, 1e4  # a share of the ray, and how far the last slope may pass that on it


class Density(NamedTuple):
    """exp(weight (mean . theta - psi(theta))), measured from its value at `centre`."""

    weight: Any  # NumPy's numbers, or JAX's inside compiled code
    mean: Any
    centre: Any

    def log_at(self, family: Family, step: Array) -> Array:
        """-inf outside the domain."""
        rise = family.potential(self.centre + step) - family.potential(self.centre)
        value = self.weight * (dot(self.mean, step) - rise)
        return jnp.where(family.contains(self.centre + step) & jnp.isfinite(value), value, -jnp.inf)


class Ray(NamedTuple):
    length: Array  # in units of its direction
    log_density: Array  # at the nodes of `radial_rule`
    beyond: Array  # a bound on the density's integral past the end
    at_edge: Array  # it ended at the edge of the domain


@cache
def radial_rule(fineness: int) -> tuple[np.ndarray, np.ndarray]:
    """The tanh-sinh rule on (0, 1). Its even nodes, at twice the weight, are the coarser rule."""
    t = np.arange(-3 * fineness, 3 * fineness + 1) / fineness
    u = np.pi / 2 * np.sinh(t)
    return 1 / (1 + np.exp(-2 * u)), np.pi / 4 * np.cosh(t) / np.cosh(u) ** 2 / fineness


class _Probe(NamedTuple):
    r: Array
    value: Array
    slope: Array


def follow(family: Family, density: Density, direction: Array, fineness: int) -> Ray:
    def log_at(r: Array) -> Array:
        return density.log_at(family, r * direction)

    def probe(r: Array) -> _Probe:
        return _Probe(r, *jax.jvp(log_at, (r,), (jnp.ones(()),)))

    nodes, _ = radial_rule(fineness)
    # With no domain given, the formula may be finite again past a pole.
    has_branches = family.written_by_user and family.domain is None

    def search(limit: Array) -> tuple[_Probe, Array, Array]:
        last, outside = _end(probe, limit, _BULGE * density.weight if has_branches else jnp.inf)
        evaluate = lax.map if family.row_size() > 2**12 else lambda f, r: jax.vmap(f)(r)
        return last, outside, evaluate(log_at, last.r * nodes)

    def first_pole(found: tuple[_Probe, Array, Array]) -> Array:
        last, _, values = found
        share = (nodes[1:-1] - nodes[:-2]) / (nodes[2:] - nodes[:-2])
        sag = values[:-2] + share * (values[2:] - values[:-2]) - values[1:-1]
        bent = (sag > _BULGE * density.weight) & (nodes[2:] < 1 - 1e-9)
        return jnp.min(jnp.where(bent, last.r * nodes[2:], jnp.inf))

    def again(state: tuple[Array, Array, Any]) -> tuple[Array, Array, Any]:
        found = search(state[1])
        return state[0] + 1, first_pole(found) if has_branches else jnp.array(jnp.inf), found

    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(search, jnp.inf))
    _, pole, (last, outside, values) = lax.while_loop(
        lambda state: (state[0] == 0) | ((state[1] < jnp.inf) & (state[0] < _MOST_POLES)),
        again,
        (jnp.array(0), jnp.array(jnp.inf, float), nothing),
    )
    # Log-concavity bounds the rest, whether the ray has faded or the formula has overflowed.
    # The slope may overflow before the value does, so a chord keeps it in check.
    inner = np.searchsorted(nodes, 1 - _CHORD) - 1
    chord = (values[inner] - last.value) / (last.r * (1 - nodes[inner]))
    fall = jnp.where((-last.slope > chord) & (-last.slope < _STEEPER * chord), -last.slope, chord)
    room = jnp.where(fall > 0, 1 / fall, jnp.inf)
    room = jnp.minimum(room, _to_wall(family, density.centre, direction, outside) - last.r)
    beyond = jnp.where(pole < jnp.inf, jnp.inf, jnp.exp(last.value) * jnp.maximum(room, 0))
    return Ray(last.r, values, beyond, last.value > -FADED)


def _end(
    probe: Callable[[Array], _Probe], limit: Array, slack: Array | float
) -> tuple[_Probe, Array]:
    """The last point inside, by doubling and then halving; and an r that is past it."""

    def step(state: tuple[_Probe, Array, Array]) -> tuple[_Probe, Array, Array]:
        last, outside, count = state
        further = jnp.minimum(jnp.maximum(2 * last.r, 1), (last.r + outside) / 2)
        new = probe(jnp.where(count == 0, 0, further))
        gap, rise = new.r - last.r, new.value - last.value
        concave = ~((rise > last.slope * gap + slack) | (rise < new.slope * gap - slack))
        inside = (count == 0) | ((new.value > -3 * FADED) & concave)
        return select(inside, new, last), jnp.where(inside, outside, new.r), count + 1

    def is_open(state: tuple[_Probe, Array, Array]) -> Array:
        last, outside, count = state
        return (last.value > -FADED) & (last.r < outside * (1 - 1e-15)) & (count < _MOST_PROBES)

    return lax.while_loop(is_open, step, (_Probe(*jnp.zeros(3)), limit, jnp.array(0)))[:2]


def _to_wall(family: Family, centre: Array, direction: Array, outside: Array) -> Array:
    """An r past which the domain surely has no point."""
    r = jnp.where(family.contains(centre + outside * direction), jnp.inf, outside)
    if (walls := walls_of(family)) is None:
        return r
    speeds = matvec(walls.normals, direction)
    return jnp.minimum(r, jnp.min(jnp.where(speeds > 0, walls.slack(centre) / speeds, jnp.inf)))
