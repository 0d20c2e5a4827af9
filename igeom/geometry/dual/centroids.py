"""The centre of a set of points by KL, and k-means."""

from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.arrays import show
from igeom.core.calls import call, check_family_points
from igeom.core.draws import split_key
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, at_argument, at_mean, at_theta, locate
from igeom.core.points import Point
from igeom.geometry.dual.divergences import member_kl
from igeom.geometry.sets import call_on_sets, centred_set, set_size
from igeom.numerics import sampling
from igeom.numerics.batching import largest_array, map_rows
from igeom.numerics.linalg import matvec

_MOST_STEPS = 1000  # of Lloyd's algorithm


def bregman_centroid(
    family: Family, points: Point, weights: Any = None, side: str = "right"
) -> Point:
    """The c that minimises the weighted sum of KL(p || c), or for side="left" of KL(c || p).

    The right centroid averages the means, and the left one the natural parameters.
    """
    check_family_points(family, points)
    options: Any = {"right": _is_right(side), "cost": set_size(family, points)}
    return call_on_sets(_centroid, family, points, weights, check=_check_members, **options)


class Clusters(eqx.Module):
    """The result of `kmeans`."""

    centres: Point
    labels: Array  # the centre of each point; -1 if the clustering failed under a transformation
    inertia: Array  # the weighted sum of each point's divergence from its centre

    def __repr__(self) -> str:
        fields = f"labels={show(self.labels)}, inertia={show(self.inertia)}"
        return f"Clusters(centres={self.centres}, {fields})"


def kmeans(
    key: Array,
    family: Family,
    points: Point,
    k: int,
    weights: Any = None,
    side: str = "right",
    restarts: int = 8,
) -> Clusters:
    """Lloyd's algorithm with Bregman centroids: the best of `restarts` runs from k-means++."""
    check_family_points(family, points)
    count = set_size(family, points)
    if not all(isinstance(n, Integral) and n > 0 for n in (k, restarts)) or k > count:
        raise UsageError(f"k must be an integer from 1 to {count}, and restarts a positive one.")
    keys, generator = split_key(key, ())
    options: Any = {"right": _is_right(side), "generator": generator, "cost": count}
    options |= {"k": int(k), "restarts": int(restarts), "check": _check_members}
    centres, labels, inertia = call_on_sets(_kmeans, family, points, weights, keys, **options)
    return Clusters(centres, jnp.nan_to_num(labels, nan=-1).astype(int), inertia)


def _is_right(side: str) -> bool:
    if side not in ("left", "right"):
        raise UsageError(f"side must be 'left' or 'right', not {side!r}.")
    return side == "right"


def _check_members(family: Family, points: Point) -> None:
    call(_member_row, family, points)


def _member_row(family: Family, p: Point) -> tuple[Array, Array]:
    member = locate(family, p)
    return _row_of(member), member.gradient_status()


def _row_of(member: Member) -> Array:
    return jnp.concatenate([member.x, member.y, member.local.potential(member.x)[None]])


def _table(family: Family, points: Point) -> tuple[Array, Array]:
    """A row for each member, with its x, y and potential; and their Status."""
    size = family.dim * max(family.dim, largest_array(family.potential, family.start))
    table, statuses = map_rows(
        partial(_member_row, family), (points,), points.value.shape[:1], size
    )
    return table, statuses.max()


def _average(
    family: Family, table: Array, shares: Array, right: bool, measure: bool = True
) -> Member:
    x, y = jnp.split(shares @ table[:, :-1], 2)
    mean, theta = (x, y) if family.given_by_entropy else (y, x)
    if right:
        return at_mean(family, mean, measure=measure)
    return at_theta(family, theta, measure=measure)


def _centroid(family: Family, points: Point, weights: Array, right: bool) -> tuple[Point, Array]:
    family, shares, valid = centred_set(family, points, weights)
    table, located = _table(family, points)
    point, status = _average(family, table, shares, right).point(type(points))
    return point, first_failure(located, valid, status)


class _Lloyd(NamedTuple):
    centres: Array
    labels: Array
    inertia: Array
    moving: Array  # whether the last step changed a label
    steps: Array


def _kmeans(
    family: Family,
    points: Point,
    weights: Array,
    key: Array,
    right: bool,
    generator: Any,
    k: int,
    restarts: int,
) -> tuple[tuple[Point, Array, Array], Array]:
    family, shares, valid = centred_set(family, points, weights)
    members, located = _table(family, points)
    table, x = lax.stop_gradient(members), members[:, : len(family.start)]

    def divergences(centre: Array) -> Array:
        base, end = (
            (table, centre[None]) if right != family.given_by_entropy else (centre[None], table)
        )
        step, slope = end[:, : x.shape[1]] - base[:, : x.shape[1]], base[:, x.shape[1] : -1]
        return jnp.maximum(end[:, -1] - base[:, -1] - matvec(step, slope), 0)

    def centre_of(labels: Array, label: Array, measure: bool = False) -> Member:
        inside = shares * (labels == label)
        return _average(family, members, inside / inside.sum(), right, measure)

    def run(key: Array) -> tuple[Array, Array]:
        def seed(nearest: Array, key: Array) -> tuple[Array, Array]:
            chosen = table[sampling.choose(key, jnp.log(shares * (nearest + 1e-300)), 1)[0]]
            return jnp.minimum(nearest, divergences(chosen)), chosen

        def improve(state: _Lloyd) -> _Lloyd:
            costs = jax.vmap(divergences)(state.centres)
            labels, inertia = jnp.argmin(costs, axis=0), shares @ jnp.min(costs, axis=0)
            moved = jax.vmap(lambda label: _row_of(centre_of(labels, label)))(jnp.arange(k))
            filled = jnp.zeros(k).at[labels].add(shares) > 0
            centres = lax.stop_gradient(jnp.where(filled[:, None], moved, state.centres))
            inertia = lax.stop_gradient(jnp.where(filled.all(), inertia, jnp.inf))
            return _Lloyd(
                centres, labels, inertia, jnp.any(labels != state.labels), state.steps + 1
            )

        _, centres = lax.scan(seed, jnp.full(len(x), 1e200, float), jax.random.split(key, k))
        start = _Lloyd(centres, jnp.full(len(x), -1), jnp.zeros(()), jnp.array(True), jnp.array(0))
        end = lax.while_loop(lambda s: s.moving & (s.steps < _MOST_STEPS), improve, start)
        return end.labels, jnp.where(end.moving | jnp.isnan(end.inertia), jnp.inf, end.inertia)

    keys = jax.random.split(jax.random.wrap_key_data(key, impl=generator), restarts)
    every, inertias = lax.map(run, keys)
    labels = every[jnp.argmin(inertias)]

    def finish(label: Array) -> tuple[Point, Array, Array]:
        centre = centre_of(labels, label, measure=True)
        return *centre.point(type(points)), centre.x

    def cost(point: Array, centre: Array) -> tuple[Array, Array]:
        pair = at_argument(family, point), at_argument(family, centre)
        return member_kl(*(pair if right else pair[::-1]))

    centres, statuses, own = jax.vmap(finish)(jnp.arange(k))
    costs, kept = jax.vmap(cost)(x, own[labels])
    found = require(inertias.min() < jnp.inf, Status.NO_CLUSTERS)
    status = first_failure(located, valid, found, statuses.max(), kept.max())
    return (centres, labels.astype(float), weights @ costs), status
