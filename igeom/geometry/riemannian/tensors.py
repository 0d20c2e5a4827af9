"""The tensors of any metric, as kernels. They follow from its derivatives, by autodiff.

Each is judged in an orthonormal basis, against reruns of its whole calculation with noise.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.connections import lowered_christoffel, with_slopes
from igeom.core.errors import Status, first_failure, require
from igeom.core.model import Model, StatisticalModel, metric_status
from igeom.core.points import Point
from igeom.core.rounding import FLOOR, PRECISION, scatter, strain, within
from igeom.numerics.linalg import MAX_INFLATION, TINY, factor, on_every_axis

_LEAST_SINE = 1e-8  # of the angle between two vectors that span a plane


class _Tensor(NamedTuple):
    g: Array
    entries: Array  # in the model's parameters
    orthonormal: Array
    floor: Array  # the error allowed where it is near 0


def metric(model: Model, p: Point) -> tuple[Array, Array]:
    g, copies, status = model.judged(p.value, 0, lambda model, u: model.metric(u))
    scale = jnp.sqrt(jnp.abs(jnp.diagonal(g)))
    kept = within(model, scatter(g, copies), PRECISION * jnp.outer(scale, scale))
    return g, first_failure(_finite(p), status, metric_status(g), kept)


def whitener(model: Model, p: Point) -> tuple[Array, Array]:
    """W, with g^-1 = W^T W."""
    g, copies, status = model.judged(p.value, 0, lambda model, u: model.metric(u))
    return factor(g).whitener, first_failure(_finite(p), status, _regular(model, g, copies))


def raised(model: Model, p: Point, covector: Array) -> tuple[Array, Array]:
    W, status = whitener(model, p)
    return (W @ covector) @ W, status


def volume_element(model: Model, p: Point) -> tuple[Array, Array]:
    W, status = whitener(model, p)
    volume = jnp.exp(-jnp.sum(jnp.log(jnp.diagonal(W))))  # W is triangular
    return volume, first_failure(status, require(volume > TINY, Status.IMPRECISE))


def pulled_back(model: Model, p: Point, tangents: Array) -> tuple[tuple[Array, Array], Array]:
    """Rows of tangent vectors, and the metric times each."""
    g, copies, status = model.judged(p.value, 0, lambda model, u: model.metric(u))
    squares = jnp.einsum("ai,ij,aj->a", tangents, g, tangents)
    error = scatter(squares, jnp.einsum("ai,kij,aj->ka", tangents, copies, tangents))
    kept = within(model, error, PRECISION * squares)
    return (tangents, tangents @ g), first_failure(_finite(p), status, metric_status(g), kept)


def amari_chentsov(model: StatisticalModel, p: Point) -> tuple[Array, Array]:
    def skewness(model: StatisticalModel, u: Array) -> _Tensor:
        g, T = model.metric(u), model.skewness(u)
        return _Tensor(g, T, on_every_axis(factor(g).whitener, T), jnp.array(FLOOR))

    found, status = _judged(model, p, 0, skewness)
    return found.entries, status


def statistical_curvature(model: StatisticalModel, p: Point) -> tuple[Array, Array]:
    value, status = model.statistical_curvature(p.value)
    return value, first_failure(whitener(model, p)[1], status)


def christoffel(model: Model, p: Point, alpha: Array | None) -> tuple[Array, Array]:
    def connection(model: Model, u: Array) -> _Tensor:
        g, symbols = _symbols(model, alpha, u)
        return _Tensor(g, symbols, _orthonormal(g, symbols), jnp.array(FLOOR))

    found, status = _judged(model, p, 1, connection)
    return found.entries, status


def riemann(model: Model, p: Point, alpha: Array | None) -> tuple[Array, Array]:
    found, status = _curvature(model, p, alpha)
    return found.entries, status


def ricci(model: Model, p: Point, alpha: Array | None) -> tuple[Array, Array]:
    found, status = _curvature(model, p, alpha)
    return jnp.einsum("ikij->kj", found.entries), status


def symbols_and_ricci(model: Model, p: Point) -> tuple[Array, Array, Array, Array]:
    """Levi-Civita's, with the metric and one Status."""
    found, status = _curvature(model, p, None)
    return _symbols(model, None, p.value)[1], jnp.einsum("ikij->kj", found.entries), found.g, status


def scalar_curvature(model: Model, p: Point, alpha: Array | None) -> tuple[Array, Array]:
    found, status = _curvature(model, p, alpha)
    return jnp.einsum("ikik", found.orthonormal), status


def sectional_curvature(model: Model, p: Point, u: Array, v: Array) -> tuple[Array, Array]:
    found, status = _curvature(model, p, None)
    into = factor(found.g).whitener @ found.g
    u, v = (into @ w / jnp.linalg.norm(into @ w) for w in (u, v))
    v -= (u @ v) * u
    curvature = jnp.einsum("lkij,l,k,i,j", found.orthonormal, u, v, u, v) / (v @ v)
    return curvature, first_failure(status, require(v @ v > _LEAST_SINE**2, Status.NO_PLANE))


def _symbols(model: Any, alpha: Array | None, u: Array) -> tuple[Array, Array]:
    """g and Gamma^k_ij. alpha is None for Levi-Civita's connection, which needs no density."""
    g, slopes = with_slopes(model.metric, u)
    lowered = lowered_christoffel(slopes)
    if alpha is not None:
        lowered -= alpha * model.skewness(u) / 2
    W = factor(g).whitener
    return g, jnp.einsum("ak,aij->kij", W, jnp.einsum("al,ijl->aij", W, lowered))


def _curvature(model: Model, p: Point, alpha: Array | None) -> tuple[_Tensor, Array]:
    def curvature(model: Model, u: Array) -> _Tensor:
        (g, symbols), (_, slopes) = with_slopes(lambda u: _symbols(model, alpha, u), u)
        half = jnp.einsum("ljki->lkij", slopes) + jnp.einsum("lim,mjk->lkij", symbols, symbols)
        R = half - half.mT
        # Where the model is nearly flat, the error is measured against the terms, or against 1.
        terms = jnp.abs(_orthonormal(g, half)).max() + jnp.abs(_orthonormal(g, symbols)).max() ** 2
        return _Tensor(g, R, _orthonormal(g, R), PRECISION * jnp.minimum(terms, 1) + FLOOR)

    return _judged(model, p, 2, curvature)


def _orthonormal(g: Array, tensor: Array) -> Array:
    """A tensor whose first index is upper and whose others are lower."""
    return on_every_axis(factor(g).whitener, jnp.tensordot(g, tensor, 1))


def _judged(
    model: Model, p: Point, order: int, function: Callable[[Any, Array], _Tensor]
) -> tuple[_Tensor, Array]:
    found, copies, status = model.judged(p.value, order, function)
    allowed = PRECISION * jnp.abs(found.orthonormal).max() + found.floor
    kept = within(model, scatter(found.orthonormal, copies.orthonormal), allowed)
    return found, first_failure(_finite(p), status, _regular(model, found.g, copies.g), kept)


def _regular(model: Model, g: Array, copies: Array) -> Array:
    error = strain(jax.lax.stop_gradient(factor(g).whitener), copies - g)[1]
    return first_failure(metric_status(g, MAX_INFLATION), within(model, error, PRECISION))


def _finite(p: Point) -> Array:
    return require(jnp.isfinite(p.value).all(), Status.NOT_FINITE)
