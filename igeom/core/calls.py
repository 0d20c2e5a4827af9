"""What every public function shares: checked input, batching, compilation and failure.

A function is written as a kernel for one row, which returns its result and a Status.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import get_opaque_trace_state

from igeom.core.arrays import common_shape, is_traced, require_float64
from igeom.core.errors import (
    UNSOLVED,
    DomainError,
    IgeomError,
    Status,
    UsageError,
    first_failure,
    require,
)
from igeom.core.family import Family
from igeom.core.points import Lagrange, Mean, Natural, Point
from igeom.numerics.batching import Spread, largest_array, map_rows, on_each_device, spread_of

MAX_RESULT = 2 * 10**9  # on one device
# JAX 0.10's fusion emitters double the time to compile, and the code runs no faster.
COMPILER_OPTIONS = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
_UNTRANSFORMED = get_opaque_trace_state()

Kernel = Callable[..., tuple[Any, Array]]


class Partly(NamedTuple):
    """A kernel's result with a part that stays readable when the row fails."""

    checked: Any
    report: Any


def call(kernel: Kernel, family: Family, *rows: Any, **options: Any) -> Any:
    """`kernel(family, *row, **options)` over a batch. A failed row raises, or is NaN if traced.

    Each of `rows` is a point, or an array with one last axis; `options` must be hashable. Three
    are special: `shared`, arguments that follow the row and are the same for all; `cost`, a row's
    memory in Hessians; and `most`, the rows in a chunk.
    """
    result, status = attempt(kernel, family, *rows, **options)
    if not is_traced((result, status)):
        raise_for_points(status, family, rows)
    return result


def attempt(
    kernel: Kernel,
    family: Family,
    *rows: Any,
    shared: tuple[Any, ...] = (),
    cost: int = 1,
    most: int = 2**30,
    **options: Any,
) -> tuple[Any, Array]:
    """As `call`, but a failed row is always NaN, and the statuses are returned."""
    require_float64()
    layout = cost, most, spread_of(rows, 1)
    # JAX takes options for the compiler only on an outermost jit.
    compiled = _outermost if get_opaque_trace_state() == _UNTRANSFORMED else _nested
    with explaining_derivatives(family):
        result, status = compiled(kernel, tuple(options.items()), layout, family, rows, shared)
    return signed(family, result), status


@contextmanager
def explaining_derivatives(family: Family) -> Iterator[None]:
    """If JAX fails because it cannot differentiate a user's potential, say what to do."""
    try:
        yield
    except (NotImplementedError, TypeError, ValueError) as error:
        if isinstance(error, IgeomError) or not family.written_by_user or _differentiates(family):
            raise
        raise UsageError(
            "JAX cannot evaluate the family's function with all the derivatives that this needs "
            f"({str(error).partition(chr(10))[0]:.160}). Use the function of ig.special, if there "
            "is one; give the part at fault a jax.custom_jvp rule that can itself be "
            "differentiated; or let from_statistics find the normalizer."
        ) from error


def _differentiates(family: Family) -> bool:
    try:
        fourth = jax.jacfwd(jax.jacfwd(jax.jacfwd(jax.grad(family.potential))))
        jax.eval_shape(fourth, family.start)
    except (NotImplementedError, TypeError, ValueError):
        return False
    return True


def signed(family: Family, result: Any) -> Any:
    """`result`, with its natural parameters marked as the family's. See `Point.maker`.

    Means are not marked: to match them in another family is a usual thing to do.
    """
    for node in jax.tree.leaves(result, is_leaf=lambda node: isinstance(node, Point)):
        if isinstance(node, Natural | Lagrange) and family.everyday:
            node.sign(family)
    return result


def _check_maker(family: Family, point: Point) -> None:
    """Two families that name their members may give the same numbers different meanings."""
    maker = point.maker
    if maker is None or maker is family or not family.everyday:
        return
    own, other = jax.tree.leaves(family), jax.tree.leaves(maker)
    alike = len({jax.tree.structure(family), jax.tree.structure(maker)}) == 1
    if not alike or not (is_traced((own, other)) or all(map(_agree, own, other))):
        raise UsageError(
            f"This point belongs to another family, {maker!r}, and not to {family!r}. Make it "
            f"with this family's `point`, or take its numbers as {type(point).__name__}(p.value)."
        )


def _agree(setting: Array, other: Array) -> bool:
    """Settings of unlike shapes may be a batch and one of its rows."""
    return bool(np.array_equal(setting, other) or np.shape(setting) != np.shape(other))


def check_points(family: Family, *points: Point) -> None:
    """Refuse anything but a family and points of its dimension."""
    if not isinstance(family, Family):
        raise UsageError(f"The first argument must be a family, not {type(family).__name__}.")
    for point in points:
        if not isinstance(point, Natural | Lagrange | Mean):
            raise UsageError(
                f"A point must say which coordinates it is in, and this {type(point).__name__} "
                "does not. Wrap it as Natural(x), Lagrange(x) or Mean(x)."
            )
        _check_maker(family, point)


