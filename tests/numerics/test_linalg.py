import jax
import numpy as np
import pytest

from igeom.numerics.linalg import factor, operator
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
