"""The square Ising model from Monte Carlo runs, beside Kaufman's exact values (1949)."""

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot as plt

import igeom as ig

CRITICAL = np.log(1 + np.sqrt(2)) / 2
EXACT = {8: (60.14178078907, 1.145559239894), 16: (238.6422566351, 1.4987049594)}
COUPLINGS, SWEEPS, BURN_IN = np.linspace(0, 0.6, 16), 60_000, 2000


def bond_sums(key, side):
    """A run at each coupling, by Gibbs updates of the black squares and then the white."""
    black = np.indices((side, side)).sum(axis=0) % 2 == 0

    def sweep(spins, key):
        noise = jax.random.logistic(key, spins.shape, jnp.float32) / 2
        for squares in black, ~black:
            around = sum(jnp.roll(spins, by, axis) for by in (1, -1) for axis in (1, 2))
            spins = jnp.where(squares, jnp.sign(COUPLINGS[:, None, None] * around - noise), spins)
        return spins, jnp.sum(spins * (jnp.roll(spins, 1, 1) + jnp.roll(spins, 1, 2)), axis=(1, 2))

    start = jnp.ones((len(COUPLINGS), side, side))
    return list(jax.lax.scan(sweep, start, jax.random.split(key, SWEEPS))[1][BURN_IN:].T)


figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
for side, exact in EXACT.items():
    magnet = ig.from_samples(bond_sums(jax.random.key(side), side), COUPLINGS)

    def results(magnet, sites=side**2):
        critical = ig.Natural([CRITICAL])
        log_z = sites * np.log(2) + ig.log_partition(magnet, critical)  # Z is 2^sites at K = 0
        return log_z, CRITICAL**2 * ig.metric(magnet, critical)[0, 0] / sites

    rows = ("log Z", "specific heat"), results(magnet), ig.sampling_error(results, magnet), exact
    for name, value, error, truth in zip(*rows, strict=True):
        verdict = "agrees with" if abs(value - truth) < 3 * error else "MISSES"
        print(f"{side} x {side}: {name} {value:.3f} +- {error:.3f} {verdict} {truth:.3f}")

    hot, cold = ig.Natural(COUPLINGS[:1]), ig.Natural(COUPLINGS[-1:])
    path, shares = ig.geodesic(magnet, hot, cold), np.linspace(0, 1, 121)
    lengths = shares * ig.distance(magnet, hot, cold)
    ax.plot(path(shares).value, lengths, "o-", ms=4, markevery=8, label=f"{side} x {side}")
ax.axvline(CRITICAL, color="0.7", zorder=0)
ax.set(xlabel="coupling K", ylabel="thermodynamic length", title="Dots: 16 runs of equal overlap")
ax.legend()
figure.savefig("ising_from_samples.png", dpi=110)
