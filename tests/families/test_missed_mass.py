"""Narrow components, cancelling formulas and the ends of the support, in `from_statistics`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from jax.tree_util import Partial
from scipy import special

import igeom as ig
from tests.support import close

LINE = ig.Interval()
STATISTIC = Partial(
    lambda x: jnp.sum(jnp.arcsinh(x))
)  # one object, so that compiled code is shared


def at_zero(family):
    return ig.log_partition(family, ig.Natural(np.zeros(family.dim)))


def test_a_finite_support_is_summed_in_full():
    prior = np.full((300, 400), 0.5 / (300 * 400 - 1))
    prior[171, 263] = 0.5
    table = jnp.log(prior)
    support = ig.Integers(1, 300), ig.Integers(-99, 300)
    family = ig.from_statistics(
        lambda m, n: m * n, support, [0], lambda m, n: table[m.astype(int) - 1, n.astype(int) + 99]
    )
    products = np.outer(np.arange(1, 301), np.arange(-99, 301))
    close(
        ig.log_partition(family, ig.Natural([1e-4])), np.log(np.sum(prior * np.exp(products / 1e4)))
    )


def spiked(at, n):
    """Half of a geometric law with mean 1e5, and half on one integer."""
    return jnp.logaddexp(np.log(1e-5 / 2) + n * np.log1p(-1e-5), jnp.log(0.5 * (n == at)))


@pytest.mark.slow
def test_a_spike_on_all_the_integers():
    for at in 2609.0, 987654321.0:
        prior = Partial(spiked, jnp.array(at))
        family = ig.from_statistics(STATISTIC, ig.Integers(0, np.inf), [0], prior)
        close(at_zero(family), 0, 0, 1e-9)


def bumped(centre, width, x):
    def normal(centre, sd):
        return jnp.sum(-(((x - centre) / sd) ** 2) / 2 - jnp.log(sd * np.sqrt(2 * np.pi)))

    return jnp.logaddexp(normal(0, 3), normal(centre, width)) - np.log(2)


@pytest.mark.slow
def test_a_narrow_bump_in_the_plane():
    for centre, width in ([2.5, -0.2], 0.009), ([-7.31, 4.4], 1e-4):
        prior = Partial(bumped, jnp.array(centre), jnp.array(width))
        family = ig.from_statistics(STATISTIC, (LINE, LINE), [0], prior)
        close(at_zero(family), 0, 0, 1e-9)


@pytest.mark.slow
def test_a_narrow_component_of_a_statistic():
    def bell(x):
        return jnp.exp(-(((x - 0.7312) / 1e-6) ** 2) / 2)

    family = ig.from_statistics(jax.jit(bell), ig.Interval(0, 1), [0])
    k = np.arange(1, 40)  # exp(3 bell) - 1, integrated term by term
    extra = np.sum(3.0**k / special.factorial(k) * 1e-6 * np.sqrt(2 * np.pi / k))
    close(ig.log_partition(family, ig.Natural([3])), np.log1p(extra), 0, 1e-9)


def expanded_square(centre, n):
    return n * n - 2 * centre * n + centre * centre


def test_cancellation_inside_a_statistic_is_refused():
    centre = 1e9 + 0.3
    statistic = Partial(expanded_square, jnp.array(centre))
    family = ig.from_statistics(statistic, ig.Integers(1e9 - 50, 1e9 + 50), [0])
    with pytest.raises(ig.DomainError, match="loses digits"):
        ig.log_partition(family, ig.Natural([-0.01]))


@pytest.mark.slow
def test_a_binomial_prior_is_not_refused():
    def log_choose(n):
        return gammaln(1e6 + 1) - gammaln(n + 1) - gammaln(1e6 - n + 1)

    family = ig.from_statistics(lambda n: n, ig.Integers(0, 1e6), [0], log_choose)
    close(ig.log_partition(family, ig.Natural([-7])), 1e6 * np.log1p(np.exp(-7)), 1e-10)


def test_an_end_at_which_a_statistic_is_infinite_or_undefined():
    def statistics(x):
        return [jnp.log(x), x, x * jnp.log(x)]

    family = ig.from_statistics(statistics, ig.Interval(0, np.inf), [0, -1, 0])
    found = ig.log_prob(family, ig.Natural([[0, -2, 0], [1, -2, 0]]), 0)
    close(found, [np.log(2), -np.inf], 1e-9)  # Gamma(1, 2) and Gamma(2, 2)


@pytest.mark.slow
def test_data_on_such_an_end_are_not_fitted():
    family = ig.from_statistics(lambda x: [jnp.log(x), x], ig.Interval(0, np.inf), [0, -1])
    with pytest.raises(ig.DomainError, match="infinite"):
        ig.fit(family, [0, 1, 2])
