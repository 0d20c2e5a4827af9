import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate

import igeom as ig
from igeom import dynamics
from tests.support import BERNOULLI, CATEGORICAL, NORMAL_BY_H, POISSON, close


@pytest.mark.slow
def test_the_three_state_equation():
    p = np.array([0.2, 0.5, 0.3])
    point, spread = ig.Mean(p[:2]), (np.diag(p) - np.outer(p, p))[:2, :2]
    wanted = -p * (np.log(p) - p @ np.log(p)) + (1 - 3 * p) / 4
    close(dynamics.drift(CATEGORICAL, point), wanted[:2])
    root = dynamics.diffusion(CATEGORICAL, point, noise=2)
    close(root @ root.T, 4 * spread)
    close(dynamics.onsager(CATEGORICAL, point), spread)


def test_itos_lemma_links_the_coordinates():
    mean = np.array([1.0, 5])

    def multipliers(mean):
        return jnp.array([-mean[0], 0.5]) / (mean[1] - mean[0] ** 2)

    model = {"potential": lambda p, t: t * jnp.sin(p.value).sum(), "noise": 0.7, "time": 2.0}
    pull = dynamics.drift(NORMAL_BY_H, ig.Mean(mean), **model)
    bend = jnp.sum(jax.hessian(multipliers)(mean) * np.array([[4, 8], [8, 48]]), axis=(1, 2))
    wanted = jax.jacfwd(multipliers)(mean) @ pull + 0.49 * bend / 2
    close(dynamics.drift(NORMAL_BY_H, ig.Lagrange(multipliers(mean)), **model), wanted, 1e-11)


def test_the_stationary_density_has_the_published_norm():
    theta = np.linspace(-60, 60, 481)
    density = np.exp(dynamics.stationary_log_density(BERNOULLI, ig.Natural(theta[:, None])))
    close(integrate.trapezoid(density, theta), 7.562077481929767, 1e-10)


def test_diffrax_can_solve_the_terms():
    brownian = diffrax.VirtualBrownianTree(0, 1, 1e-3, (1,), jax.random.key(0))
    family = ig.families.get("exponential")
    terms = dynamics.diffrax_terms(family, brownian)
    end = diffrax.diffeqsolve(terms, diffrax.Euler(), 0, 1, 1e-3, jnp.ones(1)).ys[0]
    close(np.log(end), 1 + brownian.evaluate(0, 1), 0, 0.1)


def test_relaxation_follows_the_entropys_gradient():
    flow = integrate.solve_ivp(
        lambda _, a: -a * np.log(a), (0, 2), [7.0], t_eval=[0, 1, 2], rtol=1e-10
    )
    close(dynamics.relax(POISSON, ig.Mean([7]), [0, 1, 2]).value, flow.y.T, 1e-6)
    with pytest.raises(ig.DomainError, match="reaches the edge"):
        dynamics.relax(ig.families.get("inverse-gamma"), ig.Natural([-3, -1]), [0, 5])
