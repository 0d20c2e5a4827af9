"""The dynamics in an exponential family, as kernels. See sites.py for the words.

Along a geodesic the means accelerate at D^3 psi[u, u] / 2, where u is the velocity of theta.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.centring import centred
from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, at_argument, locate
from igeom.core.points import Mean, Natural, Point
from igeom.core.rounding import reruns
from igeom.dynamics.driving import Drive
from igeom.dynamics.sites import Local, Look, Site, Trial
from igeom.geometry.dual.bases import Basis, basis_at
from igeom.geometry.dual.tensors import judged_skewness, log_volume_of, orthonormal_ricci
from igeom.numerics.batching import select
from igeom.numerics.linalg import MAX_INFLATION, Factor, dot, factor, matmul, matvec

_GENTLE = 0.4  # an acceleration, against the velocity, up to which a series predicts theta
_STEADY = 3e-3  # the relative error of the metric, and the miss, at which a search has ended
_MOST_LOOKS = 12  # a mean that takes more is outside the family, or all but on its edge
_MOST_SHRINKING = -0.95
_MERIT_ROUNDING = 1e-12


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


def survey(family: Family, p: Point, drive: Drive) -> tuple[tuple[Array, ...], Array]:
    """The means, the potential at time 0, and the map into an orthonormal basis."""
    member = locate(family, p)
    basis, height = basis_at(member, type(p)), drive.height(member, jnp.zeros(()))
    return (member.point(Mean)[0].value, height, basis.into), basis.status


def local(family: Family, p: Point, time: Array, drive: Drive) -> tuple[Local, Array]:
    family = centred(family, p)
    basis, T, status = judged_skewness(locate(family, p), type(p))
    member, (whitener, hessian) = basis.member, (basis.hessian.whitener, basis.hessian.matrix)
    pull = orthonormal_force(basis, drive.force(member, time))
    if drive.by_entropy:
        second = -drive.strength * jnp.eye(len(T))
    else:
        out = whitener if family.given_by_entropy else whitener @ hessian
        second = out @ jax.hessian(drive.at_mean, 1)(family, member.mean, time) @ out.T
    terms = drive.height(member, time), pull, second + T @ pull / 2
    geometry = orthonormal_ricci(T, jnp.zeros(())), jnp.einsum("abb->a", T) / 2
    return Local(*terms, *geometry, basis.into, basis.out), status


def set_out(family: Family, p: Point) -> tuple[Site, Array]:
    member = locate(family, p)
    site = _site(family, member.x, member.mean, member.hessian())
    regular = require(site.inflation <= MAX_INFLATION, Status.SINGULAR)
    return site, first_failure(member.status, regular)


def _site(family: Family, x: Array, mean: Array, hessian: Factor) -> Site:
    own, dual = hessian.whitener, matmul(hessian.whitener, hessian.matrix)
    out, into = (own, dual) if family.given_by_entropy else (dual, own)
    return Site(x, x, mean, own, out, into, hessian.inflation)


def _member(family: Family, site: Site) -> Member:
    y = jax.grad(family.potential)(site.x) if family.given_by_entropy else site.position
    return Member(family, family, site.refined, y, jnp.array(0), jnp.zeros(()), jnp.array(0))


def force(family: Family, site: Site, drive: Drive, time: Array) -> Array:
    """The potential's gradient in the position."""
    return drive.force(_member(family, site), time)


def shown(family: Family, site: Site, kind: type[Point]) -> tuple[Point, Array]:
    """With the distance by which float64 misplaces it in those coordinates."""
    member = _member(family, site)
    working = member.mean if kind is Mean else member.theta
    point = family.frame.to_shown(kind, working)
    gap = family.frame.to_working(lax.optimization_barrier(point)) - working
    return point, jnp.linalg.norm(matvec(site.into if kind is Mean else site.out, gap))


def _bend(family: Any, x: Array, dx: Array) -> Array:
    """The third derivative of the potential, with dx in two of its places."""
    return jax.jvp(lambda x: jax.jvp(jax.grad(family.potential), (x,), (dx,))[1], (x,), (dx,))[1]


def acceleration(family: Family, site: Site, velocity: Array) -> Array:
    """Of the position, along the geodesic with this velocity."""
    bend = matvec(site.whitener, _bend(family, site.x, matvec(site.whitener.T, velocity)))
    return -bend / 2 if family.given_by_entropy else bend / 2


def _needs_a_search(family: Family) -> bool:
    is_exact = family.hints.guess_is_exact and not family.written_by_user
    return not (family.given_by_entropy or is_exact)


def aim(family: Family, site: Site, position: Array, velocity: Array, turn: Array) -> Array:
    """Where to look first for the x of `position`, to which this velocity and acceleration lead."""
    if not _needs_a_search(family):
        return position if family.given_by_entropy else family.hints.guess(position)
    gentle = dot(turn, turn) < _GENTLE**2 * dot(velocity, velocity)
    return site.refined + jnp.where(gentle, matvec(site.whitener.T, velocity - turn / 2), 0)


def look(family: Family, trial: Trial) -> Look:
    """One step of Newton's method. A path waits only for its own search, and most need one look."""
    x, (nearby, status) = trial.x, family.near(trial.x)
    f, y, matrix = nearby.derivatives(x)
    site = _site(family, x, trial.position, factor(matrix))
    inside = (status == int(Status.OK)) & (site.inflation <= MAX_INFLATION)
    if not _needs_a_search(family):
        return Look(site, inside, ~inside, trial, status)

    miss = matvec(site.into, trial.position - y)
    step = matvec(site.whitener.T, miss)
    bend, size = matvec(site.into, _bend(nearby, x, step)), dot(miss, miss)
    found = inside & (dot(bend, bend) <= _STEADY**2 * size) & (size < _STEADY**2)
    # The metric grows by `growth` over the step. This length is exact if psi is an exponential.
    growth = jnp.maximum(dot(bend, miss) / size, _MOST_SHRINKING)
    length = jnp.where(jnp.abs(growth) > 1e-6, jnp.log1p(growth) / growth, 1)
    merit = f - dot(x, trial.position)
    better = inside & (merit <= trial.merit + _MERIT_ROUNDING * (1 + jnp.abs(f)))
    onward = trial._replace(x=x + length * step, best=x, merit=merit)
    back = trial._replace(x=trial.best + (x - trial.best) / 3)
    trial = select(better, onward, back)._replace(looks=trial.looks + 1)
    return Look(
        site._replace(refined=x + step), found, ~found & (trial.looks >= _MOST_LOOKS), trial, status
    )


def may_have_walls(family: Family) -> bool:
    return family.written_by_user or (family.domain is not None and _needs_a_search(family))


def position_at(family: Family, x: Array) -> Array:
    return x if family.given_by_entropy else jax.grad(family.potential)(x)


def holds(family: Family, x: Array) -> Array:
    return family.contains(x) & jnp.isfinite(family.potential(x))


def digits(family: Family, site: Site, beyond: Array) -> Array:
    """The Status of a user's formula at a site. It is too dear to ask at every step.

    `beyond` is the last place that acted as an edge. Reruns are finite there if it only overflowed.
    """
    if not family.written_by_user:
        return jnp.array(int(Status.OK))
    member = at_argument(family, lax.stop_gradient(site.x))
    overflowed = family.contains(beyond) & ~jnp.isfinite(family.potential(beyond))
    overflowed &= jnp.isfinite(reruns(family, family.potential, beyond)).all()
    return first_failure(
        member.gradient_status(),
        member.judged_hessian(to_invert=False)[2],
        require(~overflowed, Status.LOST_DIGITS),
    )
