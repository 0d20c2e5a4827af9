"""Fisher-Rao distances."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from igeom.core.arrays import is_traced
from igeom.core.calls import attempt, call, check_points, raise_for, raise_for_points
from igeom.core.errors import Status, UsageError, first_failure
from igeom.core.family import Family
from igeom.core.member import locate
from igeom.core.points import Point
from igeom.core.progress import in_blocks
from igeom.geometry.connecting import connect, pairs_at_once
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.linalg import dot, root

MAX_PAIRS = 10**8
_BLOCK = 2000


def distance(family: Family, p: Point, q: Point) -> Array:
    """The length of the shortest path from p to q in the Fisher metric, good to 1e-8."""
    check_points(family, p, q)
    job = partial(attempt, _distance, family, most=pairs_at_once(family))
    if p.value.shape == q.value.shape and p.value.ndim > 1 and not family.batch_shape:
        result, status = in_blocks("Distances", job, (p, q), _BLOCK)
    else:
        result, status = job(p, q)
    if not is_traced((result, status, p, q)):
        raise_for_points(status, family, (p, q))
    return result


def pairwise_distances(family: Family, points: Point, others: Point | None = None) -> Array:
    """The matrix of distances from each of a list of `points` to each of `others`, or of them."""
    lists = [points] if others is None else [points, others]
    check_points(family, *lists)
    if family.batch_shape or any(each.value.ndim != 2 for each in lists):
        raise UsageError("pairwise_distances takes one family, and points of shape (count, dim).")
    shape = len(points.value), len(lists[-1].value)
    if shape[0] * shape[1] > MAX_PAIRS:
        raise UsageError(f"pairwise_distances is limited to {MAX_PAIRS:.0e} pairs. Work in blocks.")
    located = [call(own_coordinates, family, each) for each in lists]
    i, j = np.triu_indices(shape[0], 1) if others is None else np.indices(shape).reshape(2, -1)
    job = partial(attempt, _between, family, most=pairs_at_once(family))
    found, status = in_blocks("Distances", job, (located[0][i], located[-1][j]), _BLOCK)
    if not is_traced((found, status)) and status.any():
        first = int(jnp.argmax(status != 0))
        raise_for(status[first], lambda _: f"Between points {i[first]} and {j[first]}")
    if others is not None:
        return found.reshape(shape)
    diagonal = jnp.diag(0 * located[0].sum(axis=1))  # NaN for a point that failed
    return diagonal.at[i, j].set(found).at[j, i].set(found)


def own_coordinates(family: Family, p: Point) -> tuple[Array, Array]:
    member = locate(family, p)
    return member.x, member.status


def locate_ends(family: Family, p: Point, q: Point) -> tuple[Array, Array]:
    """Both points in the family's own coordinates, with one solver where they are of a kind."""
    if type(p) is type(q):
        ends, statuses = jax.vmap(partial(own_coordinates, family))(type(p)([p.value, q.value]))
        return ends, first_failure(*statuses)
    (start, first), (end, second) = own_coordinates(family, p), own_coordinates(family, q)
    return jnp.stack([start, end]), first_failure(first, second)


def _distance(family: Family, p: Point, q: Point) -> tuple[Array, Array]:
    ends, status = locate_ends(family, p, q)
    length, found = _between(family, *jnp.where(status == int(Status.OK), ends, family.start))
    return length + 0 * ends.sum(), first_failure(status, found)


def _between(family: Family, start: Array, end: Array) -> tuple[Array, Array]:
    if (closed := family.distance(start, end)) is not None:
        return closed, jnp.array(int(Status.OK))
    energy, status = _energy(family, jnp.stack([start, end]))
    return root(energy), status.astype(int)


@jax.custom_jvp
def _energy(family: Family, ends: Array) -> tuple[Array, Array]:
    connection = connect(False, family, None, ends, jnp.ones(()))
    return connection.energy, connection.status(with_velocities=False).astype(float)


@partial(_energy.defjvp, symbolic_zeros=True)
def _energy_jvp(primals: tuple[Family, Array], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
    (family, ends), (family_change, change) = primals, tangents

    def solve(family: Family) -> Any:
        return by_forward_mode(partial(connect, True), family, None, ends, jnp.ones(()))

    if all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(family_change)):
        connection, slope = solve(family), jnp.zeros(())
    else:
        leaves, structure = jax.tree.flatten(family)
        moving = {
            i: leaf for i, leaf in enumerate(jax.tree.leaves(family_change))
            if not isinstance(leaf, SymbolicZero)
        }  # fmt: skip
        connection, changed = jax.jvp(
            lambda moved: solve(
                jax.tree.unflatten(structure, [moved.get(i, a) for i, a in enumerate(leaves)])
            ),
            ({i: leaves[i] for i in moving},),
            (moving,),
        )
        slope = changed.energy
    if not isinstance(change, SymbolicZero):  # the first variation of the energy
        slope += 2 * (dot(connection.momenta[1], change[1]) - dot(connection.momenta[0], change[0]))
    sure = jnp.where(connection.status(with_velocities=True) == int(Status.OK), 1, jnp.nan)
    status = connection.status(with_velocities=False).astype(float)
    return (connection.energy, status), (sure * slope, jnp.zeros(()))
