import jax
import numpy as np
import pytest
from scipy import integrate

import igeom as ig
from tests.support import CATEGORICAL, GAMMA, NORMAL, NORMAL_BY_H, close, gamma_natural

P, Q = gamma_natural(2.0, 3.0), gamma_natural(40.0, 0.5)


@pytest.mark.slow
def test_a_path_on_the_sphere_is_a_great_circle():
    p, q, t = np.array([0.7, 0.2, 0.1]), np.array([0.01, 0.3, 0.69]), np.linspace(0, 1, 7)[:, None]
    path = ig.geodesic(CATEGORICAL, ig.Mean(p[:2]), ig.Mean(q[:2]))
    angle = np.arccos(np.sqrt(p * q).sum())
    roots = (np.sin((1 - t) * angle) * p**0.5 + np.sin(t * angle) * q**0.5) / np.sin(angle)
    close(path(t[:, 0]).value, roots[:, :2] ** 2, 1e-8)
    assert abs(path.length - 2 * angle) <= path.error + 1e-14 < 1e-8
    with pytest.raises(ig.DomainError, match=r"row 1.*reaches the edge"):
        path(np.r_[0.5, np.full(6, 1.5)])


@pytest.mark.parametrize("alpha", [0, 0.5])
@pytest.mark.slow
def test_exp_inverts_log_and_transport_keeps_the_velocity(alpha):
    v = ig.log(GAMMA, P, Q, alpha)
    close(ig.exp(GAMMA, P, v, alpha).value, Q.value, 1e-7)
    close(ig.transport(GAMMA, P, Q, v, alpha), -ig.log(GAMMA, Q, P, alpha), 1e-7)


@pytest.mark.slow
def test_levi_civita_transport_is_an_isometry():
    carried = np.array([ig.transport(GAMMA, P, Q, v) for v in np.eye(2)])
    close(carried @ ig.metric(GAMMA, Q) @ carried.T, ig.metric(GAMMA, P), 1e-8)


@pytest.mark.slow
def test_an_alpha_geodesic_solves_its_equation():
    p, q = ig.Mean([0, 1]), ig.Mean([1, 5])
    symbols = jax.jit(lambda mean: ig.christoffel(NORMAL_BY_H, ig.Mean(mean), -0.6))

    def slope(_, state):
        return np.r_[state[2:], -np.asarray(symbols(state[:2])) @ state[2:] @ state[2:]]

    start = np.r_[p.value, ig.log(NORMAL_BY_H, p, q, -0.6)]
    flight = integrate.solve_ivp(slope, (0, 1), start, "DOP853", rtol=1e-11, atol=1e-12)
    close(flight.y[:2, -1], q.value, 1e-7)


@pytest.mark.parametrize("alpha", [1, -1])
@pytest.mark.slow
def test_flat_geodesics_are_lines(alpha):
    kind, ends = (
        (ig.Natural, [[0, -0.5], [0, -50]]) if alpha == 1 else (ig.Mean, [[0, 1], [0, 0.01]])
    )
    path = ig.geodesic(NORMAL, *map(kind, ends), alpha)
    close(path(0.25).value, np.array([0.75, 0.25]) @ ends, 1e-12, 1e-15)
    close(path.length, 2**0.5 * np.log(10), 1e-8)


def test_exp_has_the_identity_as_its_slope_at_zero():
    slope = jax.jit(jax.jacrev(lambda v: ig.exp(GAMMA, P, v).value))(np.zeros(2))
    close(slope, np.eye(2), 0, 1e-12)


def test_an_edge_at_finite_coordinates():
    family = ig.families.get("mete-lambert")
    with pytest.raises(ig.DomainError, match="reaches the edge"):
        ig.exp(family, ig.Lagrange([-0.8, 1]), [3, 0])
