"""Clusters of directions, as a mixture of von Mises-Fisher laws whose number BIC chooses."""

import jax
import numpy as np
from matplotlib import pyplot as plt

import igeom as ig

sphere = ig.families.get("von-mises-fisher", d=3)
truth = sphere.point(mean=[[1, 0, 0], [0.6, 0.8, 0], [0, -0.6, 0.8]], kappa=[60, 25, 8])
directions = ig.sample(jax.random.key(0), sphere, truth, 300).reshape(-1, 3)

fits = [ig.fit_mixture(jax.random.key(k), sphere, directions, k) for k in (1, 2, 3, 4)]
best = min(fits, key=lambda fit: fit.bic)
print("BIC for 1 to 4 components:", [round(float(fit.bic)) for fit in fits], best, sep="\n")

east, north = np.meshgrid(np.linspace(-np.pi, np.pi, 200), np.linspace(-1.57, 1.57, 100))
grid = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)
x, y, z = directions.T
figure, ax = plt.subplots(
    figsize=(7, 3.8), layout="constrained", subplot_kw={"projection": "hammer"}
)
ax.contour(
    east, north, best.log_prob(grid), np.arange(-4, 2), colors="0.4", linestyles="-", linewidths=0.6
)
ax.scatter(np.arctan2(y, x), np.arcsin(z), 5, best.responsibilities.argmax(axis=1), cmap="Dark2")
ax.set(title="Directions by their likeliest component, and the log-density", xticks=[], yticks=[])
figure.savefig("sphere_mixture.png", dpi=110)
