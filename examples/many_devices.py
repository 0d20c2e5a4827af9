"""A batch of solves and the rows of a table, spread over all of JAX's devices.

To try it on one CPU, set JAX_NUM_CPU_DEVICES=4.
"""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import igeom as ig

by_rows = NamedSharding(Mesh(jax.devices(), "rows"), PartitionSpec("rows"))
random, count = np.random.default_rng(0), 4096 * jax.device_count()

means = jax.device_put(random.uniform(0.05, 0.45, (count, 2)), by_rows)
points = ig.to_natural(ig.families.get("categorical", k=3), ig.Mean(means))
print("solved on", len(points.value.sharding.device_set), "devices")

table = jax.device_put(random.normal(size=(count, 3)), by_rows)
print(ig.maxent(table, [0.1, -0.2, 0.3]).multipliers)
