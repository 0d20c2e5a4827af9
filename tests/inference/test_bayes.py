"""Closed forms are held against textbook formulas and SciPy, and the cubature against both."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

import igeom as ig
from tests import support
from tests.families.catalogue_cases import CASES
from tests.support import close

KEY, get = jax.random.key(0), ig.families.get
TOSSES = [1] * 7 + [0] * 3


def test_a_coin():
    found = ig.posterior(get("bernoulli"), TOSSES, ig.Mean(0.5), 1)
    close(found.log_evidence, special.betaln(7.5, 3.5) - special.betaln(0.5, 0.5))
    close(found.mode.value, [np.log(7.5 / 3.5)])
    close(found.log_predictive([1, 0, 2]), [np.log(7.5 / 11), np.log(3.5 / 11), -np.inf])
    draws = special.expit(found.sample(KEY, 4000).value[:, 0])
    assert stats.kstest(draws, stats.beta(7.5, 3.5).cdf).pvalue > 1e-3
    close(ig.posterior(get("bernoulli"), [], ig.Mean(0.2), 3).log_predictive(1), np.log(0.2))


def test_the_evidence_of_a_closed_form_differentiates():
    def evidence(weight):
        return ig.posterior(get("bernoulli"), TOSSES, ig.Mean(0.5), weight).log_evidence

    wanted = special.digamma([8, 4, 12, 1, 2]) @ [0.5, 0.5, -1, -1, 1]
    close(jax.jit(jax.grad(evidence))(2.0), wanted, 1e-10)


@pytest.mark.parametrize(
    ("prior", "weight", "data", "words"),
    [
        (0.5, 0, TOSSES, "improper"),
        (0.5, -1, TOSSES, "improper"),
        (0.0, 1, TOSSES, "improper"),
        (1.2, 1, TOSSES, "improper"),
        (0.5, 1, [1, 2], "Observation 1, 2, is outside"),
    ],
)
def test_refusals(prior, weight, data, words):
    with pytest.raises(ig.DomainError, match=words):
        ig.posterior(get("bernoulli"), data, ig.Mean(prior), weight)


def test_four_parameters_need_a_closed_form():
    with pytest.raises(ig.UsageError, match="at most 3 parameters"):
        ig.posterior(get("dirichlet", k=4), [[0.25] * 4], ig.Natural(np.zeros(4)), 1)


@pytest.mark.slow
def test_normal_data_far_from_zero_predict_by_student_s_law():
    family, gaps = get("normal"), np.random.default_rng(0).integers(-9, 9, 12) / 4
    found = ig.posterior(family, 1e8 + gaps, family.point(mean=1e8, sd=1), 2)
    mean, square = gaps.sum() / 14, (2 + gaps @ gaps) / 14
    law = stats.t(17, mean, np.sqrt((square - mean**2) * 15 / 17))
    close(found.log_predictive(1e8 + np.array([0, 3, -50])), law.logpdf([0, 3, -50]), 1e-10)
    close(family.parameters(found.mode)["sd"], np.sqrt(square - mean**2), 1e-10)


def by_cubature(family):
    """The same family, with no catalogue entry to recognise."""
    part = family.observations
    support = (ig.Interval(),) * 4 if part.event_shape else None
    return ig.from_log_partition(
        family.potential,
        family.start,
        statistics=part.statistics,
        log_base=part.log_base,
        support=support,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["binomial", "categorical", "poisson", "geometric", "negative-binomial", "weibull", "normal"],
)
def test_closed_forms_agree_with_the_cubature(name):
    family = get(name, **(CASES[name].settings | ({"k": 4} if name == "categorical" else {})))
    parameters = (
        {"probs": [0.1, 0.2, 0.3, 0.4]} if name == "categorical" else CASES[name].parameters
    )
    truth, twin = family.point(**parameters), by_cubature(family)
    prior, draws = ig.Natural(family.start), ig.sample(KEY, family, truth, 10_000)
    for weight, count in (0.3, 4), (5, 10_000):
        exact, found = (ig.posterior(f, draws[:count], prior, weight) for f in (family, twin))
        close(found.log_evidence, exact.log_evidence, 1e-10, 1e-7)
        x = np.r_[draws[:5], 3 * draws.max()]
        close(found.log_predictive(x), exact.log_predictive(x), 1e-7, 1e-7)
        close(found.mode.value, exact.mode.value, 1e-9)
        samples = found.sample(KEY, 3000).value, exact.sample(KEY, 3000).value
        assert stats.ks_2samp(*map(np.asarray, samples)).pvalue.min() > 1e-3


def gamma_log_normalizer(weight, mean_log, mean):
    """The rate integrates in closed form, and the shape by SciPy's quadrature."""

    def log_f(a):
        rate = special.gammaln(weight * a + 1) - (weight * a + 1) * np.log(weight * mean)
        return rate + weight * ((a - 1) * mean_log - special.gammaln(a))

    top = log_f(np.geomspace(1e-2, 1e3, 999)).max()
    cuts = np.r_[0, np.geomspace(1e-3, 1e5, 60)]
    return top + np.log(
        sum(integrate.quad(lambda a: np.exp(log_f(a) - top), *ends)[0] for ends in pairwise(cuts))
    )


