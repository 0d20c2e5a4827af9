"""Connections and curvature, in the coordinates of the point that is passed."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import as_float64, as_numbers, is_traced, with_shape
from igeom.core.batches import Rows
from igeom.core.calls import call, check_points
from igeom.core.cumulants import MAX_ENTRIES
from igeom.core.errors import DomainError, UsageError
from igeom.core.family import Family
from igeom.core.manifold import Manifold
from igeom.core.model import StatisticalModel
from igeom.core.points import Point
from igeom.geometry.dual import tensors as of_potential
from igeom.geometry.riemannian import tensors as of_metric


def amari_chentsov(family: Manifold, p: Point) -> Float[Array, "*batch dim dim dim"]:
    """T[i, j, k] = E[score_i score_j score_k]."""
    check_statistical(family, "The Amari-Chentsov tensor")
    return _tensor(kernels(family).amari_chentsov, 3, family, p)


def christoffel(family: Manifold, p: Point, alpha: Any = 0) -> Float[Array, "*batch dim dim dim"]:
    """Gamma[k, i, j] = Gamma^k_ij. alpha is 0 for Levi-Civita, 1 for e and -1 for m."""
    return _tensor(kernels(family).christoffel, 3, family, p, _alphas(family, alpha))


def riemann(family: Manifold, p: Point, alpha: Any = 0) -> Float[Array, "*batch dim dim dim dim"]:
    """R[l, k, i, j] = R^l_kij = d_i Gamma^l_jk - d_j Gamma^l_ik + Gamma^l_im Gamma^m_jk - ..."""
    return _tensor(kernels(family).riemann, 4, family, p, _alphas(family, alpha))


def ricci(family: Manifold, p: Point, alpha: Any = 0) -> Float[Array, "*batch dim dim"]:
    """Ric[k, j] = R^i_kij."""
    return _tensor(kernels(family).ricci, _axes(family), family, p, _alphas(family, alpha))


def scalar_curvature(family: Manifold, p: Point, alpha: Any = 0) -> Float[Array, "*batch"]:
    """The trace of Ricci's tensor: 2 on the unit sphere, and -1 for the normal family."""
    alphas = _alphas(family, alpha)
    return _tensor(kernels(family).scalar_curvature, _axes(family), family, p, alphas)


def sectional_curvature(family: Manifold, p: Point, u: Any, v: Any) -> Float[Array, "*batch"]:
    """The Gaussian curvature in the plane of the tangent vectors u and v."""
    check_points(family, p)
    plane = tangent(family, u, "u"), tangent(family, v, "v")
    axes = 0 if isinstance(family, Family) else _axes(family)
    return _tensor(kernels(family).sectional_curvature, axes, family, p, *plane)


def statistical_curvature(model: Manifold, p: Point) -> Float[Array, "*batch"]:
    """Efron's gamma^2, which is 0 for an exponential family and shrinks as 1 / n with n draws.

    It is the variance of the part of Hess log p that the score does not explain, with both of its
    indices contracted by the metric.
    """
    check_statistical(model, "Efron's curvature")
    return _tensor(kernels(model).statistical_curvature, _axes(model), model, p)


def volume_element(family: Manifold, p: Point) -> Float[Array, "*batch"]:
    """sqrt(det g): the density of Jeffreys' prior in the coordinates of `p`, unnormalised."""
    check_points(family, p)
    return call(kernels(family).volume_element, family, p)


def kernels(manifold: Manifold) -> Any:
    """The module of kernels that suits the manifold. A potential gives cheaper formulas."""
    check_points(manifold)
    return of_potential if isinstance(manifold, Family) else of_metric


def tangent(manifold: Manifold, vector: Any, name: str) -> Rows:
    return Rows(with_shape(jnp.atleast_1d(as_float64(vector, name)), (manifold.dim,), name), 1)


def check_statistical(manifold: Manifold, what: str) -> None:
    check_points(manifold)
    if not isinstance(manifold, Family | StatisticalModel):
        raise UsageError(
            f"{what} needs distributions, and this model is known only by its metric. Make it "
            "with from_log_density or curved."
        )


def check_alpha(manifold: Manifold, alpha: Any) -> bool:
    """True unless alpha is plainly 0, which asks for Levi-Civita's connection."""
    if is_traced(alpha) or np.any(alpha):
        check_statistical(manifold, "An alpha other than 0")
        return True
    return False


def _alphas(manifold: Manifold, alpha: Any) -> Rows | None:
    """None spares a model its skewness."""
    alpha = as_numbers(alpha, "alpha")
    needed = check_alpha(manifold, alpha) or isinstance(manifold, Family)
    return Rows(alpha, 0) if needed or (alpha.ndim and check_alpha(manifold, 1)) else None


def _axes(manifold: Manifold) -> int:
    """Of the largest tensor on the way to a curvature."""
    return 3 if isinstance(manifold, Family) else 4


def _tensor(kernel: Any, axes: int, manifold: Manifold, p: Point, *others: Any) -> Array:
    check_points(manifold, p)
    if (dim := manifold.dim) ** axes > MAX_ENTRIES:
        raise DomainError(f"In {dim} dimensions this needs over {MAX_ENTRIES:,} entries.")
    return call(kernel, manifold, p, *others, cost=dim ** max(axes - 2, 1))
