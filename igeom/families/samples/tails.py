"""The tail that no draw has reached, which weighting the draws cannot show.

Past the outermost run a result rests on the last few draws. Where by chance they fall short, it is
biased and its scatter looks small. So each family here has one more draw, beyond the outermost in
some direction by twice the tail's own scale, and no error is less than the change that it makes.
"""

from collections.abc import Iterator
from itertools import combinations, islice

import equinox as eqx
import jax
import numpy as np

from igeom.families.samples.family import Sampled, slowness

_TAIL = 20  # the independent draws whose mean excess is the tail's scale
# benchmarks/coverage.py sets these two.
_BEYOND = 2  # of those scales
_LINGERING = 2 / 3  # a chain stays at its turning point for this power of its slowness
_MOST_LINES = 9  # each has two directions


def with_a_further_draw(family: Sampled) -> Iterator[Sampled]:
    """It takes the table's last row, which is spare."""
    from scipy.special import logsumexp

    features, log_prior, runs = jax.device_get((family.features, family.log_prior, family.runs))
    log_total = logsumexp(features @ runs.thetas[0] + log_prior)
    for direction in _directions(features.shape[1]):
        reach = (features @ direction)[runs.rows]
        outermost = int(reach.argmax())
        run, row = np.sum(runs.lengths.cumsum() <= outermost), runs.rows[outermost]
        outwards = features[row] - runs.means[run]
        if not (way := outwards @ direction) > 0:
            continue
        slow = float(slowness(runs.inefficiencies[run]))
        scale = _mean_excess(reach, int(min(_TAIL * slow, runs.lengths[run] / 2)))
        further = features[row] + _BEYOND * scale / way * outwards
        # MBAR's weight, from that of the outermost draw.
        both = np.stack([features[row], further]) @ runs.thetas.T + np.append(0, runs.b)
        near, far = logsumexp(both, axis=1)
        log_weight = log_prior[row] + np.log(slow**_LINGERING / runs.counts[row]) + near - far
        at_first = np.logaddexp(0, further @ runs.thetas[0] + log_weight - log_total)
        log_weights = np.append(log_prior[:-1], log_weight) - at_first
        table = np.vstack([features[:-1], further]), log_weights
        yield eqx.tree_at(lambda f: (f.features, f.log_prior), family, jax.device_put(table))


def _directions(dim: int) -> Iterator[np.ndarray]:
    """Both ways along the axes, and then along the diagonals between two of them."""
    axes = list(np.eye(min(dim, _MOST_LINES), dim))
    diagonals = [a + sign * b for a, b in combinations(axes, 2) for sign in (1, -1)]
    for line in islice(axes + diagonals, _MOST_LINES):
        yield from (line, -line)


def _mean_excess(values: np.ndarray, count: int) -> float:
    """Of the `count` largest, over the next."""
    top = np.partition(values, -count - 1)[-count - 1 :]
    return float(np.mean(top[1:] - top[0]))
