import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats

import igeom as ig
from tests.support import close

get = ig.families.get


def test_a_coin_that_never_lands_heads():
    found = ig.fit(get("bernoulli"), np.zeros(10), penalty=0.5)
    theta = optimize.brentq(lambda t: 10 * special.expit(t) + 0.5 * t, -20, 0, xtol=1e-14)
    p = special.expit(theta)
    close(found.point.value, [theta], 1e-10)
    close(found.standard_errors, [(10 * p * (1 - p) + 0.5) ** -0.5], 1e-9)
    close(found.log_likelihood, 10 * np.log1p(-p), 1e-10)


X = np.random.default_rng(0).gamma(3, 2, 40)
BY_ENTROPY = {"statistics": lambda x: x, "support": ig.Interval(0, np.inf)}
FAMILIES = {
    "normal": lambda: (get("normal"), X + 50),
    "gamma": lambda: (get("gamma"), X),
    "multivariate": lambda: (get("multivariate-normal", d=2), X.reshape(-1, 2)),
    "linear": lambda: (ig.families.linear(get("gamma"), [[2, 1], [0, 5]]), X),
    "entropy": lambda: (ig.from_entropy(lambda m: 1 + jnp.log(m), [1], **BY_ENTROPY), X),
    "statistics": lambda: (ig.from_statistics(jnp.sqrt, ig.Interval(0, np.inf), [-1]), X),
    "ising": lambda: (get("ising", n=3), np.array([[1, -1, 1], [-1, 1, 1.0]])),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_the_penalised_likelihood_is_level_at_the_estimate(name):
    family, data = FAMILIES[name]()
    found = ig.fit(family, data, penalty=3)
    value, slope = jax.value_and_grad(lambda p: ig.log_prob(family, p, data).sum())(found.point)
    close(slope.value, 3 * found.point.value, 1e-6, 1e-6)
    close(found.log_likelihood, value, 1e-8)


def test_bad_penalties():
    with pytest.raises(ig.UsageError, match="not negative"):
        ig.fit(get("bernoulli"), [0, 1], penalty=-1)
    with pytest.raises(ig.UsageError, match="a model"):
        ig.fit(ig.models.get("cauchy"), stats.cauchy.rvs(size=9, random_state=0), penalty=1)
