"""Each runs in processes of its own, since JAX fixes its devices when it starts."""

import os
import socket
import subprocess
import sys

import pytest

SHARDED = """
import jax, numpy as np, igeom as ig
from jax.sharding import AxisType, NamedSharding, PartitionSpec

random, get, key = np.random.default_rng(0), ig.families.get, jax.random.key(0)
means, table = random.uniform(1, 5, (8, 1)), random.normal(size=(400, 3))
table[:, 2] = table[:, 0]
jobs = [
    (lambda m: ig.to_natural(get("poisson"), ig.Mean(m)).value, means),
    (lambda m: ig.distance(get("log-series"), ig.Natural(-m), ig.Natural([-0.5])), means),
    (lambda m: ig.dynamics.simulate(key, get("poisson"), ig.Mean(m), [0.1]).points.value, means),
    (lambda t: ig.maxent(t, [0.1, -0.2, 0.1]).probabilities, table),
]
for job, array in jobs:
    wanted = job(array)
    for kind in AxisType.Auto, AxisType.Explicit:
        rows = NamedSharding(jax.make_mesh((4,), ("rows",), (kind,)), PartitionSpec("rows"))
        found = job(jax.device_put(array, rows))
        assert found.addressable_shards[0].data.shape[0] == len(array) // 4, (kind, found.sharding)
        np.testing.assert_allclose(found, wanted, rtol=1e-9)
    assert "callback" not in jax.jit(job).lower(array).as_text()
"""

WATCHED = """
import contextlib, jax, numpy as np, igeom as ig, igeom.core.progress
from jax.sharding import AxisType, NamedSharding, PartitionSpec

igeom.core.progress.watched = lambda: True
poisson, key = ig.families.get("poisson"), jax.random.key(0)
means = np.random.default_rng(0).uniform(1, 5, (8000, 1))
distances = lambda m: ig.distance(poisson, ig.Mean(m), ig.Mean(2 * m))
pairs = lambda m: ig.pairwise_distances(poisson, ig.Mean(m))
table = lambda m: ig.pairwise_distances(poisson, ig.Mean(m), ig.Mean(means[:3]))
paths = lambda m: ig.dynamics.simulate(key, poisson, ig.Mean(m), [0.01]).points.value
roots = 2 * np.sqrt(means)
jobs = [
    (distances, means, (2**0.5 - 1) * roots[:, 0]),
    (pairs, means[:100], abs(roots[:100] - roots[:100].T)),
    (jax.jit(pairs), means[:12], abs(roots[:12] - roots[:12].T)),
    (table, means[:12], abs(roots[:12] - roots[:3].T)),
    (paths, means[:2400], paths(means[:2400])),
]
for kind in AxisType.Explicit, AxisType.Auto:
    mesh = jax.make_mesh((4,), ("rows",), (kind,))
    for context in contextlib.nullcontext, jax.set_mesh:
        for number, (job, array, wanted) in enumerate(jobs):
            with context(mesh):
                found = job(jax.device_put(array, NamedSharding(mesh, PartitionSpec("rows"))))
            np.testing.assert_allclose(found, wanted, rtol=1e-9)
            if number != 2 or kind == AxisType.Explicit:  # under jit, Auto leaves it to XLA
                assert len(found.addressable_shards[0].data) == len(array) // 4, (kind, number)
"""

HALF_A_TABLE = """
import sys, jax, numpy as np
rank, address = int(sys.argv[1]), "127.0.0.1:" + sys.argv[2]
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
import igeom as ig
from jax.sharding import Mesh, NamedSharding, PartitionSpec

table = np.random.default_rng(0).normal(size=(400, 3))
weights = np.exp(table @ [0.3, -0.2, 0.5])
rows = NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows"))
held = jax.make_array_from_process_local_data(rows, np.split(table, 2)[rank])
found = ig.maxent(held, weights @ table / weights.sum())
np.testing.assert_allclose(found.multipliers, [-0.3, 0.2, -0.5], rtol=1e-10)
mine = found.probabilities.addressable_data(0)
np.testing.assert_allclose(mine, np.split(weights / weights.sum(), 2)[rank], rtol=1e-10)
"""


def start(code, *arguments, devices=1):
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | settings, stderr=subprocess.PIPE, text=True)


def finish(*processes):
    try:
        for process in processes:
            errors = process.communicate(timeout=240)[1]
            assert process.returncode == 0, errors[-3000:]
    finally:
        for process in processes:
            process.kill()
            process.communicate()


@pytest.mark.slow
def test_sharded_input_gives_sharded_output():
    finish(start(SHARDED, devices=4))


@pytest.mark.slow
def test_sharded_input_on_a_terminal():
    finish(start(WATCHED, devices=4))


@pytest.mark.slow
def test_two_processes_each_hold_half_a_table():
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("JAX's collectives listen at this host's name, which is not on loopback")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    finish(*(start(HALF_A_TABLE, rank, port) for rank in (0, 1)))
