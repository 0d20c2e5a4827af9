"""An eager batch on a CPU: a loop on the host, over blocks whose shape is fixed.

So a new length of batch compiles nothing, progress can be shown, and Ctrl-C is heard.
"""

import math
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.compiling import run_compiled, signature
from igeom.core.errors import DomainError
from igeom.core.progress import progress
from igeom.numerics.batching import rows_at_once, store

MAX_RESULT = 2 * 10**9  # numbers on one device
_FEW = 4  # rows that go one by one, through the code of a single call
_NARROW, _MOST_NARROW = (32, 128), 3  # a short batch takes up to three chunks of such a width
_BLOCK = 2**15  # the numbers that a block takes or gives, if it has more than one chunk
_PAUSE = 0.25  # the seconds after which a block should be back


class Work(NamedTuple):
    """`job(arguments)` treats one row. The arguments are a dict, by their positions."""

    job: Callable[[dict[int, Any]], Any]
    row_size: int | Callable[[Any], int]
    chunk_size: int

    def size_of(self, arguments: dict[int, Any]) -> int:
        return self.row_size(arguments[0]) if callable(self.row_size) else self.row_size


def on_one_row(job: Callable[[dict[int, Any]], Any], arguments: dict[int, Any]) -> Any:
    """Traced once, for single calls and for chunks of every width."""
    return run_compiled(_apply, job, arguments)


def _apply(job: Callable[[dict[int, Any]], Any], arguments: dict[int, Any]) -> Any:
    return job(arguments)


def in_host_memory(tree: Any) -> bool:
    """False on an accelerator, and for arrays that were placed on a device of their own."""
    return jax.default_backend() == "cpu" and not any(
        isinstance(leaf, Array) and leaf.committed for leaf in jax.tree.leaves(tree)
    )


def check_result_size(numbers: int) -> None:
    if numbers > MAX_RESULT:
        raise DomainError(f"A result is limited to {MAX_RESULT:.0e} numbers. Work in parts.")


def through_blocks(
    work: Work, shared: dict[int, Any], own: dict[int, Any], shape: tuple[int, ...]
) -> Any:
    """The job on each row of `own`, whose NumPy arrays begin with the axes `shape`."""
    count = math.prod(shape)
    first = jax.tree.map(lambda a: a[(0,) * len(shape)], own)
    plan = _plan(work, *signature(shared | first), own=tuple(own))
    check_result_size(count * _entries(plan.result))
    rows = jax.tree.map(lambda a: a.reshape(count, *a.shape[len(shape) :]), own)

    if count <= _FEW or work.chunk_size == 1:
        parts = _row_by_row(work, shared, rows, count)
    else:
        parts = _block_by_block(work, shared, rows, count, *plan.block_for(count))
    shapes, structure = jax.tree.flatten(plan.result)
    results = [np.empty((count, *each.shape), each.dtype) for each in shapes]
    with progress("Working", count, after=2) as report:
        for begin, end, part in parts:
            for result, found in zip(results, part, strict=True):
                result[begin:end] = found
            report(end)
    results = [a.reshape(shape + a.shape[1:]) for a in results]
    return jax.tree.unflatten(structure, jax.device_put(results))


class _Plan(NamedTuple):
    result: Any  # the shapes of one row's
    width: int  # the rows in a full chunk
    rows: int  # in a block

    def block_for(self, count: int) -> tuple[int, int]:
        """The rows in a chunk, and the chunks in a block."""
        for width in _NARROW:
            if count <= _MOST_NARROW * width and 2 * width <= self.width:
                return width, _MOST_NARROW
        return self.width, max(1, self.rows // self.width)


@lru_cache(256)
def _plan(work: Work, structure: Any, types: tuple[Any, ...], own: tuple[int, ...]) -> _Plan:
    shapes = [jax.ShapeDtypeStruct(t.shape, t.dtype, weak_type=t.weak_type) for t in types]
    arguments = structure.unflatten(shapes)
    result = jax.eval_shape(partial(on_one_row, work.job), arguments)
    row_size = jax.eval_shape(lambda a: jnp.empty(work.size_of(a), bool), arguments).size
    entries = max(_entries([arguments[i] for i in own]), _entries(result))
    width = rows_at_once(max(row_size, entries), work.chunk_size)
    return _Plan(result, width, _BLOCK // entries)


def _entries(tree: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


Parts = Iterator[tuple[int, int, list[np.ndarray]]]  # where rows begin and end, and their results


def _row_by_row(work: Work, shared: dict[int, Any], rows: dict[int, Any], count: int) -> Parts:
    for i in range(count):
        found = on_one_row(work.job, shared | jax.tree.map(lambda a, i=i: a[i], rows))
        yield i, i + 1, _waited_for(found)


def _block_by_block(
    work: Work, shared: dict[int, Any], rows: dict[int, Any], count: int, width: int, room: int
) -> Parts:
    """Blocks have `room` for so many chunks. How many are used does not change any result."""

    def block_of(array: np.ndarray, begin: int, end: int) -> np.ndarray:
        block = np.empty((room * width, *array.shape[1:]), array.dtype)
        block[: end - begin] = array[begin:end]
        block[end - begin : end - begin + width] = array[end - 1]  # to fill the last chunk
        return block.reshape(room, width, *array.shape[1:])

    begin, chunks, is_long = 0, _MOST_NARROW, count > _MOST_NARROW * _NARROW[-1]
    while begin < count:
        end = min(begin + min(chunks, room) * width, count)
        block, used = jax.tree.map(partial(block_of, begin=begin, end=end), rows), end - begin
        started = time.perf_counter()
        arguments = work.job, shared, block, -(-used // width)
        found = _waited_for(run_compiled(_on_block, *arguments, long_batch=is_long))
        chunks = math.ceil(used / width * _PAUSE / (time.perf_counter() - started))
        yield begin, end, [a.reshape(room * width, *a.shape[2:])[:used] for a in found]
        begin = end


def _on_block(job: Any, shared: dict[int, Any], block: dict[int, Any], chunks: Array) -> Any:
    room, width = jax.tree.leaves(block)[0].shape[:2]

    def on_row(row: dict[int, Any]) -> Any:
        return on_one_row(job, shared | row)

    def fill(i: Array, results: Any) -> Any:
        chunk = jax.tree.map(lambda a: a[i], block)
        found = jax.vmap(on_row)(chunk) if width > 1 else lax.map(on_row, chunk)
        return jax.tree.map(lambda result, new: store(result, i, new), results, found)

    one = jax.eval_shape(on_row, jax.tree.map(lambda a: a[0, 0], block))
    empty = jax.tree.map(lambda a: jnp.zeros((room, width, *a.shape), a.dtype), one)
    return lax.fori_loop(0, chunks, fill, empty)


def _waited_for(found: Any) -> list[np.ndarray]:
    return [np.asarray(leaf.block_until_ready()) for leaf in jax.tree.leaves(found)]
