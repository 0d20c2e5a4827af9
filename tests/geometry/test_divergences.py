import jax
import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats

import igeom as ig
from tests.support import GAMMA, NORMAL, NORMAL_BY_H, close, normal_natural


@pytest.mark.parametrize("gap", [1e-12, 1e-7, 1e-3, 0.1, 1, 50])
def test_kl_keeps_its_digits_between_near_points(gap):
    p = np.array([1.5, -3.0])
    q = p * (1 + gap) + [gap, 0]
    with mp.workdps(60):
        a, b, c, d = mp.mpf(p[0]) + 1, -mp.mpf(p[1]), mp.mpf(q[0]) + 1, -mp.mpf(q[1])
        shapes = (a - c) * mp.digamma(a) - mp.loggamma(a) + mp.loggamma(c)
        wanted = shapes + c * mp.log(b / d) + a * (d - b) / b
    close(ig.kl(GAMMA, ig.Natural(p), ig.Natural(q)), float(wanted), 1e-11)


@pytest.mark.parametrize("family", [NORMAL, NORMAL_BY_H])
def test_kl_direction_and_broadcasting(family):
    sd = np.array([0.5, 2.0, 3.0])
    found = ig.kl(family, ig.Mean([0, 1]), normal_natural(1.0, sd))
    close(found, np.log(sd) + 1 / sd**2 - 0.5)


def test_the_hessian_of_kl_is_the_metric():
    p = ig.Natural([1.5, -3.0])
    assert ig.kl(GAMMA, p, p) == 0
    close(jax.hessian(lambda x: ig.kl(GAMMA, p, ig.Natural(x)))(p.value), ig.metric(GAMMA, p))


def test_the_other_divergences_against_their_integrals():
    family, p, q = ig.families.get("normal"), ig.Natural([0, -0.5]), ig.Natural([0.5, -0.25])
    first, second = stats.norm(0, 1).logpdf, stats.norm(1, 2**0.5).logpdf

    def log_overlap(a):
        return np.log(
            integrate.quad(lambda x: np.exp(a * first(x) + (1 - a) * second(x)), -30, 30)[0]
        )

    orders = np.array([0.2, 0.5, 3, 1])
    wanted = [log_overlap(a) / (a - 1) for a in orders[:3]] + [np.log(2) / 2]
    close(ig.renyi(family, p, q, orders), wanted, 1e-9)
    close(ig.hellinger(family, p, q), np.sqrt(1 - np.exp(log_overlap(0.5))), 1e-9)
    close(ig.jeffreys(family, p, q), 1)
    close(ig.chernoff(family, p, q), 0.1155433223, 1e-9)
    with pytest.raises(ig.DomainError, match="infinite"):
        ig.renyi(family, q, p, orders)
