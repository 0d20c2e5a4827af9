"""Positive definite systems that are known only by their products."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax, vmap

from igeom.numerics.linalg import TINY, dot, irregular, matvec

_SHORT = 256  # the longest diagonal that is read in full
_MOST_STEPS = 2000
_MOST_MISS = 1e-5  # of a solution, against the largest entry of its scaled target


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
        images = vmap(partial(self.solve, tolerance=1e-7))(sources)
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

    def _iterate(self, tolerance: float, times: Callable[[Array], Array], vector: Array) -> Array:
        import lineax

        def scaled(z: Array) -> Array:
            return times(z / self.scale) / self.scale

        size = jnp.max(jnp.abs(vector / self.scale))
        size = jnp.where(size > 0, size, 1)
        target = vector / self.scale / size
        shape = jax.ShapeDtypeStruct(vector.shape, vector.dtype)
        matrix = lineax.FunctionLinearOperator(scaled, shape, lineax.positive_semidefinite_tag)
        steps = min(20 + 10 * len(vector), _MOST_STEPS)
        solver = lineax.CG(tolerance, tolerance, stabilise_every=None, max_steps=steps)
        found = lineax.linear_solve(matrix, target, solver, throw=False).value
        miss = target - scaled(found)
        sound = (dot(miss, miss) <= _MOST_MISS**2) & (dot(found, target) >= 0)
        return jnp.where(sound, found * size / self.scale, jnp.nan)


def operator(times: Callable[[Array], Array], size: int) -> Operator:
    """The operator with these products. A short diagonal is read, an entry at a time."""
    if size <= _SHORT:
        diagonal = lax.map(lambda i: times(jnp.zeros(size).at[i].set(1.0))[i], jnp.arange(size))
    else:
        probe = jnp.asarray(irregular(size))
        diagonal = jnp.full(size, dot(probe, times(probe)) / dot(probe, probe))
    return Operator(times, lax.stop_gradient(jnp.sqrt(jnp.maximum(jnp.abs(diagonal), TINY))))
