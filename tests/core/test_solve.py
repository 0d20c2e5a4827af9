import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special

import igeom as ig
from benchmarks import members
from igeom.numerics.batching import largest_array
from tests.support import (
    BERNOULLI,
    BETA,
    CATEGORICAL,
    GAMMA,
    NORMAL,
    POISSON,
    close,
    gamma_mean,
    gamma_natural,
    log_uniform,
)

LBFGS = optax.lbfgs()


def test_gamma_over_nine_orders_of_magnitude():
    shape, rate = log_uniform(1e-3, 1e6, 2, 10_000)
    theta = ig.to_natural(GAMMA, gamma_mean(shape, rate)).value
    close(theta * np.array([1, -1]) + np.array([1, 0]), np.c_[shape, rate], 1e-7)


@pytest.mark.slow
def test_beta_with_no_domain_does_not_cross_a_pole():
    ab = np.r_[log_uniform(1e-2, 1e4, 10_000, 2), [[0.05, 500]]]
    means = special.digamma(ab) - special.digamma(ab.sum(axis=1, keepdims=True))
    close(ig.to_natural(BETA, ig.Mean(means)).value + 1, ab, 1e-7)
    with pytest.raises(ig.DomainError, match="outside"):
        ig.to_mean(BETA, ig.Natural([-1.5, 3]))


def test_far_tails():
    rates = np.geomspace(1e-140, 1e140, 57)[:, None]
    close(ig.to_natural(POISSON, ig.Mean(rates)).value, np.log(rates), 1e-14, 1e-14)
    logits = np.linspace(-300, 18, 57)[:, None]
    close(ig.to_natural(BERNOULLI, ig.Mean(special.expit(logits))).value, logits, 1e-8)


@pytest.mark.parametrize("solver", [None, LBFGS], ids=["newton", "lbfgs"])
@pytest.mark.parametrize(
    ("family", "good", "bad"),
    [
        (BERNOULLI, [0.3], [[0], [1], [1.5], [-1e-30], [np.nan], [np.inf]]),
        (CATEGORICAL, [0.3, 0.2], [[0, 0.5], [0.5, 0.5], [0.3, 0.7], [1, 0], [0.6, 0.6], [0, 0]]),
        (NORMAL, [1, 2], [[0, 0], [1, 1], [2, 3], [1e8, 1e16 + 2], [0, -1], [3, 9]]),
    ],
    ids=["bernoulli", "categorical", "normal"],
)
def test_edges_and_outside_fail_alone(family, good, bad, solver):
    solution = ig.solve(family, ig.Mean([good, *bad]), solver)
    assert solution.ok.tolist() == [True] + [False] * len(bad)
    assert np.isnan(solution.point.value[1:]).all()
    close(ig.to_mean(family, solution.point[0]).value, good)
    if solver is None:
        assert {ig.Status(int(s)).error for s in solution.status[1:]} == {ig.DomainError}
        assert "row 1" in solution.message


def test_an_edge_hidden_by_cancellation():
    shifted = ig.from_log_partition(lambda t: jnp.log(jnp.cosh(t)) + t, 0)
    assert not ig.solve(shifted, ig.Mean([[0], [2], [1e-30]])).ok.any()


@pytest.mark.parametrize(
    ("solver", "low", "high"),
    [(LBFGS, 1e-2, 1e3), (optax.adam(0.05), 0.5, 4)],
    ids=["lbfgs", "adam"],
)
@pytest.mark.slow
def test_optax_solvers(solver, low, high):
    shape, rate = log_uniform(low, high, 2, 50)
    solution = ig.solve(GAMMA, gamma_mean(shape, rate), solver)
    close(solution.point.value, gamma_natural(shape, rate).value, 1e-8)


def test_an_unfinished_solve_is_a_convergence_error():
    with pytest.raises(ig.ConvergenceError, match="did not converge: it stalled"):
        ig.to_natural(POISSON, ig.Mean([5]), solver=optax.sgd(1e-9))
    solution = ig.solve(POISSON, ig.Mean([1e9]), max_steps=1)
    assert (solution.status, solution.steps) == (ig.Status.NOT_CONVERGED, 1)


def test_optax_forms_no_hessian_even_in_derivatives():
    dim = 3000
    family = ig.from_log_partition(lambda t: jnp.exp(t).sum(), np.zeros(dim))
    means = log_uniform(0.5, 2, dim)
    slope = jax.jit(jax.grad(lambda m: ig.solve(family, ig.Mean(m), LBFGS).point.value.sum()))
    close(slope(means), 1 / means, 1e-8)
    assert largest_array(slope, means) <= 20 * dim


