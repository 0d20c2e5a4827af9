"""The likelihood of observations with errors, by Kalman's filter in a frame that moves with them.

The filter's state is the true point less the observed one, in the orthonormal basis at the latter.
About each observation the drift is taken as linear, and that motion is followed exactly.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.manifold import Manifold
from igeom.dynamics.expansion import Maximum, bending, log_volume
from igeom.dynamics.series import Steps
from igeom.geometry.geodesics import log, transport
from igeom.numerics.special import mean_decay

_MOST_GROWTH = 0.45  # of a deviation's logarithm over one step; so long a step is refused anyway


class Observed(NamedTuple):
    """Each step, in the basis at its first point."""

    moves: Array
    carry: Array  # parallel transport, into the basis at its last point
    errors: Array  # their covariances, at both ends and each in the basis there


def observed(family: Manifold, steps: Steps, errors: Array) -> Observed:
    (before, after), into = (steps.ends[0], steps.ends[1]), steps.local.into
    carried = transport(family, before, after, jnp.moveaxis(steps.local.out[0], -1, 0))
    moves = jnp.einsum("...ai,...i->...a", into[0], log(family, before, after))
    return Observed(moves, jnp.einsum("...ai,b...i->...ab", into[1], carried), errors)


def filtered(steps: Steps, seen: Observed, rate: Array, strength: Array) -> Array:
    """The log-density of each step's end, given the observations before it."""
    curvatures, axes = jnp.linalg.eigh(steps.local.hessian[0])
    tau = rate * steps.dt[..., None]
    growth = jnp.minimum(tau * strength * curvatures, _MOST_GROWTH)

    def with_eigenvalues(values: Array) -> Array:
        return axes * values[..., None, :] @ axes.mT

    flow, gain = with_eigenvalues(jnp.exp(growth)), with_eigenvalues(tau * mean_decay(-growth))
    drift = strength * jnp.einsum("...ab,...b->...a", gain, steps.local.force[0])
    spread = with_eigenvalues(tau * mean_decay(-2 * growth))
    spread -= tau[..., None] ** 2 * steps.local.ricci[0] / 6

    def update(
        state: tuple[Array, Array], step: tuple[Array, ...]
    ) -> tuple[tuple[Array, Array], Array]:
        (mean, covariance), (surplus, flow, spread, carry, error) = state, step
        error = carry.T @ error @ carry
        total = flow @ covariance @ flow.T + spread + error
        surprise, inverse = surplus - flow @ mean, jnp.linalg.inv(total)
        log_p = -(surprise @ inverse @ surprise + jnp.linalg.slogdet(2 * jnp.pi * total)[1]) / 2
        after = (
            -carry @ error @ inverse @ surprise,
            carry @ (error - error @ inverse @ error) @ carry.T,
        )
        return after, log_p

    def of_series(first_error: Array, *each: Array) -> Array:
        return lax.scan(update, (jnp.zeros(steps.rank), first_error), each)[1]

    of_all = jnp.vectorize(of_series, signature="(a,a),(n,a),(n,a,a),(n,a,a),(n,a,a),(n,a,a)->(n)")
    first_error = seen.errors[0, ..., 0, :, :]
    terms = of_all(first_error, seen.moves - drift, flow, spread, seen.carry, seen.errors[1])
    return terms + log_volume(steps) + bending(steps) / 6


@jax.jit
def maximise(steps: Steps, seen: Observed, used: Array) -> Maximum:
    import optimistix

    # In these units the search is well scaled: a rate that ignores the errors, and its strength.
    count = jnp.sum(used)
    rate = lax.stop_gradient(jnp.sum(used * steps.length**2 / steps.dt) / (count * steps.rank))
    steepness = jnp.sum(used * steps.dt * jnp.sum(steps.local.force[0] ** 2, axis=-1))
    drift = lax.stop_gradient(jnp.sqrt(rate * count / steepness))

    def log_likelihood(estimate: Array) -> Array:
        return jnp.sum(used * filtered(steps, seen, *estimate))

    def best(drifts: Array) -> Array:
        def estimate_at(z: Array) -> Array:
            return jnp.array([rate * jnp.exp(z[0]), drifts * z[1] * drift / (rate * jnp.exp(z[0]))])

        def loss(z: Array, _: None) -> Array:
            return (1 - drifts) * z[1] ** 2 - log_likelihood(estimate_at(z)) / count

        solver: Any = optimistix.BFGS(rtol=1e-9, atol=1e-9)
        return estimate_at(optimistix.minimise(loss, solver, jnp.zeros(2), throw=False).value)

    estimate, diffusion = lax.map(best, jnp.array([1.0, 0.0]))
    slope, information = jax.grad(log_likelihood)(estimate), -jax.hessian(log_likelihood)(estimate)
    is_maximum = jnp.abs(slope @ jnp.linalg.solve(information, slope)) < 1e-4
    heights = jax.vmap(log_likelihood)(jnp.stack([estimate, diffusion]))
    return Maximum(
        estimate * jnp.where(is_maximum, 1, jnp.nan), information, heights[0], heights[1]
    )


@jax.jit
def bias(steps: Steps, seen: Observed, used: Array, rate: Array) -> Array:
    """About the relative error in the rate, from a metric that changes across an error's width.

    Its two factors were measured on simulated normal and exponential series.
    """
    variance = jnp.trace(seen.errors[0], axis1=-2, axis2=-1) / steps.rank
    unevenness = variance * jnp.sum(steps.local.inward[0] ** 2, axis=-1) / steps.rank
    return jnp.sum(used * unevenness * (0.6 + 0.5 * variance / (rate * steps.dt))) / jnp.sum(used)
