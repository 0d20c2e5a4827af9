import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from scipy import special, stats

import igeom as ig
from tests.support import close, log_uniform

get, KEY = ig.families.get, jax.random.key(0)
HALF_LINE, LINE = ig.Interval(0, np.inf), ig.Interval(-np.inf, np.inf)


@jax.jit
def summary(family, point):
    return [f(family, point) for f in (ig.log_partition, ig.to_mean, ig.covariance)]


def assert_same(family, twin, point, rtol=1e-9):
    (psi, mean, spread), (true_psi, true_mean, true_spread) = (
        summary(f, point) for f in (family, twin)
    )
    sd = np.sqrt(np.diagonal(true_spread, axis1=-2, axis2=-1))
    close(psi, true_psi, rtol, rtol)
    assert np.all(np.abs(mean.value - true_mean.value) <= rtol * sd + 1e-15 * abs(true_mean.value))
    close((spread - true_spread) / sd[..., None] / sd[..., None, :], 0, 0, 10 * rtol)


@pytest.mark.slow
def test_gamma_with_its_singularity_and_as_a_distribution():
    family, twin = ig.from_statistics(lambda x: [jnp.log(x), x], HALF_LINE, [0, -1]), get("gamma")
    shape, rate = log_uniform(1e-3, 1e5, 40), log_uniform(1e-9, 1e9, 40, seed=1)
    assert_same(family, twin, twin.point(shape=shape, rate=rate))

    point = ig.Natural([-0.6, -3])
    draws = np.asarray(ig.sample(KEY, family, point, 20_000))
    assert stats.kstest(draws, stats.gamma(0.4, scale=1 / 3).cdf).pvalue > 1e-3
    close(ig.log_prob(family, point, draws), stats.gamma(0.4, scale=1 / 3).logpdf(draws), 0, 1e-9)
    close(ig.fit(family, draws).point.value, ig.fit(twin, draws).point.value, 1e-9)
    for divergent in [-1, -1], [-1.5, -1], [1, 0], [-2, 0], [0, 1e-9]:
        with pytest.raises(ig.DomainError, match="diverges"):
            ig.log_partition(family, ig.Natural(divergent))


@pytest.mark.slow
def test_a_narrow_peak_far_from_the_origin():
    family, twin = ig.from_statistics(lambda x: [x, x * x], LINE, [0, -0.5]), get("normal")
    point = twin.point(
        mean=[0, 3, -1e3, 1e6, 0, 1e-9, 5e20], sd=[1, 1e4, 1e-2, 30, 1e-8, 1e-10, 1e19]
    )
    assert_same(family, twin, point)


@pytest.mark.slow
def test_a_singularity_at_an_end_that_is_not_zero():
    family = ig.from_statistics(lambda x: [jnp.log(x), jnp.log1p(-x)], ig.Interval(0, 1), [0, 0])
    a, b = log_uniform(0.01, 1e3, 2, 40)
    assert_same(family, get("beta"), get("beta").point(a=a, b=b))


@pytest.mark.slow
def test_sums_over_all_the_integers():
    family = ig.from_statistics(lambda n: n, ig.Integers(0, np.inf), [0], lambda n: -gammaln(n + 1))
    twin = get("poisson")
    assert_same(family, twin, twin.point(rate=np.geomspace(1e-9, 1e8, 52)))
    draws = np.asarray(ig.sample(KEY, family, twin.point(rate=1e4), 20_000))
    law, jitter = stats.poisson(1e4), np.random.default_rng(0).random(draws.shape)
    assert stats.kstest(law.cdf(draws) - jitter * law.pmf(draws), "uniform").pvalue > 1e-3


@pytest.mark.slow
def test_heavy_tails():
    zipf = ig.from_statistics(jnp.log, ig.Integers(1, np.inf), [-2])
    s = np.array([1.01, 1.2, 2, 7])
    close(ig.log_partition(zipf, ig.Natural(-s[:, None])), np.log(special.zeta(s)), 0, 1e-9)
    student = ig.from_statistics(lambda x: jnp.log1p(x * x), LINE, [-1])
    wanted = special.betaln(0.5, s / 2 - 0.5)
    close(ig.log_partition(student, ig.Natural(-s[:, None] / 2)), wanted, 0, 1e-9)


