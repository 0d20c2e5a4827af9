"""The inputs that igeom and its peers share. This needs only NumPy and SciPy."""

import numpy as np
from scipy import special


def log_uniform(low, high, *shape, seed=0):
    return np.exp(np.random.default_rng(seed).uniform(np.log(low), np.log(high), shape))


def table(rows, columns):
    """Uniform features of variance 1, and targets about one standard deviation from the mean."""
    random = np.random.default_rng(0)
    features = random.uniform(-(3**0.5), 3**0.5, (rows, columns))
    return features, special.softmax(
        features @ random.normal(size=columns) / columns**0.5
    ) @ features


def survey(rows, columns):
    """As `table`, but with columns correlated at 0.9, and a full set of 10 dummy variables."""
    random = np.random.default_rng(0)
    features = random.normal(size=(rows, columns))
    for j in range(1, columns - 10):
        features[:, j] = 0.9 * features[:, j - 1] + 0.19**0.5 * features[:, j]
    features[:, -10:] = random.integers(10, size=rows)[:, None] == np.arange(10)
    tilt = features @ random.normal(size=columns)
    return features, special.softmax(tilt / tilt.std()) @ features


def mean_statistics(name, parameters):
    """Of Gamma(shape, rate), as (log x, x), or of a Dirichlet."""
    if name == "gamma":
        shape, rate = parameters.T
        return np.c_[special.digamma(shape) - np.log(rate), shape / rate]
    return special.digamma(parameters) - special.digamma(parameters.sum(1, keepdims=True))


def near_pairs(count, size):
    first = log_uniform(0.5, 10, count, size)
    return first, first * log_uniform(np.exp(-0.5), np.exp(0.5), count, size, seed=1)


def far_pairs(count, size):
    return tuple(log_uniform(0.05, 500, 2, count, size))
