"""Temperatures of equal thermodynamic length, for annealing a magnet through its transition.

Each step of such a schedule is equally far out of equilibrium, which wastes the least work
(Salamon and Berry, Phys. Rev. Lett. 51, 1127, 1983). The metric is the variance of the energy.
"""

import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot as plt
from scipy.special import gammaln

import igeom as ig

SPINS, STEPS = 400, 16
up = np.arange(SPINS + 1)
energy = -((2 * up - SPINS) ** 2) / (2 * SPINS)  # Curie and Weiss's magnet
magnet = ig.from_table(energy, log_prior=-gammaln(up + 1) - gammaln(SPINS - up + 1))
model = ig.curved(magnet, lambda T: ig.Lagrange(1 / T), start=[2], domain=ig.Box(0))

path = ig.geodesic(model, ig.Parameters([3]), ig.Parameters([0.4]))
schedules = {
    "equal length": path(np.linspace(0, 1, STEPS + 1)).value,
    "even": jnp.linspace(3, 0.4, STEPS + 1)[:, None],
}
grid = np.linspace(0.4, 3, 300)[:, None]

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.2), layout="constrained")
left.plot(grid, ig.volume_element(model, ig.Parameters(grid)), color="k")
left.set(xlabel="temperature", ylabel="length per degree")
for name, temperatures in schedules.items():
    points = ig.Parameters(temperatures)
    waste = ig.kl(model, points[:-1], points[1:]).sum()
    print(f"{name}: {waste:.1f} kT dissipated")
    right.plot(temperatures, "o-", markersize=3, label=f"{name}: {waste:.1f} kT lost")
right.set(xlabel="step", ylabel="temperature")
right.legend()
figure.savefig("annealing_schedule.png", dpi=110)