@pytest.mark.slow
def test_two_modes():
    family = ig.from_statistics(lambda x: x ** jnp.arange(1, 5), LINE, [0, 0, 0, -1])
    wells = [(-2, 2, 10), (-30, 30, 0.5), (1, 1000, 1e-7), (10, 12, 100)]
    theta = np.array([-k * np.poly([a, a, b, b])[-2::-1] for a, b, k in wells])
    wanted = []
    with mp.workdps(30):
        for (a, b, k), row in zip(wells, theta, strict=True):
            cuts = sorted(m + j / (k**0.5 * (b - a)) for m in (a, b) for j in (-9, -3, 0, 3, 9))
            exponent = [*row[::-1].tolist(), 0]
            wanted.append(mp.log(mp.quad(lambda x, c=exponent: mp.exp(np.polyval(c, x)), cuts)))
    close(ig.log_partition(family, ig.Natural(theta)), np.array(wanted, float), 1e-12, 1e-9)


@pytest.mark.slow
def test_a_narrow_bump_in_the_prior_and_jumps_in_the_statistics():
    def log_prior(x):
        return jnp.logaddexp(-(x**2) / 2, -(((x - 300) / 0.05) ** 2) / 2)

    family = ig.from_statistics(lambda x: [x > 0.3, x > 1.1], LINE, [0, 0], log_prior)
    masses = np.diff(stats.norm.cdf([-np.inf, 0.3, 1.1, np.inf])) + np.array([0, 0, 0.05])
    wanted = np.log(np.sqrt(2 * np.pi) * masses @ np.exp([0, 1, -1]))
    close(ig.log_partition(family, ig.Natural([1, -2])), wanted, 0, 1e-9)


@pytest.mark.slow
def test_a_small_exact_mete():
    support = ig.Integers(1, 16), ig.Interval(1, 64)
    family = ig.from_statistics(lambda x: [x[0], x[0] * x[1]], support, [0, 0])
    point = ig.Lagrange([[-0.036, 0.0825], [2, 3], [-1, -0.2], [0, 0]])
    assert_same(family, get("mete", N=16, E=64), point)


@pytest.mark.slow
def test_a_correlated_normal_in_the_plane():
    family = ig.from_statistics(
        lambda x, y: [x, y, x * x, x * y, y * y], (LINE, LINE), [0, 0, -0.5, 0, -0.5]
    )
    twin = get("multivariate-normal", d=2)
    covs = [np.eye(2), [[4, 1.9], [1.9, 1]], [[1e-2, -5], [-5, 1e4]]]
    assert_same(family, twin, twin.point(mean=[[0, 0], [1, -2], [100, 3]], cov=covs))


@pytest.mark.slow
def test_three_ranges():
    support = ig.Integers(0, 3), HALF_LINE, ig.Interval(0, 1)
    family = ig.from_statistics(lambda n, x, u: [x * (1 + n), x * u], support, [-1, 0])
    n = np.arange(1, 5)
    close(ig.log_partition(family, ig.Natural([-2, -5])), np.log(np.log1p(2.5 / n).sum() / 5), 1e-9)


def test_what_cannot_be_resolved_is_refused():
    family = ig.from_statistics(lambda x: jnp.sin(1e6 * x), ig.Interval(0, 1), [1])
    with pytest.raises(ig.ConvergenceError, match="could not be integrated"):
        ig.log_partition(family, ig.Natural([1]))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ig.Interval(1, 0), "lower end below"),
        (lambda: ig.Integers(0.5, 3), "whole numbers"),
        (lambda: ig.from_statistics(jnp.log, (0, 1), [0]), "must be an ig.Interval"),
        (lambda: ig.from_statistics(jnp.log, HALF_LINE, [0, 0]), "a statistic for each entry"),
    ],
)
def test_bad_definitions(call, words):
    with pytest.raises(ig.DomainError, match=words):
        call()
