"""Models from a bare log-density. Distances are Miyamoto, Meneghetti, Pinele and Costa's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax
from jax.scipy import stats as jstats
from jax.scipy.special import gamma, gammaln, logsumexp
from scipy import integrate, special, stats

import igeom as ig
from tests.models.cases import LINE, SCALED, location_scale, negative_binomial, weibull
from tests.support import close

L, P, HALF_LINE, KEY = ig.from_log_density, ig.Parameters, ig.Interval(0), jax.random.key(0)
CAUCHY, LAPLACE = location_scale("cauchy"), location_scale("laplace")
NORMAL = L(lambda u, x: jstats.norm.logpdf(x, *u), LINE, [0, 1], SCALED)
GAMMA = L(lambda u, x: (u[0] - 1) * jnp.log(x) - u[1] * x, HALF_LINE, [1, 1], ig.Box(0))
slow = pytest.mark.slow


@given(st.floats(-1e9, 1e9), st.floats(-20, 20))
def test_heavy_tails_and_a_narrow_peak_anywhere(location, log_scale):
    scale = 10**log_scale
    g = ig.metric(CAUCHY, P([location * scale, scale]))
    close(g * scale**2, np.eye(2) / 2, 0, 1e-10)


@pytest.mark.slow
def test_a_distance_across_kinks_near_and_far_from_zero():
    for origin in 0, 2.0**30:
        close(ig.distance(LAPLACE, P([origin, 1]), P([origin + 1, 2])), 0.9624236501192, 1e-9)


@slow
@pytest.mark.parametrize(
    ("name", "near", "far"),
    [
        ("cauchy", 0.6805362893736, 7.492987631542),
        ("student-t", 0.8838224483991, 10.19124462077),
        ("laplace", 0.9624236501192, 10.59668473122),
        ("logistic", 0.9163718376718, 10.93039168693),
        ("gumbel", 0.9711458026623, 12.9524921178),
    ],
)
def test_distances(name, near, far):
    model = location_scale(name)
    close(ig.distance(model, P([0, 1]), P([1, 2])), near, 1e-9)
    close(ig.distance(model, P([0, 0.05]), P([10, 0.05])), far, 1e-9)


@slow
def test_distances_with_a_free_shape():
    model = L(weibull, HALF_LINE, [1, 1], ig.Box(0))
    close(ig.distance(model, P([1, 1]), P([2, 3])), 1.547747821638, 1e-9)
    model = L(negative_binomial, ig.Integers(0), [1, 1], ig.Box(0))
    close(ig.distance(model, P([2, 3]), P([10, 8])), 1.5418946, 1e-7)  # by collocation


@slow
def test_curvature_where_a_kink_moves():
    close(ig.scalar_curvature(LAPLACE, P([0.3, 2])), -2, 1e-9)
    with pytest.raises(ig.DomainError, match="Efron's curvature is infinite"):
        ig.statistical_curvature(LAPLACE, P([0.3, 2]))


@slow
def test_hubers_density_has_kinks_beside_a_narrow_peak():
    def huber(z):
        return jnp.where(jnp.abs(z) < 1, -(z**2) / 2, 0.5 - jnp.abs(z))

    def expect(f):
        pieces = (0, 1), (1, np.inf)
        return sum(integrate.quad(lambda z: f(z) * np.exp(float(huber(z))), *p)[0] for p in pieces)

    e = expect(lambda z: (z * min(z, 1) - 1) ** 2) / expect(lambda z: 1)
    model = L(lambda u, x: huber((x - u[0]) / u[1]), LINE, [0, 1], SCALED)
    close(ig.scalar_curvature(model, P([1234, 1e-3])), -2 / e, 1e-7)


@slow
def test_a_kink_that_cannot_be_followed_spoils_only_derivatives():
    def log_p(u, x):
        return -lax.fori_loop(0, 1, lambda _, z: jnp.abs(z + 0.7), (x - u[0]) / u[1])

    model = L(log_p, LINE, [0, 1], SCALED)
    close(ig.metric(model, P([0, 1])), [[1, -0.7], [-0.7, 1.49]], 1e-8)
    with pytest.raises(ig.DomainError, match="cannot follow"):
        ig.christoffel(model, P([0, 1]))


def test_a_gamma_has_the_metric_of_the_catalogue():
    for shape, rate in (0.01, 1), (2, 1e20), (1e4, 3):
        wanted = [[special.polygamma(1, shape), -1 / rate], [-1 / rate, shape / rate**2]]
        close(ig.metric(GAMMA, P([shape, rate])), wanted, 1e-10)


@slow
def test_a_gamma_agrees_with_the_catalogue():
    family, u, v = ig.families.get("gamma"), P([2, 3]), P([5, 1])
    p, q, sign = ig.Natural([1, -3]), ig.Natural([4, -1]), np.array([1, -1])
    close(ig.distance(GAMMA, u, v), ig.distance(family, p, q), 1e-9)
    close(ig.scalar_curvature(GAMMA, u, 0.5), ig.scalar_curvature(family, p, 0.5), 1e-8)
    signs = np.einsum("i,j,k", sign, sign, sign)
    close(ig.christoffel(GAMMA, u, -1), signs * ig.christoffel(family, p, -1), 1e-8, 1e-10)
    close(ig.statistical_curvature(GAMMA, u), 0, 0, 1e-12)


@slow
def test_efrons_curvature_of_the_cauchy_location():
    model = L(lambda u, x: -jnp.log(1 + (x - u[0]) ** 2), LINE, [0])
    close(ig.statistical_curvature(model, P([7])), 5 / 2, 1e-9)  # Efron 1975


def test_divergences_from_far_to_very_near():
    for gap in 1e4, 1, 1e-2, 1e-4, 1e-7, 1e-11, 0:
        p, q = P([0, 1]), P([gap, 1 + gap / 2])
        chi = (gap**2 + (float(q.value[1]) - 1) ** 2) / (4 * float(q.value[1]))
        close(ig.kl(CAUCHY, p, q), np.log1p(chi), 1e-7)  # Chyzak and Nielsen 2019
    overlap = integrate.quad(
        lambda x: (stats.cauchy.pdf(x) * stats.cauchy.pdf(x, 1, 2)) ** 0.5, -np.inf, np.inf
    )
    close(ig.hellinger(CAUCHY, P([0, 1]), P([1, 2])), (1 - overlap[0]) ** 0.5, 1e-7)


@slow
def test_divergences_of_a_normal_agree_with_the_catalogue():
    family = ig.families.get("normal")
    p, order = family.point(mean=0, sd=1), np.array([0.2, 0.5, 1, 1.5])
    for mean, sd in (1, 2), (300, 0.9), (1e-3, 1.001):
        wanted = ig.renyi(family, p, family.point(mean=mean, sd=sd), order)
        close(ig.renyi(NORMAL, P([0, 1]), P([mean, sd]), order), wanted, 1e-8)
    with pytest.raises(ig.DomainError, match="infinite"):
        ig.renyi(NORMAL, P([0, 1]), P([0, 0.3]), order)


@slow
def test_a_divergence_between_supports_that_differ():
    gev, p, q = ig.models.get("gev"), P([0, 1, 0]), P([0, 1, -0.3])
    with pytest.raises(ig.DomainError, match="infinite"):
        ig.kl(gev, p, q)
    close(ig.kl(gev, q, p), 0.0974089563392307, 1e-10)  # by mpmath's quadrature


def test_densities_and_draws():
    point, law = P([2.5, 3]), stats.gamma(2.5, scale=1 / 3)
    x = np.array([-1, 0, 1e-9, 1, 500])
    close(ig.log_prob(GAMMA, point, x), law.logpdf(x), 1e-12)
    close(ig.log_prob(GAMMA, P([1, 3]), x[1:2]), np.log(3))
    assert stats.kstest(ig.sample(KEY, GAMMA, point, 20_000), law.cdf).pvalue > 1e-3
    with pytest.raises(ig.DomainError, match="cannot hold these draws"):
        ig.sample(KEY, GAMMA, P([0.01, 1]), 20_000)


@slow
def test_a_fit_of_an_unnormalised_density():
    data, weights = stats.gamma(3, scale=200).rvs(60, random_state=0), np.arange(60) % 3
    wanted = ig.fit(ig.families.get("gamma"), data, weights)
    found = ig.fit(GAMMA, np.where(weights, data, np.nan), weights)
    close(found.point.value, [wanted.parameters[name] for name in ("shape", "rate")], 1e-8)
    close(found.standard_errors, wanted.standard_errors, 1e-7)
    close(found.log_likelihood, wanted.log_likelihood, 1e-10)
    with pytest.raises(ig.DomainError, match="Observation 1, -2"):
        ig.fit(GAMMA, np.r_[1, -2, data[2:]], 1 + weights)
    with pytest.raises(ig.DomainError, match="no maximum"):
        ig.fit(GAMMA, np.full(60, 2.0), weights)


@slow
def test_counts_with_too_little_spread_have_no_negative_binomial_estimate():
    with pytest.raises(ig.DomainError, match="no maximum"):
        ig.fit(ig.models.get("negative-binomial"), stats.binom(8, 0.5).rvs(401, random_state=0))


@slow
def test_a_mixture_with_a_narrow_part_far_away():
    def log_p(u, x):
        parts = jstats.norm.logpdf(x, u[1:], jnp.array([1, 1e-3]))
        return logsumexp(parts, b=jnp.array([u[0], 1 - u[0]]))

    g = ig.metric(L(log_p, LINE, [0.5, 0, 1]), P([0.3, 0, 1e4]))
    close(g, np.diag([1 / 0.21, 0.3, 0.7e6]), 1e-10, 1e-7)


@slow
def test_a_density_on_a_product():
    def log_p(u, x, n):
        return -((x - u[0] * n) ** 2) / 2 + n * jnp.log(u[1]) - gammaln(n + 1)

    model = L(log_p, (LINE, ig.Integers(0, 40)), [0, 1], SCALED)
    close(ig.metric(model, P([0.5, 2])), np.diag([6, 0.5]), 1e-9, 1e-9)


def truncated_count(u, x):
    return jnp.where(x <= u[0], -gammaln(x + 1) - gammaln(u[0] - x + 1), -jnp.inf)


REFUSED = {
    "uniform": (lambda u, x: jnp.where(x < u[0], 0, -jnp.inf), HALF_LINE, [2], "support moves"),
    "redundant": (lambda u, x: -((x - u[0] - u[1]) ** 2), LINE, [0, 1], "metric is singular"),
    "improper": (lambda u, x: -u[0] * jnp.log1p(x * x), LINE, [0.4], "no finite, positive"),
    "shifted": (lambda u, x: jstats.expon.logpdf(x, *u), LINE, [1e3, 0.1], "support moves"),
    "triangular": (lambda u, x: jnp.log(1 - jnp.abs(x - u[0])), LINE, [0], "support moves"),
    "jump": (lambda u, x: -(x**2) - (x > u[0]) + u[1] * x, LINE, [0.3, 0], "support moves"),
    "counts": (truncated_count, ig.Integers(0), [5.5], "support moves"),
    "overflow": (lambda u, x: -jnp.log(jnp.sinh(x + 705) / u[0] ** x), HALF_LINE, [1], "overflow"),
}


@pytest.mark.parametrize(
    "name", ["uniform", *(pytest.param(n, marks=slow) for n in [*REFUSED][1:])]
)
def test_what_has_no_metric_is_refused_with_the_reason(name):
    log_p, support, start, words = REFUSED[name]
    with pytest.raises(ig.IgeomError, match=words):
        ig.metric(L(log_p, support, start), P(start))


@slow
def test_transformations():
    def volume(u):
        return ig.volume_element(CAUCHY, P(u))

    found = jax.jit(jax.vmap(jax.grad(volume)))(jnp.array([[3, 2.0], [0, -1]]))
    close(found[0], [0, -1 / 8], 1e-9, 1e-12)
    assert np.isnan(found[1]).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((3, LINE, [0]), "must be a function"),
        ((lambda u, x: u * x, LINE, [0, 1]), "one number"),
        ((lambda u, x: np.log(x), LINE, [0]), "cannot trace"),
        ((lambda u, x: x, (0, 1), [0]), "support must be"),
    ],
)
def test_bad_definitions(arguments, words):
    with pytest.raises(ig.UsageError, match=words):
        L(*arguments)


@slow
def test_the_hessian_of_a_divergence_where_points_or_kinks_coincide():
    """KL between Laplace laws of scales 1 and b is log b + (exp(-|m|) + |m|) / b - 1."""
    hessian = jax.jit(jax.hessian(lambda u, p: ig.kl(LAPLACE, P(p), P(u))))
    for location, unit in (0, 1), (3, 1), (0, 1e9), (0, 1e-9):
        p = np.array([location, unit], float)
        close(hessian(p, p) * unit**2, np.eye(2), 0, 1e-8)
        close(hessian(p * [1, 2], p) * unit**2, np.diag([0.5, 0]), 0, 1e-8)


@slow
def test_a_metric_that_kinks_where_two_kinks_meet_has_no_connection():
    def log_p(u, x):
        return jnp.log(jnp.exp(-abs(x - u[0])) / 2 + jnp.exp(-abs(x - u[1]) / 2) / 4)

    mixture = L(log_p, LINE, [0, 1])
    left, right = ig.christoffel(mixture, P([[0, -1e-9], [0, 1e-9]]))
    assert abs(left - right).max() > 1
    with pytest.raises(ig.DomainError, match="coincide"):
        ig.christoffel(mixture, P([0, 0]))


def test_a_density_as_printed_overflows_nowhere():
    pareto = L(lambda u, x: jnp.log(u[0] / x ** (u[0] + 1)), ig.Interval(1), [2], ig.Box(0))
    shapes = np.array([0.5, 1, 2, 3, 40])
    close(ig.metric(pareto, P(shapes[:, None])).ravel(), shapes**-2, 1e-9)


@slow
def test_poissons_law_as_printed():
    poisson = L(lambda u, x: jnp.log(u[0] ** x / gamma(x + 1)), ig.Integers(0), [150])
    close(ig.metric(poisson, P([150])), [[1 / 150]], 1e-9)


@pytest.mark.slow
def test_a_density_that_underflows_is_right_or_refused():
    def mixed(u, x):
        return jnp.log(u[0] * jstats.norm.pdf(x, -1) + (1 - u[0]) * jstats.norm.pdf(x, 2))

    found = ig.log_prob(L(mixed, LINE, [0.5], ig.Box(0, 1)), P([0.3]), 50)
    close(found, np.log(0.7) + stats.norm.logpdf(50, 2))
    tail = L(lambda u, x: jnp.log(jax.scipy.special.erfc(u[0] * x)), HALF_LINE, [1], ig.Box(0))
    with pytest.raises(ig.IgeomError, match="loses digits"):
        ig.log_prob(tail, P([1]), 50)


@pytest.mark.slow
@pytest.mark.parametrize(
    "density", [lambda z: 1 / (np.pi * (1 + z * z)), lambda z: (1 + z**2) ** -1]
)
def test_a_heavy_tail_written_as_a_quotient(density):
    def log_p(u, x):
        return jnp.log(density((x - u[0]) / u[1]) / u[1])

    cauchy = ig.from_log_density(log_p, ig.Interval(), [0, 1], ig.Box([None, 0]))
    close(ig.metric(cauchy, ig.Parameters([1, 2])), np.eye(2) / 8, 1e-9, 1e-12)  # 1 / (2 scale^2)
