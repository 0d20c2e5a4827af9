"""The picture in the README: the Gamma family's geodesics and balls, over its curvature."""

import numpy as np
from matplotlib import pyplot as plt

import igeom as ig

gamma = ig.families.get("gamma")
centre = gamma.point(shape=3, rate=1)
angles = np.linspace(0, 2 * np.pi, 18, endpoint=False)
whitener = np.linalg.inv(np.linalg.cholesky(ig.metric(gamma, centre)))
rim = ig.exp(gamma, centre, 3 * np.c_[np.cos(angles), np.sin(angles)] @ whitener)

figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
ax.set(
    xscale="log", yscale="log", title="Gamma: geodesics of length 3, and balls of radius 1, 2, 3"
)
ig.plot.geodesics(gamma, centre, rim, ax=ax, color="#1b2a49", linewidth=1)
ig.plot.ball(gamma, centre, [1, 2, 3], ax=ax, color="#c2410c", linewidth=1.2)
ig.plot.curvature(gamma, ax=ax, cmap="YlGnBu", vmax=-0.3)
figure.savefig("gamma_geodesics.png", dpi=130)
