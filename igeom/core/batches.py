"""The one way to batch, compile and fail.

A function is written as a *kernel*, which treats one row and returns its result and a Status.
`over_rows` broadcasts, chunks, shards and compiles it, and makes a failed row NaN. `raise_for`
turns that row into an exception.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import get_opaque_trace_state

from igeom.core.arrays import common_shape, require_float64
from igeom.core.errors import DomainError, Status, first_failure, require
from igeom.numerics.batching import Spread, map_rows, on_each_device, spread_of

MAX_RESULT = 2 * 10**9  # numbers on one device
# JAX 0.10's fusion emitters double the time to compile, and the code runs no faster.
COMPILER_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
_UNTRANSFORMED = get_opaque_trace_state()

Kernel = Callable[..., tuple[Any, Array]]


class Rows(eqx.Module):
    """An argument of which each row has its own: an array, or a pytree of them.

    The last `ndim` axes of each array belong to one row, and the others broadcast. A pytree may
    have an `ndim` for each array. An argument that is not marked so is shared by all rows.
    """

    value: Any
    ndim: int | tuple[int, ...] = eqx.field(static=True)

    def batch_shapes(self) -> list[tuple[int, ...]]:
        leaves = jax.tree.leaves(self.value)
        ndims = self.ndim if isinstance(self.ndim, tuple) else (self.ndim,) * len(leaves)
        return [np.shape(a)[: np.ndim(a) - ndim] for a, ndim in zip(leaves, ndims, strict=True)]

    def broadcast(self, shape: tuple[int, ...]) -> Any:
        leaves, structure = jax.tree.flatten(self.value)
        pairs = zip(leaves, self.batch_shapes(), strict=True)
        whole = [jnp.broadcast_to(leaf, shape + leaf.shape[len(batch) :]) for leaf, batch in pairs]
        return jax.tree.unflatten(structure, whole)


def rows_of(value: Any, batch_ndim: int) -> Rows:
    """For a pytree in which every array begins with this many batch axes."""
    return Rows(value, tuple(np.ndim(leaf) - batch_ndim for leaf in jax.tree.leaves(value)))


class WithReport(NamedTuple):
    """A kernel's result, and a report that stays readable when the row fails."""

    result: Any
    report: Any


class _Layout(NamedTuple):
    row_size: int | Callable[[Any], int]
    chunk_size: int
    spread: Spread | None


def over_rows(
    kernel: Kernel,
    *arguments: Any,
    row_size: int | Callable[[Any], int] = 1,
    chunk_size: int = 2**30,
    **options: Any,
) -> tuple[Any, Array]:
    """`kernel(*arguments, **options)` for each row, and the statuses. A failed row is NaN.

    Args:
        row_size: the entries in the largest array that a row needs; or a hashable function that
            finds them from the first argument of one row.
        chunk_size: the most rows that are computed together.
        options: hashable values, on which the compiled code may depend.
    """
    require_float64()
    batched = [a.value for a in arguments if isinstance(a, Rows) and any(a.batch_shapes())]
    layout = _Layout(row_size, chunk_size, spread_of(batched, 0))
    # JAX takes options for the compiler only on an outermost jit.
    compiled = _outermost if get_opaque_trace_state() == _UNTRANSFORMED else _nested
    return compiled(kernel, tuple(options.items()), layout, arguments)


def _over_rows(
    kernel: Kernel, options: tuple[Any, ...], layout: _Layout, arguments: tuple[Any, ...]
) -> tuple[Any, Array]:
    shapes = [shape for a in arguments if isinstance(a, Rows) for shape in a.batch_shapes()]
    shape = common_shape("the batches", *shapes)
    own, shared = {}, {}
    for i, argument in enumerate(arguments):
        if isinstance(argument, Rows) and any(argument.batch_shapes()):
            own[i] = argument.broadcast(shape)
        else:
            shared[i] = argument.value if isinstance(argument, Rows) else argument

    def run(shared: dict[int, Any], own: dict[int, Any]) -> tuple[Any, Array]:
        result, status = kernel(*map((shared | own).get, range(len(arguments))), **dict(options))
        return refuse_unless(status, result)

    if not shape:
        return run(shared, own)
    size, spread = layout.row_size, layout.spread
    if callable(size):
        one_row = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[len(shape) :], a.dtype), own)
        size = size((shared | one_row)[0])
    if spread and shape[0] % spread.devices:
        spread = None  # the sharded axis was broadcast to a later place

    def run_all(shared: dict[int, Any], own: dict[int, Any]) -> tuple[Any, Array]:
        here = jax.tree.leaves(own)[0].shape[: len(shape)]
        results = map_rows(lambda row: run(shared, row), (own,), here, size, layout.chunk_size)
        if sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(results)) > MAX_RESULT:
            raise DomainError(f"A result is limited to {MAX_RESULT:.0e} numbers. Work in parts.")
        return results

    return on_each_device(run_all, spread, shared, own)


_nested = jax.jit(_over_rows, static_argnums=(0, 1, 2))
_outermost = jax.jit(_over_rows, static_argnums=(0, 1, 2), compiler_options=COMPILER_OPTIONS)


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
