"""The centre of a set of points, by the Fisher-Rao distance or by KL, and k-means."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.arrays import as_float64, show
from igeom.core.calls import call, check_points
from igeom.core.distribution import split_key
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, at_argument, at_mean, at_theta, locate
from igeom.core.points import Point
from igeom.geometry.connecting import connect, pairs_at_once
from igeom.geometry.divergences import member_kl
from igeom.numerics import sampling
from igeom.numerics.batching import map_rows
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.linalg import dot, matvec


def frechet_mean(family: Family, points: Point, weights: Any = None) -> Point:
    """The member with the least weighted sum of squared distances to `points` (..., count, dim).

    Where curvature is positive and the points are far apart, it may be only a local minimum.
    """
    rows = _gather(family, points, weights)
    return call(_frechet, family, *rows, kind=type(points), most=1)


def bregman_centroid(
    family: Family, points: Point, weights: Any = None, side: str = "right"
) -> Point:
    """The c that minimises the weighted sum of KL(p || c), or for side="left" of KL(c || p).

    The right centroid averages the means, and the left one the natural parameters.
    """
    rows = _gather(family, points, weights)
    options = {"kind": type(points), "right": _is_right(side)}
    return call(_centroid, family, *rows, **options, cost=rows[1].shape[-1])


class Clusters(eqx.Module):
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
    rows = _gather(family, points, weights)
    count = rows[1].shape[-1]
    if not all(isinstance(n, Integral) and n > 0 for n in (k, restarts)) or k > count:
        raise UsageError(f"k must be an integer from 1 to {count}, and restarts a positive one.")
    keys, generator = split_key(key, ())
    options = {"kind": type(points), "right": _is_right(side), "generator": generator}
    centres, labels, inertia = call(
        _kmeans, family, *rows, keys, k=int(k), restarts=int(restarts), **options, cost=count
    )
    return Clusters(centres, jnp.nan_to_num(labels, nan=-1).astype(int), inertia)


def _is_right(side: str) -> bool:
    if side not in ("left", "right"):
        raise UsageError(f"side must be 'left' or 'right', not {side!r}.")
    return side == "right"


def _gather(family: Family, points: Point, weights: Any) -> tuple[Array, Array]:
    """For each set, its members' x, y and potential in one row, and their weights."""
    check_points(family, points)
    if points.value.ndim < 2 or not points.value.shape[-2] or family.batch_shape:
        raise UsageError("Give one family, and at least one point, in shape (..., count, dim).")
    *batch, count, _ = points.value.shape
    weights = jnp.ones(count) if weights is None else as_float64(weights, "weights")
    if weights.shape[-1:] != (count,):
        raise UsageError(f"There are {count} points, but weights has shape {weights.shape}.")
    members = call(_member_row, family, points)
    return members.reshape(*batch, count * members.shape[-1]), weights


def _member_row(family: Family, p: Point) -> tuple[Array, Array]:
    member = locate(family, p)
    return _row_of(member), member.status


def _row_of(member: Member) -> Array:
    return jnp.concatenate([member.x, member.y, member.local.potential(member.x)[None]])


