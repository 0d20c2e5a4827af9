"""Each job, as igeom and as a peer do it. `python -m benchmarks.jobs TOOL JOB` runs one.

A runner prepares its tool and returns the work to time, which gives plain numbers to check.
"""

import json
import os
import resource
import sys
import warnings
from functools import partial

import numpy as np
from scipy import optimize, special

from benchmarks import inputs, statistics_jobs
from benchmarks.harness import timed

PEER_PAIRS = 5  # geomstats solves one pair at a time, so a few show its rate


def parameters(job):
    return inputs.log_uniform(0.5, 20, 10_000, job["size"])


def pairs(job):
    return (inputs.far_pairs if job.get("far") else inputs.near_pairs)(1000, job["size"])


def table(job):
    return (inputs.survey if job.get("correlated") else inputs.table)(10**6, 50)


def by_igeom(job):
    import igeom as ig

    name, kind = job.get("family"), job["kind"]
    family = name and ig.families.get(name, **({"k": job["size"]} if name == "dirichlet" else {}))
    if job.get("own"):
        from benchmarks.own_family import own_gamma

        family = own_gamma()
    sign, shift = ([1, -1], [1, 0]) if name == "gamma" else (1, 1)
    if kind == "invert":
        mean = ig.Mean(inputs.mean_statistics(name, parameters(job)))
        return lambda: (np.asarray(ig.to_natural(family, mean).value) + shift) * sign
    if kind == "distance":
        p, q = (ig.Natural(ends[: job["count"]] * sign - shift) for ends in pairs(job))
        return partial(ig.distance, family, p, q)
    if kind == "chernoff":
        return partial(ig.chernoff, family, ig.Natural([0, -0.5]), ig.Natural([0.5, -0.25]))
    features, targets = table(job)
    return lambda: ig.maxent(features, targets).probabilities


def by_efax(job):
    import efax
    import jax

    jax.config.update("jax_enable_x64", True)
    mean = jax.numpy.asarray(inputs.mean_statistics(job["family"], parameters(job)))

    @jax.jit
    def invert(mean):
        if job["family"] == "gamma":
            found = efax.GammaEP(mean[:, 1], mean[:, 0]).to_nat()
            return jax.numpy.stack([found.shape_minus_one + 1, -found.negative_rate], axis=1)
        kind = efax.BetaEP if job["family"] == "beta" else efax.DirichletEP
        return kind(mean).to_nat().alpha_minus_one + 1

    return partial(invert, mean)


def by_geomstats(job):
    os.environ["GEOMSTATS_BACKEND"] = "autograd"
    from geomstats.information_geometry import beta, dirichlet, gamma

    ends = [a[: min(job["count"], PEER_PAIRS)] for a in pairs(job)]
    if job["family"] == "gamma":
        space, ends = gamma.GammaDistributions(), [np.c_[a[:, 0], a[:, 0] / a[:, 1]] for a in ends]
    elif job["family"] == "beta":
        space = beta.BetaDistributions()
    else:
        space = dirichlet.DirichletDistributions(job["size"])
    return lambda: np.ravel([space.metric.dist(p, q) for p, q in zip(*ends, strict=True)])


def by_maxentropy(job):
    from maxentropy.skmaxent import MinDivergenceModel

    features, targets = table(job)

    def solve():
        model = MinDivergenceModel(features.T, np.arange(len(features)), matrix_format="ndarray")
        model.fit(targets[None])
        return model.probdist()

    return solve


def by_empirical_calibration(job):
    import empirical_calibration as ec

    features, targets = table(job)
    return lambda: ec.calibrate(features, targets[None], objective=ec.Objective.ENTROPY)[0]


def by_pybregman(job):
    from bregman.application.distribution.exponential_family.gaussian import GaussianManifold
    from bregman.base import LAMBDA_COORDS, Point
    from bregman.dissimilarity.bregman import ChernoffInformation

    p, q = (Point(LAMBDA_COORDS, np.array(x)) for x in ([0.0, 1], [1.0, 2]))
    return partial(ChernoffInformation(GaussianManifold(1)), p, q)


