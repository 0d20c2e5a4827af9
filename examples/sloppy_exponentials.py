"""A sloppy model: a sum of four decays, seen with noise. Its metric's spectrum spans decades.

The geodesic along the softest direction soon reaches an edge of the model, where a simpler one
predicts nearly the same data (Transtrum and Qiu, Phys. Rev. Lett. 113, 098701, 2014).
"""

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot as plt

import igeom as ig

normal, times = ig.families.get("normal"), np.linspace(0.25, 6, 24)


def observations(log_rates):
    return normal.point(mean=jnp.exp(-jnp.outer(times, jnp.exp(log_rates))).sum(axis=1), sd=0.01)


point = ig.Parameters(np.log([0.6, 0.9, 1.4, 2.2]))
model = ig.curved(normal, observations, point.value)
eigenvalues, axes = np.linalg.eigh(ig.metric(model, point))
softest = axes[:, 0] * np.sign(axes[-1, 0]) / np.sqrt(eigenvalues[0])

# Under jit a shot that meets the edge is NaN, where an eager one would raise.
shoot = jax.jit(lambda lengths: ig.exp(model, point, lengths[:, None] * softest).value)
reached = np.geomspace(1e-3, 10, 50)
reached = np.append(0, reached[np.isfinite(shoot(reached)[:, 0])])
lengths = reached[-1] * np.linspace(0, 1.2, 50)
rates = np.exp(shoot(lengths))
print(f"The edge is {lengths[np.isfinite(rates[:, 0])].max():.2g} standard deviations away.")

figure, (left, right) = plt.subplots(
    1, 2, figsize=(7, 3.2), width_ratios=[1, 3], layout="constrained"
)
left.hlines(eigenvalues, 0, 1)
left.set(yscale="log", xticks=[], ylabel="eigenvalues of the metric")
right.plot(lengths, rates)
right.set(yscale="log", xlabel="length along the softest geodesic", ylabel="decay rates")
figure.savefig("sloppy_exponentials.png", dpi=110)