def _unpack(row: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    x, y = jnp.split(row.reshape(len(weights), -1)[:, :-1], 2, axis=1)
    valid = jnp.all(weights >= 0) & (weights.sum() > 0) & (weights.sum() < jnp.inf)
    return x, y, weights / weights.sum(), require(valid, Status.BAD_WEIGHTS)


def _average(family: Family, x: Array, y: Array, shares: Array, right: bool) -> Member:
    means, thetas = (x, y) if family.given_by_entropy else (y, x)
    return at_mean(family, shares @ means) if right else at_theta(family, shares @ thetas)


def _centroid(
    family: Family, row: Array, weights: Array, kind: type[Point], right: bool
) -> tuple[Point, Array]:
    x, y, shares, valid = _unpack(row, weights)
    point, status = _average(family, x, y, shares, right).point(kind)
    return point, first_failure(valid, status)


def _kmeans(
    family: Family,
    row: Array,
    weights: Array,
    key: Array,
    kind: type[Point],
    right: bool,
    generator: Any,
    k: int,
    restarts: int,
) -> tuple[tuple[Point, Array, Array], Array]:
    x, y, shares, valid = _unpack(row, weights)
    table = lax.stop_gradient(row.reshape(len(weights), -1))

    def divergences(centre: Array) -> Array:
        base, end = (
            (table, centre[None]) if right != family.given_by_entropy else (centre[None], table)
        )
        step, slope = end[:, : x.shape[1]] - base[:, : x.shape[1]], base[:, x.shape[1] : -1]
        return jnp.maximum(end[:, -1] - base[:, -1] - matvec(step, slope), 0)

    def centre_of(labels: Array, label: Array) -> Member:
        inside = shares * (labels == label)
        return _average(family, x, y, inside / inside.sum(), right)

    def run(key: Array) -> tuple[Array, Array]:
        def seed(nearest: Array, key: Array) -> tuple[Array, Array]:
            chosen = table[sampling.choose(key, jnp.log(shares * (nearest + 1e-300)), 1)[0]]
            return jnp.minimum(nearest, divergences(chosen)), chosen

        def improve(state: tuple) -> tuple:
            centres, old, _, _, count = state
            costs = jax.vmap(divergences)(centres)
            labels, inertia = jnp.argmin(costs, axis=0), shares @ jnp.min(costs, axis=0)
            moved = jax.vmap(lambda label: _row_of(centre_of(labels, label)))(jnp.arange(k))
            filled = jnp.zeros(k).at[labels].add(shares) > 0
            centres = lax.stop_gradient(jnp.where(filled[:, None], moved, centres))
            inertia = lax.stop_gradient(jnp.where(filled.all(), inertia, jnp.inf))
            return centres, labels, inertia, jnp.any(labels != old), count + 1

        _, centres = lax.scan(seed, jnp.full(len(x), 1e200, float), jax.random.split(key, k))
        start = centres, jnp.full(len(x), -1), jnp.zeros(()), jnp.array(True), 0
        _, labels, inertia, moving, _ = lax.while_loop(
            lambda s: s[3] & (s[4] < 1000), improve, start
        )
        return labels, jnp.where(moving | jnp.isnan(inertia), jnp.inf, inertia)

    keys = jax.random.split(jax.random.wrap_key_data(key, impl=generator), restarts)
    every, inertias = lax.map(run, keys)
    labels = every[jnp.argmin(inertias)]

    def finish(label: Array) -> tuple[Point, Array, Array]:
        centre = centre_of(labels, label)
        return *centre.point(kind), centre.x

    def cost(point: Array, centre: Array) -> Array:
        pair = at_argument(family, point), at_argument(family, centre)
        return member_kl(*(pair if right else pair[::-1]))[0]

    centres, statuses, own = jax.vmap(finish)(jnp.arange(k))
    inertia = weights @ jax.vmap(cost)(x, own[labels])
    found = require(inertias.min() < jnp.inf, Status.NO_CLUSTERS)
    return (centres, labels.astype(float), inertia), first_failure(valid, found, statuses.max())


class _Descent(NamedTuple):
    x: Array
    value: Array
    slope: Array  # in an orthonormal basis at x
    whitener: Array
    inverse: Array  # BFGS's estimate of the inverse Hessian, in that basis
    length: Array
    trials: Array


def _frechet(family: Family, row: Array, weights: Array, kind: type[Point]) -> tuple[Point, Array]:
    points, _, shares, valid = _unpack(row, weights)
    dim = points.shape[1]

    def half_sum(x: Array) -> tuple[Array, Array]:
        """Half the mean squared distance from x, and its gradient."""

        def one(point: Array) -> tuple[Array, Array]:
            ends, inside = jnp.stack([x, point]), family.contains(x).astype(float)
            found = by_forward_mode(partial(connect, True), family, None, ends, inside)
            sure = jnp.where(found.status(with_velocities=True) == int(Status.OK), 1, jnp.nan)
            return sure * found.energy / 2, -sure * found.momenta[0]

        energies, gradients = map_rows(
            one, (points,), (len(points),), dim**2, pairs_at_once(family)
        )
        return shares @ energies, shares @ gradients

    def small(state: _Descent) -> Array:
        return dot(state.slope, state.slope) <= 1e-17 * state.value + 1e-28

    def advance(state: _Descent) -> _Descent:
        step = -state.length * jnp.nan_to_num(state.inverse @ state.slope)
        x = state.x + step @ state.whitener
        value, gradient = half_sum(x)
        whitener = at_argument(family, x).hessian().whitener
        slope = whitener @ gradient
        change = slope - state.slope
        project = jnp.eye(dim) - jnp.outer(step, change) / dot(step, change)
        learnt = project @ state.inverse @ project.T + jnp.outer(step, step) / dot(step, change)
        local = (dot(step, change) > 0) & (dot(step, step) < 0.1)
        inverse = jnp.where(local, learnt, jnp.eye(dim))
        length = jnp.minimum(1, 0.5 / jnp.linalg.norm(inverse @ slope))
        moved = _Descent(x, value, slope, whitener, inverse, length, state.trials + 1)
        held = state._replace(length=state.length / 3, trials=state.trials + 1)
        return jax.tree.map(partial(jnp.where, value <= state.value * (1 + 1e-9)), moved, held)

    def descend(_: Callable[[Array], Array], start: Array) -> tuple[Array, Array]:
        unknown, eye = jnp.full((), jnp.inf, float), jnp.eye(dim)
        state = _Descent(
            start, unknown, jnp.full(dim, jnp.nan, float), eye, eye, jnp.ones(()), jnp.array(0)
        )
        state = lax.while_loop(
            lambda s: ~small(s) & (s.trials < 300) & (s.length > 1e-6), advance, state
        )
        return state.x, small(state).astype(float)

    def solve_tangent(times: Callable[[Array], Array], vector: Array) -> Array:
        return jnp.linalg.solve(jax.vmap(times)(jnp.eye(dim)).T, vector)

    start = lax.stop_gradient(shares @ points)
    x, found = lax.custom_root(
        lambda x: half_sum(x)[1], start, descend, solve_tangent, has_aux=True
    )
    point, status = at_argument(family, x).point(kind)
    return point, first_failure(valid, require(found > 0, Status.NO_GEODESIC), status)
