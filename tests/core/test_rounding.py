"""A user's formula gives the right number or is refused. Values are closed forms, or mpmath's."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax
from jax.numpy import cosh, exp, log, sinh, sqrt
from jax.scipy import special

import igeom as ig
from igeom.numerics.noise import reruns, scatter
from tests.support import close

F, N = ig.from_log_partition, ig.Natural
UNIFORM = F(lambda t: log(jnp.expm1(t) / t), [0])  # the start is a removable singularity
variances = jax.jit(lambda family, t: ig.covariance(family, N(t[:, None]))[:, 0, 0])


def uniform_variance(t):
    with mp.workdps(60):
        return float(1 / mp.mpf(t) ** 2 - 1 / (2 * mp.sinh(mp.mpf(t) / 2)) ** 2)


def right_or_refused(found, wanted, rtol=1e-6):
    kept = ~np.isnan(found)
    close(np.asarray(found)[kept], np.broadcast_to(wanted, kept.shape)[kept], rtol)
    return kept


def precision(t):
    return -jnp.array([[2 * t[0], t[1]], [t[1], 2 * t[2]]])


@given(st.floats(-12, 2.8), st.sampled_from([-1, 1]))
def test_a_variance_is_right_or_refused_and_passes_where_it_is_sound(power, sign):
    t = sign * 10.0**power
    kept = right_or_refused(variances(UNIFORM, np.array([t])), uniform_variance(t))
    assert kept.all() or abs(t) < 3e-3  # from there on, the plain error is under 1e-8


def test_the_refusal_blames_the_formula():
    with pytest.raises(ig.DomainError, match=r"your formula loses digits here.*ig\.special"):
        ig.covariance(UNIFORM, N([1e-7]))
    # Members have all three means, but for the last the formula overflows.
    solution = ig.solve(UNIFORM, ig.Mean([[0.6], [0.500001], [0.9995]]))
    assert solution.status.tolist() == [ig.Status.OK, ig.Status.LOST_DIGITS, ig.Status.LOST_DIGITS]


def test_a_callers_own_derivatives_are_checked_too():
    second = jax.jit(jax.vmap(jax.hessian(lambda t: ig.log_partition(UNIFORM, N(t)))))
    found = second(np.array([[1e-7], [0.5]])).ravel()
    assert right_or_refused(found, [1 / 12, uniform_variance(0.5)])[1]


@pytest.mark.slow
def test_the_ising_chains_curvature():
    chain = F(lambda t: t[0] + log(cosh(t[1]) + sqrt(sinh(t[1]) ** 2 + exp(-4 * t[0]))), [0.3, 0.1])
    K = np.array([0.5, 1, 2, 2.5, 3, 4, 5])
    found = jax.jit(ig.scalar_curvature)(chain, N(np.c_[K, 1 + 0 * K]))

    assert right_or_refused(found, 1 + np.cosh(1) / np.sqrt(np.sinh(1) ** 2 + np.exp(-4 * K)))[
        :3
    ].all()


@pytest.mark.slow
def test_nearly_equal_eigenvalues():
    family = F(lambda t: -log(jnp.linalg.eigvalsh(precision(t))).sum() / 2, [-0.5, 0, -0.5])
    points = N([[-0.5, 0, -0.5 - 1e-8], [-0.5, 1e-5, -0.5], [-0.5, 0.1, -1]])
    assert right_or_refused(jax.jit(ig.scalar_curvature)(family, points), -2)[-1]


def half_normal_variance(t):
    with mp.workdps(50):
        return float(mp.diff(lambda t: t * t / 2 + mp.log(mp.ncdf(t)), t, 2))


@pytest.mark.parametrize(
    ("psi", "theta", "variance"),
    [
        (lambda t: special.logsumexp(jnp.append(t, 0)), 30, 9.357622968838e-14),
        (lambda t: log(1 + exp(t)), 400, np.exp(-400)),
        (lambda t: log(2 * cosh(t)), 20, 4 * np.exp(-40)),
        (jax.nn.softplus, 40, np.exp(-40)),
        (lambda t: t**2 / 2 + special.log_ndtr(t), -21, half_normal_variance(-21)),
        (lambda t: log(exp(t**2)), 20, 2),
    ],
)
def test_jaxs_own_functions_keep_their_digits(psi, theta, variance):
    close(ig.covariance(F(psi, 1), N([theta])), [[variance]], 1e-9)


def in_a_loop(term):
    return lambda t: lax.fori_loop(0, 2, lambda _, total: total + term(t[0]) / 2, 0.0)


def in_a_while_loop(term):
    def step(state):
        return state[0] + 1, state[1] + term(state[2]) / 2, state[2]

    return lambda t: lax.while_loop(lambda state: state[0] < 2, step, (0, 0.0, t[0]))[1]


def in_a_branch(term):
    return lambda t: lax.cond(t[0] < 1e9, term, jnp.square, t[0])


@pytest.mark.parametrize("inside", [in_a_loop, in_a_while_loop, in_a_branch, jax.checkpoint])
def test_ties_and_cancellation_are_seen_at_any_depth(inside):
    def with_a_tie(x):
        return jnp.where(x >= 0, x, 0) + jnp.log1p(exp(-abs(x)))

    def cancelling(x):
        return log(1 + 2.0**x) / np.log(2) ** 2

    close(variances(F(inside(with_a_tie), 1), np.array([0.0])), [0.25])
    t = np.array([1.0, 50])
    assert right_or_refused(variances(F(inside(cancelling), 1), t), 2**t / (1 + 2**t) ** 2)[0]


@pytest.mark.parametrize(
    ("psi", "variance"),
    [
        (lambda t: log(jnp.i0(t)), 0.5),
        (lambda t: log(special.i0(t)), 0.5),
        (lambda t: log(special.i0e(t)) + abs(t), 0.5),
        (lambda t: log(special.i0(sqrt(t @ t))), 0.5),
        (lambda t: jax.nn.relu(t) + jnp.log1p(exp(-abs(t))), 0.25),
        (lambda t: t + jnp.maximum(-t, 0) + jnp.log1p(exp(jnp.minimum(t, -t))), 0.25),
        (lambda t: (u := jnp.append(t, 0)).max() + jnp.log1p(exp(u.min() - u.max())), 0.25),
        (lambda t: jnp.where(abs(t) < 0.01, t**2 / 6 - t**4 / 180, log(sinh(t) / t)), 1 / 3),
        (lambda t: -log(jnp.sinc(t / 2)), np.pi**2 / 12),
    ],
)
def test_a_tie_gets_the_two_sided_limit(psi, variance):
    close(ig.covariance(F(psi, 1), N([0])), [[variance]], 1e-11)


def test_the_mean_at_a_tie():
    coins = F(lambda x: jnp.sum(jnp.where(x >= 0, x, 0) + jnp.log1p(exp(-abs(x)))), [0, 0])
    close(ig.to_mean(coins, N([0, 0])).value, [0.5, 0.5])
    close(ig.to_mean(F(lambda t: log(special.i0(t)), 1), N([0])).value, [0], 0, 1e-15)


@pytest.mark.parametrize(
    "psi",
    [
        lambda t: abs(t) + t * t,
        lambda t: jnp.where(t == 0, 0, log(jnp.expm1(u := jnp.where(t == 0, 1, t)) / u)),
    ],
    ids=["a true kink", "a special case with the wrong slope"],
)
def test_sides_that_disagree_are_refused(psi):
    with pytest.raises(ig.DomainError, match="kink"):
        ig.to_mean(F(psi, 1), N([0]))


class Beta(ig.Family):
    start = property(lambda self: jnp.zeros(2))

    def potential(self, x):
        return special.betaln(x[0] + 1, x[1] + 1)


@pytest.mark.parametrize(
    "make",
    [Beta, lambda: F(lambda t: lax.map(lambda u: special.betaln(*u + 1), t[None]).sum(), [0, 0])],
    ids=["subclass", "lax.map"],
)
def test_betaln_at_a_tie_and_for_large_arguments(make):
    ab = np.array([[1.0, 1], [8, 9]])
    wanted = [np.diag([float(mp.psi(1, a)) for a in x]) - float(mp.psi(1, x.sum())) for x in ab]
    close(ig.metric(make(), N(ab - 1)), wanted)


def test_another_branch_of_the_formula_is_refused():
    family = F(lambda t: -jnp.linalg.slogdet(precision(t))[1] / 2, [-0.5, 0, -0.5])
    with pytest.raises(ig.DomainError, match="another branch"):
        ig.to_mean(family, N([0.7, 0.1, 0.4]))
    inverse = np.linalg.inv([[2, 0.5], [0.5, 1]])
    wanted = -inverse[np.triu_indices(2)] * [0.5, 1, 0.5]
    close(ig.to_natural(family, ig.Mean([2, 0.5, 1])).value, wanted, 1e-9)

    secant = ig.families.product(F(lambda t: -log(jnp.cos(t)), 0), ig.families.get("poisson"))
    means = jax.jit(ig.to_mean)(secant, N([[1.5, 0], [6.5, 0], [-12.6, 0]])).value[:, 0]
    assert right_or_refused(means, [np.tan(1.5), np.nan, np.nan]).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("formula", "x", "wanted"),
    [
        (lambda x: (1 + x) - (1 + 2 * x), 1e-20, -1e-20),
        (lambda x: jnp.cumsum(jnp.array([1, x]))[1] - 1, 1e-20, 1e-20),
        (lambda x: x * x * lax.optimization_barrier(x) ** -3, 1e120, 1e-120),
        (lambda x: (x.astype("float32") + 1).astype(float), 1e-3, 1.001),
        (lambda x: jnp.real(exp(1j * x)) - 1, 1e-9, -5e-19),
    ],
    ids=["absorbed", "in a sum", "underflow", "float32", "complex"],
)
def test_the_scatter_of_reruns_bounds_the_error(formula, x, wanted):
    value, error = jax.jit(lambda x: (y := formula(x), scatter(y, reruns(formula, x))))(x)
    assert 0 < abs(value - wanted) <= error


def test_orders_that_autodiff_counts_get_no_noise():
    family = ig.from_log_partition(lambda t: t**4.0 + t**2.0, [1])
    close(ig.cumulant(family, ig.Natural([-2]), 3).ravel(), [-48])
    family = ig.from_log_partition(lambda t: -jax.scipy.special.digamma(t), [1], ig.Box(0))
    close(ig.covariance(family, ig.Natural([1])), [[2 * 1.2020569031595942]])  # 2 zeta(3)
