"""The tensors of an exponential family, as kernels.

All follow from the Amari-Chentsov tensor T, the third cumulant: the alpha-connection differs from
Levi-Civita's by -alpha T / 2, and its curvature is (1 - alpha^2) / 4 times a commutator of T.
"""

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.centring import Centred, centred
from igeom.core.errors import DomainError, Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, locate
from igeom.core.points import Mean, Point
from igeom.core.rounding import FLOOR, PRECISION, scatter, within
from igeom.geometry.dual import products
from igeom.geometry.dual.bases import Basis, basis_at, skewness_at
from igeom.numerics.linalg import EPS, irregular, on_every_axis

_LEAST_LOG = -700  # of a volume that float64 holds


def centred_member(family: Family, p: Point, order: int) -> Member:
    return locate(centred(family, p), p, order=order)


def judged_skewness(member: Member, kind: type[Point]) -> tuple[Basis, Array, Array]:
    """An orthonormal basis, the Amari-Chentsov tensor in it, and their Status."""
    basis, T, rounding, copies = skewness_at(member, kind)
    size = jnp.max(jnp.abs(T))
    kept = within(basis.member.family, scatter(T, copies), PRECISION * size + FLOOR)
    precise = require(jnp.max(rounding) <= PRECISION * (1 + size), Status.IMPRECISE)
    return basis, T, first_failure(basis.status, kept, precise)


def metric(family: Family, p: Point) -> tuple[Array, Array]:
    member = locate(family, p, order=2)
    return member.precision() if isinstance(p, Mean) else member.covariance()


def raised(family: Family, p: Point, covector: Array) -> tuple[Array, Array]:
    if family.is_matrix_free:
        return products.raised(family, p, covector)
    basis = basis_at(centred_member(family, p, order=2), type(p))
    return basis.out @ (covector @ basis.out), basis.status


def statistical_curvature(family: Family, p: Point) -> tuple[Array, Array]:
    """Efron's curvature measures the departure from an exponential family."""
    return jnp.zeros(()), basis_at(centred_member(family, p, order=2), type(p)).status


def amari_chentsov(family: Family, p: Point) -> tuple[Array, Array]:
    basis, T, status = judged_skewness(centred_member(family, p, order=3), type(p))
    return on_every_axis(basis.into.T, T), status


def christoffel(family: Family, p: Point, alpha: Array) -> tuple[Array, Array]:
    basis, T, status = judged_skewness(centred_member(family, p, order=3), type(p))
    share = -(1 + alpha) / 2 if isinstance(p, Mean) else (1 - alpha) / 2
    return share * jnp.einsum("ka,abc,bi,cj->kij", basis.out, T, basis.into, basis.into), status


def _bending(family: Family, p: Point) -> tuple[Basis, Array, Array]:
    """As `judged_skewness`, but judged by the rounding of the curvatures, which can cancel."""
    basis, T, rounding, copies = skewness_at(centred_member(family, p, order=3), type(p))

    def planes(A: Array, B: Array, sign: int) -> Array:
        """With A = B = T and sign -1, four times the curvatures of the basis's planes."""
        sums = jnp.einsum("abm,abm->ab", A, B) + sign * jnp.einsum("aam,bbm->ab", A, B)
        return sums * (1 - jnp.eye(len(T)))

    def curvatures(T: Array) -> Array:
        return jnp.stack([planes(T, T, -1) / 4, orthonormal_ricci(T, jnp.zeros(()))])

    # Where the family is nearly flat, the error is measured against its skewness, or against 1.
    scale = jnp.max(jnp.abs(planes(T, T, -1))) + jnp.minimum(jnp.sum(T * T), 1) + 1e-9
    precise = jnp.max(planes(jnp.abs(T) + rounding, rounding, 1)) <= PRECISION * scale
    status = basis.status
    if basis.strains is not None:
        error = scatter(curvatures(T), jax.vmap(curvatures)(copies))
        status = first_failure(status, within(family, error, PRECISION * scale / 4))
    return basis, T, first_failure(status, require(precise, Status.IMPRECISE))


def riemann(family: Family, p: Point, alpha: Array) -> tuple[Array, Array]:
    basis, T, status = _bending(family, p)
    half = jnp.einsum("ljm,mik->lkij", T, T)
    R = (1 - alpha**2) / 4 * (half - half.mT)
    into = basis.into
    return jnp.einsum("la,abcd,bk,ci,dj->lkij", basis.out, R, into, into, into), status


