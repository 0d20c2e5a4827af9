"""The Fisher metric: at a point, in other parameters, and as a preconditioner of gradients."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import as_float64, is_traced, show
from igeom.core.batches import Rows, over_rows, raise_for
from igeom.core.calls import call, check_points
from igeom.core.connections import with_slopes
from igeom.core.errors import MODEL_MESSAGES, UsageError
from igeom.core.manifold import Manifold
from igeom.core.model import metric_status
from igeom.core.points import Point
from igeom.geometry.tensors import kernels
from igeom.numerics.linalg import MAX_INFLATION, factor

ToPoint = Callable[[Array], Point]


def metric(family: Manifold, p: Point) -> Float[Array, "*batch dim dim"]:
    """The Fisher metric in the coordinates of `p`.

    In a family that is the covariance for Natural and Lagrange, and its inverse, -Hess H, for Mean.
    """
    check_points(family, p)
    return call(kernels(family).metric, family, p)


def pullback_metric(family: Manifold, to_point: ToPoint, x: Any) -> Float[Array, "*batch k k"]:
    """The Fisher metric in your own parameters x, of shape (..., k): J^T g J. It may be singular.

    `to_point` maps one vector of k parameters to a point, and J is its Jacobian. A batch of points
    stands for independent observations, whose metrics add.
    """
    x = jnp.atleast_1d(as_float64(x, "x"))

    def with_tangents(x: Array) -> tuple[Point, Array]:
        check_points(family, jax.eval_shape(to_point, x))
        point, jacobian = with_slopes(to_point, x)
        return point, jacobian.value.mT

    for _ in x.shape[:-1]:
        with_tangents = jax.vmap(with_tangents)
    point, tangents = with_tangents(x)
    axes, k = x.ndim - 1, x.shape[-1]
    if point.value.ndim > x.ndim:  # the observations' axes, with which settings broadcast
        spare = range(axes, axes + len(family.batch_shape) - (point.value.ndim - x.ndim))
        point = type(point)(jnp.expand_dims(point.value, tuple(spare)))
        tangents = jnp.expand_dims(tangents, tuple(spare))
    tangents, lowered = call(kernels(family).pulled_back, family, point, Rows(tangents, 2), cost=k)
    if point.value.ndim > x.ndim:
        shape = (*x.shape[:-1], -1, *tangents.shape[-2:])
        pulled = jnp.einsum("...nai,...nbi->...ab", tangents.reshape(shape), lowered.reshape(shape))
    else:
        pulled = tangents @ lowered.mT
    return (pulled + pulled.mT) / 2


def natural_gradient(family: Manifold, to_point: ToPoint | None = None) -> Any:
    """An optax transformation that multiplies gradients by the inverse of the Fisher metric.

    The parameters are a point, or a pytree in which only the points are affected. With
    `to_point`, they are an array of your own parameters, as in `pullback_metric`.
    """
    import optax

    check_points(family)

    def is_point(node: Any) -> bool:
        return isinstance(node, Point)

    def raised(gradient: Any, at: Any) -> Any:
        if not is_point(at):
            return gradient
        check_points(family, at)
        return type(at)(call(kernels(family).raised, family, at, Rows(gradient.value, 1)))

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        if params is None:
            raise UsageError("natural_gradient needs the point: call update(grads, state, params).")
        if to_point is not None:
            return _solved(pullback_metric(family, to_point, params), gradients, params), state
        if not any(map(is_point, jax.tree.leaves(params, is_leaf=is_point))):
            check_points(family, params)
        return jax.tree.map(raised, gradients, params, is_leaf=is_point), state

    return optax.GradientTransformation(lambda params: optax.EmptyState(), update)


def _solved(g: Array, gradients: Any, params: Any) -> Array:
    covectors = jnp.atleast_1d(as_float64(gradients, "The gradient"))
    vectors, status = over_rows(_solve, Rows(g, 2), Rows(covectors, 1))
    if not is_traced((vectors, status)):
        raise_for(status, lambda i: show(jnp.asarray(params)[i]), MODEL_MESSAGES.__getitem__)
    return vectors.reshape(jnp.shape(gradients))


def _solve(g: Array, covector: Array) -> tuple[Array, Array]:
    return factor(g).solve(covector), metric_status(g, MAX_INFLATION)
