"""The Ito equation dx = drift dt + diffusion dW, in the coordinates of the point that is passed."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import as_float64
from igeom.core.batches import Rows
from igeom.core.calls import call, check_family_points
from igeom.core.cumulants import covariance
from igeom.core.errors import first_failure
from igeom.core.family import Family
from igeom.core.member import locate
from igeom.core.points import Mean, Natural, Point
from igeom.dynamics.driving import Drive, Potential, make_drive
from igeom.geometry.dual.bases import Basis, basis_at
from igeom.geometry.dual.tensors import judged_skewness, log_volume_of


def drift(
    family: Family,
    p: Point,
    *,
    potential: Potential = "entropy",
    strength: Any = 1.0,
    noise: Any = 1.0,
    time: Any = 0.0,
) -> Array:
    """strength g^ij d_j V - noise^2 g^jk Gamma^i_jk / 2.

    The potential V is "entropy", None, or a function of a `Mean` and the time.
    """
    check_family_points(family, p)
    drive = make_drive(family, potential, strength, noise)
    return call(_drift, family, p, Rows(as_float64(time, "time"), 0), drive)


def diffusion(family: Family, p: Point, *, noise: Any = 1.0) -> Array:
    """A matrix B with B B^T = noise^2 g^-1."""
    check_family_points(family, p)
    return call(_diffusion, family, p, make_drive(family, None, 0, noise))


def onsager(family: Family, p: Point) -> Array:
    """The symmetric L in flux = L @ force: the means move at L @ lambda. It is the covariance."""
    return covariance(family, p)


def stationary_log_density(
    family: Family,
    p: Point,
    *,
    potential: Potential = "entropy",
    strength: Any = 1.0,
    noise: Any = 1.0,
) -> Array:
    """log(sqrt(det g) exp(2 strength V / noise^2)), with V at time 0.

    It is not normalised, and is a stationary law only if its integral is finite.
    """
    check_family_points(family, p)
    return call(_stationary, family, p, make_drive(family, potential, strength, noise))


def diffrax_terms(
    family: Family,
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

    def pull(time: Any, x: Array, _: Any) -> Array:
        return call(_drift, family, coordinates(x), jnp.asarray(time, float), drive)

    def spread(time: Any, x: Array, _: Any) -> Array:
        return call(_diffusion, family, coordinates(x), drive)

    return diffrax.MultiTerm(diffrax.ODETerm(pull), diffrax.ControlTerm(spread, brownian))


def orthonormal_force(basis: Basis, force: Array) -> Array:
    """A gradient in the working means, in the orthonormal basis."""
    own = force if basis.member.family.given_by_entropy else basis.hessian.matrix @ force
    return basis.hessian.whitener @ own


def _drift(family: Family, p: Point, time: Array, drive: Drive) -> tuple[Array, Array]:
    basis, T, status = judged_skewness(locate(family, p), type(p))
    status = first_failure(status, basis.member.point(Natural)[1])
    uphill = orthonormal_force(basis, drive.force(basis.member, time))
    sideways = drive.noise**2 * jnp.einsum("abb->a", T) / 4
    return basis.out @ (uphill + sideways if isinstance(p, Mean) else uphill - sideways), status


def _diffusion(family: Family, p: Point, drive: Drive) -> tuple[Array, Array]:
    basis = basis_at(locate(family, p), type(p))
    idle = family.dim - basis.out.shape[1]  # with redundant statistics, some noises do nothing
    return drive.noise * jnp.pad(basis.out, ((0, 0), (0, idle))), basis.status


def _stationary(family: Family, p: Point, drive: Drive) -> tuple[Array, Array]:
    member = locate(family, p)
    log_volume, status = log_volume_of(basis_at(member, type(p)))
    value = log_volume + 2 * drive.height(member, jnp.zeros(())) / drive.noise**2
    return value, first_failure(status, member.entropy()[1])
