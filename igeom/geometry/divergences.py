"""Divergences between two distributions of a family or a model."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import as_numbers
from igeom.core.batches import Kernel, Rows
from igeom.core.calls import call, check_family_points, check_points
from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.manifold import Manifold
from igeom.core.model import StatisticalModel
from igeom.core.points import Point
from igeom.core.rules import enforce
from igeom.geometry.dual import divergences as of_potential
from igeom.geometry.tensors import check_statistical
from igeom.numerics.linalg import root


def kl(family: Manifold, p: Point, q: Point) -> Float[Array, "*batch"]:
    """The Kullback-Leibler divergence, KL(p || q) = E_p log(p / q), in nats."""
    if isinstance(family, Family):
        return _between(of_potential.kl, family, p, q)
    return renyi(family, p, q, 1)


def jeffreys(family: Manifold, p: Point, q: Point) -> Float[Array, "*batch"]:
    """KL(p || q) + KL(q || p)."""
    if isinstance(family, Family):
        return _between(of_potential.jeffreys, family, p, q)
    return kl(family, p, q) + kl(family, q, p)


def renyi(family: Manifold, p: Point, q: Point, order: Any) -> Float[Array, "*batch"]:
    """Renyi's divergence, log(integral of p^order q^(1 - order)) / (order - 1). Order 1 is KL."""
    order = as_numbers(order, "order")
    enforce(
        [((order >= 0) & (order < jnp.inf), "it must be finite and not negative.")], order=order
    )
    return _between(renyi_kernel(family), family, p, q, Rows(order, 0))


def bhattacharyya(family: Manifold, p: Point, q: Point) -> Float[Array, "*batch"]:
    """Minus the log of the integral of sqrt(p q)."""
    return renyi(family, p, q, 0.5) / 2


def hellinger(family: Manifold, p: Point, q: Point) -> Float[Array, "*batch"]:
    """sqrt(1 - the integral of sqrt(p q)), a distance between 0 and 1."""
    return root(-jnp.expm1(-bhattacharyya(family, p, q)))


def chernoff(family: Family, p: Point, q: Point) -> Float[Array, "*batch"]:
    """Chernoff's information: the largest -log(integral of p^a q^(1 - a)) for 0 < a < 1."""
    check_family_points(family, p, q)
    return call(of_potential.chernoff, family, p, q)


def renyi_kernel(manifold: Manifold) -> Kernel:
    return of_potential.renyi if isinstance(manifold, Family) else _of_model


def _of_model(model: StatisticalModel, p: Point, q: Point, order: Array) -> tuple[Array, Array]:
    value, status = model.renyi(p.value, q.value, jnp.where(order >= 0, order, jnp.nan))
    finite = require(jnp.isfinite(p.value + q.value).all(), Status.NOT_FINITE)
    return value, first_failure(finite, model.place(p)[1], model.place(q)[1], status)


def _between(kernel: Kernel, manifold: Manifold, p: Point, q: Point, *others: Any) -> Array:
    check_statistical(manifold, "A divergence")
    check_points(manifold, p, q)
    return call(kernel, manifold, p, q, *others)