def orthonormal_ricci(T: Array, alpha: Array) -> Array:
    # The terms with i = j cancel exactly, and may be far larger than the rest, so they are skipped.
    apart = 1 - jnp.eye(len(T))
    crossed = jnp.einsum("ijm,ikm->kj", T * apart[..., None], T * apart[..., None])
    traces = jnp.einsum("iim,ij,ik,jkm->kj", T, apart, apart, T)
    return (1 - alpha**2) / 4 * (crossed - traces)


def ricci(family: Family, p: Point, alpha: Array) -> tuple[Array, Array]:
    basis, T, status = _bending(family, p)
    return on_every_axis(basis.into.T, orthonormal_ricci(T, alpha)), status


def scalar_curvature(family: Family, p: Point, alpha: Array) -> tuple[Array, Array]:
    _, T, status = _bending(family, p)
    return jnp.trace(orthonormal_ricci(T, alpha)), status


def sectional_curvature(family: Family, p: Point, u: Array, v: Array) -> tuple[Array, Array]:
    basis, T, status = _bending(family, p)
    u, v = (basis.into @ w / jnp.linalg.norm(basis.into @ w) for w in (u, v))
    v -= (u @ v) * u
    spans = require(v @ v > 1e-16, Status.NO_PLANE)
    mixed, product = T @ u @ v, (T @ u @ u) @ (T @ v @ v)
    curvature = (mixed @ mixed - product) / (4 * v @ v)
    precise = 1e-15 * mixed @ mixed <= PRECISION * (1 + jnp.abs(curvature)) * (v @ v)
    return curvature, first_failure(status, spans, require(precise, Status.IMPRECISE))


def volume_element(family: Family, p: Point) -> tuple[Array, Array]:
    log_volume, status = log_volume_of(basis_at(centred_member(family, p, order=2), type(p)))
    return jnp.exp(log_volume), first_failure(
        status, require(log_volume > _LEAST_LOG, Status.IMPRECISE)
    )


def pulled_back(family: Family, p: Point, tangents: Array) -> tuple[tuple[Array, Array], Array]:
    """Rows of tangent vectors in working coordinates, and the metric times each."""
    if family.is_matrix_free:
        return products.pulled_back(family, p, tangents)
    family, kind = centred(family, p), type(p)
    member = locate(family, p, order=2)
    hessian, changes, status = member.judged_hessian(to_invert=member.solved)
    g = hessian.inverse() if member.solved else hessian.matrix

    to_working = jax.vmap(lambda tangent: family.frame.tangent_to_working(kind, tangent))
    tangents, blur = to_working(tangents), to_working(EPS * tangents * irregular(family.dim))
    lowered, sizes = tangents @ g, jnp.abs(tangents)
    squares = jnp.sum(lowered * tangents, axis=1)
    rounding = jnp.sum((EPS * sizes + jnp.abs(blur)) @ jnp.abs(g) * sizes, axis=1)
    if changes is not None:
        in_x = lowered if member.solved else tangents
        error = scatter(jnp.zeros(()), jnp.einsum("ai,kij,aj->ka", in_x, changes, in_x))
        status = first_failure(status, within(family, error, PRECISION * squares))
    precise = require(jnp.all(rounding <= PRECISION * squares), Status.IMPRECISE)
    return (tangents, lowered), first_failure(status, precise)


def log_volume_of(basis: Basis) -> tuple[Array, Array]:
    if len(basis.into) != len(basis.out):
        raise DomainError("With redundant statistics there is no volume element. Drop them.")
    # The whitener is triangular. The frame's part is taken apart, as `into` can be nearly singular.
    family, kind = basis.member.family, basis.kind
    log_root = -jnp.sum(jnp.log(jnp.abs(jnp.diagonal(basis.hessian.whitener))))
    sign = 1 if (kind is Mean) == family.given_by_entropy else -1
    frame = (family.base if isinstance(family, Centred) else family).frame  # a shift keeps volume
    to_working = jax.vmap(lambda v: frame.tangent_to_working(kind, v))(jnp.eye(family.dim))
    return sign * log_root + jnp.linalg.slogdet(to_working)[1], basis.status
