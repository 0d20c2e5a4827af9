"""What is compiled, what is kept, and what travels to another process."""

import copy
import pickle
import subprocess
import sys
import time

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.scipy.special import logsumexp
from scipy import stats

import igeom as ig
from igeom.core import compiling
from igeom.core.optimizers import Optimizer
from igeom.core.progress import progress
from tests.support import GAMMA, POISSON, close, gamma_mean


@pytest.fixture
def compilations():
    """A list that grows by one with each run of the compiler."""
    found = []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            found.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield found
    jax.monitoring.unregister_event_duration_listener(listen)


@given(st.sampled_from([1, 4, 5, 32, 33, 96, 97, 384, 385, 500, 1501, 40_001]), st.integers(1, 3))
def test_every_row_of_a_batch_gets_its_own_answer(rows, columns):
    p, q = np.linspace(-3, 3, rows)[:, None, None], np.linspace(4, 5, columns)[:, None]
    wanted = np.exp(p) * (p - q) - np.exp(p) + np.exp(q)  # between Poisson laws
    close(ig.kl(POISSON, ig.Natural(p), ig.Natural(q)), wanted[..., 0])


def test_a_failed_row_is_found_in_any_block():
    means = np.ones((50_000, 1))
    means[49_321] = -1
    assert np.flatnonzero(ig.solve(POISSON, ig.Mean(means)).status).tolist() == [49_321]


def test_new_lengths_of_batch_compile_nothing(compilations):
    family = ig.from_log_partition(lambda theta: 1.75 * jnp.exp(theta), 0)
    for rows in 1, 10, 200, 1000:
        ig.to_mean(family, ig.Natural(np.zeros((rows, 1))))
    assert compilations
    compilations.clear()
    for rows in 2, 3, 7, 90, 150, 777, 12_345:
        close(ig.to_mean(family, ig.Natural(np.zeros((rows, 1)))).value, np.full((rows, 1), 1.75))
    assert not compilations


def test_new_lengths_of_data_compile_nothing(compilations):
    gamma, random = ig.families.get("gamma"), np.random.default_rng(0)
    ig.fit(gamma, random.gamma(2, size=50))
    compilations.clear()
    for size in 3, 61, 256:
        found = ig.fit(gamma, data := random.gamma(2, size=size))
        close(found.parameters["shape"], stats.gamma.fit(data, floc=0)[0], 1e-7)
        assert float(found.size) == size
    assert not compilations


def test_many_outcomes_are_counted_in_blocks():
    outcomes = np.random.default_rng(0).integers(0, 40, 30_001)
    categorical = ig.families.get("categorical", k=40)
    for fit in ig.fit, jax.jit(ig.fit):
        close(fit(categorical, outcomes).parameters["probs"], np.bincount(outcomes) / len(outcomes))


def test_optimizers_that_were_made_alike_share_code(compilations):
    assert Optimizer(optax.adam(0.1)) == Optimizer(optax.adam(0.1))
    assert Optimizer(optax.adam(0.1)) != Optimizer(optax.adam(0.2))
    assert Optimizer(optax.lbfgs()) != Optimizer(optax.lbfgs(memory_size=3))
    assert Optimizer(optax.sgd(lambda step: 0.1)) != Optimizer(optax.sgd(lambda step: 0.1))
    ig.to_natural(POISSON, ig.Mean([2]), solver=optax.lbfgs())
    compilations.clear()
    close(ig.to_natural(POISSON, ig.Mean([3]), solver=optax.lbfgs()).value, np.log([3]))
    assert not compilations


def test_code_past_the_budget_is_let_go(monkeypatch):
    monkeypatch.setattr(compiling, "_kept", {})
    monkeypatch.setattr(compiling, "MAX_OPERATIONS", 2 * compiling._LEAST_OPERATIONS)

    def times(factor, x):
        return factor * x

    for factor in 2, 3, 2, 5:
        assert compiling.run_compiled(times, factor, 1.0) == factor
    assert sorted(key[1] for key in compiling._kept) == [2, 5]


def test_a_slow_job_shows_a_bar_and_a_quick_one_does_not(monkeypatch, capsys):
    monkeypatch.setattr("igeom.core.progress.watched", lambda: True)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress("Quick", 1, after=60):
        pass
    with progress("Slow", 1, after=0.01), progress("Inner", 1):
        time.sleep(0.3)
    shown = capsys.readouterr().err
    assert "Slow" in shown
    assert "Quick" not in shown
    assert "Inner" not in shown


def test_a_family_pickles_and_copies():
    for twin in pickle.loads(pickle.dumps(GAMMA)), copy.deepcopy(GAMMA):
        close(ig.to_natural(twin, gamma_mean(2.0, 3.0)).value, [1, -3])


def test_another_process_can_use_a_family_or_a_model_made_from_lambdas():
    faces, normal = np.arange(1.0, 7), ig.families.get("normal")
    made = [
        ig.from_log_partition(lambda t: logsumexp(t * faces), 0, lambda t: t < 9),
        ig.from_statistics(lambda x: x, ig.Integers(1, 6), start=[0]),
        ig.from_metric(lambda u: 35 / 12 + u**2, [0]),
        ig.curved(normal, lambda u: normal.point(mean=u[0], sd=(12 / 35) ** 0.5), [0]),
        ig.from_log_density(lambda u, x: u[0] * x, ig.Integers(1, 6), [0]),
    ]
    code = (
        "import pickle, sys, igeom as ig\n"
        "for each in pickle.load(sys.stdin.buffer):\n"
        "    point = ig.Natural if isinstance(each, ig.Family) else ig.Parameters\n"
        "    print(ig.metric(each, point([0])).item())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], input=cloudpickle.dumps(made))
    close(np.array(printed.split(), float), np.full(5, 35 / 12), 1e-9)  # the variance of a die


def test_a_function_that_has_changed_is_not_pickled():
    size = 2.5
    family = ig.from_log_partition(lambda theta: size * jnp.exp(theta), 0)
    size = 3.5
    with pytest.raises(ig.UsageError, match="has changed"):
        cloudpickle.dumps(family)


def test_this_release_of_jax_compiles_sums_rightly():
    """Those that pyproject.toml leaves out do not."""
    u = np.random.default_rng(0).uniform(0, 1, (12, 400))
    sums = jax.jit(lambda u: jnp.sum(jnp.expm1(u) - jnp.expm1(-u), axis=1))(u)
    np.testing.assert_allclose(sums, 2 * np.sinh(u).sum(axis=1), rtol=1e-13)
    rows = np.outer(np.arange(16_385.0), [1, 0, 0])
    squares = jax.jit(jax.vmap(lambda row: jnp.sum((np.eye(3) @ row) ** 2)))(rows)
    np.testing.assert_allclose(squares, rows[:, 0] ** 2, rtol=1e-13)
