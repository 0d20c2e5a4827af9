"""Positive definite systems, solved so that the scale of each unknown does not matter."""

from functools import partial, reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, custom_jvp, jit, lax, tree
from jax.scipy.linalg import solve_triangular

EPS = float(np.finfo(np.float64).eps)
TINY = float(np.finfo(np.float64).tiny)

MAX_INFLATION = 1e10  # beyond this, an inverse keeps fewer than six digits
_UNROLLED = 4  # sizes for which straight-line code is the fastest on batches
_ELIMINATED = 24  # sizes for which our own elimination is faster than LAPACK on batches


def matvec(matrix: Array, vector: Array) -> Array:
    """`matrix @ vector`, in a form that XLA fuses; its batched `dot` is slow on small matrices."""
    return _total(matrix * vector, axis=-1)


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` for two matrices, fused likewise when they are small."""
    return a @ b if a.shape[1] > _ELIMINATED else _total(a[:, :, None] * b, axis=1)


@partial(jit, static_argnames="axis")
def _total(terms: Array, axis: int) -> Array:
    """XLA hands a batch of sums to a library, which is slow when each has only a few terms."""
    if not 0 < terms.shape[axis] <= _UNROLLED:
        return jnp.sum(terms, axis=axis)
    return reduce(jnp.add, jnp.unstack(terms, axis=axis))


def dot(a: Array, b: Array | np.ndarray) -> Array:
    return jnp.sum(a * b)


def on_every_axis(matrix: Array, tensor: Array) -> Array:
    for _ in range(tensor.ndim):
        tensor = jnp.tensordot(tensor, matrix, axes=(0, 1))
    return tensor


@jit
def once(values: Any) -> Any:
    """`values`, computed once. XLA would copy their whole formula into each of their uses.

    It never copies a division. The barrier hides that this one is by 1, and the divisor depends on
    each entry, or the division would be turned into a product.
    """
    one = lax.optimization_barrier(jnp.ones(()))

    def kept(value: Array) -> Array:
        if value.dtype == bool:
            return kept(jnp.where(value, 1.0, 0.0)) > 0
        return value / jnp.where(value > 0, one, 1.0)

    return tree.map(kept, values)


def not_negative(value: Array) -> Array:
    """For a value that only rounding takes below 0. `maximum` would halve its derivatives at 0."""
    return value - lax.stop_gradient(jnp.minimum(value, 0))


@custom_jvp
def root(square: Array) -> Array:
    """The root of a squared length. At 0 its slope is 0, and its second derivative is NaN."""
    return jnp.sqrt(square)


@root.defjvp
def _root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    length = jnp.sqrt(*primals)
    return length, jnp.where(length == 0, length, 0.5 / length) * tangents[0]


def norm(vector: Array) -> Array:
    return root(jnp.sum(vector * vector))


def irregular(size: int) -> np.ndarray:
    """A fixed vector with entries of order one that lines up with no symmetry of a problem."""
    wave = np.cos(1.0 + 2.399963 * np.arange(size) ** 2)
    return wave + 0.5 * np.sign(wave)


class Factor(NamedTuple):
    """A symmetric matrix M, factored as M^-1 = W^T W.

    Where M is singular or indefinite, W belongs to a positive definite matrix nearby, so that
    `solve` still gives a direction of descent; `inflation` and `definite` tell such cases.
    """

    matrix: Array
    whitener: Array
    scale: Array  # the square root of M's diagonal
    pivots: Array  # of M scaled to a unit diagonal
    lower: Array | None = None  # M = lower lower^T, if that was found without forming M

    def solve(self, vector: Array) -> Array:
        return matvec(self.whitener.T, matvec(self.whitener, vector))

    def inverse(self) -> Array:
        return matmul(self.whitener.T, self.whitener)

    def respond(self, error: Array, rounding: Array) -> tuple[Array, Array, Array]:
        """M^-1 of `error` and of a worst `rounding`; their lengths in M's norm; the inflation."""
        if self.lower is None:
            worst = matvec(jnp.abs(self.whitener), rounding) * irregular(len(error))
        else:  # nothing is lost but the last half unit of each entry, and those are independent
            each = self.whitener * rounding / 2
            worst = jnp.sqrt(matvec(each, each)) * np.sign(irregular(len(error)))
        white = jnp.stack([matvec(self.whitener, error), worst])
        return matmul(white, self.whitener), jnp.sqrt(matvec(white, white)), self.magnification

    def along(self, vector: Array) -> Array:
        """vector . M vector."""
        return (Matrix(self.matrix) if self.lower is None else Root(self.lower)).along(vector)

    def drift(self, other: "Factor") -> Array:
        """The relative change from M to `other`."""
        if other.lower is None:
            change = matmul(matmul(self.whitener, other.matrix - self.matrix), self.whitener.T)
        else:
            white = matmul(self.whitener, other.lower)
            change = matmul(white, white.T) - jnp.eye(len(white))
        return jnp.sqrt(dot(change, change))

    @property
    def definite(self) -> Array:
        return jnp.all(self.pivots > 0)

    @property
    def indefinite(self) -> Array:
        """True when M has a negative direction that rounding cannot explain."""
        usable = jnp.cumprod(jnp.concatenate([jnp.ones(1), self.pivots[:-1] > 1e-8])) > 0
        return jnp.any(usable & (self.pivots < -1e-4))

    @property
    def inflation(self) -> Array:
        """max M_ii (M^-1)_ii: the factor by which inverting M magnifies its rounding."""
        largest = jnp.max(jnp.sum((self.whitener * self.scale) ** 2, axis=0))
        return jnp.where(self.definite, largest, jnp.inf)

    @property
    def magnification(self) -> Array:
        """The factor by which rounding is magnified in the whitener, and so in the inverse."""
        return self.inflation if self.lower is None else jnp.sqrt(self.inflation)


class Matrix(NamedTuple):
    """A Hessian, given by its entries."""

    entries: Array

    def along(self, vector: Array) -> Array:
        return dot(vector, matvec(self.entries, vector))

    def plus(self, columns: Array) -> "Matrix":
        """With columns @ columns.T added."""
        return Matrix(self.entries + matmul(columns, columns.T))

    def factor(self) -> Factor:
        return factor(self.entries)


class Root(NamedTuple):
    """The Hessian columns @ columns.T. Kept so, it loses half as many digits when inverted."""

    columns: Array

    def along(self, vector: Array) -> Array:
        return jnp.sum(matvec(self.columns.T, vector) ** 2)

    def plus(self, columns: Array) -> "Root":
        return Root(jnp.concatenate([self.columns, columns], axis=1))

    def factor(self) -> Factor:
        scale = jnp.sqrt(jnp.maximum(matvec(self.columns, self.columns), TINY))
        unit = triangular_root(self.columns / scale[:, None], jnp.ones(()))
        identity, diagonal = jnp.eye(len(unit)), jnp.diagonal(unit)
        unit = jnp.where(identity > 0, jnp.maximum(diagonal, EPS), unit)
        whitener = solve_triangular(unit, identity, lower=True) / scale
        matrix = matmul(self.columns, self.columns.T)
        return Factor(matrix, whitener, scale, diagonal**2, unit * scale[:, None])


def triangular_root(rows: Array, weights: Array) -> Array:
    """The lower triangular L with L L^T = (weights * rows) @ rows.T, by modified Gram-Schmidt."""
    index = jnp.arange(len(rows))

    def project_out(rest: Array, k: Array) -> tuple[Array, Array]:
        products = matvec(rest, weights * rest[k])
        square = jnp.where(products[k] > TINY, products[k], jnp.inf)  # a row of zeros stays one
        multiples = jnp.where(index > k, products, 0) / square
        return rest - multiples[:, None] * rest[k], products / jnp.sqrt(square)

    return jnp.tril(lax.scan(project_out, rows, index)[1].T)


def factor(matrix: Array) -> Factor:
    """Cholesky's factorisation of `matrix`, after scaling it to a unit diagonal."""
    scale = jnp.sqrt(jnp.maximum(jnp.abs(jnp.diagonal(matrix)), TINY))
    unit = jnp.clip(matrix / scale / scale[:, None], -2, 2)  # only an indefinite one passes 1
    whitener, pivots = _eliminate(unit) if len(unit) <= _ELIMINATED else _cholesky(unit)
    return Factor(matrix, whitener / scale, scale, pivots)


def _eliminate(unit: Array) -> tuple[Array, Array]:
    size = len(unit)
    rows = jnp.arange(size)

    def clear_column(table: Array, k: Array) -> tuple[Array, Array]:
        pivot = table[k, k]
        multiples = jnp.where(rows > k, table[:, k], 0) / _positive(pivot)
        return table - multiples[:, None] * table[k], pivot

    table = jnp.concatenate([unit, jnp.eye(size)], axis=1)
    table, pivots = lax.scan(clear_column, table, rows, unroll=size <= _UNROLLED)
    return table[:, size:] / jnp.sqrt(_positive(pivots))[:, None], pivots


def _positive(pivot: Array) -> Array:
    return jnp.maximum(jnp.abs(pivot), EPS)


def _cholesky(unit: Array) -> tuple[Array, Array]:
    identity = jnp.eye(len(unit))

    def fails(shift: Array) -> Array:
        lower = jnp.linalg.cholesky(lax.stop_gradient(unit) + shift * identity)
        return jnp.any(jnp.isnan(lower)) & (shift < 2 * len(unit))

    shift = lax.while_loop(fails, lambda shift: jnp.maximum(1e3 * shift, 1e-12), jnp.zeros(()))
    lower = jnp.linalg.cholesky(unit + shift * identity)
    # A matrix that needed a shift has an eigenvalue between -shift and -shift / 1000.
    pivots = jnp.where(shift > 0, -shift / 1e3, jnp.diagonal(lower) ** 2)
    return solve_triangular(lower, identity, lower=True), pivots
