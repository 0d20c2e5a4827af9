"""Draws of N(theta, 1) reveal psi = theta^2 / 2."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special

import igeom as ig
from tests.support import close

THETAS = np.array([0, 1.5, 3])


def runs(seed, thetas=THETAS, length=4000, memory=0.0):
    noise = np.random.default_rng(seed).normal(size=(len(thetas), length + 200))
    chains = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)[:, 200:]
    return list(chains + np.array(thetas)[:, None])


def test_normalizers_solve_mbars_equations():
    """The reference is Shirts and Chodera's fixed point, iterated in NumPy."""
    draws = [run[:length] for run, length in zip(runs(0), (4000, 1500, 2500), strict=True)]
    exponents, psi = np.outer(THETAS, np.concatenate(draws)), np.zeros(3)
    log_counts = np.log([len(run) for run in draws])
    for _ in range(200):
        mixed = special.logsumexp(exponents + (log_counts - psi)[:, None], axis=0)
        psi = special.logsumexp(exponents - mixed, axis=1)
    family = ig.from_samples(draws, THETAS)
    close(ig.log_partition(family, ig.Natural(THETAS[:, None])), psi - psi[0], 0, 1e-10)


def test_a_point_that_the_draws_do_not_cover_is_refused():
    family = ig.from_samples(runs(0, [0], 5000), [[0]])
    close(ig.log_partition(family, ig.Natural([1])), 0.5, 0, 0.06)
    with pytest.raises(ig.DomainError, match=r"Sample next at Natural\(\[1\.\d"):
        ig.log_partition(family, ig.Natural([6]))


@pytest.mark.parametrize(
    ("drawn_at", "said", "words"),
    [
        ([0, 1, 9], [0, 1, 9], r"do not overlap.*Sample next at Natural\(\[5\]\)"),
        ([0, 1, 2], [0, -1, -2], "Lagrange"),
        ([0, 1, 2], [0, 1], "points must have the shape"),
    ],
)
def test_runs_that_make_no_family(drawn_at, said, words):
    with pytest.raises(ig.IgeomError, match=words):
        ig.from_samples(runs(0, drawn_at), said)


def moments(family):
    points = ig.Natural([[1.0], [3.0]])
    return np.c_[ig.log_partition(family, points), ig.to_mean(family, points).value]


@pytest.mark.slow
@pytest.mark.parametrize("memory", [0, 0.9])
def test_errors_cover_the_truth(memory):
    families = (ig.from_samples(runs(seed, memory=memory), THETAS) for seed in range(80))
    z = [(moments(f) - [[0.5, 1], [4.5, 3]]) / ig.sampling_error(moments, f) for f in families]
    close(np.sqrt(np.mean(np.square(z), axis=0)), 1, 0.25)
    assert 0.9 < np.mean(np.abs(z) < 1.96) < 0.99


@pytest.mark.slow
def test_errors_allow_for_the_tail_that_no_draw_reached():
    """Half of such runs cover this point: those whose outermost draws happen to fall short."""

    def variance(family):
        return ig.covariance(family, ig.Natural([1.6]))[0, 0]

    z = []
    for seed in range(80):
        family = ig.from_samples(runs(seed, [0], 5000), [[0]])
        with suppress(ig.DomainError):
            z.append((variance(family) - 1) / ig.sampling_error(variance, family))
    assert len(z) > 20
    assert 0.8 < np.sqrt(np.mean(np.square(z))) < 1.8  # 2.6 by reweighting alone


@pytest.mark.slow
def test_geometry_and_its_limits():
    family = ig.from_samples(runs(1), THETAS)

    def length(family):
        return ig.distance(family, ig.Natural([0]), ig.Natural([3]))

    assert abs(length(family) - 3) < 4 * ig.sampling_error(length, family) < 0.1
    with pytest.raises(ig.DomainError, match="do not cover"):
        ig.exp(family, ig.Natural([0]), [7.0])
    with pytest.raises(ig.UsageError, match="does not move"):
        ig.sampling_error(lambda _: 1.0, family)


def test_columns_are_matched_by_name():
    random = np.random.default_rng(0)
    first, second = (
        pd.DataFrame(random.normal(0, [1, 2], (3000, 2)), None, ["E", "M"]) for _ in "ab"
    )
    family = ig.from_samples([first, second[["M", "E"]]], np.zeros((2, 2)))
    close(np.diag(ig.covariance(family, ig.Natural([0, 0]))), [1, 4], 0.08)
    with pytest.raises(ig.UsageError, match="different columns"):
        ig.from_samples([first, second.rename(columns={"M": "N"})], np.zeros((2, 2)))


def test_points_follow_the_names_of_columns_and_the_keys_of_runs():
    random = np.random.default_rng(0)
    points = pd.DataFrame([[0.5, 1], [0, 0]], ["warm", "cold"], ["M", "E"])
    frame = pd.concat(
        pd.DataFrame(random.normal([row.E, row.M], 1, (3000, 2)), None, ["E", "M"]).assign(run=key)
        for key, row in points.iterrows()
    )
    groups, rows = frame.groupby("run")[["E", "M"]], [points.loc["cold"], points.loc["warm"]]
    for statistics, where in (groups, points), ((run for _, run in groups), rows):
        family = ig.from_samples(statistics, where)
        close(ig.log_partition(family, ig.Natural([[0, 0], [1, 0.5]])), [0, 0.625], 0, 0.05)


def under_fast_noise(seed):
    slow = runs(seed, [0, 0, 0], 22_000, 0.995)
    each = zip(runs(seed + 1000, length=20_000), slow, THETAS, strict=True)
    return [theta + 0.99 * (fast - theta) + 0.141 * drift[2000:] for fast, drift, theta in each]


def interleaved(seed):
    walkers = np.reshape(runs(seed, np.repeat(THETAS, 32), 500, 0.95), (3, 32, -1))
    return [run.T.ravel() for run in walkers]


@pytest.mark.slow
@pytest.mark.parametrize("draw", [under_fast_noise, interleaved])
def test_errors_allow_for_a_memory_that_neighbouring_draws_do_not_show(draw):
    families = (ig.from_samples(draw(seed), THETAS) for seed in range(40))
    z = [(moments(f) - [[0.5, 1], [4.5, 3]]) / ig.sampling_error(moments, f) for f in families]
    close(np.sqrt(np.mean(np.square(z))), 1, 0.3)


@pytest.mark.slow
def test_errors_allow_for_bias():
    """The squared length of a mean that is truly 0 is all bias."""
    draws = np.random.default_rng(0).normal(size=(20_000, 100))
    family = ig.from_samples([draws], np.zeros((1, 100)))

    def square(family):
        return np.sum(np.asarray(ig.to_mean(family, ig.Natural(np.zeros(100))).value) ** 2)

    close(ig.sampling_error(square, family), 100 / 20_000, 0.3)
