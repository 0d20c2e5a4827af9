"""The one way to batch, compile and fail.

A function is written as a *kernel*, which treats one row and returns its result and a Status.
`over_rows` broadcasts, chunks, shards and compiles it, and makes a failed row NaN. `raise_for`
turns that row into an exception.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import common_shape, is_eager, require_float64
from igeom.core.blocks import Work, check_result_size, in_host_memory, on_one_row, through_blocks
from igeom.core.compiling import run_compiled
from igeom.core.errors import Status, first_failure, require
from igeom.numerics.batching import Spread, map_rows, on_each_device, spread_of

Kernel = Callable[..., tuple[Any, Array]]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """An argument of which each row has its own: an array, or a pytree of them.

    The last `ndim` axes of each array belong to one row, and the others broadcast. A pytree may
    have an `ndim` for each array. An argument that is not marked so is shared by all rows.
    """

    value: Any
    ndim: int | tuple[int, ...] = field(metadata={"static": True})

    def batch_shapes(self) -> list[tuple[int, ...]]:
        leaves = jax.tree.leaves(self.value)
        ndims = self.ndim if isinstance(self.ndim, tuple) else (self.ndim,) * len(leaves)
        return [np.shape(a)[: np.ndim(a) - ndim] for a, ndim in zip(leaves, ndims, strict=True)]

    def broadcast(self, shape: tuple[int, ...], xp: Any = jnp) -> Any:
        leaves, structure = jax.tree.flatten(self.value)
        pairs = zip(leaves, self.batch_shapes(), strict=True)
        whole = [xp.broadcast_to(leaf, shape + leaf.shape[len(batch) :]) for leaf, batch in pairs]
        return jax.tree.unflatten(structure, whole)


def rows_of(value: Any, batch_ndim: int) -> Rows:
    """For a pytree in which every array begins with this many batch axes."""
    return Rows(value, tuple(np.ndim(leaf) - batch_ndim for leaf in jax.tree.leaves(value)))


class WithReport(NamedTuple):
    """A kernel's result, and a report that stays readable when the row fails."""

    result: Any
    report: Any


class _Job(NamedTuple):
    kernel: Kernel
    options: tuple[Any, ...]

    def __call__(self, arguments: dict[int, Any]) -> tuple[Any, Array]:
        result, status = self.kernel(*map(arguments.get, sorted(arguments)), **dict(self.options))
        return refuse_unless(status, result)


def over_rows(
    kernel: Kernel,
    *arguments: Any,
    row_size: int | Callable[[Any], int] = 1,
    chunk_size: int = 2**30,
    in_stages: bool = False,
    **options: Any,
) -> tuple[Any, Array]:
    """`kernel(*arguments, **options)` for each row, and the statuses. A failed row is NaN.

    Args:
        row_size: the entries in the largest array that a row needs; or a hashable function that
            finds them from the first argument of one row.
        chunk_size: the most rows that are computed together.
        in_stages: the kernel's dear steps are calls of their own, so one row need not be compiled.
        options: hashable values, on which the compiled code may depend.
    """
    require_float64()
    job: Any = _Job(kernel, tuple(options.items()))
    own, shared = {}, {}
    for i, argument in enumerate(arguments):
        if not isinstance(argument, Rows):
            shared[i] = argument
        elif any(argument.batch_shapes()):
            own[i] = argument
        else:
            shared[i] = argument.value
    if not own:
        return job(shared) if in_stages and is_eager() else on_one_row(job, shared)

    shapes = [shape for rows in own.values() for shape in rows.batch_shapes()]
    shape, work = common_shape("the batches", *shapes), Work(job, row_size, chunk_size)
    if not (math.prod(shape) and is_eager() and in_host_memory(arguments)):
        return run_compiled(_whole_batch, (work, shape, spread_of(own, 0)), shared, own)
    return through_blocks(work, shared, {i: own[i].broadcast(shape, np) for i in own}, shape)


def _whole_batch(
    layout: tuple[Work, tuple[int, ...], Spread | None],
    shared: dict[int, Any],
    marked: dict[int, Rows],
) -> tuple[Any, Array]:
    """The route inside a caller's own transformation, and on a GPU or several devices."""
    work, shape, spread = layout
    own = {i: rows.broadcast(shape) for i, rows in marked.items()}
    row = jax.tree.map(lambda a: jnp.zeros(a.shape[len(shape) :], a.dtype), own)
    size = work.size_of(shared | row)
    if spread and shape[0] % spread.devices:
        spread = None  # the sharded axis was broadcast to a later place

    def run_all(shared: dict[int, Any], own: dict[int, Any]) -> tuple[Any, Array]:
        here = jax.tree.leaves(own)[0].shape[: len(shape)]
        results = map_rows(lambda row: work.job(shared | row), (own,), here, size, work.chunk_size)
        check_result_size(sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(results)))
        return results

    return on_each_device(run_all, spread, shared, own)


@jax.jit
def refuse_unless(status: Array, found: Any) -> tuple[Any, Array]:
    """One row's result, made NaN in value and in every derivative unless it is OK and finite."""
    result = found.result if isinstance(found, WithReport) else found
    finite = [jnp.all(jnp.isfinite(leaf)) for leaf in jax.tree.leaves(result)]
    status = first_failure(status, require(jnp.all(jnp.array(finite)), Status.IMPRECISE))
    result = jax.tree.map(lambda leaf: leaf * nan_unless_ok(status), result)
    return (found._replace(result=result) if isinstance(found, WithReport) else result), status


def nan_unless_ok(status: Array) -> Array:
    """1 or NaN. As a factor it carries the NaN into derivatives, which `where` would give as 0."""
    return jnp.where(status == int(Status.OK), 1.0, jnp.nan)


def raise_for(
    status: Array,
    describe: Callable[[tuple[int, ...]], str],
    explain: Callable[[Status], str] = lambda status: status.message,
) -> None:
    """Raise the error of the first failed row, whose input `describe` puts into words."""
    codes = np.asarray(status)
    if codes.any():
        index, where = first_row(codes != 0)
        failure = Status(codes[index])
        raise failure.error(f"{where}{describe(index)}: {explain(failure)}")


def any_failed(status: Array) -> bool:
    return bool(np.asarray(status).any() if status.is_fully_addressable else status.any())


def first_row(failed: np.ndarray | Array) -> tuple[tuple[int, ...], str]:
    """The index of the first True, and the words that open a message about it."""
    index = tuple(int(i) for i in np.unravel_index(np.argmax(failed), failed.shape))
    if not index:
        return index, ""
    row = index[0] if len(index) == 1 else index
    return index, f"In row {row} ({failed.sum()} of {failed.size} failed), "
