"""A two-humped density, rebuilt from its first four moments."""

import jax.numpy as jnp
import numpy as np
from scipy import stats

import igeom as ig

parts = [(0.6, stats.norm(-1, 0.5)), (0.4, stats.norm(1.2, 0.5))]
moments = [sum(share * part.moment(k) for share, part in parts) for k in (1, 2, 3, 4)]

family = ig.from_statistics(lambda x: x ** jnp.arange(1, 5), ig.Interval(), start=[0, 0, 0, -1])
point = ig.to_natural(family, ig.Mean(moments))

x = np.linspace(-2, 2, 9)
true = sum(share * part.pdf(x) for share, part in parts)
print("   x    true  rebuilt")
for row in zip(x, true, np.exp(ig.log_prob(family, point, x)), strict=True):
    print("{:4.1f} {:7.3f} {:8.3f}".format(*row))
