import jax
import numpy as np
import optax
import pytest

import igeom as ig
from tests.support import CATEGORICAL, GAMMA, POISSON, close, gamma_natural, log_uniform

get = ig.families.get


@pytest.mark.slow
def test_the_frechet_mean_of_two_lies_on_their_geodesic():
    points = gamma_natural(np.array([0.3, 80.0]), np.array([20.0, 0.5]))
    mean = ig.frechet_mean(GAMMA, points, [3, 1])
    apart = ig.distance(GAMMA, points[0], points[1])
    close([ig.distance(GAMMA, mean, points[i]) for i in (0, 1)], [apart / 4, 3 * apart / 4], 1e-7)


def test_centroids():
    rates, weights = np.array([1.0, 4, 16]), np.array([1, 2, 1])
    close(ig.bregman_centroid(POISSON, ig.Mean(rates[:, None]), weights).value, [6.25])
    close(ig.bregman_centroid(POISSON, ig.Mean(rates[:, None]), weights, "left").value, [4])
    with pytest.raises(ig.DomainError, match="weights"):
        ig.bregman_centroid(POISSON, ig.Mean(rates[:, None]), -weights)


@pytest.mark.parametrize("side", ["right", "left"])
def test_kmeans_finds_separate_groups(side):
    rates = np.array([[1], [30], [400]]) * log_uniform(0.9, 1.1, 3, 20)
    points = ig.Natural(np.log(rates).reshape(-1, 1))
    found = ig.kmeans(jax.random.key(0), POISSON, points, 3, side=side)
    centres = rates.mean(1) if side == "right" else np.exp(np.log(rates).mean(1))
    close(np.exp(found.centres.value[found.labels, 0]), np.repeat(centres, 20))
    a, b = (rates, centres[:, None])[:: 1 if side == "right" else -1]
    close(found.inertia, np.sum(a * np.log(a / b) - a + b), 1e-9)


@pytest.mark.slow
def test_projections_obey_pythagoras():
    p = ig.Natural([0.4, -1])
    q, r = ig.e_projection(CATEGORICAL, p, [1, 2], 1.1), ig.Natural(np.log([0.1 / 0.4, 0.5 / 0.4]))
    close(ig.kl(CATEGORICAL, r, p), ig.kl(CATEGORICAL, r, q) + ig.kl(CATEGORICAL, q, p))
    close(ig.to_mean(CATEGORICAL, q).value @ np.array([1, 2]), 1.1)
    q, r = ig.m_projection(CATEGORICAL, p, [1, 2], 3), ig.Natural([-1, 2])
    close(ig.kl(CATEGORICAL, p, r), ig.kl(CATEGORICAL, p, q) + ig.kl(CATEGORICAL, q, r))
    close(q.value @ np.array([1, 2]), 3)
    with pytest.raises(ig.DomainError, match="no member meets"):
        ig.e_projection(CATEGORICAL, p, [1, 2], 2.5)


def test_the_natural_gradient_chains_and_is_newtons_method_for_a_likelihood():
    target = gamma_natural(3.0, 2.0)
    optimizer = optax.chain(ig.natural_gradient(GAMMA), optax.sgd(1.0))

    @jax.jit
    def step(point, state):
        gradient = jax.grad(lambda point: ig.kl(GAMMA, target, point))(point)
        updates, state = optimizer.update(gradient, state, point)
        return optax.apply_updates(point, updates), state

    point = gamma_natural(1.0, 1.0)
    state = optimizer.init(point)
    for _ in range(8):
        point, state = step(point, state)
    close(point.value, target.value, 1e-10)
    with pytest.raises(ig.UsageError, match="Natural"):
        ig.natural_gradient(GAMMA).update(np.ones(2), (), np.ones(2))
