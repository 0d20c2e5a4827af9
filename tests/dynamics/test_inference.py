import jax
import numpy as np
import pytest
from scipy import stats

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
