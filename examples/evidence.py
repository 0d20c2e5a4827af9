"""Gamma or log-normal? The evidence for each, as observations come in."""

import jax
import numpy as np
from matplotlib import pyplot as plt

import igeom as ig

gamma, log_normal = ig.families.get("gamma"), ig.families.get("log-normal")
data = ig.sample(jax.random.key(3), gamma, gamma.point(shape=3, rate=1), 200)
priors = {  # alike in location and spread, and each worth one observation
    "Gamma": (gamma, gamma.point(shape=2, rate=1)),
    "log-normal": (log_normal, log_normal.point(mu=0.4, sigma=0.8)),
}
sizes, x = [5, 10, 20, 50, 100, 200], np.linspace(0.02, 12, 200)

figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.2), layout="constrained")
left.hist(data, 25, density=True, color="0.85")
evidence = {}
for name, (family, prior) in priors.items():
    posteriors = [ig.posterior(family, data[:size], prior, weight=1) for size in sizes]
    evidence[name] = np.array([each.log_evidence for each in posteriors])
    left.plot(x, np.exp(posteriors[-1].log_predictive(x)), label=name)
log_factors = evidence["Gamma"] - evidence["log-normal"]
print(f"log Bayes factor for the Gamma: {log_factors[-1]:.1f}")

left.set(xlabel="x", ylabel="predictive density")
left.legend()
right.axhline(0, color="0.7")
right.semilogx(sizes, log_factors, "ko-")
right.set(xlabel="observations", ylabel="log Bayes factor, for the Gamma")
figure.savefig("evidence.png", dpi=110)
