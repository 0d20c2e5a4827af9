"""Masks, indexes, and arrays that change after they were handed over."""

import jax
import numpy as np
import pandas as pd
import pytest

import igeom as ig
from tests.support import close

NORMAL, POISSON = ig.families.get("normal"), ig.families.get("poisson")
MASKED = np.ma.masked_values([1.0, 2, 3, -999], -999)
HIDDEN = np.ma.array([1.0, 2, 3, 4], mask=[0, 0, 0, 1])  # what it hides would pass as a number
POINTS, KEY = ig.Mean([[1.0], [2], [3], [4]]), jax.random.key(0)


@pytest.mark.parametrize(
    ("data", "weights"),
    [
        (MASKED, None),
        (list(MASKED), None),
        (np.ma.masked_invalid([1, 2, 3, np.nan]), np.ones(4)),
        (MASKED.data, np.ma.array(np.ones(4), mask=MASKED.mask)),
    ],
)
def test_a_fit_leaves_masked_observations_out(data, weights):
    found = ig.fit(NORMAL, data, weights)
    close([found.parameters["mean"], found.parameters["sd"], found.size], [2, (2 / 3) ** 0.5, 3])


def test_a_fit_needs_an_observation_without_a_mask():
    with pytest.raises(ig.DomainError, match="masked"):
        ig.fit(NORMAL, np.ma.masked_all(4))


@pytest.mark.parametrize(
    "use",
    [
        ig.Natural,
        ig.Box,
        ig.from_table,
        lambda a: ig.Mean([a, a]),
        lambda a: ig.Mean(list(a)),
        lambda a: NORMAL.point(mean=a, sd=1),
        lambda a: ig.families.get("binomial", n=a),
        lambda a: ig.from_log_partition(lambda t: t @ t, a),
        lambda a: ig.log_prob(POISSON, POINTS, a),
        lambda a: ig.bregman_centroid(POISSON, POINTS, a),
        lambda a: ig.maxent(a, 2),
        lambda a: ig.maxent(a.data, 2, a),
        lambda a: ig.maxent(np.eye(4), a / 10),
        lambda a: ig.mete.fit(10 * a, 500),
        lambda a: ig.mete.compare_sads(a),
        lambda a: ig.mete.rates_goodness_of_fit(KEY, a.data, a),
    ],
)
def test_elsewhere_a_masked_entry_is_refused(use):
    with pytest.raises(ig.UsageError, match="masked entries"):
        use(HIDDEN)


def test_a_mask_that_hides_nothing_is_no_obstacle():
    close(ig.Natural(MASKED[:3]).value, [1, 2, 3])


def test_weights_follow_their_index():
    data, weights = pd.Series([1.0, 2, 3, 6], list("dbca")), pd.Series([5, 1, 1, 1], list("dbca"))
    for given in weights, weights[::-1], weights.sort_index():
        close(ig.fit(NORMAL, data, given).parameters["mean"], 2)
    counts = pd.Series([6.0, 1, 1, 1, 1, 1, 3, 2]).value_counts()
    close(ig.fit(NORMAL, counts.index, counts).parameters["mean"], 2)
    close(ig.fit(NORMAL, data.to_numpy(), weights.set_axis([0, 2, 5, 9])).parameters["mean"], 2)


@pytest.mark.parametrize(
    "use",
    [
        lambda w: ig.fit(NORMAL, pd.Series([1.0, 2, 3, 6], list("abcd")), w),
        lambda w: ig.fit(NORMAL, pd.Series([1.0, 2, 3, 6], [0, 1, 0, 1]), w),
        lambda w: ig.fit(NORMAL, [1.0, 2, 3, 6], w),
        lambda w: ig.bregman_centroid(POISSON, POINTS, w),
        lambda w: ig.frechet_mean(POISSON, POINTS, w),
        lambda w: ig.kmeans(KEY, POISSON, POINTS, 2, w),
    ],
)
def test_weights_that_cannot_be_aligned_are_refused(use):
    with pytest.raises(ig.UsageError, match="index of weights"):
        use(pd.Series([5, 1, 1, 1])[::-1])


@pytest.mark.parametrize(
    "keep",
    [ig.Natural, ig.Box, lambda a: ig.families.get("negative-binomial", r=a)],
)
def test_what_keeps_an_array_does_not_change_with_it(keep):
    memory = np.empty(10**6 + 8)
    array = memory[-memory.ctypes.data % 64 // 8 :][: 10**6]  # JAX can share memory so aligned
    array[:] = 2
    kept = keep(array)
    array[::-1] = 7
    assert not any(np.any(np.asarray(leaf) == 7) for leaf in jax.tree.leaves(kept))


def test_series_of_state_variables_are_matched_by_their_index():
    S, N = pd.Series({"a": 10, "b": 76}), pd.Series({"b": 547, "a": 30})
    close(ig.mete.closed_form(S, N).beta, ig.mete.closed_form([10, 76], [30, 547]).beta)
