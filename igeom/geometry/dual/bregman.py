"""Bregman's divergence of the potential, with a bound on its error, for near and far members."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.hessian import HessianManifold
from igeom.core.member import Member
from igeom.core.points import Point
from igeom.core.rounding import FLOOR, PRECISION, hessian_products, scatter, within
from igeom.numerics import noise
from igeom.numerics.linalg import EPS, dot, factor, matvec

_NORMALIZER = 1e-9  # the error of a potential that is itself found by quadrature
_STEEP_END = 2  # a rise of the metric from the nodes to an end that no resolved curve has
_RERUN_NODES = np.array([8, 13, 18])  # near each end of the finer rule, and its middle


class Divergence(NamedTuple):
    value: Array
    error: Array

    def judged(self, *members: Member) -> tuple[Array, Array]:
        """The value and its Status. A member that was solved for is placed only to FLOOR."""
        family, size = members[0].family, jnp.abs(self.value)
        allowed = PRECISION * size
        if any(member.solved for member in members):
            allowed += FLOOR * (jnp.sqrt(2 * lax.stop_gradient(size)) + FLOOR)
        kept = within(family, self.error, allowed)
        convex = require(~(self.value < -self.error), Status.NOT_CONVEX)
        status = first_failure(*(member.status for member in members), kept, convex)
        return jnp.where(self.value < 0, 0, self.value), status


def divergences(*pairs: tuple[Member, Member, Array]) -> Divergence:
    """KL(p || q) for each (p, q, q.x - p.x), along an axis. A gap given keeps its digits."""
    family = pairs[0][0].family
    if family.given_by_entropy:
        pairs = tuple((q, p, -gap) for p, q, gap in pairs)
    rows = [(base.x, end.x, gap, _shifts(base, end)) for base, end, gap in pairs]
    stacked = jax.tree.map(lambda *each: jnp.stack(each), *rows)
    return _each(family, lambda row: _bregman(family, *row), stacked)


def given_gap(family: HessianManifold, p: Point, q: Point) -> Array | None:
    """q - p in their working coordinates, if they are of a kind.

    The frame rounds each point, so an exact difference goes through it in their place.
    """
    if type(p) is not type(q):
        return None
    gap, smaller = q.value - p.value, jnp.minimum(jnp.abs(p.value), jnp.abs(q.value))
    exact = jnp.all((jnp.abs(gap) <= smaller) | (smaller == 0))
    apart = family.frame.to_working(q) - family.frame.to_working(p)
    return jnp.where(exact, family.frame.tangent_to_working(type(p), gap), apart)


def x_gap(p: Member, q: Member, given: Array | None) -> Array:
    """q.x - p.x. If both were solved for and are near, that is mostly rounding, but y's is not.

    `given` is the gap in x, or in y if p was solved for.
    """
    if given is None:
        return q.x - p.x
    return _refined(p, q, q.x - p.x, given, of_x=True) if p.solved else given


def y_gap(p: Member, q: Member, given: Array | None) -> Array:
    """q.y - p.y, likewise."""
    if given is None:
        return q.y - p.y
    return given if p.solved else _refined(p, q, given, q.y - p.y, of_x=False)


def _refined(p: Member, q: Member, dx: Array, dy: Array, of_x: bool) -> Array:
    """One gap from the other by dy = g dx, wherever that changes it by no more than rounding."""
    if p.family.is_matrix_free:
        return _refined_by_products(p, q, dx, dy, of_x)
    first, second = p.hessian(), q.hessian()
    g = factor((first.matrix + second.matrix) / 2)
    mismatch = jnp.linalg.norm(lax.stop_gradient(matvec(g.whitener, dy - matvec(g.matrix, dx))))
    rounding = EPS * (jnp.sum(matvec(jnp.abs(g.whitener), jnp.abs(p.y))) + dot(abs(p.x), g.scale))
    near = (first.drift(second) < 1e-4) & (mismatch <= FLOOR + 16 * rounding)
    return jnp.where(near, g.solve(dy), dx) if of_x else jnp.where(near, matvec(g.matrix, dx), dy)


def _refined_by_products(p: Member, q: Member, dx: Array, dy: Array, of_x: bool) -> Array:
    """With the metric at the midpoint, and each coordinate judged against its own scale."""
    g = hessian_products(p.family, (p.x + q.x) / 2)
    other = g.solve(dy) if of_x else g.times(dx)
    change = (other - dx) * g.scale if of_x else (other - dy) / g.scale
    rounding = EPS * jnp.sum(jnp.abs(p.y) / g.scale + jnp.abs(p.x) * g.scale)
    near = jnp.linalg.norm(lax.stop_gradient(change)) <= FLOOR + 16 * rounding
    return jnp.where(near, other, dx if of_x else dy)


def _shifts(base: Member, end: Member) -> Array | None:
    if base.shifts is None or end.shifts is None:
        return None
    return jnp.stack([base.shifts, end.shifts], axis=1)


def _bregman(
    family: HessianManifold, base: Array, end: Array, gap: Array, shifts: Array | None
) -> Divergence:
    """The potential at `end` less its tangent from `base`, by the better of two formulas."""
    (terms, y), bends = _terms(family, base, end, gap), _bends(family, base, gap, _NODES)
    direct, size = jnp.sum(terms), jnp.sum(jnp.abs(terms))
    # Between near members those terms cancel, but Taylor's remainder is a sum of positive ones.
    coarse, remainder = jnp.sum(_WEIGHTS * bends, axis=1)

    direct_error = EPS * (size + dot(jnp.abs(base) + jnp.abs(end), jnp.abs(y)))
    remainder_error = jnp.abs(remainder - coarse)
    if shifts is not None:

        def rerun(shift: Array) -> tuple[Array, Array]:
            start, step = base + shift[0], gap + (shift[1] - shift[0])
            terms, _ = _terms(family, start, end + shift[1], step)
            return jnp.sum(terms), _bends(family, start, step, _NODES[_RERUN_NODES])

        other_direct, other_bends = noise.reruns(rerun, each=shifts)
        direct_error += scatter(direct, other_direct)
        shares = (1 - _NODES[_RERUN_NODES]) / len(_RERUN_NODES)
        remainder_error += dot(scatter(bends[_RERUN_NODES], other_bends), shares)

    # Both rules could step over a narrow peak of the metric. The direct formula would show one, if
    # it is accurate enough, and the metric at the ends shows one beside a pole.
    slack = _NORMALIZER * (1 + size)
    agrees = ~(jnp.abs(remainder - direct) > 4 * direct_error + slack)
    resolved = jnp.abs(remainder - coarse) <= 1e-3 * jnp.abs(remainder)
    resolved &= bends[-2:].max() <= _STEEP_END * bends[:-2].max()
    near = agrees & resolved & ~(remainder_error > direct_error)
    error = lax.stop_gradient(jnp.where(near, remainder_error, direct_error))
    return Divergence(jnp.where(near, remainder, direct), error)


def _terms(family: HessianManifold, base: Array, end: Array, gap: Array) -> tuple[Array, Array]:
    """The three terms of the direct formula, and the gradient at `base`."""
    f, y = jax.value_and_grad(family.potential)(base)
    return jnp.array([family.potential(end), -f, -dot(gap, y)]), y


def _bends(family: HessianManifold, base: Array, gap: Array, nodes: np.ndarray) -> Array:
    """The potential's second derivative along the gap, at these shares of it."""

    def slope(x: Array) -> Array:
        return jax.jvp(family.potential, (x,), (gap,))[1]

    return _each(family, lambda t: jax.jvp(slope, (base + t * gap,), (gap,))[1], jnp.asarray(nodes))


def _each(family: HessianManifold, function: Callable[[Any], Any], rows: Any) -> Any:
    """In a large family, one row at a time."""
    return lax.map(function, rows) if family.is_matrix_free else jax.vmap(function)(rows)


def _remainder_rules() -> tuple[np.ndarray, np.ndarray]:
    """Nodes, then both ends; and two rows of weights, for the integral of (1 - t) g(t) up to 1."""
    (few, few_weights), (many, many_weights) = map(np.polynomial.legendre.leggauss, (8, 12))
    nodes = (1 + np.concatenate([few, many, [-1, 1]])) / 2
    weights = np.block([[few_weights, 0 * many, 0, 0], [0 * few, many_weights, 0, 0]]) / 2
    return nodes, weights * (1 - nodes)


_NODES, _WEIGHTS = _remainder_rules()
