import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special

import igeom as ig
from igeom.dynamics import simulate, step
from tests import support
from tests.support import close

get, KEY = ig.families.get, jax.random.key(0)


def assert_mean(samples, wanted, bias=0.0):
    """The first axis is over independent paths; any other is averaged first."""
    samples = np.asarray(samples).reshape(len(samples), -1).mean(axis=1)
    assert abs(samples.mean() - wanted) < 4 * samples.std() / len(samples) ** 0.5 + bias


def test_the_exponential_law_and_weak_order_one():
    def ends(dt):
        return simulate(KEY, get("exponential"), ig.Mean([1]), [1], dt, 40_000).points.value[
            :, 0, 0
        ]

    logs = np.log(ends(0.01))
    assert_mean(logs, 1, 0.01)
    assert_mean((logs - 1) ** 2, 1, 0.03)
    errors = [np.log(ends(dt)).mean() - 1 for dt in (0.25, 0.125)]
    assert 1.5 < errors[0] / errors[1] < 2.5
    assert_mean(np.exp(logs), np.exp(1.5), 0.05)


@pytest.mark.parametrize("family", [get("normal"), support.NORMAL_BY_H], ids=["psi", "H"])
def test_the_normal_laws(family):
    m, square = simulate(KEY, family, ig.Mean([1, 2]), [0.3, 1], paths=6000).points.value[:, 1].T
    log_s = np.log(square - m * m) / 2
    assert_mean(log_s, 0.25, bias=0.01)
    assert_mean((log_s - 0.25) ** 2, 0.5)
    assert_mean(square - m * m, np.exp(1.5))
    assert_mean(m, 1)
    assert_mean((m - 1) ** 2, 2 / 3 * np.expm1(1.5))


def test_the_three_state_law():
    found = simulate(
        KEY, get("categorical", k=3), ig.Mean([1 / 3] * 2), np.arange(41.0), paths=1000
    )
    p = np.asarray(found.points.value[:, 8:])
    p = np.concatenate([p, 1 - p.sum(-1, keepdims=True)], axis=-1)
    assert p.min() > 0
    assert 0 < found.rejected.mean() < 0.01 * 4000
    assert_mean(p**2, 0.174184387442)
    assert_mean(p[..., 0] * p[..., 1], 0.079574472946)
    assert_mean(p.prod(-1), 0.014161345272)
    assert_mean(special.entr(p).sum(-1), 0.787602802338)


@pytest.mark.parametrize(
    ("family", "moments"),
    [
        (support.BERNOULLI, [0.5, 0.336674183407916]),
        (support.POISSON, [1.00669882824, 1.48522179126]),
    ],
    ids=["bernoulli", "poisson"],
)
@pytest.mark.slow
def test_stationary_laws_from_psi_alone(family, moments):
    means = simulate(KEY, family, ig.Mean([0.5]), np.arange(21.0), 0.02, 500).points.value[:, 8:]
    assert_mean(means, moments[0])
    assert_mean(means**2, moments[1])


@pytest.mark.slow
def test_the_time_at_which_a_coin_becomes_certain():
    found = simulate(KEY, get("bernoulli"), ig.Mean([0.5]), [80], 0.02, 2000, edges="absorb")
    assert found.stopped.all()
    assert_mean(found.stop_time, 4.6006324057)


@pytest.mark.slow
def test_mete_escapes_in_energy_and_may_hit_the_lambert_edge():
    family, start = get("mete-lambert"), ig.Mean([5, 100])
    found = simulate(KEY, family, start, [3], 0.03, 400, edges="absorb")
    # The edge is hit with probability 0.567709 in all; by time 3 a share of the rest is still due.
    depth = -special.lambertw(-1 / np.asarray(found.points.value[:, 0, 0]), -1).real

    def scale(depth):
        return integrate.quad(lambda L: np.exp(-2 / L) * (L - 1) ** 0.5 / L**3, depth, np.inf)[0]

    due = [1 if hit else scale(L) / scale(1) for hit, L in zip(found.stopped, depth, strict=True)]
    assert 0.15 < found.stopped.mean() < 0.6
    assert_mean(due, 0.567709)
    free = simulate(KEY, get("mete-logseries"), start, [1], 0.02, 2000).points.value[:, 0]
    assert_mean(np.log((free[:, 1] - free[:, 0]) / 95), 1, 0.02)


@pytest.mark.slow
def test_paths_differentiate_in_the_start_and_the_potential():
    def end(start, pull):
        def potential(p, t):
            return -pull * (p.value[0] - 0.2 * t) ** 2

        paths = simulate(
            KEY, support.BERNOULLI, ig.Mean([start]), [0.1, 0.5], 0.05, 50, potential=potential
        )
        return paths.points.value[:, -1].mean()

    value_and_gradient = jax.jit(jax.value_and_grad(end, (0, 1)))
    _, gradient = value_and_gradient(0.6, 2.0)
    for slope, h in zip(gradient, 1e-6 * np.eye(2), strict=True):
        up, down = (value_and_gradient(*(np.array([0.6, 2]) + sign * h))[0] for sign in (1, -1))
        close(slope, (up - down) / 2e-6, 1e-5)


def test_many_starts_reproducibility_and_the_bare_step():
    family, starts = get("poisson"), ig.Mean([[1], [50]])
    first, second = (simulate(KEY, family, starts, [0, 0.1], paths=3).points.value for _ in "12")
    assert first.shape == (2, 3, 2, 1)
    assert np.array_equal(first, second)
    close(first[:, :, 0, 0], [[1] * 3, [50] * 3])
    moved = step(KEY, family, ig.Mean([4]), 0.1, noise=0).point
    close(moved.value, [(2 - 0.1 * np.log(4)) ** 2])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"times": [2, 1]}, "increasing order"),
        ({"dt": 0}, "positive"),
        ({"dt": 1e-12}, "steps"),
        ({"edges": "wrap"}, "'reflect' or 'absorb'"),
        ({"potential": lambda p, t: jnp.sqrt(p.value - 2)}, "gradient is not finite"),
        ({"times": [900], "dt": 0.1}, "stuck"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ig.IgeomError, match=words):
        simulate(KEY, get("exponential"), ig.Mean([1]), **{"times": [1]} | options)
