"""METE's patterns, tests and reader on large communities. The censuses are simulated."""

import tempfile
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import igeom as ig
from benchmarks.harness import heading, peak_memory, report, timed, times
from igeom.mete.goodness import conditioned_abundances


def main():
    heading("METE's patterns")
    fractions = np.geomspace(1e-4, 1, 30)
    small, large = (timed(partial(ig.mete.fit(100, N).sar, fractions)) for N in (1e4, 1e9))
    times("a species-area curve of 30 points, N = 1e4", *small[:2])
    report("N = 1e9 against N = 1e4", large[1] / small[1], at_most=1.5)

    random = np.random.default_rng(0)
    for S, N, most in (76, 547, 1), (225, 21457, 10):
        counts = conditioned_abundances(random, S, N, 1)[0]
        _, warm, _ = timed(partial(ig.mete.goodness_of_fit, jax.random.key(0), counts))
        report(f"9,999 replicates, S = {S} and N = {N}", warm, at_most=most, unit="s")

    with tempfile.TemporaryDirectory() as folder:
        path, bare = Path(folder) / "census.csv", peak_memory("import igeom")
        for rows in 10**6, 10**7:
            sizes = random.lognormal(3, 1, rows).round(1) + 1
            pd.DataFrame({"species": random.logseries(0.995, rows), "dbh": sizes}).to_csv(
                path, index=False
            )
            memory = peak_memory(f"import igeom; igeom.mete.read_census({str(path)!r})") - bare
            seconds = timed(partial(ig.mete.read_census, path), seconds=0)[1]
            ratio = memory / path.stat().st_size
            print(f"  {rows:,} rows: {seconds:.1f} s, {ratio:.1f} times the file in memory")


if __name__ == "__main__":
    main()
