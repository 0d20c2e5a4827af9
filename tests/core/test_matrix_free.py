"""A Gaussian chain of known precision, whose psi is theta . C theta / 2, and Poisson counts."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, sparse, special

import igeom as ig
from igeom.numerics.batching import largest_array
from tests.support import close, log_uniform

DIM = 20_000
SCALES = log_uniform(1e-3, 1e3, DIM)
BANDS = np.array(
    [np.r_[0, -SCALES[1:] * SCALES[:-1]], np.r_[2.0, np.full(DIM - 2, 3), 2] * SCALES**2]
)
THETA, OTHER = np.random.default_rng(1).normal(size=(2, DIM)) / SCALES


def times(v):
    z = SCALES * v
    return SCALES * (z - jnp.diff(jnp.pad(jnp.diff(z), 1)))


def solved(v):
    return linalg.solveh_banded(BANDS, v)


CHAIN = ig.from_log_partition(lambda t: t @ times(t) / 2, np.zeros(DIM))
COUNTS = ig.from_log_partition(
    lambda t: jnp.exp(t).sum(),
    np.zeros(DIM),
    statistics=lambda x: x,
    log_base=lambda x: -jax.scipy.special.gammaln(x + 1).sum(),
)
JOINED = ig.families.product(CHAIN, ig.families.get("poisson"))
P, Q = ig.Natural(THETA), ig.Natural(OTHER)
MEAN, GAP = ig.Mean(times(THETA)), (THETA - OTHER) @ times(THETA - OTHER)


def raised(p, covector):
    return ig.natural_gradient(CHAIN).update(type(p)(covector), None, p)[0].value


def beside(theta, log_rate):
    return ig.Natural(np.append(theta, log_rate))


def slow(*row):
    return pytest.param(*row, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("job", "wanted"),
    [
        (lambda: ig.to_natural(CHAIN, MEAN).value * SCALES, THETA * SCALES),
        slow(lambda: ig.entropy(CHAIN, MEAN), -THETA @ times(THETA) / 2),
        slow(lambda: ig.kl(CHAIN, MEAN, ig.Mean(times(OTHER))), GAP / 2),
        slow(lambda: ig.renyi(CHAIN, P, Q, 0.3), 0.3 * GAP / 2),
        slow(lambda: ig.chernoff(CHAIN, P, Q), GAP / 8),
        slow(lambda: raised(P, SCALES) * SCALES, solved(SCALES) * SCALES),
        slow(lambda: raised(MEAN, OTHER) / SCALES, times(OTHER) / SCALES),
        slow(lambda: ig.kl(JOINED, beside(THETA, 0.0), beside(OTHER, 1.0)), GAP / 2 + np.e - 2),
        slow(
            lambda: ig.pullback_metric(CHAIN, lambda x: ig.Mean(x * SCALES), [1.0]),
            [[SCALES @ solved(SCALES)]],
        ),
    ],
)
def test_twenty_thousand_parameters(job, wanted):
    close(job(), wanted, 1e-8, 1e-8)
    assert largest_array(job) < 1000 * DIM


@pytest.mark.slow
def test_a_fit_and_its_errors():
    counts = 1.0 + np.random.default_rng(0).poisson(30 * SCALES, (4, DIM))
    found = ig.fit(COUNTS, counts)
    close(found.point.value, np.log(counts.mean(axis=0)), 1e-10, 1e-10)
    close(found.standard_errors, counts.sum(axis=0) ** -0.5, 1e-6)
    with pytest.raises(ig.UsageError, match="standard_errors"):
        _ = found.covariance
    counts[:, 7] = 0
    with pytest.raises(ig.IgeomError):
        ig.fit(COUNTS, counts)


@pytest.mark.slow
def test_errors_that_probes_cannot_find_leave_the_rest_of_a_fit():
    def psi(theta):
        return (theta @ theta - 0.999 * theta[:100].sum() ** 2 / 100) / 2

    family = ig.from_log_partition(psi, np.zeros(2500), statistics=lambda x: x)
    data = np.random.default_rng(0).normal(size=(4, 2500))
    found = ig.fit(family, data)
    close(found.point.value[100:], data.mean(axis=0)[100:], 1e-9, 1e-12)
    close(found.standard_errors[100:], 0.5, 1e-3)
    assert np.isnan(found.standard_errors[:100]).all()


def chances(theta):
    return special.expit(theta[:, None] + theta) * (1 - np.eye(len(theta)))


@pytest.mark.slow
@pytest.mark.parametrize("n", [60, 400])
def test_a_graph_with_given_degrees(n):
    family, theta = ig.families.get("degree-graph", n=n), np.log(log_uniform(0.2, 3, n))
    edges = np.asarray(ig.sample(jax.random.key(0), family, ig.Natural(theta)))
    found = ig.fit(family, sparse.csr_array(edges))
    p = chances(np.asarray(found.point.value))
    close(p.sum(axis=1), edges.sum(axis=1), 1e-11)
    information = p * (1 - p) + np.diag(np.sum(p * (1 - p), axis=1))
    close(found.standard_errors, np.sqrt(np.diag(np.linalg.inv(information))), 0.06)
    with pytest.raises(ig.DomainError, match="node 0 has the degree 0"):
        ig.fit(family, edges * np.outer(np.arange(n) > 0, np.arange(n) > 0))
    with pytest.raises(ig.DomainError, match="2 nodes of highest degree"):
        ig.to_natural(family, ig.Mean(np.r_[n - 2, n - 2, np.full(n - 2, 1.5)]))


@pytest.mark.slow
def test_a_list_of_sparse_graphs():
    family = ig.families.get("degree-graph", n=60)
    edges = np.asarray(ig.sample(jax.random.key(0), family, ig.Natural(np.zeros(60)), 3))
    found = ig.fit(family, [sparse.csr_array(graph) for graph in edges])
    close(chances(np.asarray(found.point.value)).sum(axis=1), edges.sum(axis=1).mean(axis=0), 1e-11)


@pytest.mark.slow
def test_one_extreme_mean_among_thousands():
    means = np.array(SCALES)
    for means[100] in 1e-9, 1e-40, 1e-140, 1e20:
        close(ig.to_natural(COUNTS, ig.Mean(means)).value, np.log(means), 1e-10, 1e-10)
    for means[100], words in (0, "on the edge"), (-1, "no member"):
        with pytest.raises(ig.DomainError, match=rf"{words}.*\(entry 100\)"):
            ig.to_natural(COUNTS, ig.Mean(means))


@pytest.mark.slow
def test_thousands_of_outcomes_with_very_unequal_chances():
    family = ig.from_log_partition(lambda t: jax.nn.logsumexp(jnp.append(t, 0)), np.zeros(2500))
    scattered = np.random.default_rng(0).normal(size=2500)
    for theta in np.linspace(-100, 0, 2500), *(s * (scattered - 3) for s in (3, 5, 8, 12)):
        means = special.softmax(np.append(theta, 0))[:-1]
        close(ig.to_natural(family, ig.Mean(means)).value, theta, 1e-8, 1e-8)


@pytest.mark.slow
def test_a_redundant_statistic_among_thousands_is_named_as_the_cause():
    family = ig.from_log_partition(jax.nn.logsumexp, np.zeros(2100))
    with pytest.raises(ig.IgeomError, match="Drop a redundant statistic"):
        ig.to_natural(family, ig.Mean(np.random.default_rng(0).dirichlet(np.full(2100, 5))))
