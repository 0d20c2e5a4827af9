"""The affine change between the statistics that a family shows and those it computes with."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from igeom.core.points import Lagrange, Mean, Point
from igeom.numerics.linalg import matvec


class Frame(NamedTuple):
    """shown = matrix @ working + offset. The default is no change.

    Statistics that are nearly proportional, or far from zero, lose digits in every formula.
    A family that knows better ones computes in those, and only its results are mapped back.
    """

    matrix: Array | None = None
    inverse: Array | None = None
    offset: ArrayLike = 0.0

    def to_working(self, point: Point) -> Array:
        """The working mean of a Mean point; the working natural parameters of any other."""
        kind = type(point)
        return self.tangent_to_working(
            kind, point.value - self.offset if kind is Mean else point.value
        )

    def tangent_to_working(self, kind: type[Point], vector: Array) -> Array:
        if self.matrix is not None and self.inverse is not None:
            vector = matvec(self.inverse if kind is Mean else self.matrix.T, vector)
        return -vector if kind is Lagrange else vector

    def to_shown(self, kind: type[Point], working: Array) -> Point:
        if self.matrix is not None and self.inverse is not None:
            working = matvec(self.matrix if kind is Mean else self.inverse.T, working)
        if kind is Mean:
            return Mean(working + self.offset)
        return kind(-working if kind is Lagrange else working)

    def moment_to_shown(self, tensor: Array) -> Array:
        """A tensor whose axes follow the statistics, as a covariance's do."""
        return tensor if self.matrix is None else _on_every_axis(self.matrix, tensor)

    def precision_to_shown(self, tensor: Array) -> Array:
        """A tensor whose axes follow the natural parameters, as an inverse covariance's do."""
        return tensor if self.inverse is None else _on_every_axis(self.inverse.T, tensor)


def _on_every_axis(matrix: Array, tensor: Array) -> Array:
    for _ in range(tensor.ndim):
        tensor = jnp.tensordot(tensor, matrix, axes=(0, 1))
    return tensor