def _over_rows(
    kernel: Kernel,
    options: tuple[Any, ...],
    layout: tuple[int, int, Spread | None],
    family: Family,
    rows: tuple[Any, ...],
    shared: tuple[Any, ...],
) -> tuple[Any, Array]:
    for point in rows:
        if isinstance(point, Point) and point.value.shape[-1:] != (family.dim,):
            raise UsageError(
                f"The family has dimension {family.dim}, so a point must have shape "
                f"(..., {family.dim}), but this one has shape {point.value.shape}."
            )
    settings = family.batch_shape
    shapes = [leaf.shape[:-1] for leaf in jax.tree.leaves(rows)]
    shape = common_shape("the batches", *shapes, *([settings] if settings else []))
    rows = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape + leaf.shape[-1:]), rows)
    rows = jax.tree.map(lambda a: a if a.dtype == np.uint32 else a.astype(float), rows)  # or a key

    def run(family: Family, shared: tuple[Any, ...], *row: Any) -> tuple[Any, Array]:
        result, status = kernel(family, *row, *shared, **dict(options))
        return refuse_unless(first_failure(family.health(), status), result)

    def run_all(common: tuple[Any, Any], batch: tuple[Any, Any]) -> tuple[Any, Array]:
        here = jax.tree.leaves(batch)[0].shape[: len(shape)]

        def one(own: Any, row: tuple[Any, ...]) -> tuple[Any, Array]:
            return run(common[0] or own, common[1], *row)

        results = map_rows(one, batch, here, size, most)
        if sum(leaf.size for leaf in jax.tree.leaves(results)) > MAX_RESULT:
            raise DomainError(f"A result is limited to {MAX_RESULT:.0e} numbers. Work in parts.")
        return results

    cost, most, spread = layout
    size = max(cost, 1) * _row_size(family) if shape else 1
    if spread and shape[0] % math.prod(spread.mesh.shape[a] for a in np.atleast_1d(spread.axes)):
        spread = None  # the sharded axis was broadcast to a later place
    if not settings:
        return on_each_device(run_all, spread, (family, shared), (None, rows))
    family = jax.tree.map(
        lambda leaf: jnp.broadcast_to(leaf, shape + leaf.shape[len(settings) :]), family
    )
    return on_each_device(run_all, spread, (None, shared), (family, rows))


_nested = jax.jit(_over_rows, static_argnums=(0, 1, 2))
_outermost = jax.jit(_over_rows, static_argnums=(0, 1, 2), compiler_options=COMPILER_OPTIONS)


def _row_size(family: Family) -> int:
    axes = len(family.batch_shape)
    one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[axes:], leaf.dtype), family)
    width = largest_array(lambda family: family.potential(family.start), one)
    return family.dim * max(width, family.dim)


def refuse_unless(status: Array, result: Any) -> tuple[Any, Array]:
    """One row's result, made NaN in value and in every derivative unless it is OK and finite."""
    checked = result.checked if isinstance(result, Partly) else result
    finite = [jnp.all(jnp.isfinite(leaf)) for leaf in jax.tree.leaves(checked)]
    status = first_failure(status, require(jnp.all(jnp.array(finite)), Status.IMPRECISE))
    # A product carries the NaN into derivatives; `where` would give them as 0.
    poison = jnp.where(status == int(Status.OK), 1.0, jnp.nan)
    checked = jax.tree.map(lambda leaf: leaf * poison, checked)
    return (result._replace(checked=checked) if isinstance(result, Partly) else checked), status


def raise_for(status: Array, describe: Callable[[tuple[int, ...]], str]) -> None:
    """Raise the error of the first failed row, which `describe` puts into words."""
    codes = np.asarray(status)
    if codes.any():
        index, where = first_row(codes != 0)
        failure = Status(codes[index])
        raise failure.error(f"{where}{describe(index)}: {failure.message}")


def any_failed(status: Array) -> bool:
    return bool(np.asarray(status).any() if status.is_fully_addressable else status.any())


def first_row(failed: np.ndarray | Array) -> tuple[tuple[int, ...], str]:
    """The index of the first True, and the words that open a message about it."""
    index = tuple(int(i) for i in np.unravel_index(np.argmax(failed), failed.shape))
    if not index:
        return index, ""
    row = index[0] if len(index) == 1 else index
    return index, f"In row {row} ({failed.sum()} of {failed.size} failed), "


def raise_for_points(status: Array, family: Family, rows: tuple[Any, ...]) -> None:
    """As `raise_for`, quoting the points of the failed row."""
    if not any_failed(status):
        return
    codes = np.asarray(status)
    index, where = first_row(codes != 0)
    points = [
        type(row)(np.broadcast_to(row.value, codes.shape + row.value.shape[-1:])[index])
        for row in rows
        if isinstance(row, Point)
    ]
    if codes[index] in UNSOLVED:
        for point in points:
            if isinstance(point, Mean) and (reason := family.why_unreachable(point)):
                raise DomainError(f"{where}{point} is out of reach: {reason}")
    raise_for(status, lambda _: " and ".join(map(repr, points)) or "The call failed")
