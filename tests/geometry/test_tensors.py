import jax
import numpy as np
import pytest

import igeom as ig
from tests.support import BETA, GAMMA, NORMAL, NORMAL_BY_H, close, gamma_natural

get = ig.families.get


@pytest.mark.parametrize(
    ("family", "point"),
    [
        (NORMAL, ig.Lagrange([-0.25, 0.125])),
        (NORMAL, ig.Mean([1, 5])),
        (NORMAL_BY_H, ig.Mean([1, 5])),
    ],
)
@pytest.mark.slow
def test_tensors_follow_from_the_metric_in_any_coordinates(family, point):
    kind, alpha = type(point), 0.3

    @jax.jit
    def everything(x):
        p = kind(x)
        return (
            ig.metric(family, p),
            jax.jacfwd(lambda x: ig.metric(family, kind(x)))(x),
            ig.amari_chentsov(family, p),
            ig.christoffel(family, p, alpha),
            ig.riemann(family, p, np.array([0, 1, -1])),
            ig.ricci(family, p),
            ig.scalar_curvature(family, p),
            ig.sectional_curvature(family, p, [1, 2], [3, -1]),
            ig.volume_element(family, p),
        )

    g, dg, T, symbols, riemann, ricci, scalar, sectional, volume = everything(point.value)
    close(T, -dg if kind is ig.Mean else dg, 1e-11, 1e-13)
    levi_civita = (dg.transpose(0, 2, 1) + dg - dg.transpose(2, 0, 1)) / 2
    close(np.einsum("lk,kij->lij", g, symbols), levi_civita - alpha * T / 2, 1e-11, 1e-13)
    wedge = np.einsum("li,kj->lkij", np.eye(2), g)
    close(riemann[0], -(wedge - wedge.transpose(0, 1, 3, 2)) / 2, 1e-11, 1e-13)
    close(riemann[1:], 0)
    close(ricci, -g / 2, 1e-11)
    close([scalar, sectional, volume], [-1, -0.5, np.linalg.det(g) ** 0.5], 1e-11)


def test_the_categorical_sphere_even_beside_its_edge():
    family = get("categorical", k=5)
    probs = [[0.1, 0.2, 0.3, 0.15, 0.25], [1e-7, 0.2, 0.3, 0.25, 0.25 - 1e-7]]
    close(ig.scalar_curvature(family, family.point(probs=probs)), [3, 3], 1e-8)


def test_reference_curvatures(reference):
    rows = reference("geometry.json")["scalar_curvature"]
    gamma, beta = (np.array([row["p"] for row in rows[name]]) for name in ("gamma", "beta"))
    found = (
        ig.scalar_curvature(GAMMA, gamma_natural(*gamma.T)),
        ig.scalar_curvature(BETA, ig.Natural(beta - 1)),
    )
    close(np.ravel(found), [row["R"] for row in rows["gamma"] + rows["beta"]], 1e-9)


@pytest.mark.slow
def test_mete_curvatures(reference):
    rows = reference("mete.json")
    states = [row for row in rows["states"] + rows["fixed_support"] if "scalar_curvature" in row]
    N, E, first, second, R = (
        np.array([state[key] for state in states])
        for key in ("N", "E", "lambda1", "lambda2", "scalar_curvature")
    )
    close(
        ig.scalar_curvature(get("mete", N=N, E=E), ig.Lagrange(np.c_[first, second])),
        R,
        1e-7,
        1e-10,
    )
    for flat in "mete-lambert", "mete-logseries":
        close(ig.scalar_curvature(get(flat), ig.Lagrange([0.03, 0.005])), 0, 0, 1e-12)


@pytest.mark.parametrize(
    ("name", "settings", "beta", "fugacity", "wanted"),
    [
        ("fermi-gas", {}, [1, 2], [0.5, 0.7], [-0.22626830932046, -0.62229367321607]),
        ("fermi-gas", {"eta": 2}, 1, [0.5, 5], [-0.051997912984348, -0.028350606871163]),
        ("bose-gas", {}, 1, 0.5, 0.30109860046012),
        ("bose-gas", {"eta": 2}, 1, [0.5, 0.9], [0.085694194157018, 0.17344702129911]),
        ("bose-gas", {"ground_state": True}, 1, 0.5, 0.11317959794789),
        ("bose-gas", {"eta": 2, "ground_state": True}, 0.5, 0.9, 0.022424529585995),
    ],
)
@pytest.mark.slow
def test_quantum_gases(name, settings, beta, fugacity, wanted):
    point = ig.Natural(np.stack(np.broadcast_arrays(-np.array(beta), np.log(fugacity)), axis=-1))
    close(ig.scalar_curvature(get(name, **settings), point), wanted, 1e-11)


def test_refusals():
    with pytest.raises(ig.DomainError, match="loses digits"):
        ig.scalar_curvature(NORMAL, ig.Natural([2e4, -0.5]))
    with pytest.raises(ig.DomainError, match="span no plane"):
        ig.sectional_curvature(NORMAL, ig.Natural([0, -0.5]), [1, 2], [2, 4])
    with pytest.raises(ig.DomainError, match="entries"):
        ig.riemann(get("dirichlet", k=100), ig.Natural(np.zeros(100)))