@pytest.mark.slow
def test_third_derivatives_pass_through_the_solve():
    def entropy(mean):
        return ig.entropy(NORMAL, ig.Mean(mean))

    def by_hand(mean):
        return jnp.log(mean[1] - mean[0] ** 2) / 2

    mean = jnp.array([1.5, 4.0])
    close(jax.jit(jax.hessian(entropy))(mean), -ig.metric(NORMAL, ig.Mean(mean)))
    third = jax.jit(jax.jacrev(jax.hessian(entropy)))(mean)
    close(third, jax.jit(jax.jacfwd(jax.hessian(by_hand)))(mean), 1e-11)


def test_derivatives_reach_what_the_function_closes_over():
    def logit(n):
        binomial = ig.from_log_partition(lambda t: n * jax.nn.softplus(t), 0)
        return ig.to_natural(binomial, ig.Mean([2])).value[0]

    close(jax.grad(logit)(10.0), -1 / 8)


def statuses(family, means):
    return [ig.Status(int(status)).name for status in ig.solve(family, ig.Mean(means)).status]


def test_an_edge_an_impossible_mean_and_a_stall_are_told_apart():
    means = [[0.3], [0], [1], [1.5], [-1e-30], [1 - 1e-12], [0.5]]
    wanted = ["OK", "ON_EDGE", "ON_EDGE", "UNREACHABLE", "UNREACHABLE", "ILL_CONDITIONED", "OK"]
    assert statuses(BERNOULLI, means) == wanted
    means = [[1, 2], [0, 0], [1, 1], [2, 3], [1e3, 1e6 - 1], [0, -1], [1e5, 1e10 + 1]]
    assert statuses(NORMAL, means) == ["OK", *["ON_EDGE"] * 2, *["UNREACHABLE"] * 3, wanted[5]]
    assert statuses(POISSON, [[1e200]])[0] in ("OK", "STALLED")  # it has a member
    assert ig.Status.STALLED.error is ig.ConvergenceError
    assert ig.Status.ON_EDGE.error is ig.Status.UNREACHABLE.error is ig.DomainError
    assert [status for status in ig.Status if "max_steps" in status.message] == [4]


def test_a_family_that_knows_its_reach_tells_its_edge_too():
    means = [[np.log(0.3), 0.3], [1, 2]]
    assert statuses(ig.families.get("gamma"), means) == ["ON_EDGE", "UNREACHABLE"]


@pytest.mark.parametrize(
    ("name", "route"),
    [
        ("truncated normal", "box"),
        ("quartic", "box"),
        pytest.param("Conway-Maxwell-Poisson", "predicate", marks=pytest.mark.slow),
        pytest.param("generalised inverse Gaussian", "nan", marks=pytest.mark.slow),
    ],
)
def test_members_of_families_that_are_not_steep(name, route):
    assert members.outcomes(members.CASES[name], route, 40)[0] == {"OK": 40}


@pytest.mark.slow
def test_a_slanting_wall_is_found_and_a_minimum_on_it_is_evidence():
    case, mix = members.CASES["truncated normal"], np.array([[1, 0.5], [-0.3, 1]])

    def psi(t):  # with log_ndtr the gradient by the wall is all rounding, and no evidence
        sd = (-2 * (mix @ t)[1]) ** -0.5
        return jnp.log(sd) + ig.special.log_erfcx(-(mix @ t)[0] * sd / 2**0.5)

    family = ig.from_log_partition(psi, np.linalg.solve(mix, case.start))
    theta, means, _ = members.members(case, 40)
    # No truncated normal has a standard deviation above its mean.
    solution = ig.solve(
        family, ig.Mean(np.r_[means, np.c_[np.ones(14), np.linspace(2.1, 6, 14)]] @ mix)
    )
    close(solution.point.value[:40] @ mix.T, theta, 1e-6)
    # A solve that ends very near the wall finds this formula's gradient lost in its rounding.
    statuses = solution.status[40:].tolist()
    assert set(statuses) <= {ig.Status.UNREACHABLE, ig.Status.LOST_DIGITS}
    assert statuses.count(ig.Status.UNREACHABLE) >= 5


def test_the_solve_stays_in_the_branch_of_its_start():
    def precision(t):
        return -jnp.array([[2 * t[0], t[1]], [t[1], 2 * t[2]]])

    def psi(t):
        return -jnp.linalg.slogdet(precision(t))[1] / 2

    roots = np.random.default_rng(0).normal(size=(200, 2, 3)) * log_uniform(0.03, 30, 200, 2, 1)
    covariances = np.r_[[[[2, 0.5], [0.5, 1]]], roots @ roots.swapaxes(1, 2)]
    means = ig.Mean(covariances.reshape(-1, 4)[:, [0, 1, 3]])
    found = ig.to_natural(ig.from_log_partition(psi, [-0.5, 0, -0.5]), means).value
    close(found, -np.linalg.inv(covariances).reshape(-1, 4)[:, [0, 1, 3]] / [2, 1, 2], 1e-8)
