"""One step: a geodesic to second order in the means, which folds back at the usual edges.

With v = strength C grad V dt + noise C^(1/2) dW and u = C^-1 v, the step is
A' = A + v + D^3 psi[u, u] / 4. A step that leaves the family all the same is rejected.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.arrays import as_numbers, common_shape
from igeom.core.batches import Rows, WithReport
from igeom.core.calls import call, check_family_points
from igeom.core.draws import split_key
from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, at_argument, at_gradient, locate
from igeom.core.points import Point
from igeom.core.rules import enforce
from igeom.dynamics.driving import Drive, Potential, make_drive
from igeom.numerics.linalg import MAX_INFLATION, factor, matvec


class Step(NamedTuple):
    """The `point` after a step, and whether the step was `rejected`."""

    point: Point
    rejected: Array


class Walker(NamedTuple):
    """A member, and the whitener of the Hessian there."""

    x: Array
    y: Array
    whitener: Array

    def member(self, family: Family) -> Member:
        return Member(family, family, self.x, self.y, jnp.array(0), jnp.zeros(()), jnp.array(0))

    def digits(self, family: Family) -> Array:
        """The Status of a user's formula here. It is too dear to ask at every step."""
        if not family.written_by_user:
            return jnp.array(int(Status.OK))
        member = at_argument(family, lax.stop_gradient(self.x))
        return first_failure(member.gradient_status(), member.judged_hessian(to_invert=False)[2])


def step(
    key: Array,
    family: Family,
    p: Point,
    dt: Any = 0.01,
    *,
    potential: Potential = "entropy",
    strength: Any = 1.0,
    noise: Any = 1.0,
    time: Any = 0.0,
) -> Step:
    """One reflecting step from each point, in its own coordinates. Pure, for your own loops."""
    check_family_points(family, p)
    dt, time = check_dt(dt), as_numbers(time, "time")
    batch = common_shape("the batches", p.value.shape[:-1], dt.shape, family.batch_shape)
    (keys, generator), drive = split_key(key, batch), make_drive(family, potential, strength, noise)
    rows = Rows(keys, 1), Rows(dt, 0), Rows(time, 0)
    return Step(*call(_step, family, p, *rows, drive, generator=generator))


def check_dt(dt: Any) -> Any:
    dt = as_numbers(dt, "dt")
    enforce([((dt > 0) & (dt < float("inf")), "it must be positive and finite.")], dt=dt)
    return dt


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
    # The end of float64's range must not pass for a reflecting edge.
    in_range = ~accepted | jnp.all((hessian.scale > 1e-100) & (hessian.scale < 1e100))
    finite = require(jnp.all(jnp.isfinite(force)), Status.BAD_POTENTIAL)
    return walker, accepted, first_failure(finite, require(in_range, Status.STUCK))


def _step(
    family: Family, p: Point, key: Array, dt: Array, time: Array, drive: Drive, generator: Any
) -> tuple[WithReport, Array]:
    walker, status = set_out(family, p)
    key = jax.random.wrap_key_data(key, impl=generator)
    walker, accepted, sound = advance(family, drive, walker, time, dt, key)
    point, _ = walker.member(family).point(type(p))
    return WithReport(point, ~accepted), first_failure(status, sound, walker.digits(family))
