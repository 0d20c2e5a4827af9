"""Densities on the edge of the support, and draws with their derivatives."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from jax.lax import stop_gradient
from scipy import special, stats

import igeom as ig
from tests.support import close

get, KEY = ig.families.get, jax.random.key(0)
SLOW = pytest.mark.slow
SHAPES = np.array([0.5, 1, 2])


def test_the_density_on_an_edge_is_scipy_s():
    beta, gamma, weibull = get("beta"), get("gamma"), get("weibull", shape=SHAPES)
    a, x = SHAPES[:, None, None], np.array([-0.1, 0, 0.3, 1, 1.1])
    b = SHAPES[:, None] ** 3
    close(ig.log_prob(beta, beta.point(a=a, b=b), x), stats.beta(a, b).logpdf(x), 1e-12, 1e-14)
    close(ig.log_prob(gamma, gamma.point(shape=a, rate=2), x), stats.gamma(a, 0, 0.5).logpdf(x))
    close(ig.log_prob(gamma, gamma.point(shape=a, rate=2), 0), stats.gamma(a, 0, 0.5).logpdf(0))
    close(
        ig.log_prob(weibull, weibull.point(scale=3), 0), stats.weibull_min(SHAPES, 0, 3).logpdf(0)
    )


def test_a_dirichlet_on_a_face_and_at_rounded_proportions():
    family = get("dirichlet", k=3)
    alpha = [[1, 3, 4], [2, 3, 4], [2, 3, 4], [2, 3, 4], [2, 3, 4], [0.5, 3, 4], [2, 3, 4]]
    face, thirds = [0, 0.4, 0.6], np.ones(3) / 3
    x = [face, face, [0.333333] * 3, [0.3333] * 3, np.float32(thirds), face, [0.33] * 3]
    wanted = [stats.dirichlet(alpha[0]).logpdf(face), -np.inf]
    wanted += [stats.dirichlet(alpha[2]).logpdf(thirds)] * 3 + [np.inf, -np.inf]
    close(ig.log_prob(family, family.point(alpha=alpha), x), wanted)
    with pytest.raises(ig.DomainError, match="no limit"):
        ig.log_prob(family, family.point(alpha=[0.5, 3, 4]), [0, 0, 1])


def test_a_rounded_unit_vector_is_normalised():
    family, mean = get("von-mises-fisher", d=3), np.ones(3) / 3**0.5
    found = ig.log_prob(
        family, family.point(mean=mean.round(4), kappa=50), [mean.round(4), 2 * mean]
    )
    close(found, [stats.vonmises_fisher(mean, 50).logpdf(mean), -np.inf])


def test_derivatives_on_an_edge():
    family = get("gamma")

    def at(x):
        return lambda theta: ig.log_prob(family, ig.Natural(theta), x)

    theta, x = np.array([0, -2.0]), np.array([0, 0.7])
    for derivative in jax.grad, jax.jacfwd:
        close(derivative(at(0.0))(theta), [-np.inf, -0.5])  # log(rate), for the shape 1
    hurdle = jax.grad(lambda theta: jnp.where(x > 0, at(x)(theta), 0).sum())
    close(hurdle(theta), [np.log(1.4) - special.digamma(1), 0.7 - 0.5])


def test_a_subnormal_number_is_not_taken_for_the_edge():
    with pytest.raises(ig.DomainError, match="float64"):
        ig.log_prob(get("gamma"), ig.Natural([-0.5, -1]), 1e-320)


def test_a_statistic_that_overflows_is_not_taken_for_an_edge():
    weibull, pareto = get("weibull", shape=200), get("pareto", scale=1e-10)
    with pytest.raises(ig.DomainError, match="overflows"):
        ig.log_prob(weibull, weibull.point(scale=34), 35)
    close(ig.log_prob(pareto, pareto.point(shape=1), 1e300), -610 * np.log(10))  # scale / x^2


def test_a_fit_refuses_data_on_an_edge():
    with pytest.raises(ig.DomainError, match="edge of the support"):
        ig.fit(get("gamma"), [1, 0] + [3] * 38)


class Coin(ig.Family):
    """Given by its entropy, so that its own coordinate is the mean."""

    start, given_by_entropy, event_shape = np.array([0.5]), True, ()

    def potential(self, x):
        return x[0] * jnp.log(x[0]) + (1 - x[0]) * jnp.log1p(-x[0])

    def statistics(self, observation):
        return observation[None]

    def log_base(self, observation):
        return jnp.zeros(())


class GeneralisedInverseGaussian(ig.Family):
    """Its base measure 1 / x is infinite at 0, and so are two statistics. Any psi will do."""

    start, event_shape = np.array([1.0, -1, -1]), ()

    def potential(self, x):
        return jnp.sum(x**2)

    def statistics(self, observation):
        return jnp.array([jnp.log(observation), observation, 1 / observation])

    def log_base(self, observation):
        return jnp.where(observation >= 0, -jnp.log(observation), -jnp.inf)


def test_infinite_terms_of_both_signs_give_their_limit():
    theta = np.array([[-2, -1, -1], [2, -1, 0], [0.5, -1, 0], [1, -1, 0]])
    found = ig.log_prob(GeneralisedInverseGaussian(), ig.Natural(theta), 0)
    close(found, [-np.inf, -np.inf, np.inf, -2])  # x^(theta_0 - 1) exp(theta_2 / x - psi) at 0


class TiltedUniform(Coin):
    given_by_entropy = False

    def potential(self, x):
        return jnp.log((jnp.exp(x[0]) - 1) / x[0])


def test_a_user_s_family_gives_its_density_or_says_that_it_loses_digits():
    close(np.exp(ig.log_prob(Coin(), ig.Mean([0.3]), [0, 1])), [0.7, 0.3])
    close(ig.log_prob(TiltedUniform(), ig.Natural([2.0]), 0.5), 1 - np.log(np.expm1(2) / 2))
    with pytest.raises(ig.DomainError, match="loses digits"):
        ig.log_prob(TiltedUniform(), ig.Natural([1.3e-13]), 0.5)


@SLOW
def test_one_alpha_far_above_the_rest():
    family, alpha = get("beta"), np.array([[1, 5e8], [0.25, 1e14], [3, 2.0**-30]])
    point = family.point(a=alpha[:, 0], b=alpha[:, 1])
    with mp.workdps(50):
        rows = [[mp.mpf(a) for a in row] for row in alpha]
        psi = [mp.log(mp.beta(*row)) for row in rows]
        mean = [[mp.digamma(a) - mp.digamma(sum(row)) for a in row] for row in rows]
        variance = [[mp.psi(1, a) - mp.psi(1, sum(row)) for a in row] for row in rows]
    close(ig.log_partition(family, point), np.array(psi, float))
    close(ig.to_mean(family, point).value, np.array(mean, float))
    close(np.diagonal(ig.covariance(family, point), 0, 1, 2), np.array(variance, float))
    close(ig.to_natural(family, ig.Mean(np.array(mean, float))).value + 1, alpha, 1e-6)


def refused(name, settings, parameters, count):
    family = get(name, **settings)
    draws = jax.jit(lambda point: ig.sample(KEY, family, point, count))(family.point(**parameters))
    return np.isnan(draws).reshape(count, draws.shape[1], -1).all(axis=(0, 2)).tolist()


@pytest.mark.parametrize(
    ("name", "settings", "parameters"),
    [
        ("beta", {}, {"a": [0.5, 0.01, 0.05, 0.1], "b": [0.5, 3, 0.05, 0.1]}),
        ("gamma", {}, {"shape": [0.1, 0.01, 0.001, 0.005], "rate": 1}),
        ("pareto", {"scale": 1}, {"shape": [0.5, 0.05, 0.001, 0.005]}),
        ("weibull", {"shape": [0.5, 0.05, 0.001, 0.004]}, {"scale": 1}),
        ("log-normal", {}, {"mu": [0, 0, 0, -700], "sigma": [1, 100, 300, 10]}),
        ("normal", {}, {"mean": [0, 1e12, 1e17, 1e16], "sd": 1}),
        *(
            pytest.param(*case, marks=SLOW)
            for case in [
                ("dirichlet", {"k": 9}, {"alpha": np.outer([0.1, 0.01, 0.001, 0.005], [1] * 9)}),
                ("inverse-gamma", {}, {"shape": [0.5, 0.05, 0.001, 0.005], "scale": 1}),
                ("wishart", {"d": 2}, {"df": [2, 1.7, 1.01, 1.1], "scale": np.eye(2)}),
            ]
        ),
    ],
)
def test_draws_beyond_float64_are_refused_and_ordinary_ones_are_not(name, settings, parameters):
    assert refused(name, settings, parameters, 5000) == [False, False, True, True]


def test_a_small_sample_is_refused_only_where_many_draws_are_lost():
    family = get("beta")
    assert np.isfinite(ig.sample(KEY, family, family.point(a=np.full(999, 0.1), b=0.1))).all()
    with pytest.raises(ig.DomainError, match="cannot hold these draws"):
        ig.sample(KEY, family, family.point(a=np.full(999, 0.05), b=0.05))


@pytest.mark.parametrize(
    ("name", "settings", "parameters"),
    [
        ("weibull", {"shape": 1.7}, {"scale": 3}),
        ("pareto", {"scale": 2}, {"shape": 3}),
        pytest.param("von-mises", {}, {"mean": 3, "kappa": 2}, marks=SLOW),
        pytest.param("inverse-gaussian", {}, {"mean": 2, "shape": 5}, marks=SLOW),
        pytest.param("gamma", {}, {"shape": 0.1, "rate": 3}, marks=SLOW),
        pytest.param("inverse-gamma", {}, {"shape": 40, "scale": 3}, marks=SLOW),
        pytest.param("dirichlet", {"k": 3}, {"alpha": [0.6, 2, 30]}, marks=SLOW),
        pytest.param("von-mises-fisher", {"d": 3}, {"mean": [0.6, 0, 0.8], "kappa": 9}, marks=SLOW),
    ],
)
def test_two_derivatives_of_the_mean_statistics_are_cumulants(name, settings, parameters):
    family, count = get(name, **settings), 4000
    theta = family.point(**parameters).value
    direction = np.cos(np.arange(family.dim) + 0.5)

    def derivatives(f):
        slope = lambda t: jax.jvp(f, (t,), (1.0,))[1]  # noqa: E731
        return jnp.stack(jax.jit(lambda t: jax.jvp(slope, (t,), (1.0,)))(0.0))

    def statistics(t):
        draws = ig.sample(KEY, family, ig.Natural(theta + t * direction), count)
        return jax.vmap(family.observations.statistics)(draws)

    found = derivatives(statistics)
    wanted = derivatives(lambda t: jax.grad(family.potential)(theta + t * direction))
    assert np.all(np.abs(found.mean(1) - wanted) <= 4 * found.std(1) / count**0.5 + 1e-12)


def test_the_gradient_of_the_mean_cosine_of_von_mises_draws():
    family = get("von-mises")

    def mean_cosine(kappa):
        return jnp.cos(ig.sample(KEY, family, family.point(mean=0, kappa=kappa), 20_000)).mean()

    ratio = special.i1(2) / special.i0(2)
    close(jax.jit(jax.grad(mean_cosine))(2.0), 1 - ratio / 2 - ratio**2, 0.03)


def poisson_draws(theta):
    return ig.sample(KEY, get("poisson"), ig.Natural(theta), 4000)


@pytest.mark.parametrize("compiled", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd, jax.hessian])
def test_counts_have_no_derivative(derivative, compiled):
    with pytest.raises(ig.UsageError, match=r"score function.*log_prob"):
        compiled(derivative(lambda theta: poisson_draws(theta).mean()))(np.ones(1))


@pytest.mark.slow
def test_the_score_function_gives_the_derivative_of_a_mean_count():
    def estimate(draw):
        def mean(theta):
            x = draw(theta)
            log_p = ig.log_prob(get("poisson"), ig.Natural(theta), x)
            return jnp.mean((x - x.mean()) * jnp.exp(log_p - stop_gradient(log_p)))

        return mean

    before = estimate(lambda theta: poisson_draws(stop_gradient(theta)))
    after = estimate(lambda theta: stop_gradient(poisson_draws(theta)))
    fixed = estimate(lambda theta: poisson_draws(np.ones(1)))
    ways = jax.jacfwd(before), jax.grad(before), jax.grad(after), jax.jacfwd(fixed)
    variance = np.var(poisson_draws(np.ones(1)))
    close([way(np.ones(1))[0] for way in (*ways, jax.jit(jax.jacfwd(after)))], variance, 1e-10)
    close(jax.hessian(after)(np.ones(1)), jax.hessian(before)(np.ones(1)))
    close(variance, np.e, 0.1)
