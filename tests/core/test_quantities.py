import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import igeom as ig
from tests.support import (
    BERNOULLI,
    BETA,
    GAMMA,
    NORMAL,
    NORMAL_BY_F,
    NORMAL_BY_H,
    close,
    gamma_mean,
    gamma_natural,
    normal_natural,
)

M, S = 1.5, 0.7
THETA = normal_natural(M, S)
MEAN = ig.Mean([M, M**2 + S**2])
COVARIANCE = np.array([[S**2, 2 * M * S**2], [2 * M * S**2, 4 * M**2 * S**2 + 2 * S**4]])


@pytest.mark.parametrize(
    ("family", "point"),
    [(NORMAL, THETA), (NORMAL_BY_F, ig.Lagrange(-THETA.value)), (NORMAL_BY_F, MEAN),
     (NORMAL_BY_H, MEAN), (NORMAL_BY_H, THETA)],
)  # fmt: skip
@pytest.mark.slow
def test_every_route_gives_the_normal(family, point):
    close(ig.to_lagrange(family, point).value, -THETA.value)
    close(ig.to_mean(family, point).value, MEAN.value)
    close(ig.free_energy(family, point), -(M**2) / (2 * S**2) - np.log(S))
    close(ig.entropy(family, point), stats.norm(M, S).entropy() - np.log(2 * np.pi) / 2)
    close(ig.covariance(family, point), COVARIANCE)
    close(ig.metric(family, point), np.linalg.inv(COVARIANCE) if point is MEAN else COVARIANCE)
    close(ig.cumulant(family, point, 3)[1, 1], [8 * M * S**4, 24 * M**2 * S**4 + 8 * S**6], 1e-11)


@given(st.floats(-2, 4), st.floats(-6, 6))
def test_gamma_identities(log_shape, log_rate):
    shape, rate = 10**log_shape, 10**log_rate
    theta, mean = gamma_natural(shape, rate), gamma_mean(shape, rate)
    close(ig.entropy(GAMMA, mean), stats.gamma(shape, scale=1 / rate).entropy(), 1e-9, 1e-9)
    spread = ig.covariance(GAMMA, theta)
    sd = np.sqrt(np.diag(spread))
    close(sd[:, None] * (ig.metric(GAMMA, mean) @ spread) / sd, np.eye(2), atol=1e-5)


def test_beta_metric_at_one_one():
    one, two = special.polygamma(1, [1, 2])
    close(ig.metric(BETA, ig.Natural([0, 0])), one * np.eye(2) - two)


@pytest.mark.slow
def test_cumulants_of_high_order():
    with mp.workdps(60):
        wanted = mp.diff(lambda t: mp.log(1 + mp.exp(t)), 0.3, 14)
        mixed = mp.diff(lambda a, t: mp.loggamma(a) - a * mp.log(-t), (2, -3), (1, 5))
    close(ig.cumulant(BERNOULLI, ig.Natural([0.3]), 14).ravel(), [float(wanted)], 1e-10)
    sixth = ig.cumulant(GAMMA, ig.Natural([1, -3]), 6)
    close(sixth[1, 1, 0, 1, 1, 1], float(mixed))
    close(sixth[(0,) * 6], special.polygamma(5, 2))
    # The cumulants of the square of a standard normal are 2^(k-1) (k-1)!.
    close(ig.cumulant(NORMAL_BY_H, ig.Mean([0, 1]), 6)[(1,) * 6], 2**5 * 120, 1e-10)


def test_cumulants_of_a_function_with_a_loop():
    looped = ig.from_log_partition(lambda t: jax.lax.map(jnp.exp, t).sum(), 0)
    close(ig.cumulant(looped, ig.Natural([1]), 5).ravel(), [np.e])
    with pytest.raises(ig.DomainError, match="limits the order to 8"):
        ig.cumulant(looped, ig.Natural([1]), 9)
    with pytest.raises(ig.DomainError, match="entries"):
        ig.cumulant(GAMMA, ig.Natural([1, -3]), 30)


@pytest.mark.parametrize(
    "to_point", [lambda x: normal_natural(*x), lambda x: ig.Mean([x[0], x[0] ** 2 + x[1] ** 2])]
)
def test_pullback_to_mean_and_sd(to_point):
    found = ig.pullback_metric(NORMAL, to_point, [[1, 1], [-3, 0.5]])
    close(found, [np.diag([1, 2]), np.diag([4, 8])], atol=1e-11)


def test_results_lost_to_rounding_are_refused():
    with pytest.raises(ig.DomainError, match="loses digits"):
        ig.pullback_metric(NORMAL, lambda x: normal_natural(*x), [[1, 1], [1e8, 1]])
    with pytest.raises(ig.DomainError, match="loses digits"):
        ig.entropy(NORMAL, normal_natural(1e9, 1.0))
