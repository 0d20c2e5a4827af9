"""Calling a kernel on a manifold: checked points, and errors that quote them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import is_traced
from igeom.core.batches import (
    Kernel,
    Rows,
    WithReport,
    any_failed,
    first_row,
    over_rows,
    raise_for,
    rows_of,
)
from igeom.core.errors import UNSOLVED, DomainError, IgeomError, Status, UsageError, first_failure
from igeom.core.hessian import HessianManifold
from igeom.core.large_failures import hint_at_size
from igeom.core.manifold import Manifold
from igeom.core.points import Mean, Point

_BULK_ROW = 64


def call(kernel: Kernel, manifold: Manifold, *arguments: Any, **options: Any) -> Any:
    """`kernel(manifold, *arguments, **options)` on each row. A bad one raises, or is NaN if traced.

    Points, and arguments that are marked as `Rows`, broadcast with the manifold's settings. Three
    options are not passed on: `cost`, a row's memory in metrics; `in_bulk`, for a kernel that never
    needs the metric; and the `chunk_size` of `over_rows`.
    """
    result, status = attempt(kernel, manifold, *arguments, **options)
    if not is_traced((result, status)):
        raise_for_points(status, manifold, arguments)
    return result


def attempt(
    kernel: Kernel,
    manifold: Manifold,
    *arguments: Any,
    cost: int = 1,
    in_bulk: bool = False,
    **options: Any,
) -> tuple[Any, Array]:
    """As `call`, but a failed row is always NaN, and the statuses are returned."""
    rows = [Rows(a, 1) if isinstance(a, Point) else a for a in arguments]
    settings = rows_of(manifold, len(batch)) if (batch := manifold.batch_shape) else manifold
    if manifold.searches and not in_bulk:
        options["chunk_size"] = 1
    size = _BULK_ROW if manifold.searches and in_bulk else _RowSize(cost)
    with explaining_derivatives(manifold):
        result, status = over_rows(_checked, settings, *rows, row_size=size, job=kernel, **options)
    return signed(manifold, result), status


def stage(step: Callable[..., Any], manifold: Manifold, *arguments: Any, **options: Any) -> Any:
    """As `attempt`, for a step that gives no Status: whatever it computes is passed on as it is."""
    return attempt(_unjudged, manifold, *arguments, step=step, **options)[0].report


def _unjudged(*arguments: Any, step: Callable[..., Any], **options: Any) -> tuple[Any, Array]:
    # JAX would compile the next step apart for a weakly typed result, which a batch never gives.
    found = jax.tree.map(lambda a: jnp.asarray(a, jnp.result_type(a)), step(*arguments, **options))
    return WithReport((), found), jnp.array(int(Status.OK))


def _checked(manifold: Manifold, *arguments: Any, job: Kernel, **options: Any) -> tuple[Any, Array]:
    def promoted(point: Point) -> Point:
        if (length := point.value.shape[-1]) != manifold.dim:
            raise UsageError(
                f"The {manifold.noun} has dimension {manifold.dim}, so a point must have shape "
                f"(..., {manifold.dim}), but this one has shape (..., {length})."
            )
        return type(point)(point.value)

    row = [promoted(a) if isinstance(a, Point) else a for a in arguments]
    result, status = job(manifold, *row, **options)
    return result, first_failure(manifold.health(), status)


@dataclass(frozen=True)
class _RowSize:
    cost: int

    def __call__(self, manifold: Manifold) -> int:
        return max(self.cost, 1) * manifold.row_size()


@contextmanager
def explaining_derivatives(manifold: Manifold) -> Iterator[None]:
    """If JAX fails because it cannot differentiate a user's function, say what to do."""
    try:
        yield
    except (NotImplementedError, TypeError, ValueError) as error:
        if isinstance(error, IgeomError) or not manifold.written_by_user or _is_smooth(manifold):
            raise
        other_way = ", or let from_statistics find the normalizer" * (manifold.noun == "family")
        raise UsageError(
            f"JAX cannot evaluate the {manifold.noun}'s function with all the derivatives that "
            f"this needs ({str(error).partition(chr(10))[0]:.160}). Use the function of "
            "ig.special, if there is one; or give the part at fault a jax.custom_jvp rule that can "
            f"itself be differentiated{other_way}."
        ) from error


