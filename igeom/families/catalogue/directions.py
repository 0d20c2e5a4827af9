"""Families of directions."""

from functools import partial
from math import log, pi

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.parameters import REAL
from igeom.core.parts import Parameter
from igeom.families.catalogue import pathwise
from igeom.families.catalogue.entry import Entry, is_unit, size, supported
from igeom.numerics import sampling
from igeom.numerics.bessel import log_bessel

CONCENTRATION = Parameter(lambda kappa: (kappa >= 0) & (kappa < jnp.inf), "finite and not negative")


class Directions(Entry):
    """t is a unit vector, q the sphere's area, and theta = kappa times the mean direction."""

    draws_differentiate = True

    def potential(self, x: Array) -> Array:
        return len(x) / 2 * log(2 * pi) + log_bessel(len(x) / 2 - 1, jnp.sum(x * x))

    def near(self, x: Array) -> tuple[Family, Array]:
        # The variance along the mean is a difference of terms that are kappa times as large.
        precise = require(jnp.sum(x * x) <= 1e20, Status.IMPRECISE)
        return self, first_failure(super().near(x)[1], precise)

    def reaches(self, y: Array) -> Array:
        return jnp.sum(y * y) < 1

    def guess(self, y: Array) -> Array:
        square = jnp.sum(y * y)
        return y * (len(y) - square) / (1 - square)

    def unit_vectors(self, key: Array, x: Array, count: int) -> Array:
        (mean, kappa), m = _polar(x), len(x) - 1
        angle_key, across_key = jax.random.split(key)
        angle = _angles(angle_key, m, lax.stop_gradient(kappa), count)
        angle = pathwise.following(partial(pathwise.angle_velocity, m), angle, kappa)[:, None]
        across = jax.random.normal(across_key, (count, len(x)))
        across -= jnp.outer(across @ mean, mean)
        across /= jnp.linalg.norm(across, axis=1, keepdims=True)
        return jnp.cos(angle) * mean + jnp.sin(angle) * across


class VonMises(Directions):
    """An observation is an angle in radians, and t = (cos x, sin x)."""

    interior = (0, 0)
    everyday = {"mean": REAL, "kappa": CONCENTRATION}

    def statistics(self, observation: Array) -> Array:
        return jnp.array([jnp.cos(observation), jnp.sin(observation)])

    def log_base(self, observation: Array) -> Array:
        return jnp.zeros(())

    def from_everyday(self, mean: Array, kappa: Array) -> Array:
        return kappa * self.statistics(mean)

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        (cos, sin), kappa = _polar(theta)
        return {"mean": jnp.arctan2(sin, cos), "kappa": kappa}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        cos, sin = self.unit_vectors(key, x, count).T
        return jnp.arctan2(sin, cos)


class VonMisesFisher(Directions):
    """An observation is a unit vector of d numbers."""

    d: int = size(2, 5000)

    @property
    def start(self) -> Array:
        return jnp.zeros(self.d)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.d,)

    @property
    def everyday(self) -> dict[str, Parameter]:
        return {"mean": Parameter(is_unit, "a unit vector", (self.d,)), "kappa": CONCENTRATION}

    def statistics(self, observation: Array) -> Array:
        return _polar(observation)[0]

    def log_base(self, observation: Array) -> Array:
        return supported(is_unit(observation))

    def from_everyday(self, mean: Array, kappa: Array) -> Array:
        return kappa * self.statistics(mean)

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return dict(zip(("mean", "kappa"), _polar(theta), strict=True))

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return self.unit_vectors(key, x, count)


def _angles(key: Array, m: int, kappa: Array, count: int) -> Array:
    """Angles from the mean on the m-sphere: Wood's method, in terms of the gap 1 - cos(angle)."""
    b = m / (2 * kappa + jnp.hypot(2 * kappa, m))
    usual = 2 * b / (1 + b)

    def propose(key: Array) -> tuple[Array, Array]:
        beta_key, level_key = jax.random.split(key)
        z = jax.random.beta(beta_key, m / 2, m / 2, (count,))
        gap = 2 * b * z / (1 - z + b * z)
        ratio = (usual + gap - usual * gap) / (usual * (2 - usual))
        level = jnp.log(sampling.uniform(level_key, count))
        return gap, level <= kappa * (usual - gap) + m * jnp.log(ratio)

    gap = sampling.by_rejection(key, propose)
    return 2 * jnp.arctan2(jnp.sqrt(gap), jnp.sqrt(2 - gap))


def _polar(vector: Array) -> tuple[Array, Array]:
    """Direction and length. The zero vector gets the first axis, which is as good as any."""
    length = jnp.linalg.norm(vector)
    return jnp.where(length > 0, vector / length, jnp.arange(len(vector)) == 0), length
