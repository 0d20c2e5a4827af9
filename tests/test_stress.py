"""Identities on random families."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.tree_util import Partial

import igeom as ig
from tests.support import close


def convex(mixture, barrier, scales, theta):
    """A Gaussian mixture's log-partition plus a Gamma's, in badly scaled coordinates."""
    x = theta * scales
    return jax.nn.logsumexp(mixture @ x) + x @ x / 20 - jnp.log(4 - barrier @ x)


@jax.jit
def identities(family, points):
    means = ig.to_mean(family, points)
    return (
        ig.to_natural(family, means).value,
        ig.metric(family, means) @ ig.covariance(family, points),
        [ig.scalar_curvature(family, p) for p in (points, means)],
        ig.distance(family, points[:, None], points[None]),
    )


@pytest.mark.parametrize("kind", ["potential", "table"])
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), spread=st.floats(0, 6))
@pytest.mark.slow
def test_identities_on_random_families(kind, seed, spread):
    random = np.random.default_rng(seed)
    rows, scales = random.normal(size=(9, 2)), 10 ** random.uniform(-spread, spread, 2)
    if kind == "table":
        family = ig.from_table(rows * scales, random.exponential(size=9))
    else:
        family = ig.from_log_partition(
            Partial(convex, rows, random.uniform(-1, 1, 2), scales), [0, 0]
        )
    theta = random.uniform(-1.9, 1.9, (3, 2))
    back, product, curvatures, d = identities(family, ig.Natural(theta / scales))
    close(back * scales, theta, 0, 1e-9)
    close(product * scales[:, None] / scales, np.tile(np.eye(2), (3, 1, 1)), 0, 1e-9)
    close(*curvatures, 1e-7, 1e-9)
    close(d, d.T)
    assert np.all(d[:, None] <= (d[:, :, None] + d) * (1 + 1e-8))


def test_importing_igeom_loads_no_heavy_library():
    heavy = {"pandas", "matplotlib", "optax", "diffrax", "typer", "openpyxl"}
    code = f"import sys, igeom; assert not {heavy} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
