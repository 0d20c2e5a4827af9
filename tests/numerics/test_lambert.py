import jax
import mpmath as mp
import numpy as np
import pytest

import igeom as ig
from tests.support import close

EDGE = -np.exp(-1.0)


def exact(xs, branch):
    with mp.workdps(40):
        return np.array([float(mp.lambertw(mp.mpf(x), branch).real) for x in xs])


@pytest.mark.parametrize("branch", [0, -1])
def test_values_match_mpmath_even_beside_the_branch_point(branch):
    xs = np.r_[EDGE + np.geomspace(1e-16, 0.3, 300), -np.geomspace(1e-300, 0.3, 300)]
    if branch == 0:
        xs = np.r_[xs, np.geomspace(1e-300, 1e308, 300), np.linspace(-0.3, 20, 200)]
    close(ig.lambertw(xs, branch), exact(xs, branch), 1e-13)


@pytest.mark.parametrize(("branch", "x"), [(0, 0.0), (0, -0.3), (0, 50.0), (-1, -0.3), (-1, -1e-3)])
def test_derivatives_match_mpmath(branch, x):
    f = lambda x: ig.lambertw(x, branch)  # noqa: E731
    for order in range(1, 5):
        f = jax.grad(f)
        with mp.workdps(50):
            wanted = mp.diff(lambda x: mp.lambertw(x, branch).real, x, order)
        close(f(x), float(wanted), 1e-11)


def test_special_points_and_refusals():
    assert ig.lambertw(EDGE) == ig.lambertw(EDGE, -1) == -1
    assert ig.lambertw(0) == 0
    assert ig.lambertw(0, -1) == -np.inf
    with pytest.raises(ig.DomainError, match=r"row 1.*-1/e"):
        ig.lambertw([-0.1, 0.1], -1)
    assert np.isnan(jax.jit(ig.lambertw)(-0.4))
    assert np.isnan(jax.grad(ig.lambertw)(-0.4))
