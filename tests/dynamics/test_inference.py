import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal, stats

import igeom as ig
from igeom import dynamics
from tests.support import close

get = ig.families.get


def test_the_exponential_family_has_the_exact_likelihood():
    means, times = np.array([1, 3, 2.5, 40]), np.array([0, 0.5, 0.7, 3])
    tau = 0.8 * np.diff(times)
    wanted = stats.lognorm(tau**0.5, scale=means[:-1] * np.exp(0.6 * tau)).logpdf(means[1:]).sum()
    found = dynamics.log_likelihood(get("exponential"), ig.Mean(means[:, None]), times, 0.8, 0.6)
    close(found, wanted)


@pytest.mark.parametrize("strength", [0, 1.5])
@pytest.mark.slow
def test_known_values_are_recovered_from_uneven_steps(strength):
    family, rate = get("normal"), 0.25
    times = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.8, 20))
    paths = dynamics.simulate(
        jax.random.key(1), family, ig.Mean([0, 1]), rate * times, 0.002, 1000, strength=strength
    )
    found = dynamics.fit(family, paths.points, times)
    assert abs(found.rate - rate) < 3.5 * found.rate_error < 0.03 * rate
    assert abs(found.strength - strength) < 3.5 * found.strength_error < 0.2
    assert (found.p_value < 1e-3) == bool(strength)


def test_a_series_that_stands_still_is_refused():
    with pytest.raises(ig.DomainError, match="no maximum"):
        dynamics.fit(get("exponential"), ig.Mean(np.ones((4, 1))), np.arange(4))


def coin_flights(dt):
    """Exact: the angle 2 arcsin sqrt(p) is a Brownian motion, which sin^2 reflects."""
    angles = np.pi / 2 + np.cumsum(
        dt**0.5 * np.random.default_rng(0).normal(size=(100, 200)), axis=1
    )
    return get("bernoulli"), ig.Mean(np.sin(angles / 2)[..., None] ** 2), dt * np.arange(200)


def test_steps_near_an_edge_bias_nothing():
    for dt in 0.01, 0.1:
        found = dynamics.fit(*coin_flights(dt))
        assert abs(found.rate - 1) < 3 * found.rate_error < 0.07
        assert abs(found.strength) < 3 * found.strength_error
        assert 0.3 < found.used.mean() < 0.9
    with pytest.raises(ig.DomainError, match="edges are within reach"):
        dynamics.fit(*coin_flights(1))
    with pytest.raises(ig.DomainError, match="edge is within reach"):
        dynamics.log_likelihood(*coin_flights(0.1))


@pytest.mark.slow
def test_a_well_on_a_model_with_errors_of_observation():
    line, random = ig.from_metric(lambda u: jnp.eye(1), [0]), np.random.default_rng(0)

    def fitted(dt, error):  # exact paths of du = -2 u dt + dW
        keep = np.exp(-2 * dt)
        jolts = np.sqrt((1 - keep**2) / 4) * random.normal(size=(20, 100))
        u = signal.lfilter([1], [1, -keep], jolts) + error * random.normal(size=jolts.shape)
        series, times = ig.Parameters(u[..., None]), dt * np.arange(100)
        return dynamics.fit(line, series, times, potential=well, errors=error or None)

    def well(point, time):
        return -(point.value[0] ** 2) / 2

    for error in 0, 0.2:
        found = fitted(0.05, error)
        assert abs(found.rate - 1) < 3 * found.rate_error < 0.25
        assert abs(found.strength - 2) < 3 * found.strength_error < 0.9
    with pytest.raises(ig.DomainError, match="would bias it"):
        fitted(0.3, 0)


@pytest.mark.slow
def test_estimates_from_samples_as_a_series():
    family, times = get("normal"), 0.05 * np.arange(20)
    mean, square = dynamics.simulate(
        jax.random.key(0), family, ig.Mean([0, 1]), times, paths=60
    ).points.value.T
    noise = np.random.default_rng(0).normal(size=(100, *mean.shape))
    draws = mean + np.sqrt(square - mean**2) * noise
    series = ig.Mean(np.array([draws.mean(0), (draws**2).mean(0)]).T)
    found = dynamics.fit(family, series, times, sizes=100)
    assert abs(found.rate - 1) < 3 * found.rate_error < 0.15
    assert dynamics.fit(family, series, times).rate > 1.25


@pytest.mark.slow
def test_counts_of_zero_are_left_out():
    family, series, times = coin_flights(0.01)
    shares = np.random.default_rng(1).binomial(400, series.value[:15]) / 400
    found = dynamics.fit(family, ig.Mean(shares), times, sizes=400)
    on_edge = (shares[..., 0] % 1 == 0)[:, 1:]
    assert on_edge.any() and not found.used[on_edge].any()
    assert abs(found.rate - 1) < 3 * found.rate_error < 0.15