def errors(job, found):
    """Relative, for each answer, against a reference that owes nothing to either tool."""
    if job["kind"] == "invert":
        return np.abs(found / parameters(job) - 1).max(axis=1)
    if job["kind"] == "chernoff":
        # The log of the integral of N(0, 1)^a N(1, 2)^(1 - a), at its least.
        overlap = optimize.minimize_scalar(
            lambda a: -a * (1 - a) / (2 + 2 * a) - np.log((1 + a) / 2**a) / 2, (0.3, 0.7)
        )
        return np.abs(np.ravel(found) / -overlap.fun - 1)
    if job["kind"] == "maxent":
        features, targets = table(job)
        return np.abs(found @ features - targets).max(keepdims=True)
    ends = (a[: min(len(found), PEER_PAIRS)] for a in pairs(job))
    return np.abs([
        d / shoot(job["family"], p, q) - 1 for d, p, q in zip(found, *ends, strict=False)
    ])  # fmt: skip


def shoot(name, p, q):
    """The distance by SciPy's collocation on the geodesic equation, with q moved out in stages."""
    from scipy.integrate import solve_bvp

    def tensors(a, v):
        """The metric, and its derivative along v applied to v, in the everyday parameters."""
        first, second = special.polygamma(1, a), special.polygamma(2, a)
        if name == "gamma":
            shape, rate = a.T
            g = np.array([[first[:, 0], -1 / rate], [-1 / rate, shape / rate**2]]).transpose(
                2, 0, 1
            )
            u, w = v[:, 0], v[:, 1] / rate
            return g, np.c_[second[:, 0] * u**2 + w**2, 2 * w * (u - shape * w) / rate]
        total, change = a.sum(1, keepdims=True), v.sum(1, keepdims=True)
        g = first[:, None] * np.eye(a.shape[1]) - special.polygamma(1, total)[..., None]
        return g, second * v**2 - special.polygamma(2, total) * change**2

    def slope(_, state):
        logs, pace = np.split(state.T, 2, axis=1)
        g, bend = tensors(a := np.exp(logs), a * pace)
        return np.r_[pace.T, (-np.linalg.solve(g, bend[..., None])[..., 0] / 2 / a - pace**2).T]

    start, gap, t = np.log(p), np.log(q / p), np.linspace(0, 1, 200)
    state, stages = (
        np.r_[np.tile(start[:, None], 200), np.zeros((len(p), 200))],
        1 + int(8 * np.abs(gap).max()),
    )
    for share in np.arange(1, stages + 1) / stages:
        end = start + share * gap
        found = solve_bvp(
            slope,
            lambda a, b, end=end: np.r_[a[: len(p)] - start, b[: len(p)] - end],
            t,
            state,
            tol=1e-8 if share == 1 else 1e-4,
            max_nodes=10**5,
        )
        state = found.sol(t)
    velocity = p * found.y[len(p) :, 0]
    return np.sqrt(velocity @ tensors(p[None], velocity[None])[0][0] @ velocity)


def main(tool, job):
    warnings.simplefilter("ignore")
    here = statistics_jobs if job["kind"] in ("mixture", "mbar", "graph") else sys.modules[__name__]
    work = getattr(here, f"by_{tool.replace('-', '_')}")(job)
    first, warm, found = timed(work, seconds=6 if job["kind"] == "maxent" else 1)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    found = np.asarray(found)
    wrong, each = (
        np.nan_to_num(here.errors(job, found), nan=np.inf),
        len(found) if job["kind"] == "distance" else 1,
    )
    measured = {"time": warm / each, "compile": max(first - warm, 0), "memory": memory}
    print(
        json.dumps(
            measured | {"error": wrong.max(), "silent": f"{(wrong > 1e-4).sum()} of {len(wrong)}"}
        )
    )


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
