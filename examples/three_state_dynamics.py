"""Entropic dynamics of three probabilities: paths, their density, and its entropy production."""

import jax
import numpy as np
from matplotlib import pyplot as plt

import igeom as ig

family, start = ig.families.get("categorical", k=3), ig.Mean([0.1, 0.15])
times = np.linspace(0, 2, 401)
ensemble = ig.dynamics.simulate(jax.random.key(0), family, start, times, paths=2000)
centres = (np.arange(60) + 0.5) / 60  # of a square grid, of which the family fills a triangle
law = ig.dynamics.fokker_planck(family, start, times[20::20], [centres, centres])

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
for ax in left, middle:
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="$p_1$", ylabel="$p_2$")
left.set_title("Three paths over the entropy")
ig.plot.paths(family, ensemble, most=3, over="entropy", ax=left)
middle.set_title("The density at time 0.5, and its current")
ig.plot.density(family, law, 0.5, ax=middle)
places, current = np.asarray(law.points.value)[3::6, 3::6], law.current[4, 3::6, 3::6]
middle.quiver(*places.T, *current.T)
right.semilogy(law.times, law.entropy_production, "o-")
right.set(xlabel="time", ylabel="entropy production")
figure.savefig("three_state_dynamics.png", dpi=110)

value, error = ensemble.expect()
print(f"E p at time 2: {law.expect()[-1]} by Fokker-Planck, {value[-1]} +- {error[-1]} by paths")
