import jax
import mpmath as mp
import numpy as np
import pytest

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
