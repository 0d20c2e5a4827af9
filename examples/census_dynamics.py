"""Does a community climb its entropy from year to year, or only diffuse?

Run it as `python census_dynamics.py CENSUS`, on a census with sizes and a column "year".
With no file, it uses a simulated series.
"""

import sys

import jax
import numpy as np

import igeom as ig

family = ig.families.get("mete-logseries")  # the one support that all years share
if len(sys.argv) > 1:
    table = ig.mete.fit_groups(ig.mete.read_census(sys.argv[1], by="year"), "mete-logseries")
    table = table[table["problem"].isna()]
    print(table[["year", "S", "N", "E", "entropy"]].to_string(index=False))
    years, series = table["year"], ig.Mean(table[["N", "E"]].div(table["S"], axis=0))
else:
    print("A simulated series, with rate 0.05 and strength 1.")
    years = np.arange(200)
    series = ig.dynamics.simulate(
        jax.random.key(0), family, ig.Mean([80, 400]), 0.05 * years
    ).points

print(ig.dynamics.fit(family, series, years))
