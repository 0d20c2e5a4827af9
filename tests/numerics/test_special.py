import jax
import mpmath as mp
import numpy as np
import pytest

from igeom.numerics.bessel import log_bessel
from igeom.numerics.gamma import log_gamma
from igeom.numerics.polylog import bose_function, fermi_function
from tests.support import close


def tower(f, xs):
    """f and its first four derivatives at each x."""
    functions = [f]
    for _ in range(4):
        functions.append(jax.jacfwd(functions[-1]))
    return np.array(jax.jit(jax.vmap(lambda x: [g(x) for g in functions]))(np.array(xs))).T


def test_log_gamma():
    xs = [1e-9, 0.3, 1.7, 2.5, 9, 1e3, 1e12, 1e40]
    wanted = [[mp.loggamma(x)] + [mp.polygamma(n, x) for n in range(4)] for x in xs]
    close(tower(log_gamma, xs), np.array(wanted, float), 1e-12)
    assert np.isnan(log_gamma(np.array([0, -1.5]))).all()


@pytest.mark.parametrize("order", [0, 0.5, 20, 149])
@pytest.mark.slow
def test_log_bessel(order):
    squares = [0, 1e-6, 3, 275, 277, 675, 677, 1e4, 1e10]
    with mp.workdps(30):

        def exact(s):
            return mp.log(mp.hyp0f1(order + 1, s / 4) / 2 ** mp.mpf(order) / mp.gamma(order + 1))

        wanted = [list(mp.diffs(exact, s, 4)) for s in squares]
    close(tower(lambda s: log_bessel(order, s), squares), np.array(wanted, float), 1e-9, 1e-40)


@pytest.mark.parametrize("s", [1.1, 2.5, 12])
@pytest.mark.slow
def test_gas_functions(s):
    def exact(sign, mus):
        values = [[sign * mp.polylog(s - k, sign * mp.exp(mu)) for k in range(5)] for mu in mus]
        return np.vectorize(lambda z: float(mp.re(z)))(values)

    bosons, fermions = [-300, -3, -0.1, -1e-6, -1e-14], [-300, -2, 0.5, 20, 49.9, 50.1, 1e4]
    with mp.workdps(40):
        s = mp.mpf(s)
        close(tower(lambda mu: bose_function(float(s), mu), bosons), exact(1, bosons), 1e-11)
        close(tower(lambda mu: fermi_function(float(s), mu), fermions), exact(-1, fermions), 1e-9)
