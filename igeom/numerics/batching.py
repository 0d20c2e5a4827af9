"""Mapping a function over rows, a cache-sized chunk at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec


def map_rows(
    function: Callable[..., Any],
    rows: Any,
    shape: tuple[int, ...],
    row_size: int,
    chunk_size: int = 2**30,
) -> Any:
    """Apply `function(*row)` over the leading axes `shape` that all leaves of `rows` share.

    `row_size` is the length of the largest array that one row needs. It sets the chunk, so that
    working memory does not grow with the batch. A chunk has at most `chunk_size` rows.
    """
    if not shape:
        return function(*rows)
    count = math.prod(shape)
    chunks = -(-count // rows_at_once(row_size, chunk_size))
    flat = jax.tree.map(lambda leaf: leaf.reshape(count, *leaf.shape[len(shape) :]), rows)
    if chunks <= 1:
        results = jax.vmap(function)(*flat)
    elif chunks == count:
        results = lax.map(lambda row: function(*row), flat)
    else:
        # Equal chunks, padded with copies of the last row, are compiled once. Each takes
        # rows from all along the batch, so a sharded one keeps every device busy.
        length = -(-count // chunks)

        def split(leaf: Array) -> Array:
            padding = jnp.repeat(leaf[-1:], chunks * length - count, axis=0)
            padded = jnp.concatenate([leaf, padding])
            return padded.reshape(length, chunks, *leaf.shape[1:]).swapaxes(0, 1)

        results = lax.map(lambda chunk: jax.vmap(function)(*chunk), jax.tree.map(split, flat))
        results = jax.tree.map(
            lambda r: r.swapaxes(0, 1).reshape(chunks * length, *r.shape[2:])[:count], results
        )
    return jax.tree.map(lambda result: result.reshape(shape + result.shape[1:]), results)


def rows_at_once(row_size: int, chunk_size: int) -> int:
    # On a CPU, longer chunks of small rows are split among threads at a loss.
    budget = min(2**15, 500 * row_size) if jax.default_backend() == "cpu" else 2**24
    return max(1, min(chunk_size, budget // row_size))


class Spread(NamedTuple):
    """How the first axis of a batch lies over devices."""

    mesh: Any
    axes: Any

    @property
    def devices(self) -> int:
        axes = self.axes if isinstance(self.axes, tuple) else (self.axes,)
        return math.prod(self.mesh.shape[axis] for axis in axes)

    def split(self, tree: Any) -> Any:
        """With the first axis of each array laid over the devices in this way."""
        return self._placed(tree, PartitionSpec(self.axes))

    def whole(self, tree: Any) -> Any:
        """With all of each array on every device."""
        return self._placed(tree, PartitionSpec())

    def _placed(self, tree: Any, spec: PartitionSpec) -> Any:
        traced = isinstance(self.mesh, AbstractMesh) and self.mesh.explicit_axes
        return (jax.sharding.reshard if traced else jax.device_put)(
            tree, NamedSharding(self.mesh, spec)
        )


def spread_of(tree: Any, axes_per_row: int) -> Spread | None:
    """That of the first array in `tree` whose first batch axis is known to be sharded."""
    for leaf in jax.tree.leaves(tree):
        placed = jax.typeof(leaf) if isinstance(leaf, jax.core.Tracer) else leaf
        sharding = getattr(placed, "sharding", None)
        if (
            isinstance(sharding, NamedSharding)
            and leaf.ndim > axes_per_row
            and any(sharding.spec[:1])
        ):
            return Spread(sharding.mesh, sharding.spec[0])
    return None


def on_each_device(job: Callable[..., Any], spread: Spread | None, shared: Any, rows: Any) -> Any:
    """job(shared, rows), with each device taking its own rows and waiting for no other."""
    if spread is None:
        return job(shared, rows)
    whole, split = PartitionSpec(), PartitionSpec(spread.axes)
    if spread.mesh.explicit_axes:
        rows = jax.sharding.reshard(rows, NamedSharding(spread.mesh, split))
    mapped = jax.shard_map(
        job, mesh=spread.mesh, in_specs=(whole, split), out_specs=split, check_vma=False
    )
    return mapped(shared, rows)


def largest_array(function: Callable[..., Any], *arguments: Any) -> int:
    """The number of entries in the largest array that `function` computes."""

    def largest_in(jaxpr: Jaxpr) -> int:
        sizes = [1]
        for equation in jaxpr.eqns:
            sizes += [getattr(result.aval, "size", 1) for result in equation.outvars]
            sizes += [largest_in(inner) for inner in jaxprs_in_params(equation.params)]
        return max(sizes)

    return largest_in(jax.make_jaxpr(function)(*arguments).jaxpr)


@custom_vmap
def in_any_row(flag: Array) -> Array:
    """`flag`, or under vmap whether any row has it. A loop on this runs all rows in step."""
    return jnp.any(flag)


@in_any_row.def_vmap
def _in_any_row_of_batch(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return in_any_row(flags), False


def select(condition: Array, chosen: Any, otherwise: Any) -> Any:
    """`jnp.where` on every leaf."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def store(array: Array, index: Array, entry: Array) -> Array:
    """array[index] = entry, in the form that a compiled loop does in place."""
    return lax.dynamic_update_index_in_dim(array, lax.optimization_barrier(entry), index, 0)
