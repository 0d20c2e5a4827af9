"""A community's N/S and E/S under entropic dynamics: paths over the entropy, and their density."""

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot as plt

import igeom as ig

family, start = ig.families.get("mete-logseries"), ig.Mean([547 / 76, 15868.26 / 76])
ensemble = ig.dynamics.simulate(
    jax.random.key(1), family, start, np.linspace(0, 0.3, 61), 0.005, 300
)
paths = np.asarray(ensemble.points.value)


def to_point(logs):
    """The grid is even in log(N/S - 1) and log((E - N)/S), which cover the family."""
    abundance = 1 + jnp.exp(logs[0])
    return ig.Mean([abundance, abundance + jnp.exp(logs[1])])


grid = np.linspace(-5, 8, 91), np.linspace(2.5, 8.5, 61)
law = ig.dynamics.fokker_planck(family, start, [0.3], grid, to_point)
cells = np.asarray(law.points.value)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax in left, right:
    ax.set(xscale="log", yscale="log", xlim=(1, 200), ylim=(20, 3000), xlabel="N/S", ylabel="E/S")
left.set_title("Twelve paths over the entropy")
left.plot(*paths[:12].T, linewidth=0.7)
ig.plot.entropy(family, coordinates=ig.Mean, ax=left, cmap="Greys", vmin=5, vmax=16)
right.set_title("At time 0.3: the density, and 300 paths' ends")
right.contourf(cells[..., 0], cells[..., 1], law.density[0], 12, cmap="Blues")
right.plot(*paths[:, -1].T, ".", color="C1", markersize=3)
figure.savefig("mete_dynamics.png", dpi=130)
print("mean (N/S, E/S):", law.expect()[0], "by Fokker-Planck,", paths[:, -1].mean(0), "by paths")
