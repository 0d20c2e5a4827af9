"""A community under entropic dynamics, with its species, individuals and energy all moving."""

import jax
import numpy as np
from matplotlib import pyplot as plt

import igeom as ig

family, start = ig.families.get("mete-grand"), ig.Mean([76, 547, 15868.26])
times = np.linspace(0, 2, 201)
ensemble = ig.dynamics.simulate(jax.random.key(1), family, start, times, paths=200)
without_noise = ig.dynamics.relax(family, start, times).value

figure, axes = plt.subplots(1, 3, figsize=(13, 3.6), layout="constrained")
for index, (ax, name) in enumerate(zip(axes, "SNE", strict=True)):
    ax.set(ylabel=name, yscale="log")
    ig.plot.paths(family, ensemble, most=12, through_time=index, ax=ax)
    ax.plot(times, without_noise[:, index], "k--", label="without noise")
axes[0].legend()
figure.savefig("mete_dynamics.png", dpi=110)
value, error = ensemble.expect()
print("mean (S, N, E) at time 2:", value[-1], "+-", error[-1])
