from decimal import Decimal

import jax
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import igeom as ig
from igeom.mete.closed_forms import log_series_beta
from igeom.numerics.convex import derivatives
from tests.support import close, log_uniform


def columns(rows, *names):
    return [np.array([row[name] for row in rows], float) for name in names]


def test_every_reference_state_in_one_batch(reference):
    states = reference("mete.json")["states"]
    fit = ig.mete.fit(*columns(states, "S", "N", "E"))
    for name, key in {
        "lambda1": "lambda1",
        "lambda2": "lambda2",
        "log_z": "logZ",
        "entropy": "H",
    }.items():
        close(getattr(fit, name), *columns(states, key), 1e-9)
    beta, covariance = columns(states, "beta", "cov")
    close(fit.covariance, covariance, 1e-8)
    sd = np.sqrt(covariance[:, 0, 0])
    close(fit.beta * sd, beta * sd, 1e-9, 1e-14)
    close(ig.metric(fit.family, fit.mean), fit.metric, 1e-8)


@pytest.mark.slow
def test_multipliers_of_either_sign_or_zero(reference):
    rows = reference("mete.json")["fixed_support"]
    N, E, lambda1, lambda2, log_z, mean, cov = columns(
        rows, *"N E lambda1 lambda2 logZ mean cov".split()
    )
    family, point = ig.families.get("mete", N=N, E=E), ig.Lagrange(np.c_[lambda1, lambda2])
    close(ig.log_partition(family, point), log_z)
    close(ig.covariance(family, point), cov)
    close(ig.to_lagrange(family, ig.Mean(mean)).value, point.value, 1e-10, 1e-15)


@pytest.mark.slow
def test_hartes_table(reference):
    rows = reference("mete.json")["harte"]
    fit = ig.mete.fit(*columns(rows, "S", "N", "E"), model="mete-truncated")
    differing = []
    for i, row in enumerate(rows):
        for key, found in {"beta": fit.beta, "la1": fit.lambda1, "la2": fit.lambda2}.items():
            last_digit = 10.0 ** Decimal(row[key]).as_tuple().exponent
            error = abs(float(row[key]) - found[i]) / last_digit
            assert error < 1.5
            differing += [i] * int(error > 0.5)
    # Two states, each printed twice: lambda2 = 6.11e-5 as 0.000062, lambda1 = -0.00616 as -0.0061.
    assert differing == [17, 21, 25, 29]


@given(st.integers(2, 3000), st.floats(0.001, 0.999), st.floats(-6, 8))
def test_the_fit_meets_the_constraints_summed_directly(N, power, log_excess):
    S, E = N**power, N * (1 + 10**log_excess)
    fit, n = ig.mete.fit(S, N, E), np.arange(1.0, N + 1)
    beta, lambda2 = float(fit.beta), float(fit.lambda2)
    z = lambda2 * n * (E - 1)
    weight = np.exp(-beta * (n - (N if beta < 0 else 1))) * -np.expm1(-z) / n
    with mp.workdps(40):
        mean_u = np.array([float(1 - mp.mpf(x) / mp.expm1(x)) for x in z[:50]] + [1.0] * (N - 50))
    mean_u[50:] -= z[50:] * np.exp(-z[50:]) / -np.expm1(-z[50:])
    close(np.average(n, weights=weight), N / S, 1e-11)
    close(np.average(mean_u, weights=weight) / lambda2, (E - N) / S, 1e-10)


@pytest.mark.slow
def test_no_valid_state_fails():
    N = np.round(log_uniform(2, 1e15, 3000))
    share = log_uniform(1e-9, 1, 3000, seed=1)
    S = np.r_[N[:1500] ** share[:1500], N[1500:] ** (1 - share[1500:] / 2)]
    fit = ig.mete.fit(S, N, N * (1 + log_uniform(1e-9, 1e12, 3000, seed=2)))
    assert (fit.lambda2 > 0).all()


def test_states_that_other_tools_get_wrong():
    close(ig.mete.fit(16, 65536, 262144).beta, 1.2246e-5, 1e-4)
    no_sizes = ig.mete.fit(4, 1024)
    close(no_sizes.beta, -0.001608084590, 1e-9)
    assert no_sizes.model == "mete-truncated"
    assert no_sizes.lambda1 is no_sizes.lambda2 is no_sizes.entropy is no_sizes.metric is None


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ((1, 100, 1000), "S <= 1"),
        ((50, 50, 1000), "singletons"),
        ((60, 50), "more species than individuals"),
        ((10, 100, 100), "E = N"),
        ((10, 100, 50), "E < N"),
        ((10, 100, np.inf), "finite"),
        ((np.nan, 100), "finite"),
        ((10, 100.5), "whole number"),
        ((10, 1e17), "between 2 and"),
        (([10, 200], 100), "row 1"),
    ],
)
def test_refusals_give_the_reason(state, words):
    with pytest.raises(ig.DomainError, match=words):
        ig.mete.fit(*state)


