"""Submanifolds: curved families, regressions and forward models."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.experimental.ode import odeint
from scipy import optimize, special, stats

import igeom as ig
from tests.support import GAMMA, close

P, get, slow, KEY = ig.Parameters, ig.families.get, pytest.mark.slow, jax.random.key(0)
NORMAL, COIN = get("normal"), get("bernoulli")
TIMES, RANDOM = np.array([0.5, 1, 2]), np.random.default_rng(0)
X = np.c_[np.ones(80), RANDOM.normal(size=(80, 2))]
OUTCOMES = 1.0 * (RANDOM.random(80) < special.expit(X @ [0.3, 1, -1]))


def logits(u):
    return ig.Natural((X @ u)[:, None])


def decays(k):
    return NORMAL.point(mean=jnp.exp(-k[0] * TIMES) + jnp.exp(-k[1] * TIMES), sd=0.1)


LOGISTIC = ig.curved(COIN, logits, np.zeros(3))
DECAYS = ig.curved(NORMAL, decays, [0.5, 2], ig.Box(0))


def by_irls(weights):
    u = np.zeros(3)
    for _ in range(30):
        p = special.expit(X @ u)
        information = X.T * (weights * p * (1 - p)) @ X
        u += np.linalg.solve(information, X.T @ (weights * (OUTCOMES - p)))
    return u, information


def test_efrons_example():
    model = ig.curved(NORMAL, lambda u: NORMAL.point(mean=u[0], sd=u[0]), [1], ig.Box(0))
    close(ig.distance(model, P([1]), P([5])), 3**0.5 * np.log(5), 1e-10)
    close(ig.statistical_curvature(model, P([1.3])), 2 / 27, 1e-10)  # Efron 1975


def test_logistic_regression():
    for weights in np.ones(80), np.arange(80.0) % 3:
        (u, information), found = by_irls(weights), ig.fit(LOGISTIC, OUTCOMES, weights)
        close(found.point.value, u, 1e-8)
        close(found.covariance, np.linalg.inv(information), 1e-7)
        terms = stats.bernoulli.logpmf(OUTCOMES, special.expit(X @ u))
        close(found.log_likelihood, weights @ terms)
    close(ig.log_prob(LOGISTIC, P(u), OUTCOMES), terms.sum())
    with pytest.raises(ig.DomainError, match="no maximum"):
        ig.fit(LOGISTIC, X[:, 1] > 0.2)


def test_a_pullback_adds_over_observations():
    u, information = by_irls(np.ones(80))
    close(ig.metric(LOGISTIC, P(u)), information)
    close(ig.pullback_metric(COIN, logits, [u, u]), [information] * 2)
    step, _ = ig.natural_gradient(COIN, logits).update(np.ones(3), optax.EmptyState(), u)
    close(step, np.linalg.solve(information, np.ones(3)))


def test_draws_and_divergences_of_a_regression():
    u, v = np.array([0.3, 1, -1]), np.array([0, 2, 1])
    p, q = special.expit(X @ u), special.expit(X @ v)
    draws = ig.sample(KEY, LOGISTIC, P(u), 4000)
    assert np.all(np.abs(draws.mean(axis=0) - p) < 4.5 * np.sqrt(p * (1 - p) / 4000))
    close(ig.kl(LOGISTIC, P(u), P(v)), stats.entropy([p, 1 - p], [q, 1 - q]).sum())


@slow
def test_a_sum_of_exponentials():
    close(ig.distance(DECAYS, P([0.5, 2]), P([0.8, 3])), 3.9511569, 1e-7)  # by collocation
    for refused in ig.metric, lambda model, p: ig.distance(model, P([0.5, 2]), p):
        with pytest.raises(ig.DomainError, match="singular"):
            refused(DECAYS, P([1, 1]))
    with pytest.raises(ig.IgeomError):  # the same law, by way of the fold
        ig.distance(DECAYS, P([0.5, 2]), P([2.1, 0.5]))

    data = np.array([1.2, 0.8, 0.57])
    curve = lambda t, a, b: np.exp(-a * t) + np.exp(-b * t)  # noqa: E731
    options = {"sigma": [0.1] * 3, "absolute_sigma": True, "xtol": 1e-14, "ftol": 1e-14}
    k, covariance = optimize.curve_fit(curve, TIMES, data, [0.5, 2], **options)
    found = ig.fit(DECAYS, data)
    close(found.point.value, k, 1e-6)
    close(found.covariance, covariance, 1e-5)


@slow
def test_a_whole_family_in_other_parameters_keeps_its_geometry():
    def to_mean(u):
        shape, rate = jnp.exp(u)
        return ig.Mean(jnp.array([jax.scipy.special.digamma(shape) - jnp.log(rate), shape / rate]))

    model, family = ig.curved(GAMMA, to_mean, [0, 0]), get("gamma")
    u, p = P(np.log([2, 3])), family.point(shape=2, rate=3)
    close(ig.scalar_curvature(model, u, 0.3), ig.scalar_curvature(family, p, 0.3), 1e-7)
    close(ig.statistical_curvature(model, u), 0, 0, 1e-12)


@slow
def test_alpha_geodesics_are_those_of_the_family():
    model = ig.curved(NORMAL, lambda u: NORMAL.point(mean=u[0], sd=u[1]), [0, 1], ig.Box([None, 0]))
    middle = ig.geodesic(model, P([0, 1]), P([1, 2]), alpha=-1)(0.5)
    close(middle.value, [0.5, 2.75**0.5], 1e-7)  # the moments are averaged


def test_settings_for_each_observation():
    trials, doses = np.array([10, 20, 5]), np.array([[0.0], [1], [2]])
    model = ig.curved(get("binomial", n=trials), lambda u: ig.Natural(u[0] * doses), [0])
    close(ig.metric(model, P([0])), [[trials @ doses[:, 0] ** 2 / 4]])


@slow
def test_a_regression_with_heavy_tails():
    noise, y = (
        ig.models.get("student-t", df=3),
        X @ [1e4, 2, -1] + stats.t(3).rvs(80, random_state=0),
    )
    model = ig.curved(noise, lambda u: noise.point(loc=X @ u[:3], scale=u[3]), [0, 0, 0, 1])
    found = ig.fit(model, y)

    def loss(step):
        u = found.point.value + step
        return -stats.t.logpdf(y, 3, X @ u[:3], u[3]).sum()

    close(optimize.minimize(loss, np.full(4, 0.1)).x, 0, 0, 1e-4)


@slow
def test_a_fit_differentiates_in_its_data():
    model = ig.curved(NORMAL, lambda u: NORMAL.point(mean=X @ u, sd=1), np.zeros(3))
    close(
        jax.jacrev(lambda y: ig.fit(model, y).point.value)(OUTCOMES), np.linalg.pinv(X), 1e-8, 1e-12
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ig.curved(COIN, lambda u: X @ u, np.zeros(3)), r"Natural\(x\)"),
        (lambda: ig.curved(COIN, lambda u: ig.Natural(X @ u), np.zeros(3)), r"\[:, None\]"),
        (lambda: ig.fit(LOGISTIC, OUTCOMES[:5]), r"shape \(\.\.\., 80\)"),
        (lambda: ig.fit(LOGISTIC, 2 * OUTCOMES), "outside the support"),
        (lambda: ig.fit(COIN, OUTCOMES, start=ig.Natural([0])), "takes no start"),
        (lambda: ig.sample(KEY, ig.curved(GAMMA, ig.Natural, [0, -1]), P([0, -1])), "no density"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ig.DomainError, match=words):
        call()


def test_an_adaptive_ode_solver_is_refused_with_a_remedy():
    def by_diffrax(u):
        term, solver = diffrax.ODETerm(lambda t, y, u: -u * y), diffrax.Tsit5()
        return diffrax.diffeqsolve(term, solver, 0, 1, 0.1, jnp.ones(1), u).ys[0]

    def by_odeint(u):
        return odeint(lambda y, t, u: -u * y, jnp.ones(1), jnp.arange(2.0), u)[1]

    for solve in by_diffrax, by_odeint:
        with pytest.raises(ig.UsageError, match="Runge-Kutta"):
            ig.curved(ig.families.get("poisson"), lambda u, f=solve: ig.Natural(f(u)), [1])
