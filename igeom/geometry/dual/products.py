"""The metric of a large family, applied to vectors without being formed."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, locate
from igeom.core.points import Point
from igeom.core.rounding import PRECISION, hessian_products, scatter, within
from igeom.numerics.linalg import EPS, dot, irregular


def raised(family: Family, p: Point, covector: Array) -> tuple[Array, Array]:
    member, kind = locate(family, p, order=2), type(p)
    working = jnp.zeros_like(member.x)
    to_shown = jax.linear_transpose(lambda v: family.frame.tangent_to_shown(kind, v), working)
    vector, status = _applied(member, to_shown(covector)[0][None], inverse=not member.solved)
    return family.frame.tangent_to_shown(kind, vector[0]), status


def pulled_back(family: Family, p: Point, tangents: Array) -> tuple[tuple[Array, Array], Array]:
    member = locate(family, p, order=2)
    tangents = jax.vmap(lambda v: family.frame.tangent_to_working(type(p), v))(tangents)
    lowered, status = _applied(member, tangents, inverse=member.solved)
    return (tangents, lowered), status


def _applied(member: Member, rows: Array, inverse: bool) -> tuple[Array, Array]:
    """The Hessian, or its inverse, times each row. Rounding is judged in the Hessian's norm."""
    family, hessian = member.family, hessian_products(member.local, member.x)
    images = lax.map(hessian.solve if inverse else hessian.times, rows)
    steps, slopes = lax.stop_gradient((images, rows) if inverse else (rows, images))
    fixed = hessian_products(*lax.stop_gradient((member.local, member.x)))

    def judged(pair: tuple[Array, Array]) -> Array:
        step, slope = pair

        def product(x: Array) -> Array:
            return jax.jvp(jax.grad(member.local.potential), (x,), (step,))[1]

        square, rounding = dot(step, slope), EPS * jnp.abs(step) * fixed.scale**2
        error = scatter(slope, member.reruns(product)) if member.measured else 0
        error += rounding
        if inverse:  # the solve's own miss counts too, and the inverse magnifies them all
            miss = slope - fixed.times(step) + error * jnp.sign(irregular(len(step)))
            spoiled = jnp.sqrt(jnp.abs(dot(miss, fixed.solve(miss, tolerance=1e-7)) * square))
        else:
            spoiled = jnp.linalg.norm(error * step)
        return first_failure(
            require(jnp.isfinite(step).all(), Status.SINGULAR),
            require(~(square < -spoiled), Status.NOT_CONVEX),
            within(family, spoiled, PRECISION * square),
        )

    return images, first_failure(member.status, lax.map(judged, (steps, slopes)).max())
