import itertools
from collections import Counter

import jax
import numpy as np
import pytest
from scipy import integrate, optimize, stats

import igeom as ig
from igeom.mete.goodness import _running_sums, conditioned_abundances
from igeom.mete.rivals import poisson_lognormal
from tests.support import close

KEY = jax.random.key(0)


def test_the_null_is_the_exact_conditional_law():
    weights = Counter()
    for parts in itertools.product(range(1, 10), repeat=4):
        weights[tuple(sorted(parts))] += (sum(parts) == 12) / np.prod(parts)
    weights = +weights
    draws = conditioned_abundances(np.random.default_rng(0), 4, 12, 20_000)
    seen = Counter(map(tuple, np.sort(draws).astype(int).tolist()))
    expected = np.array(list(weights.values())) / weights.total() * 20_000
    assert stats.chisquare([seen[parts] for parts in weights], expected).pvalue > 1e-3


def test_a_table_kept_in_stages_is_the_same():
    staged, whole = list(_running_sums(7, 4 * 10**6)), list(_running_sums(7, 50))
    close([row[:50] for row in staged], whole)


@pytest.mark.slow
def test_p_values_are_uniform_under_the_null():
    random, by_abundance, by_rate = np.random.default_rng(0), [], []
    samples = stats.logser(0.9).rvs((60_000, 20), random_state=random)
    for seed, counts in enumerate(samples[samples.sum(axis=1) == 80][:120]):
        key, species = jax.random.key(seed), np.repeat(np.arange(20), counts)
        rates = 1 + random.exponential(30 / counts[species])
        first = ig.mete.goodness_of_fit(key, counts, 199)
        second = ig.mete.rates_goodness_of_fit(key, rates, species, 199)
        by_abundance.append([first.p_value, first.rank_p_value])
        by_rate.append([second.p_value, second.rank_p_value])
    assert stats.kstest(np.c_[by_abundance, by_rate], "uniform").pvalue.min() > 1e-3


def test_an_even_community_is_rejected():
    assert ig.mete.goodness_of_fit(KEY, [2] * 25 + [18] * 25 + [0]).p_value <= 0.005


def test_the_null_of_the_arthropods(census_file):
    found = ig.mete.goodness_of_fit(KEY, ig.mete.read_census(census_file("arth.csv")).abundances)
    close(found.null_sd, 5.77, 0.06)
    close(((found.log_likelihood - found.null_mean) / found.null_sd) ** 2, 1.19, 0.15)


def test_standard_errors_cover():
    family, S = ig.families.get("mete-logseries"), 400
    n, eps = ig.sample(KEY, family, family.point(beta=0.05, lambda2=0.02), (S, 1500)).transpose(
        2, 0, 1
    )
    fit = ig.mete.fit(S, n.sum(0), (n * eps).sum(0), "mete-logseries")
    for name, truth in {"beta": 0.05, "lambda1": 0.03, "lambda2": 0.02}.items():
        covered = np.abs(getattr(fit, name) - truth) < 1.96 * fit.standard_errors[name]
        assert 0.93 < covered.mean() < 0.97


@pytest.mark.parametrize(("mu", "sigma"), [(1, 0.3), (-3, 4), (6, 2)])
def test_the_poisson_lognormal(mu, sigma):
    def pmf(n):
        def terms(z):
            return stats.poisson.pmf(n, np.exp(z)) * stats.norm.pdf(z, mu, sigma)

        return integrate.quad(
            terms, -60, 30, points=[mu, *np.log(n + 0.5) + np.r_[-1, 0, 1]], epsabs=0
        )[0]

    wanted = np.log([pmf(n) / (1 - pmf(0)) for n in (1, 7, 60)])
    close(poisson_lognormal(np.array([1, 7, 60]), mu, np.log(sigma)), wanted, 1e-7)


def test_rivals_win_on_their_own_data():
    counts = stats.nbinom(4, 0.2).rvs(400, random_state=0)
    counts = counts[counts > 0]
    table = ig.mete.compare_sads(counts)
    assert table.index[0] == "negative binomial"
    assert table.loc["METE", "parameters"] == 1

    def cost(x):
        return -np.sum(stats.nbinom.logpmf(counts, *x) - stats.nbinom.logsf(0, *x))

    best = optimize.minimize(cost, [4, 0.2], method="Nelder-Mead").fun
    close(table["AICc"].iloc[0], 2 * best + 4 + 12 / (len(counts) - 3), 1e-7)
