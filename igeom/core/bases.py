"""An orthonormal basis of the tangent space, in which tensors lose the fewest digits."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import DomainError, Status, first_failure, require
from igeom.core.member import Member
from igeom.core.points import Mean, Point
from igeom.numerics.batching import largest_array
from igeom.numerics.linalg import EPS, MAX_INFLATION, Factor, matmul

MAX_WORKSPACE = 3 * 10**8  # entries in the largest array on the way to a tensor


class Basis(NamedTuple):
    """At one member. `into` and `out` map tangent vectors in the coordinates of some point."""

    member: Member
    hessian: Factor
    into: Array
    out: Array
    status: Array

    def skewness(self) -> tuple[Array, Array]:
        """The Amari-Chentsov tensor in this basis, and a bound on its rounding."""
        local, x, whitener = self.member.local, self.member.x, self.hessian.whitener
        if len(x) ** 2 * max(len(x), largest_array(local.potential, x) // 16) > MAX_WORKSPACE:
            raise DomainError(f"In {len(x)} dimensions this tensor would need too much memory.")

        def bend(direction: Array) -> Array:
            return jax.jvp(lambda x: local.derivatives(x)[2], (x,), (direction,))[1]

        axes = jnp.eye(len(x))
        third = jax.vmap(bend)(axes) if len(x) <= 4 else jax.lax.map(bend, axes)
        tensor, size = on_every_axis(whitener, third), on_every_axis(abs(whitener), abs(third))
        noise = 2 * EPS * (size + self.hessian.inflation * jnp.abs(tensor))
        return -tensor if local.given_by_entropy else tensor, noise


def basis_at(member: Member, kind: type[Point]) -> Basis:
    family, hessian = member.family, member.hessian()
    status = first_failure(
        member.status,
        require(~hessian.indefinite, Status.NOT_CONVEX),
        require(hessian.inflation <= MAX_INFLATION, Status.SINGULAR),
    )
    into, out = matmul(hessian.whitener, hessian.matrix), hessian.whitener
    if (kind is Mean) != family.given_by_entropy:
        into, out = out, into
    frame = family.frame
    to_working = jax.vmap(lambda v: frame.tangent_to_working(kind, v))(jnp.eye(family.dim)).T
    out = jax.vmap(lambda v: frame.tangent_to_shown(kind, v))(out).T
    return Basis(member, hessian, matmul(into, to_working), out, status)


def on_every_axis(matrix: Array, tensor: Array) -> Array:
    for _ in range(tensor.ndim):
        tensor = jnp.tensordot(tensor, matrix, axes=(0, 1))
    return tensor
