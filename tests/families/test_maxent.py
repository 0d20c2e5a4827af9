import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import igeom as ig
from tests.support import close

DIE = np.arange(1.0, 7)


def gibbs(features, theta, prior=1.0):
    weights = prior * special.softmax(features @ theta)
    return weights / weights.sum()


def residual(p, features, targets):
    centred = np.asarray(features, np.longdouble) - targets
    return float(np.max(np.abs(np.asarray(p) @ centred) / np.sqrt(np.asarray(p) @ centred**2)))


def test_jaynes_die():
    found = ig.maxent(DIE, 4.5)
    close(found.probabilities, [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749], 0, 5e-6)
    close(found.probabilities, np.exp(-DIE * found.multipliers - found.log_z))
    close(found.entropy, special.entr(np.asarray(found.probabilities)).sum())
    close(jax.grad(lambda mean: ig.maxent(DIE, mean).entropy)(4.5), found.multipliers[0])


def test_no_constraint_gives_the_prior():
    close(ig.maxent(np.empty((4, 0)), []).probabilities, [0.25] * 4)
    close(ig.maxent(np.empty((4, 0)), [], [0, 1, 3, 0]).probabilities, [0, 0.25, 0.75, 0])


@given(st.integers(0, 10**6), st.floats(0, 3))
def test_any_column_scales_and_a_prior_with_zeros(seed, strength):
    random = np.random.default_rng(seed)
    plain, scales = random.normal(size=(300, 5)), 10 ** random.uniform(-6, 6, 5)
    prior = random.exponential(size=300) * (random.random(300) > 0.2)
    features = (plain + random.normal(size=5) * 100) * scales
    p = gibbs(plain, strength * random.normal(size=5) / 3, prior)
    found = ig.maxent(features, p @ features, prior)
    assert max(found.residual, residual(found.probabilities, features, p @ features)) < 1e-10
    close(found.probabilities, p, 1e-7)


def survey():
    random = np.random.default_rng(1)
    region, age = random.integers(3, size=200), random.uniform(18, 90, 200)
    frame = pd.get_dummies(pd.Series(region).map(dict(enumerate(["north", "south", "west"]))))
    return frame.assign(age=age, one=1, months=12 * age, income=random.lognormal(10, 1, 200))


@pytest.mark.slow
def test_redundant_and_constant_columns_just_work():
    frame = survey()
    features = frame.to_numpy(float)
    p = gibbs(features, [0.3, -0.2, 0, 0.02, 0, 0, -1e-5])
    targets = pd.Series(p @ features, frame.columns)
    found = ig.maxent(frame, targets[::-1])
    close(found.probabilities, p, 1e-10)
    close(found.multipliers["income"], 1e-5, 1e-9)
    close(np.exp(-features @ found.multipliers.to_numpy() - found.log_z), p, 1e-10)
    close(jax.jit(ig.maxent)(features, targets.to_numpy()).probabilities, p, 1e-10)

    family, theta = ig.from_table(frame), np.array([0.3, -0.2, 0.1, 0.02, 5, 1e-3, -1e-5])
    close(ig.log_partition(family, ig.Natural(theta)), special.logsumexp(features @ theta))
    wanted = np.cov(features.T, aweights=gibbs(features, theta), ddof=0)
    close(ig.covariance(family, ig.Natural(theta)), wanted, 1e-9, 1e-9)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"age": 95, "months": 1140}, "column 'age' has the target 95, which is not strictly"),
        ({"north": 0}, "set for column 'north'.*tied.*break it by 0.3:"),
        ({"north": 1, "south": 1}, "no row is at all of those"),
        ({"one": 2}, "column 'one' has the target 2, but is always 1"),
        ({"west": 0.31}, "column 'north', column 'south', column 'west' are tied"),
        (dict.fromkeys(["north", "south", "west"], 0.3333), "by 0.0001: .*by their sum.*errors="),
        ({"months": 500}, ": column 'age', column 'months' are tied"),
    ],
)
def test_a_bad_target_names_its_columns(change, words):
    targets = {"north": 0.3, "south": 0.4, "west": 0.3, "age": 50, "one": 1, "months": 600}
    with pytest.raises(ig.DomainError, match=words):
        ig.maxent(survey(), targets | change)


def die_and_coin():
    face, coin = np.repeat(DIE, 2), np.tile([0, 1], 6)
    return pd.DataFrame({"face": face, "coin": coin, "square": face**2})


