import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

import igeom as ig
from tests import support
from tests.support import close, gamma_natural, log_uniform, normal_natural

get = ig.families.get
GAMMA = get("gamma")


def normal_distance(m1, s1, m2, s2):
    return 8**0.5 * np.arcsinh(np.sqrt(((m1 - m2) ** 2 + 2 * (s1 - s2) ** 2) / (8 * s1 * s2)))


def sphere_distance(p, q):
    return 4 * np.arcsin(np.linalg.norm(np.sqrt(p) - np.sqrt(q), axis=-1) / 2)


@pytest.mark.parametrize(
    ("name", "settings"), [("gamma", {}), ("beta", {}), ("dirichlet", {"k": 3})]
)
@pytest.mark.slow
def test_reference_and_far_pairs(reference, name, settings):
    family, rows = get(name, **settings), reference("geometry.json")["distances"][name]
    listed = np.array([[row[end] for row in rows] for end in "pq"])
    ends = np.concatenate([listed, log_uniform(0.05, 500, 2, 32 - len(rows), family.dim)], axis=1)
    p, q = (gamma_natural(*a.T) if name == "gamma" else ig.Natural(a - 1) for a in ends)
    found = ig.distance(family, p, q)
    close(found[: len(rows)], [row["distance"] for row in rows], 1e-9)
    close(ig.distance(family, q, p), found, 1e-15)


def test_the_gamma_pair_that_geomstats_gets_wrong():
    close(ig.distance(GAMMA, gamma_natural(10, 10), gamma_natural(10, 1)), 4.8214385067, 1e-10)


@given(st.lists(st.floats(-3, 6), min_size=6, max_size=6))
def test_the_triangle_inequality(logs):
    a, b, c = (gamma_natural(*pair) for pair in np.exp(logs).reshape(3, 2))
    ab, bc, ac = (ig.distance(GAMMA, *pair) for pair in ((a, b), (b, c), (a, c)))
    assert ac <= (ab + bc) * (1 + 1e-8)


@pytest.mark.parametrize("family", ["NORMAL", "NORMAL_BY_H"])
@pytest.mark.slow
def test_a_users_normal_from_very_near_to_far(family):
    gaps = np.r_[0, np.geomspace(1e-7, 3, 18)]
    m1, s1 = np.r_[0, 0, -7, 0 * gaps], np.r_[1, 0.05, 1e-2, 1 + 0 * gaps]
    m2, s2 = np.r_[1, 10, 30, gaps], np.r_[2, 0.05, 400, 1 + gaps]
    p, q = (ig.Mean(np.c_[m, m * m + s * s]) for m, s in ((m1, s1), (m2, s2)))
    found = ig.distance(getattr(support, family), p, q)
    close(found, normal_distance(m1, s1, m2, s2), 1e-8)
    close(found[0], 1.1893809314, 1e-10)


@pytest.mark.slow
def test_the_sphere_up_to_its_edges():
    p, q = np.random.default_rng(0).dirichlet([0.4] * 3, (2, 16))
    p[:2], q[:2] = [[1 - 2e-9, 1e-9, 1e-9], [0.98, 0.01, 0.01]], [0.01, 0.98, 0.01]
    p[2], q[2] = [0.9, 1e-6, 0.1 - 1e-6], [0.1, 1e-7, 0.9 - 1e-7]  # all along one edge
    ends = [ig.Natural(np.log(a[:, :2] / a[:, 2:])) for a in (p, q)]
    close(ig.distance(ig.from_table(np.eye(3)[:, :2]), *ends), sphere_distance(p, q), 1e-8)


@pytest.mark.slow
def test_the_shortest_of_several_geodesics():
    # In Curie and Weiss's magnet one geodesic crosses the phase transition, and another rounds it.
    up = np.arange(61)
    m = (2 * up - 60) / 60
    family = ig.from_table(np.c_[m, m * m], special.comb(60, up))
    points = ig.Natural([[8, 60], [-8, 60], [0, 60], [0, 45], [0, 30], [0, 15], [0, 80]])
    d = np.asarray(jax.jit(ig.pairwise_distances)(family, points))
    assert d[0, 1] <= np.nanmin(d[0, 2:] + d[1, 2:]) * (1 + 1e-8)


