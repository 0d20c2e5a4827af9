"""Where runs of EM begin: from clusters of the data, found in several ways, on a sample of them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.batches import Rows
from igeom.core.calls import attempt
from igeom.core.compiling import run_compiled
from igeom.core.errors import Status
from igeom.core.family import Family
from igeom.inference.distribution import observed
from igeom.inference.matching import mean_statistics
from igeom.inference.mixtures.climbing import Runs
from igeom.inference.mixtures.rows import put, take
from igeom.inference.mixtures.steps import Sample, from_anchor, maximise, members_with

_MOST_VIEWED = 64  # statistics that are used to find clusters
_LLOYD_STEPS = 12
_TRIALS = 4  # candidates for each seed
_SHARED = 0.1  # of all the data, which a cluster gets if it has no estimate of its own


def thinned(
    random: np.random.Generator, data: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """About `count` observations, weighted to stand for all. Far ones are kept more often."""
    if len(data) <= 2 * count:
        return data, weights
    flat, shares = data.reshape(len(data), -1), weights / weights.sum()
    far = sum(np.square(_standardised(column, shares)) for column in flat.T)
    chance = np.minimum(count * shares * (1 + far / max(shares @ far, 1)) / 2, 1)
    kept = random.random(len(data)) < chance
    return data[kept], weights[kept] / chance[kept]


def first_runs(
    random: np.random.Generator, family: Family, sample: Sample, k: int, restarts: int
) -> Runs:
    data, weights = (np.asarray(a).reshape(-1, *a.shape[2:]) for a in sample[:2])
    shares, count = weights / weights.sum(), np.count_nonzero(weights)
    flat = data[:count].reshape(count, -1)
    t = np.asarray(run_compiled(_some_statistics, None, family, sample.data)).reshape(len(data), -1)
    views = flat - flat[0], *(_standardised(a[:count], shares[:count]) for a in (t, flat))

    anchors, labels = np.empty((restarts, k, *data.shape[1:])), np.zeros((restarts, len(data)), int)
    for run in range(restarts):
        # Seeds that are spread out find small clusters, but also every outlier.
        seeds, labels[run, :count] = _clusters(
            random, views[run % 3], shares[:count], k, spread=run % 4 < 3
        )
        anchors[run] = data[seeds]

    given = Rows(anchors, data.ndim - 1), Rows(labels[:, None], 1), Rows(np.arange(k), 0)
    sizes, own, overall = jax.device_get(
        attempt(_cluster_means, family, *given, data, shares, cost=len(data))[0]
    )
    nowhere = np.full(own.shape, np.nan)
    members, status = members_with(family, own, nowhere)
    if (failed := status != 0).any():
        wider = maximise(family, (own + _SHARED * (overall - own))[failed], nowhere[failed])
        members, status = put((members, status), failed, wider[:2])
        # A cluster that is too spread out for the family borrows from one that is not.
        best = np.argmin(status != 0, axis=1)[:, None]
        lender = np.arange(restarts)[:, None], np.where(status != 0, best, np.arange(k))
        members, status, anchors = take((members, status, anchors), lender)
    sizes = (sizes + 1e-3 / k) / (1 + 1e-3)
    ended = status.max(axis=1) != 0
    return Runs(anchors, sizes, members, np.zeros(restarts), sizes, own, status, ended)


def _some_statistics(_: None, family: Family, blocks: Array) -> Array:
    of_block = jax.vmap(lambda x: observed(family).statistics(x)[:_MOST_VIEWED])
    return jax.lax.map(of_block, blocks)


def _cluster_means(
    family: Family, anchor: Array, labels: Array, label: Array, data: Array, shares: Array
) -> tuple[tuple[Array, Array, Array], Array]:
    """A cluster's share of the data, its mean statistics, and those of all the data."""
    seen, own = from_anchor(family, anchor, data)[0], shares * (labels == label)
    both = jnp.stack([jnp.where(own.any(), own / own.sum(), shares), shares])
    means = jax.lax.map(lambda shares: mean_statistics(family, seen, shares), both)
    return (own.sum(), means[0], means[1]), jnp.array(int(Status.OK))


def _standardised(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    gaps = values - shares @ values
    gaps /= np.maximum(np.max(np.abs(gaps), axis=0), 1e-300)  # so that squares stay in range
    return gaps / np.sqrt(shares @ gaps**2 + 1e-300)


def _clusters(
    random: np.random.Generator, points: np.ndarray, shares: np.ndarray, k: int, spread: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A typical point of each cluster, and each point's label.

    With `spread` this is k-means from greedy k-means++ seeds. Otherwise points go to random seeds.
    """
    from scipy.spatial.distance import cdist

    points = points / max(np.max(np.abs(points)), 1e-300)

    def squares(centres: np.ndarray) -> np.ndarray:
        return cdist(centres, points, "sqeuclidean")

    seeds = [random.choice(len(points), p=shares / shares.sum())]
    nearest = squares(points[seeds])[0]
    while len(seeds) < k:
        odds = shares * ((nearest if spread else nearest > 0) + 1e-290)
        tried = random.choice(len(points), _TRIALS if spread else 1, p=odds / odds.sum())
        results = np.minimum(nearest, squares(points[tried]))
        best = np.argmin(results @ shares)
        seeds, nearest = [*seeds, tried[best]], results[best]
    centres = points[seeds]
    for _ in range(_LLOYD_STEPS if spread else 0):
        own = (np.argmin(squares(centres), axis=0) == np.arange(k)[:, None]) * shares
        sizes = own.sum(axis=1, keepdims=True)
        centres = np.divide(own @ points, sizes, out=centres, where=sizes > 0)
    return np.argmin(squares(centres), axis=1), np.argmin(squares(centres), axis=0)
