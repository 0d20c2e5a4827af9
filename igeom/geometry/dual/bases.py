"""An orthonormal basis of the tangent space, in which tensors lose the fewest digits."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import DomainError, first_failure
from igeom.core.member import Member
from igeom.core.points import Mean, Point
from igeom.core.rounding import PRECISION, strain, within
from igeom.numerics.batching import largest_array
from igeom.numerics.linalg import EPS, Factor, matmul, on_every_axis

MAX_WORKSPACE = 3 * 10**8  # entries in the largest array on the way to a tensor


class Basis(NamedTuple):
    """At one member. `into` and `out` map tangent vectors in coordinates of some `kind`."""

    member: Member
    kind: type[Point]
    hessian: Factor
    into: Array
    out: Array
    strains: Array | None  # how each rerun changes the metric, in this basis
    status: Array


class Skewness(NamedTuple):
    """The Amari-Chentsov tensor in an orthonormal basis."""

    basis: Basis
    tensor: Array
    rounding: Array  # a bound on that of the change of basis
    copies: Array  # from reruns of the formula, or the tensor alone if there are none


def basis_at(member: Member, kind: type[Point], hessian_copies: Array | None = None) -> Basis:
    family, strains = member.family, None
    hessian, changes, status = member.judged_hessian(to_invert=True, copies=hessian_copies)
    if changes is not None:
        strains, error = strain(hessian.whitener, changes)
        status = first_failure(status, within(family, error, PRECISION))
    into, out = matmul(hessian.whitener, hessian.matrix), hessian.whitener
    if (kind is Mean) != family.given_by_entropy:
        into, out = out, into
    frame = family.frame
    to_working = jax.vmap(lambda v: frame.tangent_to_working(kind, v))(jnp.eye(family.dim)).T
    out = jax.vmap(lambda v: frame.tangent_to_shown(kind, v))(out).T
    return Basis(member, kind, hessian, matmul(into, to_working), out, strains, status)


def skewness_at(member: Member, kind: type[Point]) -> Skewness:
    local, dim = member.local, len(member.x)
    if dim**2 * max(dim, largest_array(local.potential, member.x) // 16) > MAX_WORKSPACE:
        raise DomainError(f"In {dim} dimensions this tensor would need too much memory.")

    def second_and_third(x: Array) -> tuple[Array, Array]:
        def bend(direction: Array) -> tuple[Array, Array]:
            return jax.jvp(lambda x: local.derivatives(x)[2], (x,), (direction,))

        axes = jnp.eye(dim)
        second, third = jax.vmap(bend)(axes) if dim <= 4 else jax.lax.map(bend, axes)
        return second[0], -third if local.given_by_entropy else third

    seconds, thirds = member.reruns(second_and_third) if member.measured else (None, None)
    basis, third = basis_at(member, kind, seconds), second_and_third(member.x)[1]
    whitener = basis.hessian.whitener

    def in_own_basis(third: Array, strain: Array) -> Array:
        return on_every_axis(whitener - matmul(strain, whitener) / 2, third)

    tensor, size = on_every_axis(whitener, third), on_every_axis(abs(whitener), abs(third))
    copies = tensor[None]
    if thirds is not None and basis.strains is not None:
        copies = jax.vmap(in_own_basis)(thirds, basis.strains)
    rounding = 2 * EPS * (size + basis.hessian.inflation * jnp.abs(tensor))
    return Skewness(basis, tensor, rounding, jax.lax.stop_gradient(copies))
