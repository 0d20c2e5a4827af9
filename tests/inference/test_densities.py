"""A potential with statistics is a distribution. The judges are SciPy's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from scipy import stats

import igeom as ig
from tests import support
from tests.support import close

KEY, get = jax.random.key(0), ig.families.get
COUNTS = {"statistics": lambda n: n, "log_base": lambda n: -gammaln(n + 1)}


@pytest.mark.slow
def test_a_poisson_from_psi_has_a_density_samples_fits_and_an_entropy():
    family = ig.from_log_partition(jnp.exp, 0, **COUNTS, support=ig.Integers(0))
    p, law = ig.Natural(np.log(10)), stats.poisson(10)
    assert ig.check_family(family)
    close(ig.log_prob(family, p, [0, 7, 2.5, -1]), law.logpmf([0, 7, 2.5, -1]))
    draws = ig.sample(KEY, family, p, 5000)
    assert abs(draws.mean() - 10) < 0.2 and abs(draws.var() - 10) < 0.8
    close(ig.fit(family, draws).point.value, [np.log(draws.mean())])
    close(ig.shannon_entropy(family, p), law.entropy(), 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("by", ["F", "H"])
def test_a_normal_from_its_other_potentials(by):
    density = {
        "statistics": lambda x: [x, x * x],
        "log_base": lambda x: -np.log(2 * np.pi) / 2,
        "support": ig.Interval(),
    }
    if by == "F":
        family = ig.from_free_energy(lambda x: -support.normal_psi(-x), [0, 0.5], **density)
    else:
        family = ig.from_entropy(support.normal_entropy, [0, 1], **density)
    p, law = support.normal_natural(3.0, 0.2), stats.norm(3, 0.2)
    assert ig.check_family(family)
    draws = ig.sample(KEY, family, p, 2000)
    assert stats.kstest(draws, law.cdf).pvalue > 1e-3
    close(ig.log_prob(family, p, draws), law.logpdf(draws), 1e-9, 1e-9)
    close(ig.shannon_entropy(family, p), law.entropy(), 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("psi", "words"),
    [
        (lambda t: jnp.exp(t) - 1, "by the constant -1"),
        (lambda t: jnp.exp(t) + t**4, "integration gives"),  # right at the start alone
    ],
)
def test_a_psi_that_does_not_normalize_is_named_and_refused(psi, words):
    family = ig.from_log_partition(psi, 0, **COUNTS, support=ig.Integers(0))
    assert words in repr(ig.check_family(family))
    with pytest.raises(ig.DomainError, match="does not normalize"):
        ig.sample(KEY, family, ig.Natural(1))
    with pytest.raises(ig.DomainError, match="does not normalize"):
        ig.log_prob(family, ig.Natural(1), 2)


def test_without_a_support_there_are_densities_and_fits_but_no_samples():
    family = ig.from_log_partition(support.dirichlet_psi, np.zeros(5), statistics=jnp.log)
    alpha = np.arange(1.0, 6)
    data = stats.dirichlet(alpha).rvs(20, random_state=0)
    close(ig.log_prob(family, ig.Natural(alpha - 1), data), stats.dirichlet(alpha).logpdf(data.T))
    with pytest.raises(ig.UsageError, match="support="):
        ig.sample(KEY, family, ig.Natural(alpha - 1))
    with pytest.raises(ig.UsageError, match="need statistics="):
        ig.from_log_partition(jnp.exp, 0, support=ig.Integers(0))


@pytest.mark.slow
def test_the_entropy_of_counts_of_any_size():
    rates = np.array([1e-9, 0.3, 10, 150, 3e4, 1e7])
    wanted = 0.5 * np.log(2 * np.pi * np.e * rates) - 1 / (12 * rates) - 1 / (24 * rates**2)
    wanted[:4] = [stats.entropy(stats.poisson(rate).pmf(np.arange(999))) for rate in rates[:4]]
    close(ig.shannon_entropy(get("poisson"), ig.Mean(rates[:, None])), wanted, 1e-7, 1e-15)
    waiting = get("negative-binomial", r=0.05)
    wanted = stats.entropy(stats.nbinom(0.05, 1e-4).pmf(np.arange(10**6)))
    close(ig.shannon_entropy(waiting, waiting.point(p=1e-4)), wanted, 1e-10)
    trials, p = get("binomial", n=5000), np.array([1e-5, 0.4, 0.985, 1 - 1e-6])
    wanted = stats.entropy(stats.binom(5000, p).pmf(np.arange(5001)[:, None]))
    close(ig.shannon_entropy(trials, trials.point(p=p)), wanted, 1e-8)


def test_what_scipy_lacks_is_said():
    with pytest.raises(ig.UsageError, match="SciPy has no"):
        ig.to_scipy(support.POISSON, ig.Natural(0))
