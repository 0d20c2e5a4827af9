import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import igeom as ig
from tests import support
from tests.families.catalogue_cases import CASES
from tests.support import close, log_uniform

get, KEY, DRAWS = ig.families.get, jax.random.key(0), 20_000


def test_the_battery_covers_the_registry():
    assert set(CASES) == {name for name in ig.families.names() if not name.startswith("test-")}


NOT_IN_SCIPY = {"ising", "degree-graph", "continuous-bernoulli", "conway-maxwell-poisson"}
QUICK = {"poisson", "categorical", "normal"}


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in CASES],
)
def test_battery(name):
    case = CASES[name]
    family = get(name, **case.settings)
    point = family.point(**case.parameters)
    direction = np.cos(np.arange(family.dim) + 0.5) * (1 + np.abs(point.value)) / 10

    @jax.jit
    def derive(family, point):
        def along(t):
            return ig.log_partition(family, ig.Natural(point.value + t * direction))

        def with_derivative(f):
            def both(t):
                values, slopes = jax.jvp(f, (t,), (1.0,))
                return *values, slopes[-1]

            return both

        tower = lambda t: (along(t),)  # noqa: E731
        for _ in range(4):
            tower = with_derivative(tower)
        mean = ig.to_mean(family, point)
        back = jax.vmap(lambda m: ig.to_natural(family, ig.Mean(m)))(mean.value[None])[0]
        return tower(0.0), mean.value, ig.covariance(family, point), family.parameters(back)

    derivatives, mean, covariance, parameters = derive(family, point)
    theta = [mp.mpf(float(x)) for x in point.value]
    with mp.workdps(25):
        wanted = mp.diffs(
            lambda t: case.psi(*(x + t * float(v) for x, v in zip(theta, direction, strict=True))),
            0,
            4,
        )
        close(np.array(derivatives), [float(mp.re(d)) for d in wanted], 1e-10, 1e-14)
    for key, value in case.parameters.items():
        close(parameters[key], np.array(value, float), 1e-10, 1e-12)

    if case.log_prob is None:
        with pytest.raises(ig.UsageError, match="no observations"):
            ig.sample(KEY, family, point)
        return
    draws = np.asarray(ig.sample(KEY, family, point, (DRAWS,)))
    close(ig.log_prob(family, point, draws[:50]), case.log_prob(draws[:50]), 1e-11, 1e-12)
    surprises = -case.log_prob(draws)
    entropy = ig.shannon_entropy(family, point)
    assert abs(entropy - surprises.mean()) <= 4.5 * surprises.std() / DRAWS**0.5 + 1e-12
    if name not in NOT_IN_SCIPY and not name.startswith("mete"):
        law = ig.to_scipy(family, point)
        log_p = law.logpmf if hasattr(getattr(law, "dist", law), "logpmf") else law.logpdf
        x = draws[:50].T if name in ("dirichlet", "wishart") else draws[:50]
        close(log_p(x), case.log_prob(draws[:50]), 1e-11, 1e-12)
        if name != "zipf":  # whose entropy SciPy cannot sum
            close(entropy, law.entropy(), 1e-8, 1e-12)
    centred = case.statistics(draws) - np.asarray(mean)
    assert np.all(np.abs(centred.mean(0)) < 4.5 * np.sqrt(np.diag(covariance) / DRAWS))
    products = centred[:, :, None] * centred[:, None]
    assert np.all(np.abs(products.mean(0) - covariance) <= 4.5 * products.std(0) / DRAWS**0.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.log_prob])
def test_a_fit_recovers_the_parameters_within_its_errors(name):
    family, truth = get(name, **CASES[name].settings), CASES[name].parameters
    found = ig.fit(family, ig.sample(KEY, family, family.point(**truth), (DRAWS,)))
    for key, value in truth.items():
        assert np.all(
            np.abs(found.parameters[key] - np.array(value)) <= 4.5 * found.parameter_errors[key]
        )
        assert np.all(found.parameter_errors[key] < 0.03 * (1 + np.abs(value)))


def dirichlet_means(alpha):
    return special.digamma(alpha) - special.digamma(alpha.sum(-1, keepdims=True))