@pytest.mark.slow
@pytest.mark.parametrize("own", [False, True], ids=["catalogue", "with no domain"])
def test_a_gamma_against_quadrature(own):
    data = stats.gamma(3, scale=2).rvs(30, random_state=1)
    family = get("gamma")
    if own:  # gammaln is finite again past its pole
        family = ig.from_log_partition(
            support.gamma_psi, [0, -1], statistics=lambda x: [jnp.log(x), x]
        )
    for weight in 0.2, 3:
        prior, total = np.array([-0.6, 1]), weight + 30
        mean = (weight * prior + [np.log(data).sum(), data.sum()]) / total
        wanted = gamma_log_normalizer(total, *mean) - gamma_log_normalizer(weight, *prior)
        close(ig.posterior(family, data, ig.Mean(prior), weight).log_evidence, wanted, 0, 1e-7)


@pytest.mark.slow
def test_a_posterior_whose_mode_is_on_the_edge():
    family, data = get("truncated-normal"), stats.gamma(0.4).rvs(200, random_state=0)
    found = ig.posterior(family, data, family.point(mu=0, sigma=1), 1)
    with pytest.raises(ig.DomainError, match="mode"):
        _ = found.mode
    x, weights = np.polynomial.laguerre.laggauss(12)
    close(np.exp(found.log_predictive(x * 0.4) + x) @ weights * 0.4, 1, 1e-4)


@pytest.mark.slow
def test_a_formula_that_overflows_under_a_weak_prior_is_refused():
    coin = ig.from_log_partition(
        lambda t: jnp.log((1 + jnp.exp(t)) ** 3) / 3, 0, statistics=lambda x: x
    )
    close(ig.posterior(coin, TOSSES, ig.Mean(0.5), 1).log_evidence, -7.513804619819, 1e-9)
    with pytest.raises(ig.ConvergenceError, match="overflows"):
        ig.posterior(coin, TOSSES, ig.Mean(0.5), 0.01)


@pytest.mark.slow
def test_products_and_many_variates_obey_the_chain_rule():
    family = ig.families.product(get("poisson"), get("multivariate-normal", d=3))
    prior = ig.Natural(family.start)
    data = ig.sample(KEY, family, prior, 7)
    before, after = (ig.posterior(family, data[:n], prior, 2) for n in (6, 7))
    close(after.log_evidence - before.log_evidence, before.log_predictive(data[6]), 1e-10)
    # The mean of grad psi under a conjugate law is its mean statistics.
    means = ig.to_mean(family, after.sample(KEY, 20_000)).value
    assert np.all(
        np.abs(means.mean(0) - ig.to_mean(family, after.mode).value) < 4.5 * means.std(0) / 141
    )
