"""Every public function on bad input, through closed forms and through the general solvers."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import igeom as ig

KEY, FAMILY, GOOD = jax.random.key(0), ig.families.get("exponential"), ig.Natural([-2.0])
# The same family with no closed form, no guess and no domain; and one that takes a chain in 2-D.
BY_PSI = ig.from_log_partition(lambda theta: -jnp.log(-theta), [-1])
PLANE = ig.from_log_partition(lambda t: -jnp.log(-t).sum() - jnp.log(-t.sum()), [-1, -1])


def unary(*functions, arguments=()):
    return {f.__name__: lambda family, p, f=f: f(family, p, *arguments) for f in functions}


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
        "parameters": lambda family, p: family.parameters(p),
        "pairwise_distances": lambda family, p: ig.pairwise_distances(family, p),
        "sample": lambda family, p: jax.tree.map(jnp.transpose, ig.sample(KEY, family, p, 3)),
        "step": lambda family, p: ig.dynamics.step(KEY, family, p),
        "simulate": lambda family, p: ig.dynamics.simulate(KEY, family, p, [0.1]).points,
    }
)
OF_SETS = unary(ig.frechet_mean, ig.bregman_centroid) | {
    "kmeans": lambda family, p: ig.kmeans(KEY, family, p, 1),
    "dynamics.fit": lambda family, p: ig.dynamics.fit(family, p, [0, 1]),
}


@pytest.mark.parametrize("name", CALLS | OF_SETS)
@pytest.mark.slow
def test_bad_points_are_refused_and_empty_batches_pass(name):
    function = partial((CALLS | OF_SETS)[name], FAMILY)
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
    ("name", "kind"),
    [
        *[(name, ig.Mean) for name in "to_natural entropy kl distance step".split()],
        *[(name, ig.Natural) for name in "metric log exp frechet_mean bregman_centroid".split()],
    ],
)
@pytest.mark.slow
def test_the_general_solvers_refuse_bad_points(name, kind):
    sign = 1 if kind is ig.Mean else -1
    for bad in np.nan, np.inf, -np.inf, 0, -sign:
        with pytest.raises(ig.DomainError, match=r"row \(?1"):
            (CALLS | OF_SETS)[name](BY_PSI, kind([[sign], [bad]]))


@pytest.mark.slow
def test_a_bad_row_fails_alone_in_a_chain():
    bad = [[np.nan, -1], [-np.inf, -1], [0, -1], [1, 1], [2, -1]]
    p, q = ig.Natural([[-2, -6], *bad]), ig.Natural([-1, -3])
    found = jax.jit(ig.distance)(PLANE, p, q)
    assert np.isnan(found[1:]).all()
    np.testing.assert_allclose(found[0], 3**0.5 * np.log(2), rtol=1e-8)  # along a ray of the cone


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
