"""Geometries in closed form, against the textbook formulas in 400-digit arithmetic."""

import jax
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import igeom as ig
from tests.support import close

get = ig.families.get
CATEGORICAL = get("categorical", k=3)


def sphere(kind, a, b, n=1):
    def roots(x):
        weights = [*x, n - sum(x)] if kind is ig.Mean else [*map(mp.exp, x), 1]
        return [mp.sqrt(w / sum(weights)) for w in weights]

    return 2 * mp.sqrt(n) * mp.acos(min(1, mp.fdot(roots(a), roots(b))))


def line(of_mean, mean_of):
    def distance(kind, a, b):
        first, second = (of_mean(x[0] if kind is ig.Mean else mean_of(x[0])) for x in (a, b))
        return abs(first - second)

    return distance


def normal(kind, a, b):
    (m1, v1), (m2, v2) = (
        (x, y - x * x) if kind is ig.Mean else (-x / (2 * y), -1 / (2 * y)) for x, y in (a, b)
    )
    s1, s2 = mp.sqrt(v1), mp.sqrt(v2)
    return mp.sqrt(8) * mp.asinh(mp.sqrt(((m1 - m2) ** 2 + 2 * (s1 - s2) ** 2) / (8 * s1 * s2)))


def lambert(kind, a, b):
    (s1, u1), (s2, u2) = (
        (2 * ((w := mp.sqrt(-mp.log(-x) - 1)) - mp.atan(w)), mp.log(-y)) for x, y in (a, b)
    )
    return mp.hypot(s1 - s2, u1 - u2)


def waiting(r, least=0):
    return line(
        lambda m: 2 * mp.sqrt(r) * mp.asinh(mp.sqrt((m - least) / r)),
        lambda theta: least + r / mp.expm1(-theta),
    )