def _is_smooth(manifold: Manifold) -> bool:
    try:
        jax.eval_shape(jax.jacfwd(jax.jacfwd(manifold.metric)), manifold.start)
    except (NotImplementedError, TypeError, ValueError):
        return False
    return True


def check_points(manifold: Manifold, *points: Point) -> None:
    """Refuse anything but a family or a model, and points in coordinates that it has."""
    if not isinstance(manifold, Manifold):
        raise UsageError(
            f"The first argument must be a family or a model, not {type(manifold).__name__}."
        )
    for point in points:
        if not isinstance(point, manifold.kinds):
            *others, last = (f"{kind.__name__}(x)" for kind in manifold.kinds)
            listed = f"{', '.join(others)} or {last}" if others else last
            raise UsageError(
                f"A point of this {manifold.noun} must say which coordinates it is in, as "
                f"{listed}. This one is of the type {type(point).__name__}."
            )
        _check_maker(manifold, point)


def check_family_points(family: Manifold, *points: Point) -> None:
    """As `check_points`, for a function that rests on a potential."""
    if isinstance(family, Manifold) and not isinstance(family, HessianManifold):
        raise UsageError(
            f"This needs an exponential family, with natural parameters and means, and {family!r} "
            "is not given as one. If it is one, make it with from_statistics or from_log_partition."
        )
    check_points(family, *points)


def signed(manifold: Manifold, result: Any) -> Any:
    """`result`, with its points marked as the manifold's. See `Point.maker`.

    Means are not marked: to match them in another family is a usual thing to do.
    """
    for node in jax.tree.leaves(result, is_leaf=lambda node: isinstance(node, Point)):
        if isinstance(node, Point) and not isinstance(node, Mean) and _is_named(manifold):
            node.sign(manifold)
    return result


def _is_named(manifold: Manifold) -> bool:
    """The first test spares most calls the making of a `Naming`."""
    return bool(getattr(manifold, "everyday", None) or manifold.naming)


def _check_maker(manifold: Manifold, point: Point) -> None:
    """Two families that name their members may give the same numbers different meanings."""
    maker = point.maker
    if maker is None or maker is manifold or not _is_named(manifold):
        return
    own, other = jax.tree.leaves(manifold), jax.tree.leaves(maker)
    alike = len({jax.tree.structure(manifold), jax.tree.structure(maker)}) == 1
    if not alike or not (is_traced((own, other)) or all(map(_agree, own, other))):
        noun = manifold.noun
        raise UsageError(
            f"This point belongs to another {noun}, {maker!r}, and not to {manifold!r}. Make it "
            f"with this {noun}'s `point`, or take its numbers as {type(point).__name__}(p.value)."
        )


def _agree(setting: Array, other: Array) -> bool:
    """Settings of unlike shapes may be a batch and one of its rows."""
    return bool(np.array_equal(setting, other) or np.shape(setting) != np.shape(other))


def raise_for_points(status: Array, manifold: Manifold, arguments: tuple[Any, ...]) -> None:
    """As `raise_for`, quoting the points of the failed row."""
    if not any_failed(status):
        return
    codes = np.asarray(status)
    index, where = first_row(codes != 0)
    points = [
        type(row)(np.broadcast_to(row.value, codes.shape + row.value.shape[-1:])[index])
        for row in arguments
        if isinstance(row, Point)
    ]
    if codes[index] in UNSOLVED and isinstance(manifold, HessianManifold):
        for point in points:
            if isinstance(point, Mean) and (reason := manifold.hints.why_unreachable(point)):
                raise DomainError(f"{where}{point} is out of reach: {reason}")
    quoted = " and ".join(map(repr, points)) or "The call failed"
    hint = hint_at_size(manifold, Status(codes[index]), points)
    raise_for(status, lambda _: quoted, lambda failure: manifold.explain_at(failure, points) + hint)
