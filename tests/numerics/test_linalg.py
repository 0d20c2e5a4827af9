import jax
import numpy as np
import pytest
from scipy.linalg import invhilbert

from igeom.numerics.linalg import Root, factor, triangular_root
from igeom.numerics.operators import operator
from tests.support import close, log_uniform


@pytest.mark.parametrize("size", [1, 3, 9, 40])
def test_scale_does_not_matter(size):
    random = np.random.default_rng(size)
    root, scale = random.normal(size=(3 * size, size)), log_uniform(1e-40, 1e40, size)
    unit, vector = root.T @ root, random.normal(size=size)
    matrix, wanted = jax.numpy.asarray(unit * np.outer(scale, scale)), np.linalg.solve(unit, vector)
    found = jax.jit(factor)(matrix)
    close(found.solve(vector * scale) * scale, wanted, 1e-10)
    close(operator(lambda v: matrix @ v, size).solve(vector * scale) * scale, wanted, 1e-8)
    close(found.inflation, np.max(np.diag(unit) * np.diag(np.linalg.inv(unit))), 1e-10)
    assert jax.jit(factor)(-matrix).indefinite
    assert not found.indefinite


def test_a_root_keeps_the_digits_that_its_square_loses():
    # The powers on [0, 1] have Hilbert's matrix as their Gram matrix; SciPy has its exact inverse.
    nodes, weights = np.polynomial.legendre.leggauss(12)
    powers = ((nodes + 1) / 2) ** np.arange(12)[:, None]
    found = jax.jit(lambda rows: Root(triangular_root(rows, weights / 2)).factor())(powers)
    close(found.inverse(), invhilbert(12), 1e-7)
    assert found.magnification < 1e8 < 1e14 < found.inflation
