import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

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
        ({"north": 0, "south": 0.7}, "column 'north' has the target 0.*drop the other rows"),
        ({"one": 2}, "column 'one' has the target 2, but is always 1"),
        ({"west": 0.31}, "column 'north', column 'south', column 'west' are tied"),
        ({"months": 500}, ": column 'age', column 'months' are tied"),
    ],
)
def test_a_bad_target_names_its_columns(change, words):
    targets = {"north": 0.3, "south": 0.4, "west": 0.3, "age": 50, "one": 1, "months": 600}
    with pytest.raises(ig.DomainError, match=words):
        ig.maxent(survey(), targets | change)


@pytest.mark.parametrize("square", [12, 12.5], ids=["outside", "edge"])
@pytest.mark.slow
def test_a_joint_conflict_names_only_those_in_it(square):
    face, coin = np.repeat(DIE, 2), np.tile([0, 1], 6)
    frame = pd.DataFrame({"face": face, "coin": coin, "square": face**2})
    with pytest.raises(ig.DomainError, match="targets of column 'face', column 'square' cannot"):
        ig.maxent(frame, [3.5, 0.4, square])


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


def test_the_shortcut_for_tall_tables_agrees_and_knows_its_limits(monkeypatch):
    random = np.random.default_rng(0)
    plain, prior = random.exponential(size=(70_000, 3)), random.random(70_000).round(1)
    features, p = (plain + [0, 500, 0]) * [1e-6, 1, 1e6], gibbs(plain, [0.2, -0.5, -2], prior)
    general = ig.maxent(jax.numpy.asarray(features), p @ features, prior)
    with pytest.raises(ig.DomainError, match="column 0 has the target"):
        ig.maxent(features, [features[prior > 0, 0].min(), 501, 1e6], prior)
    monkeypatch.setattr("igeom.families.maxent.build_table", None)
    found = ig.maxent(features, p @ features, prior)
    assert residual(found.probabilities, features, p @ features) < 1e-10
    for name in "probabilities", "multipliers", "entropy", "log_z":
        close(getattr(found, name), getattr(general, name), 1e-9)