@pytest.mark.slow
def test_derivatives_and_failure_under_tracing():
    def beta(S):
        return ig.mete.fit(S, 547).beta

    good, bad = jax.vmap(jax.grad(beta))(np.array([76.0, 600.0]))
    close(good, (beta(76.0001) - beta(75.9999)) / 0.0002, 1e-8)
    assert np.isnan(bad)


@pytest.mark.parametrize("model", ["lambert", "logseries"])
@pytest.mark.slow
def test_approximate_models_match_the_reference(reference, model):
    states = [state for state in reference("mete.json")["states"] if state[model]]
    state, wanted = columns(states, "S", "N", "E"), [state[model] for state in states]
    for fit in [ig.mete.fit(*state, model)] + (
        [ig.mete.closed_form(*state)] if model == "lambert" else []
    ):
        found = (
            fit.beta,
            fit.lambda2,
            fit.entropy,
            *fit.covariance.reshape(-1, 4).T[np.array([0, 1, 3])],
        )
        close(np.array(found), columns(wanted, "beta", "lambda2", "H", "C11", "C12", "C22"), 1e-10)


@pytest.mark.slow
def test_autodiff_reproduces_the_closed_forms_by_both_routes():
    abundance = np.geomspace(3, 1e9, 60)
    S, N, E = 50, 50 * abundance, 50 * abundance * (1 + log_uniform(0.1, 1e4, 60))
    closed = ig.mete.closed_form(S, N, E)
    by_entropy = ig.from_entropy(ig.mete.lambert_entropy, [10, 100])
    for family in ig.families.get("mete-lambert"), by_entropy:
        close(
            ig.to_lagrange(family, closed.mean).value, np.c_[closed.lambda1, closed.lambda2], 1e-9
        )
        close(ig.log_partition(family, closed.mean), closed.log_z, 1e-9)
        close(ig.entropy(family, closed.mean), closed.entropy, 1e-9)
        close(ig.covariance(family, closed.mean), closed.covariance, 1e-9)
        close(ig.metric(family, closed.mean), closed.metric, 1e-9)


def test_the_closed_forms_need_more_than_e_individuals_a_species():
    with pytest.raises(ig.DomainError, match="N/S > e"):
        ig.mete.closed_form(100, 271, 1000)
    assert not ig.solve(ig.families.get("mete-lambert"), ig.Mean([2.7, 100])).ok


@pytest.mark.slow
def test_the_log_series_matches_its_lambert_inverse():
    S, N = 1000, 1000 * (1 + np.geomspace(1e-12, 1e12, 100))
    close(ig.mete.fit(S, N, model="mete-logseries").beta, log_series_beta((N - S) / S), 1e-12)


def test_everyday_parameters():
    family = ig.families.get("mete-logseries")
    point = family.point(beta=0.25, lambda2=2)
    close(point.value, [1.75, -2])
    assert family.parameters(point) == {"beta": 0.25, "lambda2": 2}
    with pytest.raises(ig.DomainError, match="whole number"):
        ig.families.get("mete", N=10.5, E=100)


@pytest.mark.slow
def test_ordinary_communities_are_solved_from_their_guess_in_one_step():
    S, N = np.round(np.geomspace(3, 500, 40)), np.geomspace(1e4, 1e9, 40)[::-1].round()
    family = ig.families.get("mete", N=N, E=30 * N)
    solution = ig.solve(family, ig.Mean(np.c_[N / S, 30 * N / S]))
    assert solution.ok.all() and solution.steps.max() == 1


@pytest.mark.parametrize("lambda2", [-3, -0.02, -1e-9, 1e-4, 0.05, 0.2, 40])
def test_the_moments_are_the_derivatives_of_the_normalizer(lambda2):
    family, x = (
        ig.families.get("mete", N=300, E=11),
        -np.array([0.03 - 9 * min(lambda2, 0), lambda2]),
    )
    for found, wanted in zip(*both_ways(family, x), strict=True):
        close(found, wanted, 1e-9)


@jax.jit
def both_ways(family, x):
    return family.derivatives(x), derivatives(family.potential, x)
