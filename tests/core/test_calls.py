import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import igeom as ig
from tests.support import GAMMA, NORMAL, POISSON, close


def test_an_eager_error_names_the_row_the_cause_and_the_remedy():
    with pytest.raises(ig.DomainError, match=r"row 1 .*Natural\(\[1, 2\]\).*outside.*signs"):
        ig.to_mean(GAMMA, ig.Natural([[1, -2], [1, 2]]))
    with pytest.raises(ig.DomainError, match="NaN"):
        ig.to_mean(GAMMA, ig.Natural([[1, -2], [np.nan, -2]]))
    with pytest.raises(ig.DomainError, match="no member"):
        ig.to_mean(NORMAL, ig.Mean([2, 3]))


@pytest.mark.parametrize(
    ("kind", "rows"), [(ig.Mean, [[0, 2], [1, 2]]), (ig.Natural, [[1, -2], [-1.5, -2]])]
)
@pytest.mark.slow
def test_traced_failures_are_nan_in_their_own_rows(kind, rows):
    def entropy(x):
        return ig.entropy(GAMMA, kind(x))

    rows = jnp.array(rows, float)
    values, slopes = jax.jit(entropy)(rows), jax.grad(lambda x: entropy(x).sum())(rows)
    assert np.isnan(values).tolist() == [False, True]
    assert np.isnan(slopes).tolist() == [[False, False], [True, True]]
    assert np.isnan(jax.vmap(jax.jacfwd(entropy))(rows)).tolist() == np.isnan(slopes).tolist()


@pytest.mark.parametrize(
    ("point", "words"),
    [
        (np.ones(2), r"Natural\(x\), Lagrange\(x\) or Mean\(x\)"),
        (ig.Natural([1, 2, 3]), r"shape \(\.\.\., 2\)"),
        (ig.Mean(1), r"shape \(\.\.\., 2\)"),
    ],
)
def test_wrong_kinds_and_shapes(point, words):
    with pytest.raises(ig.IgeomError, match=words):
        ig.entropy(GAMMA, point)


@pytest.mark.parametrize("value", ["1", [1j], [[1], [1, 2]], None])
def test_a_point_needs_real_numbers(value):
    with pytest.raises(ig.UsageError, match="real numbers"):
        ig.Mean(value)


@pytest.mark.parametrize("shape", [(), (0,), (2, 3), (70_001,)])
def test_batches_of_any_shape_and_type(shape):
    theta = np.random.default_rng(0).normal(size=(*shape, 1)).astype(np.float32)
    close(ig.covariance(POISSON, ig.Natural(theta)), np.exp(theta.astype(float))[..., None])


def test_new_settings_do_not_recompile():
    traces = []

    def psi(n, theta):
        traces.append(n)
        return n * jax.nn.softplus(theta)

    few, many = (
        ig.from_log_partition(jax.tree_util.Partial(psi, jnp.array(n)), 0) for n in (4.0, 10.0)
    )
    close(ig.to_mean(few, ig.Natural([0])).value, [2])
    traced = len(traces)
    close(ig.to_mean(many, ig.Natural([0])).value, [5])
    assert len(traces) == traced


def run(code, **environment):
    environment = os.environ | environment
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )


def test_float64_turned_off_is_respected_and_refused():
    result = run("import igeom; igeom.mete.fit(5, 50)", JAX_ENABLE_X64="0")
    assert "IgeomError: igeom needs float64" in result.stderr


def test_import_loads_only_what_the_core_needs():
    heavy = "pandas", "optax", "typer", "matplotlib", "diffrax", "openpyxl"
    result = run(f"import igeom, sys; print([m for m in {heavy} if m in sys.modules])")
    assert result.stdout.strip() == "[]"
