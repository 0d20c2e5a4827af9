"""The dynamics in an exponential family, as kernels.

A step is a geodesic to second order in the means, which folds back at the usual edges. With
v = strength C grad V dt + noise C^(1/2) dW and u = C^-1 v, it is A' = A + v + D^3 psi[u, u] / 4.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, at_argument, at_gradient, locate
from igeom.core.points import Mean, Natural, Point
from igeom.dynamics.driving import Drive, step_status
from igeom.geometry.dual.bases import Basis, basis_at
from igeom.geometry.dual.tensors import judged_skewness, log_volume_of
from igeom.numerics.linalg import MAX_INFLATION, factor, matvec


def orthonormal_force(basis: Basis, force: Array) -> Array:
    """A gradient in the working means, in the orthonormal basis."""
    own = force if basis.member.family.given_by_entropy else basis.hessian.matrix @ force
    return basis.hessian.whitener @ own


def drift(family: Family, p: Point, time: Array, drive: Drive) -> tuple[Array, Array]:
    basis, T, status = judged_skewness(locate(family, p), type(p))
    status = first_failure(status, basis.member.point(Natural)[1])
    uphill = orthonormal_force(basis, drive.force(basis.member, time))
    sideways = drive.noise**2 * jnp.einsum("abb->a", T) / 4
    return basis.out @ (uphill + sideways if isinstance(p, Mean) else uphill - sideways), status


def diffusion(family: Family, p: Point, drive: Drive) -> tuple[Array, Array]:
    basis = basis_at(locate(family, p), type(p))
    idle = family.dim - basis.out.shape[1]  # with redundant statistics, some noises do nothing
    return drive.noise * jnp.pad(basis.out, ((0, 0), (0, idle))), basis.status


def stationary(family: Family, p: Point, drive: Drive) -> tuple[Array, Array]:
    member = locate(family, p)
    log_volume, status = log_volume_of(basis_at(member, type(p)))
    value = log_volume + 2 * drive.height(member, jnp.zeros(())) / drive.noise**2
    return value, first_failure(status, member.entropy()[1])


class Walker(NamedTuple):
    """A member, and the whitener of the Hessian there."""

    x: Array
    y: Array
    whitener: Array

    def member(self, family: Family) -> Member:
        return Member(family, family, self.x, self.y, jnp.array(0), jnp.zeros(()), jnp.array(0))


def digits(family: Family, walker: Walker) -> Array:
    """The Status of a user's formula at a walker. It is too dear to ask at every step."""
    if not family.written_by_user:
        return jnp.array(int(Status.OK))
    member = at_argument(family, lax.stop_gradient(walker.x))
    return first_failure(member.gradient_status(), member.judged_hessian(to_invert=False)[2])


def shown(family: Family, walker: Walker, kind: type[Point] = Mean) -> Point:
    return walker.member(family).point(kind)[0]


def set_out(family: Family, p: Point) -> tuple[Walker, Array]:
    member = locate(family, p)
    hessian = member.hessian()
    regular = require(hessian.inflation <= MAX_INFLATION, Status.SINGULAR)
    return Walker(member.x, member.y, hessian.whitener), first_failure(member.status, regular)


def advance(
    family: Family, drive: Drive, walker: Walker, time: Array, dt: Array, key: Array
) -> tuple[Walker, Array, Array]:
    """The walker after a step, whether the step was accepted, and a Status."""
    x, y, whitener = walker

    def raised(covector: Array) -> Array:
        return matvec(whitener.T, matvec(whitener, covector))

    force = drive.force(walker.member(family), time)
    jolt = drive.noise * jnp.sqrt(dt) * matvec(whitener.T, jax.random.normal(key, x.shape))
    dx = jolt + dt * (raised(force) if family.given_by_entropy else force)
    dy, bend = jax.jvp(lambda x: jax.jvp(jax.grad(family.potential), (x,), (dx,))[1], (x,), (dx,))

    # A rejected proposal is replaced before it is differentiated, or its NaN would spread.
    if family.given_by_entropy:
        proposal = x + dx - raised(bend) / 4
        inside = family.near(lax.stop_gradient(proposal))[1] == int(Status.OK)
        new_x = jnp.where(inside, proposal, x)
    elif family.hints.guess_is_exact:
        proposal = y + dy + bend / 4
        inside = family.contains(family.hints.guess(lax.stop_gradient(proposal)))
        new_x = family.hints.guess(jnp.where(inside, proposal, y))
    else:
        proposal, hint = y + dy + bend / 4, x + dx - raised(bend) / 4
        gentle = family.contains(hint) & (jnp.sum(matvec(whitener, bend) ** 2) < jnp.sum(dx * dy))
        start = jnp.where(gentle, hint, x)
        member = at_gradient(family, proposal, start=start, fallback=x, measure=False)
        inside, new_x = member.status == int(Status.OK), member.x

    _, new_y, matrix = family.derivatives(new_x)
    hessian = factor(matrix)
    accepted = inside & (hessian.inflation <= MAX_INFLATION)
    moved = Walker(new_x, new_y, hessian.whitener)
    walker = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), moved, walker)
    return walker, accepted, step_status(force, accepted, hessian)
