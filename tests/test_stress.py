"""Identities on random families, and every public function on bad input."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.tree_util import Partial

import igeom as ig
from tests.support import close

KEY, FAMILY, GOOD = jax.random.key(0), ig.families.get("exponential"), ig.Natural([-2.0])


def convex(mixture, barrier, scales, theta):
    """A Gaussian mixture's log-partition plus a Gamma's, in badly scaled coordinates."""
    x = theta * scales
    return jax.nn.logsumexp(mixture @ x) + x @ x / 20 - jnp.log(4 - barrier @ x)


@jax.jit
def identities(family, points):
    means = ig.to_mean(family, points)
    return (
        ig.to_natural(family, means).value,
        ig.metric(family, means) @ ig.covariance(family, points),
        [ig.scalar_curvature(family, p) for p in (points, means)],
        ig.distance(family, points[:, None], points[None]),
    )


@pytest.mark.parametrize("kind", ["potential", "table"])
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), spread=st.floats(0, 6))
@pytest.mark.slow
def test_identities_on_random_families(kind, seed, spread):
    random = np.random.default_rng(seed)
    rows, scales = random.normal(size=(9, 2)), 10 ** random.uniform(-spread, spread, 2)
    if kind == "table":
        family = ig.from_table(rows * scales, random.exponential(size=9))
    else:
        family = ig.from_log_partition(
            Partial(convex, rows, random.uniform(-1, 1, 2), scales), [0, 0]
        )
    theta = random.uniform(-1.9, 1.9, (3, 2))
    back, product, curvatures, d = identities(family, ig.Natural(theta / scales))
    close(back * scales, theta, 0, 1e-9)
    close(product * scales[:, None] / scales, np.tile(np.eye(2), (3, 1, 1)), 0, 1e-9)
    close(*curvatures, 1e-7, 1e-9)
    close(d, d.T)
    assert np.all(d[:, None] <= (d[:, :, None] + d) * (1 + 1e-8))


def unary(*functions, arguments=()):
    return {f.__name__: lambda p, f=f: f(FAMILY, p, *arguments) for f in functions}


CALLS = (
    unary(ig.to_natural, ig.to_mean, ig.to_lagrange, ig.log_partition, ig.free_energy, ig.entropy)
    | unary(ig.covariance, ig.metric, ig.amari_chentsov, ig.christoffel, ig.riemann, ig.ricci)
    | unary(ig.scalar_curvature, ig.volume_element, ig.dynamics.drift, ig.dynamics.diffusion)
    | unary(ig.dynamics.onsager, ig.dynamics.stationary_log_density)
    | unary(ig.kl, ig.jeffreys, ig.bhattacharyya, ig.hellinger, ig.chernoff, arguments=[GOOD])
    | unary(ig.distance, ig.geodesic, ig.log, arguments=[GOOD])
    | unary(ig.cumulant, ig.log_prob, arguments=[3])
    | unary(ig.exp, ig.dynamics.relax, arguments=[[1.0]])
    | unary(ig.transport, arguments=[GOOD, [1.0]])
    | unary(ig.renyi, arguments=[GOOD, 0.5])
    | unary(ig.e_projection, arguments=[[1.0], 2.0])
    | {
        "parameters": FAMILY.parameters,
        "pairwise_distances": lambda p: ig.pairwise_distances(FAMILY, p),
        "sample": lambda p: jax.tree.map(jnp.transpose, ig.sample(KEY, FAMILY, p, 3)),
        "step": lambda p: ig.dynamics.step(KEY, FAMILY, p),
        "simulate": lambda p: ig.dynamics.simulate(KEY, FAMILY, p, [0.1]).points,
    }
)
OF_SETS = unary(ig.frechet_mean, ig.bregman_centroid) | {
    "kmeans": lambda p: ig.kmeans(KEY, FAMILY, p, 1),
    "dynamics.fit": lambda p: ig.dynamics.fit(FAMILY, p, [0, 1]),
}


@pytest.mark.parametrize("name", CALLS | OF_SETS)
@pytest.mark.slow
def test_bad_points_are_refused_and_empty_batches_pass(name):
    function = (CALLS | OF_SETS)[name]
    for bad in np.nan, np.inf, -np.inf, 0, 1:
        with pytest.raises(ig.DomainError, match=r"row \(?[01]"):
            function(ig.Natural([[-1], [bad]]))
    for wrong in ig.Natural(-np.ones((2, 3))), -np.ones((2, 1)):
        with pytest.raises(ig.UsageError):
            function(wrong)
    if name in CALLS:
        result = jax.eval_shape(function, ig.Natural(np.zeros((0, 1))))
        assert {leaf.shape[0] for leaf in jax.tree.leaves(result)} == {0}


@pytest.mark.parametrize(
    "call",
    [
        lambda: ig.cumulant(ig.families.get("dirichlet", k=50), ig.Natural(np.zeros(50)), 9),
        lambda: ig.sample(KEY, FAMILY, GOOD, (10**6, 10**6)),
        lambda: ig.metric(ig.families.get("dirichlet", k=5000), ig.Natural(np.zeros((2000, 5000)))),
        lambda: ig.pairwise_distances(FAMILY, ig.Natural(-np.ones((10**5, 1)))),
        lambda: ig.dynamics.simulate(KEY, FAMILY, GOOD, np.arange(1000), paths=10**8),
        lambda: ig.mete.goodness_of_fit(KEY, [10**9, 5, 1]),
    ],
)
def test_a_request_too_large_is_refused(call):
    with pytest.raises(ig.DomainError, match=r"limit|may hold"):
        call()


def test_importing_igeom_loads_no_heavy_library():
    heavy = {"pandas", "matplotlib", "optax", "diffrax", "typer", "openpyxl"}
    code = f"import sys, igeom; assert not {heavy} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
