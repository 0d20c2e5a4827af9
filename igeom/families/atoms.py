"""The discrete family on a cubature's nodes, which stands in for a numerical one near one theta."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.numerics import noise
from igeom.numerics.convex import Derivatives
from igeom.numerics.cubature import Integrand, Partition, grid
from igeom.numerics.linalg import EPS, dot, matvec, triangular_root
from igeom.numerics.special import log_sum_exp

_MAX_NOISE = 2e-8  # a bound on each node's rounding; over many nodes it averages below 1e-9
_MAX_BLUR = 1e-6  # a bound on a statistic's rounding, as a share of its spread
_MAX_CANCELLED = 2e-7  # on what a formula loses; reruns overstate that several times
_ORDINARY = 32 * EPS  # the relative scatter of reruns of a formula in which nothing cancels
_WEIGHTLESS = 1e-200


class Atoms(Family):
    """Its channels are measured from its peak."""

    peak: Array
    offsets: Array
    log_weights: Array
    keeps_digits = True

    def _exponents(self, x: Array) -> Array:
        return jnp.sum(jnp.append(x, 1)[:, None] * self.offsets, axis=0) + self.log_weights

    def potential(self, x: Array) -> Array:
        return dot(jnp.append(x, 1), self.peak) + log_sum_exp(self._exponents(x))

    def root_derivatives(self, x: Array) -> Derivatives:
        """With the covariance's triangular root, which is found from the nodes themselves."""
        shares, offsets = jax.nn.softmax(self._exponents(x)), self.offsets[:-1]
        mean = matvec(offsets, shares)
        root = triangular_root(offsets - mean[:, None], shares)
        return self.potential(x), self.peak[:-1] + mean, root

    def mean_log_base(self, theta: Array) -> Array:
        return self.peak[-1] + dot(jax.nn.softmax(self._exponents(theta)), self.offsets[-1])

    @property
    def start(self) -> Array:
        return jnp.zeros(len(self.peak) - 1)


class Nodes(NamedTuple):
    atoms: Atoms
    x: Array
    shares: Array  # of the mass
    status: Array


@jax.jit
def nodes_of(integrand: Integrand, theta: Array, boxes: Partition) -> Nodes:
    fixed, theta = lax.stop_gradient((integrand, theta))
    nodes = jax.vmap(lambda *box: grid(fixed.axes, *box)[0])(boxes.low, boxes.high)
    x, shift, log_slope, weights = (a.reshape(-1, *a.shape[2:]) for a in nodes)
    log_weights = log_slope + jnp.log(weights)
    log_masses = jnp.nan_to_num(fixed.at(theta, x, shift)[1] + log_weights, nan=-jnp.inf)
    top = jnp.argmax(log_masses)
    shares = jnp.exp(log_masses - log_masses[top])

    # Nodes of no weight move to the peak, where they cannot overflow a derivative.
    alive, shares = shares > _WEIGHTLESS, shares / shares.sum()
    x, shift = (jnp.where(alive[:, None], a, a[top]) for a in (x, shift))
    peak, offsets, rounding = _from_peak(integrand, x, shift, top)
    atoms = Atoms(peak, offsets.T, jnp.where(alive, log_weights, -jnp.inf))

    exponent_noise = dot(shares, matvec(rounding, jnp.abs(jnp.append(theta, 1))))
    spread = _spread(offsets.T, shares)
    blur = matvec((rounding * jnp.abs(offsets)).T, shares) / matvec(jnp.abs(offsets).T, shares)
    sharp = ~jnp.any((blur > _MAX_BLUR * spread)[:-1])
    status = first_failure(
        require(~boxes.divergent, Status.DIVERGENT),
        require(boxes.resolved & (exponent_noise <= _MAX_NOISE) & sharp, Status.UNRESOLVED),
    )
    return Nodes(atoms, x, shares, status)


def _from_peak(integrand: Integrand, x: Array, shift: Array, top: Array) -> tuple[Array, ...]:
    """The channels at the node `top`, each node's offsets from those, and their rounding."""
    values = jnp.add(*integrand.continued(x, shift))
    offsets, rounding = values - values[top], EPS * (jnp.abs(values) + jnp.abs(values[top])) / 2
    if integrand.summed:
        whole = (values == jnp.round(values)) & (jnp.abs(values) < 1 / EPS)
        rounding = jnp.where(jnp.all(whole, axis=0), EPS * jnp.abs(offsets), rounding)
    if len(integrand.axes) == 1:
        # Around a narrow peak far from 0 that difference cancels; the integral of a slope does not.
        gap, step = x - x[top], x - x[top] + (shift - shift[top])
        integrated = sum(
            integrand.continued(x[top] + share * gap, step / 2)[1]
            for share in 0.5 + np.array([-1, 1]) / math.sqrt(12)
        )
        agrees = jnp.abs(integrated - offsets) <= 8 * rounding
        offsets = jnp.where(agrees, integrated, offsets)
        rounding = jnp.where(agrees, EPS * jnp.abs(offsets), rounding)
    return values[top], offsets, rounding


def _spread(offsets: Array, shares: Array) -> Array:
    """The typical offset of each channel where it has one, however seldom that is."""
    size = matvec(jnp.abs(offsets), shares)
    return matvec(offsets**2, shares) / jnp.where(size > 0, size, 1)


@jax.jit
def examine_formula(integrand: Integrand, theta: Array, nodes: Nodes) -> Array:
    """LOST_DIGITS if terms cancel inside the statistics or the prior, where that matters.

    Each channel is rerun with noise at the peak, and at the node that adds most to its variance.
    """
    integrand, theta, (atoms, x, shares, _) = lax.stop_gradient((integrand, theta, nodes))
    telling = jnp.argmax(shares * atoms.offsets**2, axis=1)
    x = x[jnp.append(telling, jnp.argmax(shares))]
    values = jax.vmap(integrand.channels)(x)
    errors = noise.scatter(values, noise.reruns(jax.vmap(integrand.channels), x, ties=False))
    errors = jnp.where(errors > _ORDINARY * jnp.abs(values), errors, 0)
    errors = jnp.maximum(jnp.diagonal(errors) * (shares[telling] > EPS), errors[-1])
    in_exponent = dot(errors, jnp.abs(jnp.append(theta, 1)))
    in_moments = errors[:-1] <= _MAX_CANCELLED * _spread(atoms.offsets[:-1], shares)
    return require((in_exponent <= _MAX_CANCELLED) & in_moments.all(), Status.LOST_DIGITS)
