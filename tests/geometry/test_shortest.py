"""The shortest path or a refusal, and rounding along the way."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import igeom as ig
from tests.support import close, normal_psi


def ising(t):
    return t[0] + jnp.log(jnp.cosh(t[1]) + jnp.sqrt(jnp.sinh(t[1]) ** 2 + jnp.exp(-4 * t[0])))


ISING = ig.from_log_partition(ising, [0.3, 0.1])
P, Q = ig.Natural([0.2, -0.5]), ig.Natural([1, 0.5])  # a geodesic of length 1.226764 joins them


def check_refusal(call):
    with pytest.raises(ig.DomainError, match="reaches the edge") as refusal:
        call()
    K, bound = re.search(r"near Natural\(\[(.*?),.* at most (\S+)\. ", str(refusal.value)).groups()
    assert float(K) > 4
    assert 1 < float(bound) < 1.0252  # a fine graph has a path of 1.0252


def test_a_geodesic_that_is_not_the_shortest_is_refused():
    check_refusal(lambda: ig.distance(ISING, P, Q))
    # Nearer the edge all lengths shrink, and the way by it is still the shorter.
    with pytest.raises(ig.DomainError, match="reaches the edge"):
        ig.distance(ISING, ig.Natural([2, -0.02]), ig.Natural([2, 0.1]))
    with pytest.raises(ig.DomainError, match="loses digits"):
        ig.distance(ISING, ig.Natural([7, 1]), ig.Natural([7.5, 1.2]))
    assert 0 < ig.distance(ISING, ig.Natural([0, -0.5]), ig.Natural([0, 0.5])) < 1


@pytest.mark.slow
def test_every_function_tells_of_the_way_by_the_edge():
    check_refusal(lambda: ig.log(ISING, P, Q))
    check_refusal(lambda: ig.pairwise_distances(ISING, ig.Natural([P.value, Q.value])))


@pytest.mark.slow
def test_the_triangle_inequality_under_positive_curvature():
    points = ig.Natural(np.random.default_rng(0).uniform([-0.5, -1], [1.2, 1], (6, 2)))
    d = np.asarray(jax.jit(ig.pairwise_distances)(ISING, points))
    assert 0 < np.isnan(d).mean() < 0.5
    assert not np.any(d[:, None] > (d[:, :, None] + d) * (1 + 1e-8))


@pytest.mark.slow
def test_a_geodesic_that_would_leave_the_domain():
    narrow = ig.from_log_partition(normal_psi, [0, -1], ig.Box(upper=[None, -0.4]))
    with pytest.raises(ig.DomainError, match=r"reaches the edge.*at most"):
        ig.distance(narrow, ig.Natural([-3, -0.5]), ig.Natural([3, -0.5]))


@pytest.mark.slow
def test_normals_far_from_zero_behave_as_at_zero():
    family = ig.families.get("multivariate-normal", d=2)
    # Powers of two, so that the natural parameters hold each mean exactly.
    covs = np.array([np.diag([1, 4.0]), [[2, 1], [1, 1]]])
    offsets = np.array([0, 1e4, 1e8])[:, None, None]
    points = family.point(mean=offsets + [[0, 0], [1, 2]], cov=covs)
    found = ig.distance(family, points[:, 0], points[:, 1])
    close(found, found[0], 1e-8)
