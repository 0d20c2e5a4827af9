"""Families as a user would write them. Each is built once, so tests share its compiled code."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, logsumexp
from scipy import special

import igeom as ig


def gamma_psi(theta):
    return gammaln(theta[0] + 1) - (theta[0] + 1) * jnp.log(-theta[1])


def dirichlet_psi(theta):
    return gammaln(theta + 1).sum() - gammaln((theta + 1).sum())


def normal_psi(theta):
    return -(theta[0] ** 2) / (4 * theta[1]) - jnp.log(-2 * theta[1]) / 2


def normal_entropy(mean):
    return (1 + jnp.log(mean[1] - mean[0] ** 2)) / 2


GAMMA = ig.from_log_partition(gamma_psi, [0, -1], ig.Box([-1, None], [None, 0]))
BETA = ig.from_log_partition(dirichlet_psi, [0, 0])
NORMAL = ig.from_log_partition(normal_psi, [0, -0.5], lambda theta: theta[1] < 0)
NORMAL_BY_F = ig.from_free_energy(lambda x: -normal_psi(-x), [0, 0.5], ig.Box([None, 0]))
NORMAL_BY_H = ig.from_entropy(normal_entropy, [0, 1], lambda mean: mean[1] > mean[0] ** 2)
BERNOULLI = ig.from_log_partition(jax.nn.softplus, 0)
POISSON = ig.from_log_partition(jnp.exp, 0)
CATEGORICAL = ig.from_log_partition(lambda theta: logsumexp(jnp.append(theta, 0)), [0, 0])


def gamma_natural(shape, rate):
    return ig.Natural(np.stack([shape - 1, -rate], axis=-1))


def gamma_mean(shape, rate):
    return ig.Mean(np.stack([special.digamma(shape) - np.log(rate), shape / rate], axis=-1))


def normal_natural(mean, sd):
    return ig.Natural(jnp.stack([mean / sd**2, -0.5 / sd**2], axis=-1))


def log_uniform(low, high, *shape, seed=0):
    return np.exp(np.random.default_rng(seed).uniform(np.log(low), np.log(high), shape))


def close(found, wanted, rtol=1e-12, atol=0.0):
    assert np.shape(found) == np.shape(wanted) or np.ndim(wanted) == 0
    np.testing.assert_allclose(found, wanted, rtol=rtol, atol=atol, equal_nan=False)
