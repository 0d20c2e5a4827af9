"""The Ito equation dx = drift dt + diffusion dW, in the coordinates of the point that is passed."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import as_float64
from igeom.core.batches import Rows
from igeom.core.calls import call, check_points
from igeom.core.cumulants import covariance
from igeom.core.family import Family
from igeom.core.manifold import Manifold
from igeom.core.points import Mean, Parameters, Point
from igeom.dynamics import in_families, in_models
from igeom.dynamics.driving import Potential, make_drive


def drift(
    family: Manifold,
    p: Point,
    *,
    potential: Potential = "entropy",
    strength: Any = 1.0,
    noise: Any = 1.0,
    time: Any = 0.0,
) -> Float[Array, "*batch dim"]:
    """strength g^ij d_j V - noise^2 g^jk Gamma^i_jk / 2.

    The potential V is "entropy", None, or a function of a `Mean` and the time; on a model, of
    `Parameters` and the time.
    """
    check_points(family, p)
    drive = make_drive(family, potential, strength, noise)
    return call(kernels(family).drift, family, p, Rows(as_float64(time, "time"), 0), drive)


def diffusion(family: Manifold, p: Point, *, noise: Any = 1.0) -> Float[Array, "*batch dim dim"]:
    """A matrix B with B B^T = noise^2 g^-1."""
    check_points(family, p)
    return call(kernels(family).diffusion, family, p, make_drive(family, None, 0, noise))


def onsager(family: Family, p: Point) -> Float[Array, "*batch dim dim"]:
    """The symmetric L in flux = L @ force: the means move at L @ lambda. It is the covariance."""
    return covariance(family, p)


def stationary_log_density(
    family: Manifold,
    p: Point,
    *,
    potential: Potential = "entropy",
    strength: Any = 1.0,
    noise: Any = 1.0,
) -> Float[Array, "*batch"]:
    """log(sqrt(det g) exp(2 strength V / noise^2)), with V at time 0.

    It is not normalised, and is a stationary law only if its integral is finite.
    """
    check_points(family, p)
    return call(
        kernels(family).stationary, family, p, make_drive(family, potential, strength, noise)
    )


def diffrax_terms(
    family: Manifold,
    brownian: Any,
    coordinates: type[Point] = Mean,
    *,
    potential: Potential = "entropy",
    strength: Any = 1.0,
    noise: Any = 1.0,
) -> Any:
    """The equation for one of diffrax's Ito solvers, on a plain array of `coordinates`.

    `brownian` has shape (dim,). A path that steps outside the family turns to NaN.
    """
    import diffrax

    drive = make_drive(family, potential, strength, noise)
    coordinates = coordinates if isinstance(family, Family) else Parameters

    def pull(time: Any, x: Array, _: Any) -> Array:
        return call(kernels(family).drift, family, coordinates(x), jnp.asarray(time, float), drive)

    def spread(time: Any, x: Array, _: Any) -> Array:
        return call(kernels(family).diffusion, family, coordinates(x), drive)

    return diffrax.MultiTerm(diffrax.ODETerm(pull), diffrax.ControlTerm(spread, brownian))


def kernels(manifold: Manifold) -> Any:
    """The module of kernels that suits the manifold."""
    return in_families if isinstance(manifold, Family) else in_models
