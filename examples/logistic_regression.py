"""Logistic regression on badly scaled predictors, by the natural gradient and by the plain one."""

import jax
import numpy as np
import optax
from matplotlib import pyplot as plt
from scipy.special import expit

import igeom as ig

random = np.random.default_rng(0)
age, dose = random.uniform(20, 80, 500), random.uniform(0, 0.1, 500)
X = np.c_[np.ones(500), age, dose]
outcomes = random.random(500) < expit(X @ [-4, 0.05, 30])

model = ig.curved(ig.families.get("bernoulli"), lambda u: ig.Natural((X @ u)[:, None]), np.zeros(3))
best = ig.fit(model, outcomes)
print(best)

loss = jax.jit(jax.value_and_grad(lambda point: -ig.log_prob(model, point, outcomes)))
optimizers = {
    "natural gradient": optax.chain(ig.natural_gradient(model), optax.sgd(1)),
    "plain gradient, at about its largest stable rate": optax.sgd(4e-6),
}
figure, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
for name, optimizer in optimizers.items():
    point, gaps = ig.Parameters(np.zeros(3)), []
    state = optimizer.init(point)
    for _ in range(10):
        value, gradient = loss(point)
        updates, state = optimizer.update(gradient, state, point)
        point = optax.apply_updates(point, updates)
        gaps.append(max(value + best.log_likelihood, 1e-13))
    ax.semilogy(gaps, "o-", label=name)
ax.set(xlabel="step", ylabel="log-likelihood still to gain")
ax.legend()
figure.savefig("logistic_regression.png", dpi=110)
