import jax
import numpy as np
import pytest
from scipy import optimize, stats

import igeom as ig
from igeom.models.density import Density
from tests.models.cases import CASES, fisher_by_scipy, log_density
from tests.support import close

get, KEY, P = ig.models.get, jax.random.key(0), ig.Parameters


def quick(*names):
    return [n if n in names else pytest.param(n, marks=pytest.mark.slow) for n in CASES]


def test_the_battery_covers_the_registry():
    assert sorted(CASES) == ig.models.names()


@pytest.mark.parametrize("name", quick("student-t", "gev", "weibull"))
def test_battery(name):
    model, (parameters, law_of) = get(name), CASES[name]
    point, u = model.point(**parameters), np.array([*parameters.values()], float)
    law = law_of(*u)
    assert model.parameters(point) == parameters
    close(ig.metric(model, point), fisher_by_scipy(law_of, u), 1e-5, 1e-6)

    draws = np.asarray(ig.sample(KEY, model, point, 20_000))
    close(ig.log_prob(model, point, draws[:50]), log_density(law, draws[:50]), 1e-11, 1e-12)
    jitter = (
        np.random.default_rng(0).random(len(draws)) * law.pmf(draws) if "mean" in parameters else 0
    )
    assert stats.kstest(law.cdf(draws) - jitter, "uniform").pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_closed_form_agrees_with_the_cubature(name):
    model = get(name)
    u = model.point(**CASES[name].parameters).value
    close(jax.jit(Density.metric)(model, u), ig.metric(model, P(u)), 1e-10, 1e-12)


@pytest.mark.parametrize("name", quick("laplace", "gumbel"))
def test_a_fit_far_from_the_start_is_scipys(name):
    model, (parameters, law_of) = get(name), CASES[name]
    u = np.array([*parameters.values()], float)
    if "loc" in parameters:
        u[:2] = -3e6, 0.02
    data = law_of(*u).rvs(401, random_state=1)
    found = ig.fit(model, data)
    errors = np.sqrt(np.diag(np.linalg.inv(ig.metric(model, found.point))) / 401)
    close(found.standard_errors, errors, 1e-9)

    def loss(z):
        return -log_density(law_of(*u + errors * z), data).sum()

    best = optimize.minimize(
        loss,
        0 * u,
        method="Nelder-Mead",
        options={"xatol": 1e-6, "fatol": 1e-9, "initial_simplex": np.eye(len(u) + 1, len(u))},
    )
    close((found.point.value - u) / errors, best.x, 0, 1e-3)
    close(found.log_likelihood, -best.fun, 0, 1e-5)


@pytest.mark.parametrize(
    ("name", "held", "near", "far"),  # from (0, 1) to (1, 2), and (0, 0.05) to (10, 0.05)
    [
        ("cauchy", {}, 0.6805362893736, 7.492987631542),
        ("student-t", {"df": 3}, 0.8838224483991, 10.19124462077),
        ("gumbel", {}, 0.9711458026623, 12.9524921178),
    ],
)
def test_distances_of_the_hyperbolic_plane(name, held, near, far):
    found = ig.distance(get(name, **held), P([[0, 1], [0, 0.05]]), P([[1, 2], [10, 0.05]]))
    close(found, [near, far], 1e-11)  # Miyamoto, Meneghetti, Pinele and Costa's formula


def test_weibull_by_the_general_route():
    model = get("weibull")
    p, q = model.point(scale=1, shape=1), model.point(scale=2, shape=3)
    close(ig.distance(model, p, q), 1.547747821638, 1e-9)  # that of the Gumbel law of -log x


def test_any_parameter_may_be_held_and_settings_broadcast():
    model = get("student-t", scale=1, df=[1, 3, 9])
    close(ig.metric(model, P([5])), np.array([1 / 2, 2 / 3, 5 / 6])[:, None, None])
    counts = get("negative-binomial")
    close(counts.point(r=2, p=0.25).value, [2, 6])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: get("couchy"), "Did you mean 'cauchy'"),
        (lambda: get("cauchy", df=3), "parameters of this model are loc, scale"),
        (lambda: get("cauchy", loc=0, scale=1), "all but one"),
        (lambda: get("student-t", df=-1), "df must be positive"),
        (lambda: get("gev").point(loc=0, scale=1, shape=-0.7), "above -1/2"),
        (lambda: ig.metric(get("cauchy"), P([0, -1])), "outside the model's domain"),
        (lambda: ig.metric(get("cauchy"), ig.Natural([0, 1])), r"Parameters\(x\)"),
        (lambda: ig.metric(ig.families.get("normal"), P([0, 1])), r"Natural\(x\)"),
        (lambda: ig.metric(get("cauchy"), get("weibull").point(scale=1, shape=1)), "another model"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ig.DomainError, match=words):
        call()


@pytest.mark.parametrize(
    "call",
    [
        ig.to_mean,
        ig.to_natural,
        ig.entropy,
        ig.log_partition,
        ig.covariance,
        ig.solve,
        lambda model, p: ig.cumulant(model, p, 3),
        lambda model, p: ig.chernoff(model, p, p),
        lambda model, p: ig.bregman_centroid(model, p[None]),
        lambda model, p: ig.kmeans(KEY, model, p[None], 1),
        lambda model, p: ig.e_projection(model, p, [1, 0], 0),
        lambda model, p: ig.check_family(model),
        lambda model, p: ig.families.product(model, model),
        lambda model, p: ig.dynamics.relax(model, p, [1]),
    ],
)
def test_what_needs_an_exponential_family_says_so(call):
    with pytest.raises(ig.UsageError, match="needs an exponential family"):
        call(get("cauchy"), P([0, 1]))
