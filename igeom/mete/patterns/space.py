"""Individuals over space: their number in a quadrat, and the species that a quadrat holds."""

from functools import partial
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from igeom.core.arrays import as_float64, common_shape, is_traced
from igeom.core.batches import Rows, over_rows, raise_for
from igeom.core.errors import Status, UsageError
from igeom.core.family import Family
from igeom.core.member import at_gradient
from igeom.core.rules import enforce, quote
from igeom.mete.models import MAX_N, Truncated
from igeom.mete.patterns.abundance import Structure
from igeom.mete.patterns.law import Discrete, each
from igeom.numerics.roots import bisect
from igeom.numerics.special import log_geometric_sum
from igeom.numerics.sums import decaying_terms

MAX_SCALES = 60


class Occupancy(Family):
    """How many of a species' n0 individuals are in a quadrat: Pi(n) goes as exp(theta n)."""

    n0: Array

    def potential(self, x: Array) -> Array:
        return log_geometric_sum(-x[0], self.n0)

    @property
    def start(self) -> Array:
        return jnp.zeros(1)

    def guess(self, y: Array) -> Array:
        return jnp.log1p(1 / (self.n0 - y)) - jnp.log1p(1 / y)


class SpatialAbundance(Discrete):
    """Pi(n), for a quadrat that is 1 / count of the plot."""

    n0: Array
    multiplier: Array  # lambda, in exp(-lambda n)

    def _ends(self) -> tuple[Any, Any]:
        return 0.0, self.n0

    def _log_share(self, low: Array | float, high: Array) -> Array:
        """Of low <= n <= high, measured from the likelier end so that nothing cancels."""
        rate = jnp.where(self.multiplier < 0, -self.multiplier, self.multiplier)
        skipped = jnp.where(self.multiplier < 0, self.n0 - high, low)
        return (
            log_geometric_sum(rate, high - low) - log_geometric_sum(rate, self.n0) - rate * skipped
        )

    def _log_density(self, x: Array) -> Array:
        return self._log_share(x, x)

    def _cdf(self, x: Array) -> Array:
        return jnp.exp(self._log_share(0.0, jnp.floor(x)))

    def _mean(self) -> Array:
        return -jax.grad(log_geometric_sum)(self.multiplier, self.n0)


def ssad(n0: Any, fraction: Any) -> SpatialAbundance:
    """The spatial abundance of a species of n0 individuals, in this fraction of the plot."""
    n0, fraction = as_float64(n0, "n0"), as_float64(fraction, "fraction")
    enforce(
        [((n0 >= 1) & (n0 <= MAX_N) & (n0 % 1 == 0), "it must be a whole number from 1 up.")], n0=n0
    )
    rate = each(_multiplier, n0, "it must lie strictly between 0 and 1.", fraction=fraction)
    return SpatialAbundance(1 / fraction, n0, rate)


def richness(endemic: bool, structure: Structure, fraction: Array) -> Array:
    """The share of species that a quadrat holds, or that are nowhere else."""
    between = (fraction > 0) & (fraction < 1)

    def chance(n0: Array) -> Array:
        law = SpatialAbundance(n0, n0, _multiplier(n0, jnp.where(between, fraction, 0.5)))
        return jnp.exp(law._log_share(n0 if endemic else 1.0, n0))

    at_an_end = jnp.where((fraction == 0) | (fraction == 1), fraction, jnp.nan)
    return jnp.where(between, structure.expect(jax.vmap(chance)), at_an_end)


def endemic_after_halving(structure: Structure, halvings: Array) -> Array:
    """Each halving keeps all n individuals together with probability 1 / (n + 1)."""
    return structure.expect(lambda n: (n + 1) ** -halvings)


def upscale(S: Any, N: Any, doublings: int) -> Float[Array, "*batch scales"]:
    """Richness at 1, 2, 4, ... times the area, along a last axis.

    Each is that of the community, with twice the individuals, whose half holds the one before.
    """
    return _rescale(_doubled, S, N, doublings)


def downscale(S: Any, N: Any, halvings: int) -> Float[Array, "*batch scales"]:
    """Richness at 1, 1/2, 1/4, ... of the area, with METE fitted anew at each scale."""
    return _rescale(_halved, S, N, halvings)


def scale_count(count: int) -> np.ndarray:
    if not (isinstance(count, Integral) and 0 <= count <= MAX_SCALES):
        raise UsageError(
            f"The number of steps must be an integer up to {MAX_SCALES}, not {count!r}."
        )
    return np.arange(count + 1.0)


def _multiplier(n0: Array, fraction: Array) -> Array:
    """Solved for the smaller of the fraction and the rest, whose mean keeps its digits."""
    small = fraction <= 0.5
    member = at_gradient(Occupancy(n0), (n0 * jnp.where(small, fraction, 1 - fraction))[None])
    solved = (member.status == int(Status.OK)) & (fraction > 0) & (fraction < 1)
    return jnp.where(small, -1, 1) * member.x[0] * jnp.where(solved, 1, jnp.nan)


def _rescale(step: Any, S: Any, N: Any, count: int) -> Array:
    S, N, steps = as_float64(S, "S"), as_float64(N, "N"), len(scale_count(count)) - 1
    shape = common_shape("S and N", S.shape, N.shape)
    richness, status = over_rows(_iterate, Rows((S, N), 0), row_size=512, step=step, count=steps)
    if not is_traced((richness, status)):
        needs = "each scale on the way needs 1 < S < N, with N between 2 and 9e15."
        raise_for(status, partial(quote, {"S": S, "N": N}, shape), lambda _: needs)
    return richness


def _iterate(state: tuple[Array, Array], step: Any, count: int) -> tuple[Array, Array]:
    def move(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        S, N = state
        valid = (S > 1) & (S < N) & (N >= 2) & (N <= MAX_N)
        S, N = step(S * jnp.where(valid, 1, jnp.nan), N)
        return (S, N), S

    return jnp.append(state[0], lax.scan(move, state, length=count)[1]), jnp.array(int(Status.OK))


def _doubled(S: Array, N: Array) -> tuple[Array, Array]:
    def sums(t: Array) -> tuple[Array, Array]:
        """At beta = sinh(t) / N: the species per individual, in the whole and in half of it."""
        n, weights, *_ = decaying_terms(jnp.sinh(t) / N, jnp.floor(2 * N))
        return jnp.sum(weights / n) / weights.sum(), jnp.sum(weights / (n + 1)) / weights.sum()

    return 2 * N * sums(bisect(lambda t: 2 * N * sums(t)[1] - S, -42.0, 42.0))[0], 2 * N


def _halved(S: Array, N: Array) -> tuple[Array, Array]:
    member = at_gradient(Truncated(jnp.floor(N), jnp.ones(())), jnp.array([(N - S) / S, 1]))
    structure = Structure(-member.x[0], jnp.ones(()), jnp.floor(N), jnp.array(jnp.inf))
    solved = jnp.where(member.status == int(Status.OK), 1, jnp.nan)
    return solved * S * structure.expect(lambda n: n / (n + 1)), N / 2
