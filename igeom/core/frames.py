"""The affine change between the statistics that a family shows and those it computes with."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from igeom.core.errors import Status, first_failure, require
from igeom.core.points import Lagrange, Mean, Point, working_kind
from igeom.numerics.linalg import EPS, matvec


class Frame(NamedTuple):
    """shown = matrix @ working + offset. A vector stands for a diagonal matrix, None for 1.

    Statistics that are nearly proportional, or far from zero, lose digits in every formula.
    A family that knows better ones computes in those, and only its results are mapped back.
    With redundant statistics there are fewer working ones, and `inverse` is a left inverse.
    """

    matrix: Array | None = None
    inverse: Array | None = None
    offset: ArrayLike = 0.0
    relations: Array | None = None  # a mean needs |relations @ (shown - offset)| <= 1

    def to_working(self, point: Point) -> Array:
        """The working mean of a Mean point; the working natural parameters of any other."""
        kind = type(point)
        return self.tangent_to_working(
            kind, point.value - self.offset if kind is Mean else point.value
        )

    def tangent_to_working(self, kind: type[Point], vector: Array) -> Array:
        if self.matrix is not None and self.inverse is not None:
            vector = _apply(self.inverse if kind is Mean else self.matrix.T, vector)
        return -vector if kind is Lagrange else vector

    def to_shown(self, kind: type[Point], working: Array) -> Point:
        shown = self.tangent_to_shown(kind, working)
        return kind(shown + self.offset if kind is Mean else shown)

    def tangent_to_shown(self, kind: type[Point], vector: Array) -> Array:
        if self.matrix is not None and self.inverse is not None:
            vector = _apply(self.matrix if kind is Mean else self.inverse.T, vector)
        return -vector if kind is Lagrange else vector

    def moment_to_shown(self, tensor: Array) -> Array:
        """A tensor whose axes follow the statistics, as a covariance's do."""
        return tensor if self.matrix is None else _on_every_axis(self.matrix, tensor)

    def precision_to_shown(self, tensor: Array) -> Array:
        """A tensor whose axes follow the natural parameters, as an inverse covariance's do."""
        return tensor if self.inverse is None else _on_every_axis(self.inverse.T, tensor)

    def violations(self, mean: Array) -> Array:
        """For each relation among the statistics, how far `mean` breaks it; 0 if it does not."""
        if self.relations is None:
            return jnp.zeros(0)
        broken = matvec(self.relations, mean - self.offset)
        rounding = 8 * EPS * matvec(jnp.abs(self.relations), jnp.abs(mean))
        return jnp.where(jnp.abs(broken) <= 1 + rounding, 0, broken)

    @property
    def is_diagonal(self) -> bool:
        return self.relations is None and (self.matrix is None or self.matrix.ndim == 1)

    def diagonal(self, dim: int) -> list[Array]:
        """The first three fields of a diagonal frame, as vectors."""
        return [jnp.broadcast_to(1.0 if v is None else v, (dim,)) for v in self[:3]]

    def dense(self, dim: int) -> tuple[Array, Array, Array, Array]:
        """The four fields as full arrays, for `dim` shown statistics."""
        matrix, inverse = (
            jnp.eye(dim) if m is None else jnp.diag(m) if m.ndim == 1 else m for m in self[:2]
        )
        relations = jnp.zeros((0, dim)) if self.relations is None else self.relations
        return matrix, inverse, jnp.broadcast_to(self.offset, (dim,)), relations


def working_point(frame: Frame, p: Point) -> tuple[Point, Array]:
    """`p` in working coordinates, and a Status."""
    finite = require(jnp.all(jnp.isfinite(p.value)), Status.NOT_FINITE)
    related = jnp.all(frame.violations(p.value) == 0) if isinstance(p, Mean) else True
    working = working_kind(type(p))(frame.to_working(p))
    return working, first_failure(finite, require(related, Status.UNREACHABLE))


def _apply(matrix: Array, vector: Array) -> Array:
    return matrix * vector if matrix.ndim == 1 else matvec(matrix, vector)


def _on_every_axis(matrix: Array, tensor: Array) -> Array:
    for _ in range(tensor.ndim):
        tensor = jnp.moveaxis(tensor, 0, -1)
        tensor = tensor * matrix if matrix.ndim == 1 else tensor @ matrix.T
    return tensor