@pytest.mark.slow
def test_many_dimensions():
    family, random = get("multivariate-normal", d=5), np.random.default_rng(0)
    first, second = (a @ a.T + np.eye(5) / 4 for a in random.normal(size=(2, 5, 5)))
    blocks = [np.diag([1, 0.1, 1, 1, 1]), np.diag([0.1, 1, 1, 1, 1])]
    p = family.point(mean=np.zeros((2, 5)), cov=[first, blocks[0]])
    q = family.point(mean=[[0] * 5, [1, 1, 0, 0, 0]], cov=[second, blocks[1]])
    ratios = np.linalg.eigvals(np.linalg.solve(first, second)).real
    close(ig.distance(family, p, q), [np.linalg.norm(np.log(ratios)) / 2**0.5, 3.1329316711], 1e-9)


@pytest.mark.slow
def test_a_family_from_statistics():
    family = ig.from_statistics(lambda x: [jnp.log(x), x], ig.Interval(0, np.inf), [0, -1])
    close(ig.distance(family, gamma_natural(2, 3), gamma_natural(5, 1)), 3.083191232113, 1e-8)


@pytest.mark.parametrize(
    ("model", "wanted"),
    [
        ("mete-lambert", [3.30488689748701, 12.2524726040236]),
        ("mete-logseries", [3.29144727618932, 12.2206228306511]),
    ],
)
@pytest.mark.slow
def test_mete(model, wanted):
    p, q = ig.Mean([[5, 100], [3, 10]]), ig.Mean([[50, 2000], [1000, 1e6]])
    close(ig.distance(get(model), p, q), wanted, 1e-9)


@pytest.mark.slow
def test_closed_forms_match_the_generic_solver():
    parts = [
        get("bernoulli"), get("binomial", n=7), get("categorical", k=3), get("poisson"),
        get("multinomial", n=4, k=2), get("geometric"), get("negative-binomial", r=2.5),
        get("exponential"), get("rayleigh"), get("weibull", shape=2), get("pareto", scale=3),
        get("normal"), get("log-normal"), get("mete-lambert"),
    ]  # fmt: skip
    family = ig.families.product(*parts)
    ends = family.start * log_uniform(0.5, 2, 2, family.dim) + np.outer(
        [0.3, -1], family.start == 0
    )
    p, q = (family.frame.to_shown(ig.Natural, x) for x in ends)
    general = ig.from_log_partition(family.potential, family.start)
    close(ig.distance(family, p, q), ig.distance(general, *map(ig.Natural, ends)), 1e-9)


@pytest.mark.slow
def test_derivatives_in_both_ends():
    def squared(theta, other):
        return ig.distance(support.NORMAL, ig.Natural(theta), ig.Natural(other)) ** 2

    def closed(theta, other):
        return ig.distance(get("normal"), ig.Natural(theta), ig.Natural(other)) ** 2

    p, q = normal_natural(0.0, 1.0).value, normal_natural(2.0, 0.5).value
    gradient = jax.jit(jax.grad(squared, (0, 1)))
    close(np.array(gradient(p, q)), np.array(jax.jit(jax.grad(closed, (0, 1)))(p, q)), 1e-8)
    close(np.array(gradient(p, p)), 0)
    close(jax.jit(jax.hessian(squared))(p, q), jax.jit(jax.hessian(closed))(p, q), 1e-6)


@pytest.mark.slow
def test_a_derivative_in_the_familys_own_numbers():
    def length(n):
        family = ig.from_log_partition(lambda theta: n * jnp.exp(theta), 0)
        return ig.distance(family, ig.Natural([0]), ig.Natural([np.log(4)]))

    close(jax.jit(jax.grad(length))(9.0), 1 / 3, 1e-8)


@pytest.mark.slow
def test_pairwise_distances_with_progress(monkeypatch):
    shape = log_uniform(0.5, 5, 7)
    points = gamma_natural(shape, shape)
    quiet = ig.pairwise_distances(GAMMA, points)
    close(quiet[2, 5], ig.distance(GAMMA, points[2], points[5]), 1e-9)
    close(quiet, quiet.T)
    close(np.diagonal(quiet), 0)
    monkeypatch.setattr("igeom.core.progress.watched", lambda: True)
    monkeypatch.setattr("igeom.geometry.distances._BLOCK", 21)
    close(ig.pairwise_distances(GAMMA, points, points), quiet, 1e-9)


def test_one_dimension_is_a_plain_integral():
    family, theta = get("log-series"), [-8, -1e-4]

    def speed(log_beta):
        p, l = np.exp(-np.exp(log_beta)), -np.log(-np.expm1(-np.exp(log_beta)))
        return np.exp(log_beta) * np.sqrt(p * (l - p)) / ((1 - p) * l)

    wanted = integrate.quad(speed, np.log(1e-4), np.log(8), epsrel=1e-11)[0]
    close(ig.distance(family, *map(ig.Natural, theta)), wanted, 1e-8)
