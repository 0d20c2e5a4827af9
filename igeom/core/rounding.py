"""Measuring the digits that a formula loses. The method is in numerics/noise.py.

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
from igeom.core.hessian import HessianManifold
from igeom.core.manifold import Manifold
from igeom.numerics import noise
from igeom.numerics.batching import map_rows
from igeom.numerics.linalg import factor, irregular, matmul, matvec, once
from igeom.numerics.noise import scatter
from igeom.numerics.operators import Operator, operator

PRECISION = 1e-6  # a result that rounding could move by more than this, relatively, is refused
FLOOR = 1e-11  # in standard deviations: the error allowed in a coordinate that is near 0
_UNDERFLOW = 1e-300  # a result below this may be given as 0

Soundness = Callable[[int, Any, Array], Array]  # of the derivative of some order, at a point


def lost_digits(manifold: Manifold) -> Status:
    """The status of a result that rounding spoils. Only a user can rewrite the formula."""
    return Status.LOST_DIGITS if manifold.written_by_user else Status.IMPRECISE


def within(manifold: Manifold, error: Array, allowed: ArrayLike) -> Array:
    """OK if every entry of `error` is allowed."""
    return require(jnp.all(error <= allowed + _UNDERFLOW), lost_digits(manifold))


def reruns(manifold: Manifold, function: Callable[..., Any], *arguments: Any) -> Any:
    """function(*arguments) with noise, along a first axis; one plain run if none is needed."""
    if manifold.keeps_digits:
        return jax.tree.map(lambda a: lax.stop_gradient(a)[None], function(*arguments))
    return noise.reruns(function, *arguments)


class Blur(NamedTuple):
    """Bounds on the rounding at a point, in the metric there. Infinite if a rerun fails."""

    dual: Array  # of a family's gradient y, in standard deviations
    metric: Array  # relative, in the worst direction
    status: Array  # of the point


def blur(manifold: Manifold, x: Array) -> Blur:
    if manifold.keeps_digits and not manifold.is_patchy:
        return Blur(jnp.zeros(()), jnp.zeros(()), jnp.array(int(Status.OK)))
    found = manifold.measure(x)
    whitener = factor(found.metric).whitener
    moved = jax.vmap(partial(matvec, whitener))(found.dual_changes)
    errors = (
        jnp.linalg.norm(scatter(jnp.zeros(()), moved)),
        strain(whitener, found.metric_changes)[1],
    )
    dual, metric = (jnp.nan_to_num(error, nan=jnp.inf) for error in errors)
    return Blur(dual, metric, found.status)


def blurs(manifold: Manifold, places: Array) -> Blur:
    """At each of a list of places."""
    return map_rows(partial(blur, manifold), (places,), places.shape[:1], manifold.row_size())


def strain(whitener: Array, changes: Array) -> tuple[Array, Array]:
    """Reruns' changes of a metric in its orthonormal basis, and a bound on its relative error."""
    whitener, changes = once((whitener, changes))
    strains = once(jax.vmap(lambda change: matmul(matmul(whitener, change), whitener.T))(changes))
    return strains, jnp.max(jnp.linalg.norm(scatter(jnp.zeros(()), strains), axis=0))


def hessian_products(family: HessianManifold, x: Array) -> Operator:
    return operator(jax.linearize(jax.grad(family.potential), x)[1], len(x))


def hessian_operator(family: HessianManifold, x: Array) -> Operator:
    """For a check, which has no derivative."""
    return hessian_products(*lax.stop_gradient((family, x)))


def keeps_derivative(order: int, family: HessianManifold, x: Array) -> Array:
    """Whether that derivative of the potential is sound, along about a standard deviation."""
    direction = irregular(len(x)) / hessian_operator(family, x).scale

    def along(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda x: jax.jvp(f, (x,), (direction,))[1]

    derivative: Callable[[Array], Array] = family.potential
    for _ in range(order):
        derivative = along(derivative)
    value = derivative(x)
    error = scatter(value, noise.reruns(derivative, x))
    return error <= PRECISION * jnp.abs(value) + FLOOR * factorial(order)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def guard_derivatives(is_sound: Soundness, order: int, manifold: Manifold, x: Array) -> Array:
    """x, for a result that uses the formula's derivatives up to `order`.

    Each derivative that a caller takes of that result uses one more, and is NaN if it is spoiled.
    """
    return x


@guard_derivatives.defjvp
def _guard_jvp(is_sound: Soundness, order: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    change = tangents[1] * _nan_if_spoiled(is_sound, order + 1, *primals)
    return guard_derivatives(is_sound, order, *primals), change


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _nan_if_spoiled(is_sound: Soundness, order: int, manifold: Manifold, x: Array) -> Array:
    return jnp.where(is_sound(order, manifold, x), 1, jnp.nan)


@_nan_if_spoiled.defjvp
def _spoiled_jvp(is_sound: Soundness, order: int, primals: Any, tangents: Any) -> Any:
    zero_or_nan = _nan_if_spoiled(is_sound, order + 1, *primals) - 1
    return _nan_if_spoiled(is_sound, order, *primals), zero_or_nan * jnp.sum(tangents[1])
