"""Large batches of matrices give NumPy's and SciPy's results, and do not hang on JAX 0.10."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from scipy import linalg

from tests.support import close

ROOTS = np.random.default_rng(0).normal(size=(7, 43, 9, 12))
MATRICES = ROOTS @ ROOTS.mT + np.eye(9)
HUNG_ON_TWO_CORES = """
import numpy as np, igeom as ig
family, i = ig.families.get("multivariate-normal", d=30), np.arange(30)
p = family.point(mean=0 * i, cov=np.eye(30))
q = family.point(mean=np.cos(i), cov=0.6 ** abs(i[:, None] - i))
print(max(float(ig.kl(family, p, q)) for _ in range(30)))
"""


@pytest.mark.parametrize(
    "job",
    [
        lambda la, a: la.cholesky(a),
        lambda la, a: la.solve(a, ROOTS),
        lambda la, a: la.slogdet(a)[1],
        lambda la, a: la.eigh(a)[0],
        lambda la, a: la.svd(a, compute_uv=False),
        lambda la, a: abs(la.qr(a)[0]),
    ],
)
def test_a_batch_in_parts(job):
    close(jax.jit(lambda a: job(jnp.linalg, a))(MATRICES), job(np.linalg, MATRICES), 1e-9, 1e-11)


def test_a_batch_whose_sharding_is_in_its_type():
    with jax.set_mesh(jax.make_mesh((1,), ("rows",), devices=jax.devices()[:1])):
        a, b = jax.device_put((MATRICES, ROOTS), PartitionSpec("rows"))
        found = jax.lax.linalg.triangular_solve(a, b, left_side=True, lower=True)
    close(found, np.linalg.solve(np.tril(MATRICES), ROOTS), 1e-9, 1e-11)


def test_calls_that_run_side_by_side_finish():
    found = subprocess.check_output([sys.executable, "-c", HUNG_ON_TWO_CORES], timeout=300)
    i = np.arange(30)
    precision = linalg.inv(0.6 ** abs(i[:, None] - i))
    quadratic = np.trace(precision) + np.cos(i) @ precision @ np.cos(i)
    close(float(found), (quadratic - 30 - np.linalg.slogdet(precision)[1]) / 2, 1e-10)
