"""Measuring the digits that a family's formula loses. The method is in numerics/noise.py.

A result is computed once as it is, and its derivatives of the potential are rerun with noise:

    copies = reruns(family, lambda: derivatives_that_it_uses)
    error = scatter(result, jax.vmap(from_those_derivatives)(copies))
    status = within(family, error, PRECISION * size)

Reruns are dear to compile, so they belong outside a solver's loop.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from igeom.core.errors import Status, require
from igeom.core.family import Family
from igeom.numerics import noise
from igeom.numerics.linalg import factor, matmul, matvec
from igeom.numerics.noise import scatter

__all__ = ["FLOOR", "PRECISION", "Blur", "blur", "lost_digits", "reruns", "scatter", "within"]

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
    """function(*arguments) with noise, along a first axis; one plain run if the family needs none.

    `function` should differentiate `family.near(x)[0]`, found outside it, so that the search for
    a numerical normalizer is not rerun.
    """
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
