"""Fisher-Rao distances."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import is_traced
from igeom.core.batches import Rows, WithReport, any_failed, raise_for
from igeom.core.calls import attempt, call, check_points
from igeom.core.centring import centred
from igeom.core.errors import Status, UsageError, first_failure
from igeom.core.frames import working_point
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.core.progress import in_blocks
from igeom.geometry.riemannian.bridges import Bridge
from igeom.geometry.spaces import (
    bridge_ahead,
    chunk_for,
    detour_error,
    raise_for_paths,
    space_of,
    with_detour,
)
from igeom.numerics.batching import spread_of

MAX_PAIRS = 10**8
_BLOCK = 2000


def distance(family: Manifold, p: Point, q: Point) -> Float[Array, "*batch"]:
    """The length of the shortest path from p to q in the Fisher metric, good to 1e-8."""
    check_points(family, p, q)
    job = partial(_attempt_distance, family)
    if p.value.shape == q.value.shape and p.value.ndim > 1 and not family.batch_shape:
        found, status = in_blocks("Distances", job, (p, q), _BLOCK)
    else:
        found, status = job(p, q)
    return raise_for_paths(found, status, family, (p, q))


def _attempt_distance(family: Manifold, p: Point, q: Point) -> tuple[WithReport, Array]:
    bridge = bridge_ahead(family, p, q, only_length=True)
    chunk = {} if bridge else chunk_for(family, only_length=True)
    return attempt(_distance, family, p, q, bridge, **chunk)


def pairwise_distances(
    family: Manifold, points: Point, others: Point | None = None
) -> Float[Array, "n m"]:
    """The matrix of distances from each of a list of `points` to each of `others`, or of them."""
    lists = (points, points if others is None else others)
    check_points(family, *lists)
    if family.batch_shape or any(each.value.shape[1:] != (family.dim,) for each in lists):
        raise UsageError(
            f"pairwise_distances takes one {family.noun}, and points in shape (n, {family.dim})."
        )
    shape = len(points.value), len(lists[1].value)
    if shape[0] * shape[1] > MAX_PAIRS:
        raise UsageError(f"pairwise_distances is limited to {MAX_PAIRS:.0e} pairs. Work in blocks.")
    i, j = np.triu_indices(shape[0], 1) if others is None else np.indices(shape).reshape(2, -1)
    if not len(i):
        matrix = jnp.zeros(shape) + sum(check_members(family, each).sum() for each in lists)
        return matrix

    # Every device has all the points, and its own share of the pairs.
    spread = spread_of(lists, 1)
    pairs, shared = np.c_[i, j].astype(np.uint32), lists
    if spread:
        pairs = spread.split(np.pad(pairs, [(0, -len(i) % spread.devices), (0, 0)], "edge"))
        shared = spread.whole(lists)
    job = partial(_between_listed, family, shared)
    found, status = in_blocks("Distances", job, (jnp.asarray(pairs),), _BLOCK)
    if spread:
        found, status = spread.whole((found, status))

    diagonal = jnp.zeros(shape[0])
    if not is_traced((found, status)) and any_failed(status):
        _raise_for_pair(family, shared, pairs=(i, j), status=np.asarray(status))
    elif is_traced(shared) and others is None:
        diagonal = check_members(family, shared[0])
    matrix = _matrix(found[: len(i)], diagonal, shape, others is None)
    return spread.split(matrix) if spread and shape[0] % spread.devices == 0 else matrix


def _between_listed(family: Manifold, lists: Any, pairs: Array) -> tuple[Array, Array]:
    return attempt(_listed, family, Rows(pairs, 1), lists, **chunk_for(family, only_length=True))


@partial(jax.jit, static_argnums=(2, 3))
def _matrix(found: Array, diagonal: Array, shape: tuple[int, int], symmetric: bool) -> Array:
    if not symmetric:
        return found.reshape(shape)
    rows, columns = jnp.indices(shape)
    i, j = jnp.minimum(rows, columns), jnp.maximum(rows, columns)
    upper = found[i * (2 * shape[0] - i - 3) // 2 + j - 1]
    return jnp.where(i == j, diagonal, upper)


def _raise_for_pair(family: Manifold, lists: Any, pairs: Any, status: np.ndarray) -> None:
    for each in lists:
        check_members(family, each)
    first = int(np.argmax(status != 0))
    i, j = (int(index[first]) for index in pairs)
    words = f"Between points {i} and {j}"
    if status[first] == Status.NO_SHORTEST:
        ends = (
            type(each)(np.asarray(each.value)[k]) for each, k in zip(lists, (i, j), strict=True)
        )
        found, again = _attempt_distance(family, *ends)
        if again == int(Status.NO_SHORTEST):
            raise detour_error(words, family, found.report, ())
    raise_for(status[first], lambda _: words)


def check_members(family: Manifold, points: Point) -> Array:
    """0 for each point that has distances. Any other raises, or is NaN if traced."""
    return call(_member, family, points)


def _member(family: Manifold, p: Point) -> tuple[Array, Array]:
    family = centred(family, p)
    working, status = working_point(family.frame, p)
    return jnp.zeros(()), first_failure(status, space_of(family).place(working)[1])


def _distance(
    family: Manifold, p: Point, q: Point, bridge: Bridge | None
) -> tuple[WithReport, Array]:
    family = centred(family, p, q)
    (p, first), (q, second) = working_point(family.frame, p), working_point(family.frame, q)
    length = space_of(family, bridge=bridge).length(p, q)
    return with_detour(length.value, family, length), first_failure(first, second, length.status)


def _listed(family: Manifold, pair: Array, lists: tuple[Point, Point]) -> tuple[Array, Array]:
    found, status = _distance(family, lists[0][pair[0]], lists[1][pair[1]], None)
    return found.result, status
