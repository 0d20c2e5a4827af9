"""Exact samplers in float64, where JAX has none or only an approximate one."""

from collections.abc import Callable
from math import e, log, pi, sqrt

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.gamma import log_gamma, stirling_series
from igeom.numerics.special import log_one_minus_exp


def uniform(key: Array, *shape: int) -> Array:
    """Strictly between 0 and 1."""
    return jax.random.uniform(key, shape, minval=2.0**-54)


def by_rejection(key: Array, propose: Callable[[Array], tuple[Array, Array]]) -> Array:
    """The first proposal that each place accepts, or NaN if a thousand are all rejected."""

    def retry(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        draws, settled, count = state
        proposals, accepted = propose(jax.random.fold_in(key, count))
        draws = jnp.where((accepted & ~settled)[(..., *extra)], proposals, draws)
        return draws, settled | accepted, count + 1

    draws, flags = jax.eval_shape(propose, key)
    extra = (None,) * (draws.ndim - flags.ndim)
    start = jnp.full(draws.shape, jnp.nan), jnp.zeros(flags.shape, bool), jnp.array(0)
    return lax.while_loop(lambda state: ~state[1].all() & (state[2] < 1000), retry, start)[0]


def choose(key: Array, log_weights: Array, count: int) -> Array:
    """Indices with these weights, at a cost of len(log_weights) + count, not of their product."""
    weights = jnp.exp(log_weights - jnp.max(log_weights))
    total = lax.cummax(jnp.where(weights > 0, jnp.cumsum(weights), 0))  # flat across zero weights
    return jnp.searchsorted(total, total[-1] * uniform(key, count))


def poisson(key: Array, rate: Array) -> Array:
    """One draw for each rate."""
    return _ratio_of_uniforms(key, lambda k: log_poisson(k, rate), rate, rate, jnp.floor(rate))


def binomial(key: Array, n: Array, p: Array, q: Array) -> Array:
    """One draw for each n, with p + q = 1 given apart so that both keep their digits."""
    rare, common = jnp.minimum(p, q), jnp.maximum(p, q)

    def log_pmf(k: Array) -> Array:
        return log_poisson(k, n * rare) + log_poisson(n - k, n * common)

    k = _ratio_of_uniforms(key, log_pmf, n * rare, n * p * q, jnp.floor((n + 1) * rare))
    return jnp.where(p <= q, k, n - k)


def log_series(key: Array, log_p: Array, count: int) -> Array:
    """Kemp's method: the log-series law is a mixture of geometric ones."""
    u, v = uniform(key, 2, count)
    return 1 + jnp.floor(jnp.log(v) / log_one_minus_exp(u * log_one_minus_exp(log_p)))


def zipf(key: Array, exponent: Array, count: int) -> Array:
    """Devroye's method: the whole part of a Pareto draw, thinned."""

    def propose(key: Array) -> tuple[Array, Array]:
        u, v = uniform(key, 2, count)
        n = jnp.floor(u ** (1 / (1 - exponent)))
        excess = -n * jnp.expm1((1 - exponent) * jnp.log1p(1 / n))
        return n, jnp.isinf(n) | (v * excess <= -jnp.expm1((1 - exponent) * log(2)))

    return by_rejection(key, propose)


def log_concave(
    key: Array, log_p: Callable[[Array], Array], mode: Array, count: int, whole: bool = False
) -> Array:
    """Draws from a log-concave density, or a law on the `whole` numbers, that is normalised.

    With the height h at its mode, it lies under h exp(1 - h |x - mode|), as Devroye showed.
    """
    top = log_p(mode)
    flat = 1 + whole * jnp.exp(top) / 2  # the half width of the bound's plateau, times h

    def propose(key: Array) -> tuple[Array, Array]:
        side, part, place, level = uniform(key, 4, count)
        gap = jnp.where(part * (1 + flat) < flat, flat * place, flat - jnp.log(place))
        step = jnp.where(side < 0.5, -gap, gap) * jnp.exp(-top)
        x = mode + (jnp.round(step) if whole else step)
        return x, jnp.log(level) + jnp.minimum(flat - gap, 0) <= log_p(x) - top

    return by_rejection(key, propose)


def log_convex_integers(
    key: Array, log_pmf: Callable[[Array], Array], N: Array, count: int
) -> Array:
    """Draws from 1..N. In each of a ladder of bins, the larger end bounds the probability."""
    ladder = np.unique(np.r_[0, np.floor(1.2 ** np.arange(203))])
    edges = jnp.sort(jnp.clip(jnp.concatenate([1 + ladder, N + 1 - ladder]), 1, N + 1))
    first, width = jnp.minimum(edges[:-1], N), jnp.diff(edges)
    ceiling = jnp.maximum(log_pmf(first), log_pmf(jnp.maximum(edges[1:] - 1, 1)))

    def propose(key: Array) -> tuple[Array, Array]:
        bin_key, place_key = jax.random.split(key)
        i, (place, level) = (
            choose(bin_key, ceiling + jnp.log(width), count),
            uniform(place_key, 2, count),
        )
        n = first[i] + jnp.floor(place * width[i])
        return n, jnp.log(level) <= log_pmf(n) - ceiling[i]

    return by_rejection(key, propose)


def _ratio_of_uniforms(
    key: Array, log_pmf: Callable[[Array], Array], mean: Array, variance: Array, mode: Array
) -> Array:
    """Stadlober's method, which holds for Poisson laws and for binomial ones with p <= 1/2."""
    reach, top = jnp.sqrt(2 / e * (variance + 0.5)) + 1.5 - sqrt(3 / e), log_pmf(mode)

    def propose(key: Array) -> tuple[Array, Array]:
        u, v = uniform(key, 2, *mean.shape)
        k = jnp.floor(mean + 0.5 + reach * (2 * v - 1) / u)
        return k, (2 * jnp.log(u) <= log_pmf(k) - top) | jnp.isnan(top)

    return jnp.where(mean < 1e13, by_rejection(key, propose), jnp.nan)


def log_poisson(k: Array, rate: Array) -> Array:
    """Free of the cancellation between k log rate and log k! that spoils large rates."""
    few = jnp.where(k == 0, 0, k * jnp.log(rate)) - rate - log_gamma(k + 1)
    many = k - rate - k * jnp.log1p((k - rate) / rate) - (jnp.log(k) + log(2 * pi)) / 2
    return jnp.where(k < 0, -jnp.inf, jnp.where(k < 8, few, many - stirling_series(0, k)))


def normals_at(seed: Array, places: Array) -> Array:
    """Standard normals at these places in the stream of a 64-bit seed, by SplitMix64.

    Inside a path's loop, JAX's own generator took half of all the time on a CPU.
    """
    bits = seed + (places + 1).astype(jnp.uint64) * jnp.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> shift)) * jnp.uint64(multiplier)
    whole = ((bits ^ (bits >> 31)) >> 12).astype(float)
    return 2**0.5 * lax.erf_inv((whole + 0.5) * 2.0**-51 - 1)
