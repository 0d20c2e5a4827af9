"""Weights that make a biased (simulated) sample match a population's known means."""

import numpy as np
import pandas as pd

import igeom as ig

random = np.random.default_rng(0)
region = random.choice(["north", "south", "west"], 2000, p=[0.6, 0.3, 0.1])
age = random.uniform(18, 70, 2000)
income = 20_000 + 500 * age + 8000 * (region == "west") + random.normal(0, 5000, 2000)
sample = pd.get_dummies(pd.Series(region)).assign(age=age, income=income)

# Only the named columns are constrained. A full set of indicators is redundant, which is fine.
result = ig.maxent(sample, {"north": 0.35, "south": 0.35, "west": 0.3, "age": 48})
weights = np.asarray(result.probabilities)
print(result.multipliers)
print(f"mean income: {income.mean():.0f} in the sample, {weights @ income:.0f} reweighted")
print(f"effective sample size: {result.effective_sample_size:.0f} of {len(weights)}")

# A target that was itself measured comes with its standard error, and is met only that closely.
targets = {"north": 0.35, "south": 0.35, "west": 0.3, "age": 48, "income": 48_000}
result = ig.maxent(sample, targets, errors={"income": 5000})
print(
    f"with a measured income: {result.probabilities @ income:.0f}, chi^2 {result.chi_squared:.2f}"
)
