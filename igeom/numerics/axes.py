"""The axes of a cubature: how each maps to a bounded coordinate v, and its rule on a stretch of v.

Ends are approached doubly exponentially, so that singularities and power-law tails become smooth.
Past the last x that float64 can serve, a function is continued as linear in the logarithm of the
distance: it is evaluated at that x, and corrected by its derivative times a `shift`.
"""

from functools import cache
from math import asinh, inf, isfinite
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.special import softplus

REACH = 13.0  # of v. The logarithm of a distance then reaches sinh(13) = 2e5.
_VAST = 1e13  # beyond this, a sum over integers is an integral
_PROBE = 1e-6  # a weightless node this near each end shows which way the integrand slopes


class QuadratureRule(NamedTuple):
    """Nodes and weights on 0 <= s <= 1. The null rules give 0 on all that the rule resolves."""

    nodes: Array
    weights: Array
    null: Array
    exact: Array


class Place(NamedTuple):
    x: Array
    shift: Array
    log_slope: Array  # of dx / ds


class Axis(eqx.Module):
    lower: float = eqx.field(static=True)
    upper: float = eqx.field(static=True)
    size: int = eqx.field(static=True)  # nodes in a rule
    last: Array  # for each end, the log of the last distance at which functions are evaluated

    discrete: ClassVar[bool] = False

    @property
    def listed(self) -> bool:
        """True if one rule holds every point."""
        return self.discrete and self.upper - self.lower < self.size

    @property
    def span(self) -> tuple[float, float]:
        return -REACH, REACH

    def is_end(self, v: Array) -> Array:
        return jnp.abs(v) == REACH

    def rule(self, low: Array, high: Array) -> QuadratureRule:
        return QuadratureRule(*map(jnp.asarray, (*_lobatto(self.size), False)))

    def place(self, low: Array, high: Array, s: Array) -> Place:
        v = low + (high - low) * s
        x, shift, log_slope = self.chart(jnp.sinh(v))
        return Place(x, shift, log_slope + jnp.log(jnp.cosh(v) * (high - low)))

    def chart(self, u: Array) -> Place:
        """With the log of dx / du."""
        a, b, right = self.lower, self.upper, u > 0
        if not isfinite(a) and not isfinite(b):
            return self.line(u)
        # Neighbouring nodes stop at different distances, so a wrong continuation shows as noise.
        last, stagger = jnp.where(right, self.last[1], self.last[0]), self.stagger(u)
        if isfinite(a) and isfinite(b):
            end, inward = jnp.where(right, b, a), jnp.where(right, -1, 1)
            log_gap = np.log(b - a) - softplus(jnp.abs(u))
            log_slope, held = log_gap - softplus(-jnp.abs(u)), jnp.maximum(log_gap, last + stagger)
        else:
            end, inward = jnp.array((a, 1) if isfinite(a) else (b, -1))
            log_gap = log_slope = inward * u
            held = jnp.where(
                log_gap > 0,
                jnp.minimum(log_gap, last - stagger),
                jnp.maximum(log_gap, last + stagger),
            )
        x = lax.optimization_barrier(end + inward * jnp.exp(held))
        gap = inward * (x - end)  # exact, so the shift also undoes the rounding of x
        shift = jnp.where(
            gap > 0, inward * gap * (jnp.log(jnp.exp(held) / gap) + (log_gap - held)), 0
        )
        if isfinite(a) and isfinite(b):
            central = jnp.abs(u) < 1
            x = jnp.where(central, (a + b) / 2 + (b - a) / 2 * jnp.tanh(u / 2), x)
            shift = jnp.where(central, 0, shift)
        return Place(x, shift, log_slope)

    def line(self, u: Array) -> Place:
        held = jnp.clip(u, self.stagger(u) - self.last[0], self.last[1] - self.stagger(u))
        return Place(jnp.sinh(held), jnp.cosh(held) * (u - held), jnp.logaddexp(u, -u) - np.log(2))

    @staticmethod
    def stagger(u: Array) -> np.ndarray:
        return np.arange(len(u)) % 2 * np.log(4)

    def end_points(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each end, `count` candidates for `last` that approach it, and the x at each."""
        a, b = self.lower, self.upper
        logs, points = [], []
        for end, other, outward in (a, b, -1), (b, a, 1):
            if isfinite(end):
                first = np.log(min(b - a, 1) / 16 if isfinite(other) else 1 / 16)
                final = np.log(2.0**-50 * abs(end)) if end else first - 138
                logs.append(np.linspace(first, min(first, final), count))
                points.append(end - outward * np.exp(logs[-1]))
            else:
                logs.append(np.linspace(3, 138, count))
                points.append((other if isfinite(other) else 0) + outward * np.exp(logs[-1]))
        return np.array(logs), np.array(points)


class IntegerAxis(Axis):
    """Functions are evaluated at whole numbers only, so they need not be smooth between them."""

    discrete: ClassVar[bool] = True

    @property
    def centre(self) -> float:
        return min(max(0.0, self.lower), self.upper)

    @property
    def span(self) -> tuple[float, float]:
        low, high = (asinh(asinh(x - self.centre)) for x in (self.lower - 1, self.upper + 1))
        return max(low * 1.001, -REACH), min(high * 1.001, REACH)

    def stretch(self, low: Array, high: Array) -> tuple[Array, Array, Array]:
        """The first integer, their number, and whether they are too many to count."""
        offsets = jnp.sinh(jnp.clip(jnp.sinh(jnp.array([low, high])), -40, 40))
        first, end = jnp.clip(self.centre + jnp.floor(offsets + 0.623), self.lower, self.upper + 1)
        endless = self.upper - self.lower == inf
        return first, end - first, endless & (jnp.max(jnp.abs(offsets)) > _VAST)

    def rule(self, low: Array, high: Array) -> QuadratureRule:
        _, count, vast = self.stretch(low, high)
        count, index = jnp.where(vast, _VAST, count), jnp.arange(self.size)
        n = jnp.maximum(count, 1)
        every = QuadratureRule(
            (index + 0.5) / n, (index < count) / n, jnp.zeros((3, self.size)), jnp.array(True)
        )
        if self.listed:
            return every._replace(exact=jnp.array(True))
        sparse = _discrete_lobatto(self.size, jnp.maximum(count, self.size))
        return QuadratureRule(
            *(jnp.where(count <= self.size, *pair) for pair in zip(every, sparse, strict=True))
        )

    def place(self, low: Array, high: Array, s: Array) -> Place:
        first, count, vast = self.stretch(low, high)
        near = jnp.clip(first + jnp.floor(s * count), self.lower, self.upper)
        log_count = jnp.where((s < 1) & (count > 0), jnp.log(count), -jnp.inf)
        if self.listed:
            return Place(near, jnp.zeros_like(near), log_count)
        v = low + (high - low) * s
        x, shift, log_slope = self.line(jnp.sinh(v))
        far = jnp.clip(self.centre + jnp.round(x), self.lower, self.upper)
        return Place(
            jnp.where(vast, far, near),
            jnp.where(vast, shift, 0),
            jnp.where(vast, log_slope + jnp.log(jnp.cosh(v) * (high - low)), log_count),
        )

    def chart(self, u: Array) -> Place:
        x, shift, log_slope = self.line(u)
        return Place(jnp.clip(self.centre + jnp.round(x), self.lower, self.upper), shift, log_slope)

    def end_points(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        logs = np.tile(np.linspace(3, 138, count), (2, 1))
        points = self.centre + np.round(np.sinh(logs)) * [[-1], [1]]
        return logs, np.clip(points, self.lower, self.upper)


@cache
def _lobatto(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    legendre, core = np.polynomial.legendre, size - 2
    t = np.r_[-1, legendre.Legendre.basis(core - 1).deriv().roots().real, 1]
    t = (t - t[::-1]) / 2
    to_series = np.linalg.inv(legendre.legvander(t, core - 1) * np.sqrt(2 * np.arange(core) + 1))
    rows = np.insert(to_series, [1, core - 1], 0, axis=1)
    return np.insert((1 + t) / 2, [1, core - 1], [_PROBE, 1 - _PROBE]), rows[0], rows[-3:]


def _discrete_lobatto(size: int, n: Array) -> QuadratureRule:
    """The rule for a mean over 0 .. n - 1 that interpolates at integers near Lobatto's nodes."""
    core, i = size - 2, np.arange(size - 2)
    spread = np.delete(_lobatto(size)[0], [1, size - 2])
    k = jnp.clip(jnp.round(spread * (n - 1)), i, n - core + i)
    t = (2 * k - (n - 1)) / n

    def next_polynomial(pair: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], Array]:
        # Gram's polynomials, which are orthonormal on those integers.
        degrees = jnp.array([j, j + 1])
        below, above = degrees * jnp.sqrt(jnp.abs((1 - (degrees / n) ** 2) / (4 * degrees**2 - 1)))
        return (pair[1], (t * pair[1] - below * pair[0]) / above), pair[1]

    _, values = lax.scan(next_polynomial, (jnp.zeros(core), jnp.ones(core)), jnp.asarray(i, float))
    places = np.array([1, core - 1])
    rows = jnp.insert(jnp.linalg.inv(values.T)[np.array([0, -3, -2, -1])], places, 0, axis=1)
    # A few small n give a negative weight. Such a stretch counts as all error, and so is halved.
    rows = jnp.where(jnp.any(rows[0] < 0), jnp.abs(rows[0]) / jnp.abs(rows[0]).sum(), rows)
    probe = jnp.ceil(_PROBE * n)
    nodes = jnp.insert(k, places, jnp.array([probe, n - 1 - probe]))
    return QuadratureRule((nodes + 0.5) / n, rows[0], rows[1:], jnp.array(False))
