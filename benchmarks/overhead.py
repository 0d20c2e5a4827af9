"""What igeom adds to a call and to a process, and how each main job grows with its size."""

import os
import sys
import tempfile
from functools import partial

import jax
import numpy as np

import igeom as ig
from benchmarks import inputs
from benchmarks.harness import bare_jax, heading, peak_memory, report, timed, wall_time

GAMMA, KEY = ig.families.get("gamma"), jax.random.key(0)


def inversions(count):
    means = ig.Mean(inputs.mean_statistics("gamma", inputs.log_uniform(0.5, 20, count, 2)))
    return partial(ig.to_natural, GAMMA, means)


def distances(count):
    ends = (ig.Natural(a * [1, -1] - [1, 0]) for a in inputs.near_pairs(count, 2))
    return partial(ig.distance, GAMMA, *ends)


def paths(count):
    normal = ig.families.get("normal")
    return partial(ig.dynamics.simulate, KEY, normal, ig.Mean([0, 1]), [1], paths=count)


def fits(count):
    return partial(ig.mete.fit, np.linspace(50, 500, count), 1e6, 1e8)


def main():
    heading("Overheads")
    for function in ig.to_natural, ig.metric:
        arguments = GAMMA, ig.Mean([0.1, 1.5])
        eager, jitted = (timed(partial(f, *arguments))[1] for f in (function, jax.jit(function)))
        report(
            f"{function.__name__}, eager less jitted",
            1e6 * (eager - jitted),
            at_most=100,
            unit="us",
        )

    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"XDG_CACHE_HOME": folder}
        cold, *later = (
            wall_time(sys.executable, "-m", "igeom", "mete", environment=environment)
            for _ in range(4)
        )
    bare = bare_jax()
    print(
        f"  igeom mete: {cold:.1f} s at first, then {np.median(later):.2f} s; bare JAX {bare:.2f} s"
    )
    report("igeom mete from its second run, against bare JAX", np.median(later) / bare, at_most=3)

    for job, count in (inversions, 10**5), (distances, 1000), (paths, 10**4), (fits, 10**4):
        sizes = count, 10 * count
        small, large = (timed(job(size), seconds=0.5)[1] for size in sizes)
        code = "from benchmarks.overhead import *; jax.block_until_ready({}({})())"
        less, more = (peak_memory(code.format(job.__name__, size)) for size in sizes)
        report(f"ten times {count:,} {job.__name__}: time", large / small, at_most=12)
        report("  peak memory", more / less, at_most=10)


if __name__ == "__main__":
    main()
