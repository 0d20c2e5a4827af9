"""Positive definite systems that are known only by their products."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.sparse.linalg import cg
from jax.typing import ArrayLike

from igeom.numerics.linalg import TINY, dot, irregular, matvec

_SHORT = 256  # the longest diagonal that is read in full
_MOST_STEPS, _ROUGH_STEPS = 20_000, 2000
_ROUNDS, _PROBES, _COLOURS = 2, 3, 11
_MOST_MISS = 1e-5  # of a solution, against its scaled target


class Operator(NamedTuple):
    """A positive definite matrix known only by its products, solved by conjugate gradients."""

    times: Callable[[Array], Array]
    scale: Array  # the square root of the diagonal, or an estimate of it

    def solve(self, vector: Array, tolerance: float = 1e-12) -> Array:
        """M^-1 vector, or NaN if the iteration cannot find it."""
        iterate = partial(self._iterate, tolerance)
        return lax.custom_linear_solve(self.times, vector, iterate, symmetric=True)

    def respond(self, error: Array, rounding: Array) -> tuple[Array, Array, Array]:
        """As for a Factor, but the rounding and the inflation are typical ones, not the worst."""
        signs = irregular(len(error))
        sources = jnp.stack([error, rounding * signs, self.scale * signs])
        images = lax.map(partial(self.solve, tolerance=1e-7), sources)
        squares = jnp.abs(matvec(images, sources))
        return images[:2], jnp.sqrt(squares[:2]), squares[2] / len(error)

    def drift(self, other_times: Callable[[Array], Array]) -> Array:
        """The relative change from M to another operator, by power iteration."""

        def amplify(source: Array, _: None) -> tuple[Array, Array]:
            image = self.solve(source, tolerance=1e-7)
            size = jnp.sqrt(jnp.abs(dot(image, source)))
            unit = image / jnp.where(size > 0, size, 1)
            return other_times(unit) - self.times(unit), size

        return lax.scan(amplify, self.scale * irregular(len(self.scale)), length=3)[1][-1]

    def roughly(self, vector: Array, tolerance: ArrayLike) -> Array:
        """Towards M^-1 vector. Wherever conjugate gradients stop, that is a way downhill."""
        found = self._conjugate_gradients(self.times, vector, tolerance, _ROUGH_STEPS)[0]
        return jnp.where(dot(found, vector) > 0, found, vector / self.scale**2)

    def _iterate(self, tolerance: float, times: Callable[[Array], Array], vector: Array) -> Array:
        found, miss = self._conjugate_gradients(times, vector, tolerance, _MOST_STEPS)
        return jnp.where((miss <= _MOST_MISS) & (dot(found, vector) >= 0), found, jnp.nan)

    def _conjugate_gradients(
        self, times: Callable[[Array], Array], vector: Array, tolerance: ArrayLike, most: int
    ) -> tuple[Array, Array]:
        """The solution, and its relative miss."""

        def scaled(z: Array) -> Array:
            return times(z / self.scale) / self.scale

        size = jnp.max(jnp.abs(vector / self.scale))
        size = jnp.where(size > 0, size, 1)
        target = vector / self.scale / size
        found = cg(scaled, target, tol=tolerance, maxiter=min(20 + 10 * len(vector), most))[0]
        miss = jnp.linalg.norm(target - scaled(found)) / jnp.maximum(jnp.linalg.norm(target), 1)
        return found * size / self.scale, miss


def operator(times: Callable[[Array], Array], size: int) -> Operator:
    """The operator with these products. A short diagonal is read, an entry at a time."""
    if size <= _SHORT:
        diagonal = lax.map(lambda i: times(jnp.zeros(size).at[i].set(1.0))[i], jnp.arange(size))
    else:
        diagonal = _probed(times, _equilibrated(times, size))
    return Operator(times, lax.stop_gradient(jnp.sqrt(jnp.maximum(jnp.abs(diagonal), TINY))))


def _probed(times: Callable[[Array], Array], rough: Array) -> Array:
    """The diagonal, from probes of every _COLOURS-th entry. On a chain or a grid that is exact.

    If strong couplings have plainly spoiled it, it stays near the `rough` one.
    """
    scale, colours = jnp.sqrt(rough), jnp.arange(len(rough)) % _COLOURS
    signs = np.random.default_rng(1).choice([-1.0, 1.0], len(rough))

    def add(colour: Array, ratios: Array) -> Array:
        probe = jnp.where(colours == colour, signs, 0)
        return ratios + probe * times(probe / scale) / scale

    ratios = lax.fori_loop(0, _COLOURS, add, jnp.zeros_like(rough))
    return rough * jnp.where(ratios.min() > 0, ratios, jnp.clip(jnp.abs(ratios), 0.5, 2))


def _equilibrated(times: Callable[[Array], Array], size: int) -> Array:
    """A stand-in for the diagonal: scaled by it, each row has about unit length.

    This is Ruiz's iteration, with the lengths estimated from random products.
    """
    random = np.random.default_rng(0)
    shape = _ROUNDS, _PROBES, size
    probes = random.choice([-1.0, 1.0], shape) * random.uniform(0.5, 1.5, shape)

    def improve(diagonal: Array, probes: Array) -> tuple[Array, None]:
        scale = jnp.sqrt(diagonal)
        images = lax.map(lambda z: times(z / scale) / scale, probes)
        lengths = jnp.abs(images).sum(axis=0) / jnp.abs(probes).sum(axis=0)
        return jnp.maximum(diagonal * lengths, TINY), None

    return lax.scan(improve, jnp.ones(size), probes)[0]
