"""Does a community climb its entropy from year to year, or only diffuse?

Run it as `python census_dynamics.py CENSUS`, on a census with sizes and a column "year".
With no file, it uses a simulated series.
"""

import sys

import jax
import numpy as np

import igeom as ig

grand, per_species = ig.families.get("mete-grand"), ig.families.get("mete-logseries")
if len(sys.argv) > 1:
    table = ig.mete.fit_groups(ig.mete.read_census(sys.argv[1], by="year"), "mete-logseries")
    table = table[table["problem"].isna()]
    print(table[["year", "S", "N", "E"]].to_string(index=False))
    years, states = table["year"].to_numpy(), table[["S", "N", "E"]].to_numpy(float)
else:
    print("A simulated series, with rate 0.01 and strength 1.")
    years, key = np.arange(100), jax.random.key(0)
    states = ig.dynamics.simulate(key, grand, ig.Mean([30, 900, 9e3]), 0.01 * years).points.value[0]

S = states[:, 0]
for name, family, series, options in [
    ("(S, N, E)", grand, states, {}),
    ("(S, N, E), each year one draw from its state", grand, states, {"sizes": 1}),
    ("(N/S, E/S)", per_species, states[:, 1:] / S[:, None], {}),
]:
    try:
        print(f"{name}: {ig.dynamics.fit(family, ig.Mean(series), years, **options)}")
    except ig.DomainError as refusal:
        print(f"{name}: {refusal}")
