"""The catalogue's closed forms, each held against the general route on the same potential."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import igeom as ig
from igeom.core.legendre import invert
from tests.families.catalogue_cases import CASES
from tests.support import close

get, Status = ig.families.get, ig.Status
FAMILIES = {name: get(name, **case.settings) for name, case in CASES.items()}


@pytest.mark.parametrize("name", [n for n, f in FAMILIES.items() if f.hints.guess_is_exact])
def test_an_exact_guess_inverts_the_gradient(name):
    family = FAMILIES[name]
    x = family.frame.to_working(family.point(**CASES[name].parameters))

    @jax.jit
    def round_trip(x):
        return invert(family, jax.grad(family.potential)(x), None, None, None, None)

    found, residual, steps, status = round_trip(x)
    close(found, x, 1e-12, 1e-14)
    assert (status, steps) == (Status.OK, 0) and residual < 1e-13


@pytest.mark.parametrize("name", [n for n, f in FAMILIES.items() if f.shortcuts.whitener])
def test_a_whitener_inverts_the_hessian(name):
    family = FAMILIES[name]
    x = family.point(**CASES[name].parameters).value
    whitener, hessian = jax.jit(lambda x: (family.whitener(x), jax.hessian(family.potential)(x)))(x)
    close(whitener.T @ whitener, np.linalg.inv(hessian), 1e-10, 1e-13)


def test_means_at_and_beyond_an_edge():
    means = [[0.2, 0.3], [0.5, 0.5 - 1e-12], [0.5, 0.5 - 1e-16], [0.5, 0.5], [0, 0.5], [0.6, 0.5]]
    wanted = [Status.OK, Status.ILL_CONDITIONED, *[Status.ON_EDGE] * 3, Status.UNREACHABLE]
    assert ig.solve(get("categorical", k=3), ig.Mean(means)).status.tolist() == wanted
    means = [[1e3, 1e6 + 1], [1e7, 1e14 + 1], [2, 4], [2, 3], [0, 1e-140]]
    wanted = [Status.OK, Status.ON_EDGE, Status.ON_EDGE, Status.UNREACHABLE, Status.OK]
    assert ig.solve(get("normal"), ig.Mean(means)).status.tolist() == wanted


def test_a_fit_of_many_variates_has_the_textbook_errors():
    random, family = np.random.default_rng(0), get("multivariate-normal", d=12)
    data = 1e4 + random.normal(size=(200, 12)) @ random.normal(size=(12, 12))
    found, cov = ig.fit(family, data), np.cov(data.T, bias=True)
    close(found.parameters["cov"], cov, 1e-8)
    variances = np.diagonal(cov)
    close(found.parameter_errors["mean"], np.sqrt(variances / 200), 1e-6)
    wishart = (np.outer(variances, variances) + cov**2) / 200
    close(found.parameter_errors["cov"], np.sqrt(wishart), 1e-8)
    close(
        found.log_likelihood, stats.multivariate_normal(data.mean(0), cov).logpdf(data).sum(), 1e-9
    )
    for spoiled in data[:, 0] * 0 + 0.1, data[:, 1] - 3 * data[:, 2]:
        with pytest.raises(ig.DomainError, match=r"edge|exist|ill-conditioned"):
            ig.fit(family, np.c_[spoiled, data[:, 1:]])


def normals(d, mean, cov):
    family = get("multivariate-normal", d=d)
    return family, family.point(mean=np.zeros(d), cov=np.eye(d)), family.point(mean=mean, cov=cov)


def test_a_published_distance_between_normals():
    i = np.arange(10)  # the value is from a direct minimisation of Kobayashi's formula
    close(ig.distance(*normals(10, np.cos(i), 0.6 ** abs(i[:, None] - i))), 3.03302334867, 1e-11)


@given(st.floats(-9, 3), st.floats(-9, 1), st.sampled_from([-1, 1]), st.integers(0, 99))
def test_normals_that_differ_along_one_axis_are_a_hyperbolic_plane(shift, spread, sign, seed):
    turn = stats.ortho_group.rvs(3, random_state=seed) if min(shift, spread) > -3 else np.eye(3)
    mean, sd = 10**shift * turn[0], np.exp(sign * min(10**spread, 4))
    family, p, q = normals(3, mean, turn.T @ np.diag([sd**2, 1, 1]) @ turn)
    if turn[0, 0] == 1:  # the sd that the natural parameters hold, less 1
        precision = -2 * float(q.value[3])
        sd, excess = precision**-0.5, np.expm1(-np.log1p(precision - 1) / 2)
    else:
        excess = sd - 1
    wanted = 8**0.5 * np.arcsinh(np.sqrt((100**shift + 2 * excess**2) / (8 * sd)))
    close(ig.distance(family, p, q), wanted, 1e-8)
    assert ig.distance(family, q, p) == ig.distance(family, p, q)
    assert ig.distance(family, q, q) == 0


@pytest.mark.slow
def test_normals_agree_with_chains_to_the_second_derivative():
    family, random = get("multivariate-normal", d=3), np.random.default_rng(0)
    bare = ig.from_log_partition(family.potential, family.start)
    roots = random.normal(size=(3, 3, 3))
    covs = [np.eye(3), *(roots @ roots.mT + np.eye(3) / 2)]
    points = ig.Natural(family.point(mean=2 * random.normal(size=(4, 3)), cov=covs).value)
    for function in ig.distance, ig.log:
        close(function(family, points, points[1]), function(bare, points, points[1]), 1e-6, 1e-7)

    def square(theta):
        return ig.distance(family, ig.Natural(theta), points[1]) ** 2 / 2

    theta, way = points.value[0], random.normal(size=9) / 10
    slope, steps = jax.jit(jax.grad(square)), 1e-5 * way
    close(slope(theta), -ig.metric(bare, points[0]) @ ig.log(bare, points[0], points[1]), 1e-6)
    differenced = (slope(theta + steps) - slope(theta - steps)) / 2e-5
    close(jax.jit(jax.hessian(square))(theta) @ way, differenced, 1e-6)
    assert jnp.isnan(jax.jit(jax.jacfwd(jax.hessian(square)))(theta)).any()
