"""Entropic dynamics of a normal distribution: paths, their density, and its entropy production."""

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib import pyplot as plt

import igeom as ig

normal = ig.families.get("normal")
start, times = normal.point(mean=0, sd=1), np.linspace(0, 0.5, 101)
ensemble = ig.dynamics.simulate(jax.random.key(0), normal, start, times, paths=2000)


def to_point(x):
    """The grid is even in asinh(mean) and log(sd), over which the mass spreads evenly."""
    mean, variance = jnp.sinh(x[0]), jnp.exp(2 * x[1])
    return ig.Natural([mean / variance, -0.5 / variance])


grid = np.linspace(-3.2, 3.2, 80), np.linspace(-2.2, 2.4, 60)
law = ig.dynamics.fokker_planck(normal, start, times[20::20], grid, to_point, tolerance=0.05)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
for ax in left, middle:
    ax.set(xlim=(-3, 3), ylim=(0.1, 4))
left.set_title("Twelve paths over the entropy")
ig.plot.paths(normal, ensemble, most=12, over="entropy", coordinates="parameters", ax=left)
middle.set_title("The density at time 0.5")
ig.plot.density(normal, law, coordinates="parameters", ax=middle)
right.plot(law.times, law.entropy_production, "o-")
right.set(xlabel="time", ylabel="entropy production")
figure.savefig("gaussian_dynamics.png", dpi=110)

log_sd = ensemble.expect(lambda points: jnp.log(normal.parameters(points)["sd"]))
print(f"E log sd at time 0.5: {log_sd.value[-1]:.3f} +- {log_sd.error[-1]:.3f}; exactly 0.125")
