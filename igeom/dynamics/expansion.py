"""The likelihood of exact observations, by the short-time expansion of the transition density.

Over an entropic time tau = rate dt, in n dimensions and against the Riemannian volume, a step of
length d has the log-density

    -d^2 / (2 tau) - n log(2 pi tau) / 2 + Ric(d, d) / 12 + strength (V' - V)
        - tau <strength^2 |grad V|^2 / 2 + strength Laplacian V / 2 - R / 12>,

with <> the mean of its two ends. Its error is of order tau^2. It takes no account of edges, and is
exact where space is flat and V rises at a constant rate.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from igeom.dynamics.series import Steps


class Maximum(NamedTuple):
    estimate: Array  # the rate and the strength; NaN if there is no maximum
    information: Array
    log_likelihood: Array
    of_diffusion: Array  # the greatest log-likelihood with the strength 0


class Sums(NamedTuple):
    """All that the likelihood needs of a series."""

    squares: Array  # sum of d^2 / dt
    size: Array  # of steps, times the dimension
    rise: Array  # sum of V' - V
    steepness: Array  # the integrals over time of |grad V|^2, of Laplacian V and of R
    laplacian: Array
    curvature: Array
    constant: Array

    def log_likelihood(self, rate: Array, strength: Array) -> Array:
        cost = (
            strength**2 * self.steepness / 2 + strength * self.laplacian / 2 - self.curvature / 12
        )
        spread = self.squares / rate + self.size * jnp.log(rate)
        return self.constant - spread / 2 + strength * self.rise - rate * cost


def bending(steps: Steps) -> Array:
    """Ric(d, d), along each step."""
    chord = jnp.einsum("...ai,...i->...a", steps.local.into, jnp.diff(steps.ends.value, axis=0))
    along = jnp.einsum("...a,...ab,...b", chord, steps.local.ricci, chord)
    return steps.length**2 * jnp.mean(along / (jnp.sum(chord**2, axis=-1) + 1e-300), axis=0)


def log_volume(steps: Steps) -> Array:
    """That of the metric at each step's end, in the series' coordinates."""
    triangle = jnp.linalg.qr(steps.local.out[1], mode="r")
    return -jnp.log(jnp.abs(jnp.diagonal(triangle, axis1=-2, axis2=-1))).sum(axis=-1)


@jax.jit
def sums_of(steps: Steps, used: Array) -> Sums:
    """For each series, over the steps that are `used`."""
    (height, force, hessian, ricci, *_), dt = steps.local, steps.dt
    traces = (jnp.trace(matrix, axis1=-2, axis2=-1) for matrix in (hessian, ricci))
    integrals = (dt * term.mean(axis=0) for term in (jnp.sum(force**2, axis=-1), *traces))
    constant = log_volume(steps) + bending(steps) / 12 - steps.rank * jnp.log(2 * jnp.pi * dt) / 2
    terms = steps.length**2 / dt, steps.rank + 0 * dt, height[1] - height[0], *integrals, constant
    return Sums(*(jnp.sum(used * term, axis=-1) for term in terms))


@jax.jit
def maximise(steps: Steps, used: Array) -> Maximum:
    sums = jax.tree.map(jnp.sum, sums_of(steps, used))

    def best_rate(squares: Array, slope: Array) -> Array:
        """The local maximum of -squares / (2 r) - size log(r) / 2 + slope r."""
        return 2 * squares / (sums.size + jnp.sqrt(sums.size**2 - 8 * squares * slope))

    squares = sums.squares - sums.rise**2 / sums.steepness
    rate = best_rate(squares, sums.laplacian**2 / (8 * sums.steepness) + sums.curvature / 12)
    rate *= jnp.where(squares > 1e-7 * sums.squares, 1, jnp.nan)
    strength = (sums.rise / rate - sums.laplacian / 2) / sums.steepness
    information = -jnp.array(jax.hessian(sums.log_likelihood, (0, 1))(rate, strength))
    null = sums.log_likelihood(best_rate(sums.squares, sums.curvature / 12), jnp.zeros(()))
    return Maximum(
        jnp.array([rate, strength]), information, sums.log_likelihood(rate, strength), null
    )


@jax.jit
def bias(steps: Steps, used: Array, rate: Array, strength: Array) -> Array:
    """About the relative error that the terms left out make in the rate.

    In a harmonic well, whose drift relaxes at the rate k, that is (k tau)^2 / 6.
    """
    tau, (_, force, hessian, ricci, *_) = rate * steps.dt, jax.tree.map(lambda a: a[0], steps.local)
    turning = strength**2 * jnp.einsum("...ab,...b->...a", hessian, force)
    squares = jnp.sum((strength * hessian) ** 2 + ricci**2 / 10, axis=(-2, -1))
    each = tau**2 * (squares + tau * jnp.sum(turning**2, axis=-1)) / (6 * steps.rank)
    return jnp.sum(used * each) / jnp.sum(used)
