"""Distances: their errors on far pairs, their memory, and the wait for the first one.

The times of geomstats are in benchmarks.peers.
"""

import subprocess
import sys

import jax
import numpy as np

import igeom as ig
from benchmarks.harness import bare_jax, heading, peak_memory, report, timed, times
from benchmarks.inputs import far_pairs, log_uniform

FAMILIES = {"gamma": {}, "beta": {}, "dirichlet": {"k": 3}}
FIRST_CALL = """
import time, igeom as ig
family, p, q = ig.families.get("gamma"), ig.Natural([1, -3]), ig.Natural([4, -1])
start = time.perf_counter()
ig.distance(family, p, q)
print(time.perf_counter() - start)
"""


def natural(name, parameters):
    return ig.Natural(parameters * [1, -1] - [1, 0] if name == "gamma" else parameters - 1)


@jax.jit
def miss(family, p, q):
    """How far apart shots from both ends land in the middle, by an ODE that distances skip."""
    path = ig.geodesic(family, p, q)
    return ig.distance(family, path(0.5), path(0.5 + 1e-15)) / path.length, path.length


def all_pairs():
    points = natural("gamma", log_uniform(0.5, 10, 1000, 2))
    return ig.pairwise_distances(ig.families.get("gamma"), points).sum().item()


def main():
    heading("Fisher-Rao distances")
    for name, settings in FAMILIES.items():
        family = ig.families.get(name, **settings)
        p, q = (natural(name, ends) for ends in far_pairs(1000, family.dim))
        first, warm, found = timed(lambda f=family, p=p, q=q: ig.distance(f, p, q), seconds=0)
        times(f"each of 1,000 far pairs of {name}, none refused", first, warm / 1000)
        gaps, lengths = miss(family, p, q)
        report("  worst gap between shots from its ends, over the length", gaps.max(), at_most=1e-6)
        report(
            "  worst change on refining further", np.abs(found / lengths - 1).max(), at_most=1e-8
        )
    compiling = float(subprocess.check_output([sys.executable, "-c", FIRST_CALL]))
    report("the first call against a bare JAX process", compiling / bare_jax(), at_most=10)
    if "--all-pairs" in sys.argv:
        memory = peak_memory("from benchmarks.geometry import *; all_pairs()")
        report(
            "peak memory for all pairs of 1,000 Gamma points", memory / 1e9, at_most=2, unit="GB"
        )


if __name__ == "__main__":
    main()
