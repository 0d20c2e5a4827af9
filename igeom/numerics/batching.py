"""Mapping a function over rows, a cache-sized chunk at a time."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.extend.core import Jaxpr, jaxprs_in_params


def map_rows(
    function: Callable[..., Any],
    rows: Any,
    shape: tuple[int, ...],
    row_size: int,
    most: int = 2**30,
) -> Any:
    """Apply `function(*row)` over the leading axes `shape` that all leaves of `rows` share.

    `row_size` is the length of the largest array that one row needs. It sets the chunk, so that
    working memory does not grow with the batch. A chunk has at `most` that many rows.
    """
    if not shape:
        return function(*rows)
    count = math.prod(shape)
    budget = 2**15 if jax.default_backend() == "cpu" else 2**24
    chunks = -(-count // max(1, min(most, budget // row_size)))
    flat = jax.tree.map(lambda leaf: leaf.reshape(count, *leaf.shape[len(shape) :]), rows)
    if chunks <= 1:
        results = jax.vmap(function)(*flat)
    else:
        # Equal chunks, padded with copies of the last row, are compiled once.
        length = -(-count // chunks)

        def split(leaf: Array) -> Array:
            padding = jnp.repeat(leaf[-1:], chunks * length - count, axis=0)
            return jnp.concatenate([leaf, padding]).reshape(chunks, length, *leaf.shape[1:])

        results = lax.map(lambda chunk: jax.vmap(function)(*chunk), jax.tree.map(split, flat))
        results = jax.tree.map(lambda r: r.reshape(-1, *r.shape[2:])[:count], results)
    return jax.tree.map(lambda result: result.reshape(shape + result.shape[1:]), results)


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


def store(array: Array, index: Array, entry: Array) -> Array:
    """array[index] = entry, in the form that a compiled loop does in place."""
    return lax.dynamic_update_index_in_dim(array, lax.optimization_barrier(entry), index, 0)