@pytest.mark.slow
def test_a_joint_conflict_names_only_those_in_it():
    who = "targets of column 'face', column 'square' cannot"
    with pytest.raises(ig.DomainError, match=f"{who}.*lie outside"):
        ig.maxent(die_and_coin(), [3.5, 0.4, 12])
    with pytest.raises(ig.DomainError, match=f"{who}.*lie on the edge"):
        ig.to_natural(ig.from_table(die_and_coin()), ig.Mean([3.5, 0.4, 12.5]))


GROUPS = np.array([0, 0, 1, 1, 1, 2, 2])
DUMMIES = np.eye(3)[GROUPS]


def stratified(shares):
    return np.asarray(shares, float)[GROUPS] / np.bincount(GROUPS)[GROUPS]


@pytest.mark.parametrize(
    "shares",
    [
        [0, 0.6, 0.4],
        [1 - 0.9 - 0.1, 0.9, 0.1],
        [0, 0, 1],
        [0.2, 0.5, 0.3],
        np.float32([0.2, 0.5, 0.3]),
        np.float32([0, 0.6, 0.4]),
        list(np.float32([0.2, 0.5, 0.3])),
        pd.Series([0.2, 0.5, 0.3], dtype="float32"),
    ],
)
def test_shares_that_are_zero_or_rounded(shares):
    found, wanted = ig.maxent(DUMMIES, shares), stratified(np.maximum(shares, 0))
    close(found.probabilities, wanted, 2e-7)
    close(found.effective_sample_size, 1 / np.sum(wanted**2), 2e-7)
    close(found.entropy, special.entr(wanted).sum(), 2e-7)
    assert found.on_edge == (min(shares) <= 0)


@pytest.mark.slow
def test_an_edge_that_no_single_column_shows():
    for shares in [0.6, 0.4], np.float32([0.6, 0.4]):  # which leave none for the third group
        close(ig.maxent(DUMMIES[:, :2], shares).probabilities, stratified([0.6, 0.4, 0]), 2e-7)
    # With a mean of 3.5, the least variance is that of 3 and 4 alone.
    wanted = np.kron([0, 0, 0.5, 0.5, 0, 0], [0.6, 0.4])
    close(ig.maxent(die_and_coin(), [3.5, 0.4, 12.5]).probabilities, wanted, 1e-10)
    with pytest.raises(ig.DomainError, match="lie outside"):
        ig.maxent(DUMMIES[:, :2], [0.6, 0.4 + 1e-8])


@pytest.mark.slow
def test_an_edge_in_a_batch():
    shares = np.array([[0.2, 0.5, 0.3], [0, 0.6, 0.4]])
    found = ig.maxent(DUMMIES, shares)
    close(found.probabilities, [stratified(row) for row in shares])
    assert found.on_edge.tolist() == [False, True]
    with pytest.raises(ig.DomainError, match="in row 1"):
        ig.maxent(DUMMIES, shares * [[1], [2]])


def test_a_prior_follows_its_index():
    frame, prior = pd.DataFrame({"a": [1, 1, 0, 0]}), pd.Series([1, 3, 1, 1])[::-1]
    wanted = [0.125, 0.375, 0.25, 0.25]
    close(ig.maxent(frame, 0.5, prior).probabilities, wanted)
    close(ig.maxent(frame["a"], 0.5, log_prior=np.log(prior)).probabilities, wanted)
    close(ig.from_table(frame, prior).log_base(np.float64(1)), np.log(3))
    with pytest.raises(ig.UsageError, match="index of prior"):
        ig.maxent(frame.to_numpy(), 0.5, prior)


@pytest.mark.parametrize("share", [0.5, 0.9, 0.002])
def test_degeneracies_beyond_float64(share):
    n, ups = 20_000, np.arange(20_001.0)
    log_ways = special.gammaln(n + 1) - special.gammaln(ups + 1) - special.gammaln(n - ups + 1)
    found = ig.maxent(ups, share * n, log_prior=log_ways)  # independent spins: a binomial
    close(found.probabilities, stats.binom.pmf(ups, n, share), 1e-8, 1e-200)
    close(found.entropy, n * special.entr([share, 1 - share]).sum(), 1e-11)
    psi = ig.log_partition(ig.from_table(ups, log_prior=log_ways), ig.Natural(special.logit(share)))
    close(psi, -n * np.log1p(-share), 1e-11)


