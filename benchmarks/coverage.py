"""How well `sampling_error` covers the truth, out to where points are refused.

Each case is drawn many times. A row gives the share of times that a point was covered, and for
those the root mean square of the errors over their standard errors, which should be near 1.
"""

import sys
from functools import partial

import numpy as np
from scipy import signal, stats

import igeom as ig
from benchmarks.harness import heading

DRAWS = 5000


def chain(random, memory, dim=1):
    """Unit normals with that correlation from one draw to the next."""
    noise = random.normal(size=(DRAWS + 200, dim))
    return signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[200:]


def of_normal(theta):
    return theta @ theta / 2, theta[0], 1


def of_exponential(theta):
    return -np.log1p(-theta[0]), 1 / (1 - theta[0]), 1 / (1 - theta[0]) ** 2


def of_poisson(theta):
    return 3 * np.expm1(theta[0]), 3 * np.exp(theta[0]), 3 * np.exp(theta[0])


def three_runs(random, memory):
    return [chain(random, memory) + theta for theta in (0, 1.5, 3)], [0, 1.5, 3]


def under_fast_noise(random, memory):
    """A mode with 2% of the variance, which is a hundred draws slow."""
    runs, points = three_runs(random, memory)
    each = zip(runs, points, strict=True)
    return [t + 0.99 * (run - t) + 0.141 * chain(random, 0.99) for run, t in each], points


def interleaved(random, memory):
    """Ten walkers, step by step."""
    return [chain(random, memory, 10)[: DRAWS // 10].reshape(-1, 1) + t for t in (0, 1.5, 3)], [
        0,
        1.5,
        3,
    ]


def one_run(random, memory, quantile=None, dim=1):
    normals = chain(random, memory, dim)
    return [quantile(stats.norm.cdf(normals)) if quantile else normals], np.zeros((1, dim))


CASES = {  # the runs; psi, the first mean and its variance; and the points
    "three normal runs, from 0 to 3": (three_runs, of_normal, [[0.75], [3], [3.6], [4.2], [4.6]]),
    "the same, with a faint slow mode": (under_fast_noise, of_normal, [[0.75], [2.25]]),
    "the same, of interleaved walkers": (interleaved, of_normal, [[0.75], [2.25]]),
    "one normal run": (one_run, of_normal, [[0.4], [0.8], [1.2], [1.6]]),
    "an exponential": (partial(one_run, quantile=stats.expon.ppf), of_exponential, [[0.2], [0.4]]),
    "a Poisson": (partial(one_run, quantile=stats.poisson(3).ppf), of_poisson, [[0.3], [0.6]]),
    "two statistics": (partial(one_run, dim=2), of_normal, [[0.7, 0.3], [1.1, 0.5], [1.3, 0.6]]),
}


def moments(point, family):
    mean, covariance = ig.to_mean(family, point).value, ig.covariance(family, point)
    return np.array([ig.log_partition(family, point), np.asarray(mean)[0], covariance[0, 0]])


def scores(family, truth, points):
    """NaN at the points that are refused."""
    found = np.full((len(points), 3), np.nan)
    for i, point in enumerate(points):
        function = partial(moments, ig.Natural(point))
        try:
            found[i] = (function(family) - truth(point)) / ig.sampling_error(function, family)
        except ig.DomainError:
            break
    return found


def main(times=100):
    heading("Errors over standard errors, of psi, a mean and a variance")
    for name, (draw, truth, points) in CASES.items():
        for memory in (0, 0.9):
            print(f"{name}, with a correlation of {memory}")
            families = (
                ig.from_samples(*draw(np.random.default_rng(i), memory)) for i in range(times)
            )
            found = np.stack([scores(f, truth, np.array(points, float)) for f in families], axis=1)
            for point, z in zip(points, found, strict=True):
                if len(z := z[~np.isnan(z[:, 0])]):
                    rms = np.sqrt(np.mean(z**2, axis=0)).round(2)
                    print(f"  at {point!s:12} covered {len(z) / times:4.0%}  {rms}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
