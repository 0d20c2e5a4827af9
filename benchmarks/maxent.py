"""Maximum entropy on large tables: memory, growth with the rows, and thousands of constraints.

The times of the peers are in benchmarks.peers.
"""

import numpy as np

import igeom as ig
from benchmarks.harness import heading, peak_memory, report, timed, times
from benchmarks.inputs import table


def solve(rows, columns):
    features, targets = table(rows, columns)
    first, warm, found = timed(lambda: ig.maxent(features, targets), seconds=3)
    times(f"{rows:,} x {columns:,}, residual {found.residual:.0e}", first, warm)
    assert np.abs(np.asarray(found.probabilities) @ features - targets).max() < 1e-10
    return warm


def main():
    heading("Maximum entropy")
    million = solve(10**6, 50)
    report("1e7 rows against 1e6", solve(10**7, 50) / million, at_most=12)
    solve(20_000, 2000)
    memory = peak_memory("from benchmarks.maxent import *; ig.maxent(*table(10**6, 50))")
    bare = peak_memory("from benchmarks.maxent import *")
    report(
        "memory at 1e6 x 50, the table included, over its size", (memory - bare) / 4e8, at_most=3
    )


if __name__ == "__main__":
    main()