@pytest.mark.slow
def test_a_table_that_starts_with_all_its_weight_on_one_row():
    x = np.arange(30.0)
    # A geometric prior only shifts the multiplier.
    flat, steep = (ig.maxent(x, 3.3, log_prior=slope * x) for slope in (0, 1e4))
    close(steep.probabilities, flat.probabilities, 1e-8)
    close(steep.multipliers, flat.multipliers + 1e4)
    # Far outside, with small errors, the means go to the nearest point of the rows' hull.
    rows = np.vstack([np.eye(3), np.random.default_rng(0).uniform(0, 0.3, (20, 3))])
    found = ig.maxent(rows, [5.2, 5.5, 5.3], errors=1e-3)
    close(found.probabilities[:3], [0.2, 0.5, 0.3], 1e-4)


@pytest.mark.parametrize("error", [1e-5, 1e-6])
def test_a_small_error_costs_no_digits_and_makes_no_edge(error):
    for shift in 0, 6:  # all the weight is on the last row
        found = ig.maxent(DIE - shift, 7 - shift, errors=error)
        close([found.entropy, found.log_z], [0, (6 - shift) / error**2], 1e-12)
    theta = optimize.brentq(lambda t: special.softmax(t * DIE) @ (6 - DIE) - error**2 * t, 1, 50)
    found = ig.maxent(DIE, 6, errors=error)
    close(found.multipliers, [-theta], 1e-9)
    assert not found.on_edge


def test_a_normal_prior_and_a_measurement():
    x = np.linspace(-12, 12, 301)
    for y, s in (1.5, 0.5), (30, 3), (1.5, 0):  # the second is outside the table
        found = ig.maxent(x, y, log_prior=stats.norm.logpdf(x) + np.log(0.08), errors=s)
        mean = y / (1 + s**2)  # and the answer is N(mean, 1)
        close([found.probabilities @ x, *found.multipliers], [mean, -mean], 1e-10)
        close([found.entropy, found.log_z], [-(mean**2) / 2, mean**2 / 2], 1e-10)
        close(found.chi_squared, (s * mean) ** 2, 1e-10)


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_errors_give_the_least_kl_and_chi_squared(seed):
    random = np.random.default_rng(seed)
    features = np.column_stack([DUMMIES, random.normal(size=7), np.ones(7)])
    errors = 10 ** random.uniform(-2, 1, 5) * [0, 1, 1, 1, 1]
    targets = [0.3, *random.normal(size=4)]
    found = ig.maxent(features, targets, errors=errors)
    # The conditions for the minimum: p is a tilt, and each mean misses by error^2 * multiplier.
    close(found.probabilities, gibbs(features, -np.asarray(found.multipliers)), 1e-8, 1e-200)
    close(
        found.probabilities @ features - np.array(targets),
        errors**2 * found.multipliers,
        1e-8,
        1e-9,
    )


@pytest.mark.slow
def test_errors_by_name_or_in_the_order_of_the_targets():
    frame, targets = pd.DataFrame(DUMMIES, columns=list("abc")), {"c": 0.5, "b": 0.6, "a": 0}
    wanted = stratified([0, 0.6, 0.4])
    for errors in {"c": 0.1}, pd.Series({"b": 0, "c": 0.1}), [0.1, 0, 0]:
        found = ig.maxent(frame, targets, errors=errors)
        close([*found.probabilities, found.chi_squared], [*wanted, 1], 1e-9)
    with pytest.raises(ig.DomainError, match="column 'b' has the target 2"):
        ig.maxent(frame, {"b": 2, "c": 5}, errors={"c": 0.1})


def test_a_nan_in_a_long_table_is_named():
    frame = pd.DataFrame(np.random.default_rng(0).random((200_000, 2)), columns=["a", "b"])
    frame.index += 10
    frame.loc[123_456, "b"] = np.nan
    with pytest.raises(ig.DomainError, match="In row 123456, column 'b' is nan"):
        ig.maxent(frame, [0.5, 0.5])


