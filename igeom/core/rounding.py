"""Measuring the digits that a family's formula loses. The method is in numerics/noise.py.

A result is computed once as it is, and its derivatives of the potential are rerun with noise:

    copies = reruns(family, lambda: derivatives_that_it_uses)
    error = scatter(result, jax.vmap(from_those_derivatives)(copies))
    status = within(family, error, PRECISION * size)

Reruns are dear to compile, so they belong outside a solver's loop.
"""

from collections.abc import Callable
from functools import partial
from math import factorial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from igeom.core.errors import Status, require
from igeom.core.family import Family
from igeom.numerics import noise
from igeom.numerics.linalg import factor, irregular, matmul, matvec, operator
from igeom.numerics.noise import scatter

PRECISION = 1e-6  # a result that rounding could move by more than this, relatively, is refused
FLOOR = 1e-11  # in standard deviations: the error allowed in a coordinate that is near 0
_UNDERFLOW = 1e-300  # a result below this may be given as 0


def lost_digits(family: Family) -> Status:
    """The status of a result that rounding spoils. Only a user can rewrite the formula."""
    return Status.LOST_DIGITS if family.written_by_user else Status.IMPRECISE


def within(family: Family, error: Array, allowed: ArrayLike) -> Array:
    """OK if every entry of `error` is allowed."""
    return require(jnp.all(error <= allowed + _UNDERFLOW), lost_digits(family))


def reruns(family: Family, function: Callable[..., Any], *arguments: Any) -> Any:
    """function(*arguments) with noise, along a first axis; one plain run if none is needed."""
    if family.keeps_digits:
        return jax.tree.map(lambda a: lax.stop_gradient(a)[None], function(*arguments))
    return noise.reruns(function, *arguments)


class Blur(NamedTuple):
    """Bounds on the rounding of the potential's derivatives at a point, in the metric there."""

    gradient: Array  # in standard deviations
    metric: Array  # relative, in the worst direction


def blur(family: Family, x: Array) -> Blur:
    """At one point in the family's own coordinates. NaN if a rerun fails."""
    if family.keeps_digits:
        return Blur(jnp.zeros(()), jnp.zeros(()))
    local, x = lax.stop_gradient((family.near(x)[0], x))
    _, y, g = local.derivatives(x)
    _, other_y, other_g = noise.reruns(local.derivatives, x)
    whitener = factor(g).whitener
    moved = jax.vmap(lambda other: matvec(whitener, other - y))(other_y)
    return Blur(jnp.linalg.norm(scatter(jnp.zeros(()), moved)), strain(whitener, other_g - g)[1])


def strain(whitener: Array, changes: Array) -> tuple[Array, Array]:
    """Reruns' changes of a metric in its orthonormal basis, and a bound on its relative error."""
    strains = jax.vmap(lambda change: matmul(matmul(whitener, change), whitener.T))(changes)
    return strains, jnp.max(jnp.linalg.norm(scatter(jnp.zeros(()), strains), axis=0))


def hessian_operator(family: Family, x: Array) -> Any:
    """The Hessian, known by its products, for a check that must not form it."""
    family, x = lax.stop_gradient((family, x))
    return operator(jax.linearize(jax.grad(family.potential), x)[1], len(x))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def guard_derivatives(order: int, family: Family, x: Array) -> Array:
    """x, for a result that uses the potential's derivatives up to `order`.

    Each derivative that a caller takes of that result uses one more, and is NaN if it is spoiled.
    """
    return x


@guard_derivatives.defjvp
def _guard_jvp(order: int, primals: tuple[Family, Array], tangents: Any) -> tuple[Array, Array]:
    return guard_derivatives(order, *primals), tangents[1] * _nan_if_spoiled(order + 1, *primals)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _nan_if_spoiled(order: int, family: Family, x: Array) -> Array:
    """Otherwise 1. The derivative is taken along one direction, about a standard deviation long."""
    direction = irregular(len(x)) / hessian_operator(family, x).scale

    def along(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda x: jax.jvp(f, (x,), (direction,))[1]

    derivative: Callable[[Array], Array] = family.potential
    for _ in range(order):
        derivative = along(derivative)
    value = derivative(x)
    error = scatter(value, noise.reruns(derivative, x))
    return jnp.where(error <= PRECISION * jnp.abs(value) + FLOOR * factorial(order), 1, jnp.nan)


@_nan_if_spoiled.defjvp
def _spoiled_jvp(order: int, primals: tuple[Family, Array], tangents: Any) -> tuple[Array, Array]:
    zero_or_nan = _nan_if_spoiled(order + 1, *primals) - 1
    return _nan_if_spoiled(order, *primals), zero_or_nan * jnp.sum(tangents[1])