CASES = {  # a family, its distance, and extreme points as Natural and as Mean
    "categorical": (
        CATEGORICAL, sphere,
        [[0.3, -1], [40, 38], [-300, -200], [90, -5]],
        [[0.2, 0.3], [1e-40, 1e-30], [0.5, 0.5 - 2.0**-30]],
    ),
    "binomial": (
        get("binomial", n=1e6), lambda *a: sphere(*a, n=10**6),
        [[0.3], [-500], [60]], [[3], [1e6 - 1e-3], [1e-200]],
    ),
    "poisson": (
        get("poisson"), line(lambda m: 2 * mp.sqrt(m), mp.exp),
        [[0.3], [-600], [500]], [[4], [1e-250], [1e250]],
    ),
    "geometric": (
        get("geometric"), waiting(1, 1), [[-0.3], [-1e-200], [-500]], [[4], [1 + 1e-9], [1e200]]
    ),
    "negative binomial": (
        get("negative-binomial", r=2.5), waiting(2.5), [[-2], [-1e-30]], [[4], [1e-200], [1e40]]
    ),
    "exponential": (
        get("exponential"), line(mp.log, lambda theta: -1 / theta),
        [[-3], [-1e-50]], [[3], [1e50], [1e-50]],
    ),
    "normal": (
        get("normal"), normal, [[0.3, -1], [3e4, -7], [1e-9, -1e-20]], [[0.3, 2], [100, 10001]]
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_very_near_pairs_and_extreme_ones(name):
    family, formula, *listed = CASES[name]
    for kind, points in zip((ig.Natural, ig.Mean), map(np.array, listed), strict=True):
        wiggle = np.array([1, -2])[: family.dim]
        near = [points * (1 - gap * wiggle) for gap in (1e-14, 1e-10)]
        p, q = np.tile(points, (3, 1)), np.concatenate([*near, np.roll(points, 1, axis=0)])
        with mp.workdps(400):
            wanted = [
                formula(kind, *([*map(mp.mpf, x)] for x in ab)) for ab in zip(p, q, strict=True)
            ]
        close(ig.distance(family, kind(p), kind(q)), np.array(wanted, float), 1e-9)


def test_lamberts_distance_between_very_near_members():
    family, p = get("mete-lambert"), np.array([[-0.1, -2], [-0.367, -1], [-1e-30, -1e-9]])
    with mp.workdps(60):
        for q in p * (1 + 1e-13), p * [1 + 1e-11, 1], np.roll(p, 1, axis=0):
            wanted = [
                lambert(None, map(mp.mpf, a), map(mp.mpf, b)) for a, b in zip(p, q, strict=True)
            ]
            close(jax.vmap(family.distance)(p, q), np.array(wanted, float), 1e-9)


def on_sphere(p, q):
    return 4 * np.arcsin(np.linalg.norm(np.sqrt(p) - np.sqrt(q), axis=-1) / 2)


@given(
    st.lists(
        st.lists(st.integers(0, 9), min_size=3, max_size=3).filter(any), min_size=2, max_size=2
    )
)
def test_histograms_with_empty_bins(counts):
    p, q = counts / np.sum(counts, axis=1, keepdims=True)
    close(ig.distance(CATEGORICAL, ig.Mean(p[:2]), ig.Mean(q[:2])), on_sphere(p, q), 1e-12, 1e-15)


def test_edges_in_a_product_and_what_lies_beyond_them():
    family = ig.families.product(get("poisson"), get("bernoulli"), get("geometric"))
    points = ig.Mean([[0, 0, 1], [4, 1, 1], [0, 0.5, 2]])
    wanted = [0, np.hypot(4, np.pi), np.hypot(np.pi / 2, 2 * np.arcsinh(1))]
    close(ig.pairwise_distances(family, points)[0], wanted)
    for beyond in [-1e-9, 0, 1], [0, 1 + 1e-9, 1], [0, 0, 0.99]:
        with pytest.raises(ig.DomainError, match=r"row 1.*no member"):
            ig.pairwise_distances(family, ig.Mean([[1, 0.5, 2], beyond, [0, 0, 1]]))
    with pytest.raises(ig.DomainError, match="positive"):
        CATEGORICAL.point(probs=[0.5, 0.5, 0])


def test_no_limit_on_dimension():
    family, (p, q) = get("categorical", k=600), np.random.default_rng(0).dirichlet([0.3] * 600, 2)
    start, end = family.point(probs=p), family.point(probs=q)
    close(ig.distance(family, start, end), on_sphere(p, q))
    middle = (p**0.5 + q**0.5) ** 2
    close(
        family.parameters(ig.geodesic(family, start, end)(0.5))["probs"],
        middle / middle.sum(),
        1e-9,
    )
    close(ig.exp(family, start, ig.log(family, start, end)).value, end.value, 0, 1e-7)


@pytest.mark.parametrize(("k", "count"), [(3, 6), (600, 40)])
def test_the_frechet_mean_on_the_sphere(k, count):
    p = np.random.default_rng(0).dirichlet([0.3] * k, (100 if k == 3 else 2, count))
    p[0, 0] = np.eye(k)[0]
    mean = np.asarray(ig.frechet_mean(get("categorical", k=k), ig.Mean(p[..., :-1])).value)
    centre = np.sqrt(np.c_[mean, 1 - mean.sum(1)])[:, None]
    angles = np.arccos(np.sum(centre * p**0.5, axis=-1, keepdims=True))
    logs = (p**0.5 - centre * np.cos(angles)) * angles / np.sin(angles)
    close(logs.mean(axis=1), 0, 0, 1e-9)  # Karcher's condition


@pytest.mark.parametrize("kind", [ig.Natural, ig.Mean])
@pytest.mark.slow
def test_paths_vectors_and_means_agree_with_the_metric(kind):
    parts = [CATEGORICAL, get("poisson"), get("negative-binomial", r=2.5), get("normal")]
    family = ig.families.product(*parts)
    points = ig.Natural([[0.3, -1, 1, -0.5, 1, -2], [-2, 1, -1, -2, -1, -0.3]])
    points = ig.to_mean(family, points) if kind is ig.Mean else points
    p, q, (g, other_g) = points[0], points[1], ig.metric(family, points)
    d, v, between = ig.distance(family, p, q), ig.log(family, p, q), ig.geodesic(family, p, q)(0.7)
    close(v @ g @ v, d**2, 1e-10)
    close([ig.distance(family, end, between) for end in (p, q)], [0.7 * d, 0.3 * d], 1e-10)
    close(ig.exp(family, p, v).value, q.value, 1e-10)
    close(ig.frechet_mean(family, points, [3, 7]).value, between.value, 1e-7)
    carried = ig.transport(family, p, q, np.eye(6))
    close(carried @ other_g @ carried.T, g, 1e-9, 1e-12)
    close(v @ carried, -ig.log(family, q, p), 1e-9)
