"""Jaynes' die: all that is known of it is that it averages 4.5."""

import numpy as np

import igeom as ig

result = ig.maxent(np.arange(1, 7), 4.5)
print(result)