@pytest.mark.parametrize("by_user", [False, True], ids=["catalogue", "user"])
@pytest.mark.parametrize("k", [2, 10])
@pytest.mark.slow
def test_ten_thousand_dirichlet_inversions(k, by_user):
    alpha = log_uniform(1e-2, 1e4, 10_000, k)
    alpha[0, :2] = 0.05, 500
    if by_user:
        family = ig.from_log_partition(support.dirichlet_psi, np.zeros(k), ig.Box(-1))
    else:
        family = get("beta") if k == 2 else get("dirichlet", k=k)
    close(ig.to_natural(family, ig.Mean(dirichlet_means(alpha))).value + 1, alpha, 1e-6)


NOT_STEEP = {
    "truncated-normal": lambda u: {"mu": (16 * u[0] - 8) * 30 ** u[1], "sigma": 30 ** u[1]},
    "conway-maxwell-poisson": lambda u: {
        "rate": (0.1 * 1e4 ** u[0]) ** (0.03 * 150 ** u[1]),
        "nu": 0.03 * 150 ** u[1],
    },
    "generalized-inverse-gaussian": lambda u: {
        "p": 12 * u[0] - 6,
        "a": 0.02 * 2e3 ** u[1],
        "b": 0.02 * 2e3 ** u[2],
    },
    "zipf": lambda u: {"exponent": 1 + 1e-4 * 3e5 ** u[0]},
    "continuous-bernoulli": lambda u: {"p": special.expit(40 * u[0] - 25)},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", NOT_STEEP)
def test_a_thousand_members_are_found_from_their_means(name):
    family = get(name)
    members = family.point(**NOT_STEEP[name](np.random.default_rng(0).random((3, 1000))))
    found = ig.solve(family, ig.to_mean(family, members))
    assert found.ok.all(), (found.message, members[np.argmin(found.ok)])
    close(found.point.value, members.value, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("rate", "nu"), [(0.999, 1e-4), (1.02, 0.004), (3, 0.1), (150, 1), (1e-9, 2)]
)
def test_conway_maxwell_poisson_sums_of_any_width(rate, nu):
    family, n = get("conway-maxwell-poisson"), np.arange(200_000)
    terms = n * np.log(rate) - nu * special.gammaln(n + 1)
    found = ig.log_partition(family, family.point(rate=rate, nu=nu))
    close(found, special.logsumexp(terms), 1e-13)


def test_ten_thousand_gamma_inversions():
    shape, rate = log_uniform(1e-3, 1e6, 2, 10_000)
    found = ig.to_natural(get("gamma"), support.gamma_mean(shape, rate)).value
    close(found + np.array([1, 0]), np.c_[shape, -rate], 1e-6)


def test_von_mises_from_uniform_to_a_needle():
    family, kappa = get("von-mises"), np.r_[1e4, log_uniform(1e-3, 1e5, 9999)]
    direction = np.c_[np.cos(kappa), np.sin(kappa)]
    mean = (special.i1e(kappa) / special.i0e(kappa))[:, None] * direction
    close(ig.to_natural(family, ig.Mean(mean)).value / kappa[:, None], direction, 0, 1e-6)
    close(ig.log_partition(family, ig.Natural([1000, 0])), 997.46519, 1e-8)
    close(ig.metric(family, ig.Natural([0, 0])), np.eye(2) / 2)


@pytest.mark.parametrize(
    ("name", "settings", "parameters", "law"),
    [
        ("poisson", {}, {"rate": [0.02, 3, 40, 1e11]}, stats.poisson),
        ("binomial", {"n": [1, 9, 1e3, 1e12]}, {"p": [0.5, 0.97, 1e-3, 0.4]}, stats.binom),
    ],
)
@pytest.mark.slow
def test_counts_are_drawn_exactly_at_any_size(name, settings, parameters, law):
    family = get(name, **settings)
    draws = np.asarray(ig.sample(KEY, family, family.point(**parameters), DRAWS))
    law, jitter = law(*settings.values(), *parameters.values()), np.random.default_rng(0)
    uniform = law.cdf(draws) - jitter.random(draws.shape) * law.pmf(draws)
    assert stats.kstest(uniform, "uniform").pvalue.min() > 1e-3


def test_a_weighted_fit_and_its_errors():
    data, weights = log_uniform(0.1, 10, 40), np.arange(40) % 3
    repeated = np.repeat(data, weights)
    shape, _, scale = stats.gamma.fit(repeated, floc=0)
    found = ig.fit(get("gamma"), np.where(weights, data, np.nan), weights)
    close([found.parameters["shape"], found.parameters["rate"]], [shape, 1 / scale], 1e-9)
    close(found.log_likelihood, stats.gamma(shape, scale=scale).logpdf(repeated).sum())
    information = [[special.polygamma(1, shape), scale], [scale, shape * scale**2]]
    close(found.covariance, np.linalg.inv(information) / len(repeated), 1e-8)
    close(found.parameter_errors["rate"], found.standard_errors[1])
    assert "shape = " in repr(found)


def test_normal_data_far_from_the_origin_keep_their_digits():
    family, data = get("normal"), 1e8 + np.random.default_rng(0).normal(size=50)
    found = ig.fit(family, data)
    close(found.parameters["sd"], data.std(), 1e-9)
    close(found.parameter_errors["mean"], data.std() / 50**0.5, 1e-6)
    close(ig.log_prob(family, family.point(mean=1e8, sd=1), data), stats.norm(1e8).logpdf(data))


@pytest.mark.parametrize(
    ("name", "data", "weights", "words"),
    [
        ("gamma", [0.3] * 40, None, "observations are identical"),
        ("gamma", [1, -2] + [3] * 38, None, "Observation 1, -2, is outside"),
        ("gamma", np.arange(1, 41), -np.ones(40), "weights must be"),
        ("gamma", [], None, "at least one"),
        ("poisson", [0, 0], None, "does not exist"),
        ("poisson", [1, 0.5], None, "outside the family's support"),
    ],
)
def test_data_without_an_estimate(name, data, weights, words):
    with pytest.raises(ig.DomainError, match=words):
        ig.fit(get(name), data, weights)


def test_observations_outside_the_support_have_no_probability():
    family = get("poisson")
    found = ig.log_prob(family, family.point(rate=2), [-1, 0.5, jnp.inf, 0])
    close(found, [-np.inf, -np.inf, -np.inf, -2])
    with pytest.raises(ig.DomainError, match="row 1"):
        ig.log_prob(family, family.point(rate=2), [1, np.nan, 2, 3])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: get("gamma").point(shape=-1, rate=1), "shape must be positive"),
        (lambda: get("gamma").point(shape=1e-14, rate=1), "lost in its rounding"),
        (lambda: get("gamma").point(shape=1, scale=1), "parameters of this family are shape, rate"),
        (lambda: get("categorical", k=3).point(probs=[0.2, 0.2, 0.2]), "sum of 1"),
        (lambda: get("categorical", k=3).point(probs=[0.5, 0.5]), r"shape \(..., 3\)"),
        (lambda: get("ising", n=300), "from 1 to 200"),
        (lambda: get("binomial", n=2.5), "whole number"),
        (lambda: get("dirichlet"), "settings of 'dirichlet' are: k"),
    ],
)
def test_bad_settings_and_parameters(call, words):
    with pytest.raises(ig.DomainError, match=words):
        call()


def test_vast_counts_keep_their_digits_or_are_refused():
    with mp.workdps(40):
        n, p = mp.mpf(1e12), mp.mpf(1e-12)
        one_success = float(mp.log(n * p) + (n - 1) * mp.log1p(-p))
        long_wait = float(mp.log(mp.binomial(2 * n + 1.5, 1.5) * p**2.5) + 2 * n * mp.log1p(-p))
    trials, waiting = get("binomial", n=1e12), get("negative-binomial", r=2.5)
    close(ig.log_prob(trials, trials.point(p=1e-12), 1), one_success)
    close(ig.log_prob(waiting, waiting.point(p=1e-12), 2e12), long_wait)
    with pytest.raises(ig.DomainError, match="rounding"):
        ig.log_prob(trials, trials.point(p=0.5), 5e11)
    found = ig.fit(trials, [5e11, 5e11 + 1e5])
    close(found.parameters["p"], 0.50000005)
    assert np.isnan(found.log_likelihood)


def test_a_direction_too_sharp_for_its_variance_is_refused():
    with pytest.raises(ig.DomainError, match="rounding"):
        ig.covariance(get("von-mises"), ig.Natural([1e13, 0]))
