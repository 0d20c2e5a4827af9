"""The couplings of a ring of spins, recovered from samples of it."""

import jax
import numpy as np

import igeom as ig

n = 6
ring = 0.4 * (np.roll(np.eye(n), 1, axis=1) + np.roll(np.eye(n), -1, axis=1))
ising = ig.families.get("ising", n=n)
spins = ig.sample(
    jax.random.key(0), ising, ising.point(fields=np.full(n, 0.1), couplings=ring), 20_000
)

estimate = ig.fit(ising, spins)
print("couplings:", np.round(np.asarray(estimate.parameters["couplings"]), 2), sep="\n")
print(f"largest standard error: {estimate.parameter_errors['couplings'].max():.3f}")
