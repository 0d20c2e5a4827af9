"""The centre of a set of points by the Fisher-Rao distance, found by BFGS."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.calls import call
from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import at_argument
from igeom.core.points import Point
from igeom.geometry.centroids import gather, unpack
from igeom.geometry.connecting import connect, pairs_at_once
from igeom.numerics.batching import map_rows
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.linalg import dot


def frechet_mean(family: Family, points: Point, weights: Any = None) -> Point:
    """The member with the least weighted sum of squared distances to `points` (..., count, dim).

    Where curvature is positive and the points are far apart, it may be only a local minimum.
    """
    rows = gather(family, points, weights)
    return call(_frechet, family, *rows, kind=type(points), most=1)


class _Descent(NamedTuple):
    x: Array
    value: Array
    slope: Array  # in an orthonormal basis at x
    whitener: Array
    inverse: Array  # BFGS's estimate of the inverse Hessian, in that basis
    length: Array
    trials: Array


def _frechet(family: Family, row: Array, weights: Array, kind: type[Point]) -> tuple[Point, Array]:
    points, _, shares, valid = unpack(row, weights)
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
