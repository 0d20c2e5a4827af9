"""Draws of Ising spins from many Gibbs chains, which must be seen to forget their past."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

CHAINS = 512
_LAGS = 8  # over which a correlation is averaged
_LONGEST_LAG = 256  # in sweeps
_FORGOTTEN = 0.1  # a correlation. Draws are taken two such lags apart, which leaves about 0.01.
_RARE = 0.04  # the variance of a product that is -1 once in 100. Noise rules a rarer one.


def draw(key: Array, fields: Array, couplings: Array, count: int) -> tuple[Array, Array]:
    """Rows of spins, as int8, and whether the chains mixed.

    A quarter of the chains start with all spins up, and a quarter with all down, so that they
    would stay apart in an ordered phase. The search for a lag is their burn-in.
    """
    start, search, rest = jax.random.split(key, 3)
    spins = jax.random.rademacher(start, (len(fields), CHAINS), float)
    spins = spins.at[:, ::4].set(1).at[:, 1::4].set(-1)

    def advanced(spins: Array, key: Array, sweeps: Any) -> Array:
        def sweep(k: Array, spins: Array) -> Array:
            return _sweep(jax.random.fold_in(key, k), fields, couplings, spins)

        return lax.fori_loop(0, sweeps, sweep, spins)

    def try_lag(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        def step(before: Array, key: Array) -> tuple[Array, Any]:
            after = advanced(before, key, lag)
            return after, (_products(before), _products(after), _products(before * after))

        lag = jnp.maximum(2 * state[1], 1)
        keys = jax.random.split(jax.random.fold_in(search, lag), _LAGS + 1)
        spins, (before, after, both) = lax.scan(step, advanced(state[0], keys[0], lag), keys[1:])
        before, after = before.mean(axis=0), after.mean(axis=0)
        memory = (both.mean(axis=0) - before * after) / jnp.maximum(1 - after**2, _RARE)
        return spins, lag, memory.max() < _FORGOTTEN

    state = spins, jnp.array(0), jnp.array(False)
    spins, lag, mixed = lax.while_loop(lambda s: ~s[2] & (s[1] < _LONGEST_LAG), try_lag, state)

    def record(spins: Array, key: Array) -> tuple[Array, Array]:
        spins = advanced(spins, key, 2 * lag * mixed)
        return spins, spins.T.astype(jnp.int8)

    draws = lax.scan(record, spins, jax.random.split(rest, -(-count // CHAINS)))[1]
    return draws.reshape(-1, len(fields))[:count], mixed


def _sweep(key: Array, fields: Array, couplings: Array, spins: Array) -> Array:
    """Of each column: every spin in turn, then all at once, which joins a magnet's two states."""
    noise = jax.random.logistic(key, (len(spins) + 1, CHAINS), jnp.float32) / 2

    def update(i: Array, spins: Array) -> Array:
        return spins.at[i].set(jnp.where(fields[i] + couplings[i] @ spins > noise[i], 1.0, -1.0))

    spins = lax.fori_loop(0, len(spins), update, spins)
    return jnp.where(fields @ spins > noise[-1], spins, -spins)


def _products(spins: Array) -> Array:
    """The means over the chains of every spin, and of every product of two."""
    spins = jnp.concatenate([spins, jnp.ones((1, CHAINS))])
    return spins @ spins.T / CHAINS
