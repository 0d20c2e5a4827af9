"""One step along a geodesic: its reflection in a wall, its last term, and how it erred."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from igeom.core.manifold import Manifold
from igeom.dynamics.coefficients import kernels
from igeom.dynamics.sites import Site, Trial
from igeom.numerics.batching import in_any_row, select
from igeom.numerics.linalg import dot, matvec, norm
from igeom.numerics.walls import find_wall

_GENTLE = 0.7  # an acceleration, against the velocity, up to which a series holds


class GeodesicStep(NamedTuple):
    trial: Trial
    time: Array
    length: Array
    arrival: Array  # the velocity of the position at its end
    turn: Array  # and the acceleration of the position at its start
    is_mirrored: Array  # in a wall, so that those two no longer hold


def towards(manifold: Manifold, site: Site, velocity: Array, time: Array) -> GeodesicStep:
    kernel = kernels(manifold)
    turn = kernel.acceleration(manifold, site, velocity)
    position = site.position + matvec(site.out.T, velocity + turn / 2)
    trial = first_trial(position, kernel.aim(manifold, site, position, velocity, turn), site.x)
    arrival, turn = matvec(site.out.T, velocity + turn), matvec(site.out.T, turn)
    return GeodesicStep(trial, time, norm(velocity), arrival, turn, jnp.array(False))


def standing_at(position: Array, x: Array) -> GeodesicStep:
    """A step of no time."""
    zero, still = jnp.zeros(()), jnp.zeros_like(x)
    return GeodesicStep(first_trial(position, x, x), zero, zero, still, still, jnp.array(False))


def first_trial(position: Array, x: Array, fallback: Array) -> Trial:
    return Trial(position, x, fallback, jnp.full((), jnp.inf, float), jnp.zeros((), int))


def mirrored(manifold: Manifold, site: Site, step: GeodesicStep) -> GeodesicStep:
    """If it passes through a wall of the domain, it is reflected there by the metric."""
    kernel, x = kernels(manifold), step.trial.x
    if not kernel.may_have_walls(manifold):
        return step
    inside = partial(kernel.holds, manifold) if manifold.domain is None else manifold.contains
    due = (step.trial.looks == 0) & jnp.isfinite(x).all() & ~inside(lax.stop_gradient(x))

    def reflect() -> GeodesicStep:
        here, there, whitener = lax.stop_gradient((site.x, x, site.whitener))
        scale = 1 / jnp.linalg.norm(whitener, axis=0)
        normal, bound = lax.stop_gradient(find_wall(inside, here, there - here, scale, due))
        outward = matvec(site.whitener.T, matvec(site.whitener, normal))
        image = x - 2 * (dot(normal, x) - bound) / dot(normal, outward) * outward
        trial = step.trial._replace(position=kernel.position_at(manifold, image), x=image)
        reflected = step._replace(trial=trial, is_mirrored=jnp.array(True))
        return select(due & jnp.isfinite(trial.position).all(), reflected, step)

    return lax.cond(in_any_row(due), reflect, lambda: step)


def corrected(manifold: Manifold, site: Site, step: GeodesicStep) -> Site:
    """Moved by the geodesic's third-order term, which the acceleration at the step's end gives."""
    velocity, turn = matvec(site.into, step.arrival), matvec(site.into, step.turn)
    velocity *= step.length / jnp.sqrt(dot(velocity, velocity))
    shift = (kernels(manifold).acceleration(manifold, site, velocity) - turn) / 6
    # Where a step folds at an edge the series is of no use, and the second order is enough.
    gentle = dot(turn, turn) < (_GENTLE * step.length) ** 2
    moved = site._replace(
        position=site.position + matvec(site.out.T, shift),
        refined=site.refined + matvec(site.whitener.T, shift),
    )
    return select(
        gentle & (step.time > 0) & ~step.is_mirrored & manifold.contains(moved.refined), moved, site
    )


def speed_error(before: Site, after: Site, step: GeodesicStep) -> Array:
    """A step that lands all but on an edge is misplaced by far less than its speed there shows."""
    old, new = (jnp.sum(matvec(site.into, step.arrival) ** 2) for site in (before, after))
    return jnp.abs(jnp.sqrt(new) - step.length) * jnp.fmin(old / new, 1)


def change_of_drift(before: tuple[Site, Array], after: tuple[Site, Array]) -> Array:
    """About its covariant change, which is the mean of that of a vector and that of a covector.

    It is measured at both ends, since at one that lies beside an edge any change looks large.
    """
    first, second = (matvec(site.out.T, matvec(site.out, force)) for site, force in (before, after))
    changes = [
        matvec(site.out, after[1] - before[1]) + matvec(site.into, second - first)
        for site, _ in (before, after)
    ]
    return jnp.sqrt(jnp.minimum(*(dot(change, change) for change in changes))) / 2
