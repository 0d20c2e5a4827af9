"""Cumulants of the statistics, of any order."""

import math
from collections.abc import Callable
from functools import reduce
from numbers import Integral

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from igeom.core.calls import call, check_family_points
from igeom.core.duality import to_mean
from igeom.core.errors import DomainError, UsageError, first_failure
from igeom.core.family import Family
from igeom.core.hessian import HessianManifold
from igeom.core.member import Member, locate
from igeom.core.points import Point
from igeom.core.rounding import FLOOR, PRECISION, scatter, within
from igeom.numerics import noise, taylor
from igeom.numerics.batching import largest_array
from igeom.numerics.linalg import TINY

MAX_ENTRIES = 10**7  # in one cumulant
MAX_WORKSPACE = 10**8  # entries in the largest array on the way to one
MAX_ORDER = 32
_MAX_PLAIN = 4  # the highest order at which nested autodiff is the better way
_MAX_NESTED = 8  # the highest order that nested autodiff compiles in reasonable time


def covariance(family: Family, p: Point) -> Float[Array, "*batch dim dim"]:
    """The covariance of the statistics, C = Hess psi, whichever coordinates `p` is in."""
    check_family_points(family, p)
    return call(_covariance, family, p)


def cumulant(family: Family, p: Point, order: int) -> Float[Array, "..."]:
    """The joint cumulants of the statistics: that derivative of psi, with `order` axes.

    Order 1 is the mean and order 2 the covariance, whichever coordinates `p` is in.
    """
    check_family_points(family, p)
    if not isinstance(order, Integral) or order < 1:
        raise UsageError(f"The order of a cumulant must be a positive integer, not {order!r}.")
    if order <= 2:
        return to_mean(family, p).value if order == 1 else covariance(family, p)
    if order > MAX_ORDER or family.dim ** int(order) > MAX_ENTRIES:
        raise _too_large(
            family, order, f"the limits are order {MAX_ORDER} and {MAX_ENTRIES:,} entries"
        )
    return call(_cumulant, family, p, order=int(order))


def _covariance(family: Family, p: Point) -> tuple[Array, Array]:
    return locate(family, p, order=2).covariance()


def _cumulant(family: Family, p: Point, order: int) -> tuple[Array, Array]:
    member = locate(family, p, order=order)
    spread, status = member.working_metric(of_means=False)
    if order > _MAX_PLAIN and not member.measured:  # high orders can cancel in any family
        member = member._replace(shifts=jnp.zeros((noise.RERUNS, len(member.x))))

    def at(x: Array) -> Array:
        return _working_cumulant(member._replace(x=x, shifts=None), order)

    tensor = at(member.x)
    if member.measured:
        # An entry that is near 0 is measured against the largest, in standard deviations.
        unit = reduce(jnp.multiply.outer, [jnp.sqrt(jnp.diagonal(spread))] * order)
        largest = jnp.minimum(jnp.max(jnp.abs(tensor) / jnp.maximum(unit, TINY)), 1)
        floor = PRECISION * largest + FLOOR * math.gamma(order)
        allowed = PRECISION * jnp.abs(tensor) + floor * unit
        status = first_failure(status, within(family, scatter(tensor, member.reruns(at)), allowed))
    return family.frame.moment_to_shown(tensor), status


def _working_cumulant(member: Member, order: int) -> Array:
    family = member.local
    width = largest_array(family.potential, member.x)
    products = taylor.product_count(family.dim, order)
    obstacle = "it needs too much memory"
    if order > _MAX_PLAIN and products <= 10**6 and products * width <= MAX_WORKSPACE:
        try:
            return _by_series(member, order)
        except taylor.UnsupportedError as operation:
            obstacle = f"its function uses '{operation}', which limits the order to {_MAX_NESTED}"
    if order > _MAX_NESTED or family.dim ** (order - 1) * width > MAX_WORKSPACE:
        raise _too_large(family, order, obstacle)
    return _by_nesting(member, order)


def _by_nesting(member: Member, order: int) -> Array:
    def covariance_at(x: Array) -> Array:
        return member._replace(x=x).working_metric(of_means=False)[0]

    def by_theta(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
        if member.family.given_by_entropy:  # x is the mean, and d mean / d theta is the covariance
            return lambda x: jax.jacfwd(f)(x) @ covariance_at(x)
        return jax.jacfwd(f)

    f: Callable[[Array], Array] = covariance_at
    for _ in range(order - 2):
        f = by_theta(f)
    return f(member.x)


def _by_series(member: Member, order: int) -> Array:
    family = member.local
    if not family.given_by_entropy:
        algebra = taylor.Algebra(len(member.x), order)
        return algebra.derivative(algebra.compose(family.potential, algebra.variable(member.x)))

    # The mean as a series in theta: each correction by the covariance makes one more order right.
    algebra = taylor.Algebra(len(member.x), order - 1)
    theta, (spread, _) = algebra.variable(member.theta), member.working_metric(of_means=False)

    def correct(_: int, mean: Array) -> Array:
        error = theta - algebra.compose(jax.grad(family.potential), mean)
        return mean.at[1:].add(error[1:] @ spread)

    constant = jnp.zeros_like(theta).at[0].set(member.x)
    return algebra.derivative(lax.fori_loop(0, order - 1, correct, constant))


def _too_large(family: HessianManifold, order: int, reason: str) -> DomainError:
    return DomainError(
        f"A cumulant of order {order} in {family.dim} dimensions is refused: {reason}."
    )