def test_a_table_neither_changes_its_array_nor_follows_it():
    memory = np.empty(2**16 + 8)
    array = memory[-memory.ctypes.data % 64 // 8 :][: 2**16]  # JAX can share memory so aligned
    array[:] = np.arange(2**16) % 2 * 3
    family = ig.from_table(array.reshape(-1, 1))
    assert array.max() == 3
    array[:] = 7
    close(ig.to_mean(family, ig.Natural(0)).value, [1.5])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prior": DIE, "log_prior": DIE}, "not both"),
        ({"log_prior": DIE * np.nan}, "log_prior must"),
        ({"log_prior": DIE[:2]}, "log_prior has shape"),
        ({"errors": -1}, "not negative"),
        ({"errors": [1, 2]}, "1 targets, but errors has shape"),
        ({"errors": {"a": 1}}, "need features in a DataFrame"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ig.DomainError, match=words):
        ig.maxent(DIE, 3, **options)


SHARDED = """
import jax, numpy as np, igeom as ig
from jax.sharding import PartitionSpec

table, prior = np.split(np.random.default_rng(0).random((400, 3)), [2], axis=1)
table[:, 1] = table[:, 1].round()
solve = lambda table, targets, prior: ig.maxent(table, targets, prior).probabilities
cases = [(solve, [0.4, 0.3]), (solve, [0.4, 0.0]), (jax.jit(solve), [0.4, 0.3])]
answers = [np.asarray(solve(table, targets, prior[:, 0])) for _, targets in cases]
with jax.set_mesh(jax.make_mesh((4,), ("rows",))):
    table, prior = jax.device_put((table, prior[:, 0]), PartitionSpec("rows"))
    for (job, targets), wanted in zip(cases, answers):
        found = job(table, targets, prior)
        assert found.addressable_shards[0].data.shape == (100,)
        np.testing.assert_allclose(found, wanted, rtol=1e-9)
        np.testing.assert_allclose((found[:, None] * table).sum(0), targets)
"""


@pytest.mark.slow
def test_a_sharded_table_under_set_mesh():
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, "-c", SHARDED], env=os.environ | settings, check=True)


@pytest.mark.slow
def test_nearly_collinear_moments():
    powers = np.linspace(0, 1, 500)[:, None] ** np.arange(1, 11)
    p = gibbs(powers, [3, -20, 25, 0, -9, 0, 0, 0, 0, 0])
    close(ig.maxent(powers, p @ powers).probabilities, p, 1e-6)


@pytest.mark.slow
def test_a_wide_table_forms_no_hessian(monkeypatch):
    monkeypatch.setattr("igeom.numerics.tables.scatter_matrix", None)
    random = np.random.default_rng(0)
    plain, scales = random.normal(size=(4000, 1001)), 10 ** random.uniform(-6, 6, 1001)
    p = gibbs(plain, random.normal(size=1001) / 100)
    found = ig.maxent(plain * scales, p @ plain * scales)
    assert residual(found.probabilities, plain, p @ plain) < 1e-10
    close(found.probabilities, p, 1e-8)


def test_a_table_is_a_distribution_over_its_rows():
    family, point = ig.from_table(DIE, [1, 1, 0, 1, 1, 1]), ig.Natural([0.2])
    p = gibbs(DIE[:, None], [0.2], np.array([1, 1, 0, 1, 1, 1]))
    close(np.exp(ig.log_prob(family, point, np.arange(7))), np.r_[p, 0])
    draws = ig.sample(jax.random.key(0), family, point, 10_000)
    assert 2 not in draws
    found = ig.fit(family, draws)
    assert abs(found.point.value[0] - 0.2) < 4 * found.standard_errors[0]


@pytest.mark.parametrize(
    ("features", "targets", "prior", "words"),
    [
        ([[1, 2], [3, np.nan]], [2, 2], None, "In row 1, column 1 is nan"),
        (DIE, 3, [1, -1, 1, 1, 1, 1], "prior must be"),
        (DIE, [3, 4], None, "1 columns but 2 targets"),
        (pd.DataFrame({"a": ["x", "y"]}), [1], None, "column 'a' does not hold numbers"),
        (pd.DataFrame({"a": [0, 2]}), {"b": 1}, None, "No column is named 'b'"),
    ],
)
def test_bad_input(features, targets, prior, words):
    with pytest.raises(ig.DomainError, match=words):
        ig.maxent(features, targets, prior)


def test_a_tall_table_is_begun_on_a_sample_but_solved_on_all_its_rows():
    random, rows = np.random.default_rng(0), 150_000
    groups, rare = np.eye(3)[random.integers(3, size=rows)], np.arange(rows) == 1
    prior = random.random(rows).round(1) + rare
    prior[[2, 3]] = 0
    # The dummies are redundant; with a rare row, the sample wrongly finds a second relation.
    for last in random.normal(size=rows), groups[:, 0] + rare:
        plain = np.c_[random.exponential(size=rows), groups, last]
        features, p = (plain + [500, 0, 0, 0, 0]), gibbs(plain, [0.2, -0.5, 0, 0.3, 1], prior)
        targets, features[2, 0] = p @ features, np.nan
        given = features.copy()
        close(ig.maxent(features, targets, prior).probabilities, p, 1e-7)
        np.testing.assert_array_equal(features, given)
