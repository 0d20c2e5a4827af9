"""Sums over the rows of a large table, and the linear relations among its columns."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import qr, solve_triangular
from jax.scipy.sparse.linalg import cg
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from igeom.numerics.batching import spread_of
from igeom.numerics.linalg import irregular

WIDE = 1000  # with more columns than this, no matrix of their products is formed unless it must be
_SAMPLE = 1000  # rows for each column


def sample_stride(table: Array, shards: int) -> int:
    """Between the rows of a sample that is large enough to stand for the table, if it is tall."""
    stride = len(table) // max(_SAMPLE * table.shape[1], 20_000) | 1  # odd, for rows that alternate
    return stride if stride > 4 and shards == 1 else 1


def row_shards(table: Array) -> int:
    """The number of pieces in which the rows are spread over devices."""
    if isinstance(table, jax.core.Tracer):
        return 1
    return len(table) // table.sharding.shard_shape(table.shape)[0]


def with_automatic_axes(job: Callable[..., Any], table: Any, *others: Any) -> Any:
    """job(table, *others), with the compiler to place its sums even if a mesh's axes are explicit.

    The results return to that mesh. The first has the table's rows along its last axis.
    """
    arguments = table, *others
    spread, rows = spread_of(arguments, 0), spread_of(table, 0)
    if spread is None or not spread.mesh.explicit_axes:
        return job(*arguments)
    whole = NamedSharding(spread.mesh, PartitionSpec())

    def moved(array: Any, mesh: Mesh) -> Any:
        spec = getattr(array.sharding, "spec", PartitionSpec())
        return jax.device_put(array, NamedSharding(mesh, spec))

    if any(isinstance(array, jax.core.Tracer) for array in arguments):
        if jax.sharding.get_abstract_mesh().empty and not isinstance(table, jax.core.Tracer):
            return job(*arguments)  # nothing has tied the traced values to the mesh
        with jax.sharding.use_abstract_mesh(spread.mesh.abstract_mesh):
            results = jax.jit(jax.sharding.auto_axes(job, out_sharding=PartitionSpec()))(*arguments)
        place = jax.sharding.reshard
    else:
        automatic, place = Mesh(spread.mesh.devices, spread.mesh.axis_names), jax.device_put
        with jax.core.eval_context(), jax.set_mesh(automatic):
            results = job(*(moved(a, automatic) if isinstance(a, Array) else a for a in arguments))
    (first, *rest), tree = jax.tree.flatten(results)
    by_rows = whole.update(spec=PartitionSpec(*[None] * (first.ndim - 1), rows and rows.axes))
    return jax.tree.unflatten(
        tree, [place(first, by_rows), *(place(array, whole) for array in rest)]
    )


def fold_rows(
    add: Callable[[Any, Array, Array], Any], total: Any, table: Array, weights: Array, shards: int
) -> Any:
    """total = add(total, rows, their weights) over chunks, each taken evenly from every shard."""
    width, length = table.shape[1], len(table) // shards
    entries = 2**17 if jax.default_backend() == "cpu" else 2**26
    size = min(length, max(entries // width, 2 * width))
    table, weights = table.reshape(shards, length, width), weights.reshape(shards, length)

    def step(total: Any, begin: Array) -> tuple[Any, None]:
        at = jnp.minimum(begin, length - size)  # the last chunk overlaps the one before it
        rows, chosen = (lax.dynamic_slice_in_dim(a, at, size, axis=1) for a in (table, weights))
        chosen = jnp.where(at + jnp.arange(size) >= begin, chosen, 0)
        return add(total, rows.reshape(-1, width), chosen.ravel()), None

    return lax.scan(step, total, jnp.arange(0, length, size))[0]


def scatter_matrix(table: Array, weights: Array, centre: Array, shards: int) -> Array:
    """The sum of weight (row - centre) (row - centre)^T."""

    def add(total: Array, rows: Array, weights: Array) -> Array:
        return total + (weights[:, None] * (rows - centre)).T @ (rows - centre)

    return fold_rows(add, jnp.zeros((len(centre),) * 2), table, weights, shards)


@partial(jax.jit, static_argnums=2)
def column_ranges(table: Array, used: Array, shards: int) -> tuple[Array, Array]:
    """The least and the greatest entry of each column, among `used` rows. A NaN counts as inf."""

    def add(total: tuple[Array, Array], rows: Array, used: Array) -> tuple[Array, Array]:
        rows = jnp.where(jnp.isnan(rows), jnp.inf, rows)  # XLA's min and max may skip a NaN
        low = jnp.min(jnp.where(used[:, None] != 0, rows, jnp.inf), axis=0)
        high = jnp.max(jnp.where(used[:, None] != 0, rows, -jnp.inf), axis=0)
        return jnp.minimum(total[0], low), jnp.maximum(total[1], high)

    far = jnp.full(table.shape[1], jnp.inf, dtype=float)
    return fold_rows(add, (far, -far), table, used, shards)


@jax.jit
def clearly_independent(table: Array, used: Array) -> Array:
    """A quick test, which may miss independence but never claims it falsely."""
    width = table.shape[1]
    if width > WIDE:
        shares, probe = used / used.sum(), jnp.asarray(irregular(width))

        def covariance_times(vector: Array) -> Array:
            values = table @ vector
            return (shares * (values - shares @ values)) @ table

        found, _ = cg(covariance_times, probe, tol=1e-3, maxiter=100)
        return (jnp.abs(covariance_times(found) - probe).max() < 0.01) & (
            found @ probe < 1e6 * width
        )
    stride = max(1, len(table) // max(8192, 8 * width))
    rows, shares = table[::stride], used[::stride] / used[::stride].sum()
    spread = scatter_matrix(rows, shares, shares @ rows, 1)
    return jnp.linalg.eigvalsh(jnp.nan_to_num(spread))[0] > 1e-7


class Span(NamedTuple):
    """Columns that span a table, up to constants: table = table @ weights + constants."""

    kept: Array
    weights: Array
    constants: Array
    spread: Array  # each column's standard deviation
    whitener: Array  # table @ whitener has uncorrelated columns in the places of the kept ones
    unwhitener: Array
    collinear: Array  # whether the kept columns are nearly dependent


def span_of(table: Array, used: Array, noise: Array, errors: Array, shards: int) -> Span:
    """From a few rows of a tall table, if all the others obey the relations found among those."""
    stride = 7 * sample_stride(table, shards)
    if stride > 7 and not any(isinstance(a, jax.core.Tracer) for a in (table, used, errors)):
        span = _find_basis(table[::stride], used[::stride], noise, errors, 1)
        if not span.collinear and _obeys(table, used, noise, span, np.flatnonzero(~span.kept)):
            return span
    return _find_basis(table, used, noise, errors, shards)


@jax.jit
def _obeys(table: Array, used: Array, noise: Array, span: Span, dropped: Array) -> Array:
    relations = (jnp.eye(len(noise)) - span.weights)[:, dropped]
    gaps = jnp.abs(table @ relations - span.constants[dropped]) * used[:, None]
    return jnp.all(gaps <= 1e-13 * span.spread[dropped] + 8 * noise @ jnp.abs(relations))


@partial(jax.jit, static_argnums=4)
def _find_basis(table: Array, used: Array, noise: Array, errors: Array, shards: int) -> Span:
    """By QR with pivoting. `noise` is the rounding in each column's entries.

    Each column is taken with an independent error of this size added, which frees it of relations.
    """
    width, shares = table.shape[1], used / used.sum()
    means = shares @ table

    def add(triangle: Array, rows: Array, shares: Array) -> Array:
        weighted = jnp.sqrt(shares)[:, None] * jnp.insert(rows - means, 0, 1, axis=1)
        return jnp.linalg.qr(jnp.concatenate([triangle, weighted]), mode="r")

    triangle = fold_rows(add, jnp.diag(jnp.insert(errors, 0, 0)), table, shares, shards)[1:, 1:]
    spread = jnp.linalg.norm(triangle, axis=0)
    unit = jnp.where(spread > 0, spread, 1)
    # The slight taper breaks ties so that, of equal columns, the later ones are dropped.
    unit *= 1 + 1e-9 * jnp.arange(width)
    triangle, order = qr(triangle / unit, mode="r", pivoting=True)
    pivots = jnp.abs(jnp.diagonal(triangle))
    tolerance = 1e-13 + 32 * jnp.max(jnp.where(spread > 0, noise / unit, 0))
    kept = pivots > jnp.minimum(tolerance, 1e-6)

    triangle, both = triangle * unit[order], kept & kept[:, None]
    square = jnp.where(both, triangle, jnp.eye(width))
    whitener = jnp.where(both, solve_triangular(square, jnp.eye(width)), 0)
    weights = jnp.where(kept, jnp.eye(width), whitener @ triangle)
    back = jnp.argsort(order)
    weights, whitener, square = (m[back][:, back] for m in (weights, whitener, square * both))
    collinear = jnp.any(kept & (pivots < 1e-3))
    return Span(kept[back], weights, means - means @ weights, spread, whitener, square, collinear)
