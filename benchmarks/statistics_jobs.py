"""Mixtures, MBAR and graphs, as igeom and its peers do them, with an error for each."""

import numpy as np
from scipy import special, stats

THETAS, DRAWS, NODES = np.linspace(0, 15, 16), 20_000, 5000
SDS, WEIGHTS = np.array([1, 0.7, 1.2, 0.5, 1.5]), np.array([0.1, 0.3, 0.2, 0.25, 0.15])


def centres(job):
    return np.array([-4, -2, 0, 2, 5] if job.get("overlapping") else [-8, -4, 0, 4, 9], float)


def mixed(job):
    random = np.random.default_rng(0)
    labels = random.choice(5, 10**6, p=WEIGHTS)
    return random.normal(centres(job)[labels], SDS[labels])


def runs():
    return np.random.default_rng(0).normal(THETAS[:, None], 1, (len(THETAS), DRAWS))


def degrees():
    """Of a graph with a power-law tail, and a mean degree of about 30."""
    random = np.random.default_rng(0)
    sizes = random.pareto(1.5, NODES) + 1
    theta, total = np.log(6 * sizes / np.sqrt(sizes.sum() * 3)), np.zeros(NODES)
    for i in range(NODES):
        edges = random.random(i) < special.expit(theta[i] + theta[:i])
        total[i], total[:i] = edges.sum(), total[:i] + edges
    return np.maximum(total, 1)


def by_igeom(job):
    import jax

    import igeom as ig

    if job["kind"] == "mixture":
        normal, data = ig.families.get("normal"), mixed(job)

        def fit():
            found = ig.fit_mixture(jax.random.key(0), normal, data, 5, restarts=job["restarts"])
            return found.weights, *normal.parameters(found.points).values()

        return fit
    if job["kind"] == "mbar":
        draws, points = list(runs()), ig.Natural(THETAS[:, None])

        def normalizers():
            family = ig.from_samples(draws, points)
            errors = ig.sampling_error(lambda family: ig.log_partition(family, points), family)
            return ig.log_partition(family, points), errors

        return normalizers
    graphs, target = ig.families.get("degree-graph", n=NODES), ig.Mean(degrees())
    return lambda: ig.to_natural(graphs, target).value


def by_scikit_learn(job):
    from sklearn.mixture import GaussianMixture

    data = mixed(job)[:, None]

    def fit():
        found = GaussianMixture(5, n_init=job["restarts"], random_state=0).fit(data)
        return found.weights_, found.means_.ravel(), np.sqrt(found.covariances_.ravel())

    return fit


def by_pymbar(_):
    import pymbar

    energies = -np.outer(THETAS, runs())

    def normalizers():
        found = pymbar.MBAR(energies, [DRAWS] * len(THETAS)).compute_free_energy_differences()
        return -found["Delta_f"][0], found["dDelta_f"][0]

    return normalizers


def by_nemtropy(_):
    from NEMtropy import UndirectedGraph

    target = degrees()

    def fit():
        graph = UndirectedGraph(degree_sequence=target)
        graph.solve_tool(model="cm_exp", method="newton", initial_guess="degrees_minor")
        return np.log(graph.x)

    return fit


def errors(job, found):
    """Nats an observation short of the true mixture; the miss of MBAR's equations; of a degree."""
    if job["kind"] == "mixture":
        x = mixed(job)[:, None]
        fitted, true = (
            np.log(stats.norm.pdf(x, means, sds) @ weights).mean()
            for weights, means, sds in (found, (WEIGHTS, centres(job), SDS))
        )
        return np.array([max(true - fitted, 0.0)])
    if job["kind"] == "mbar":
        shares = special.softmax(np.outer(THETAS, runs()) - found[0][:, None], axis=0)
        return np.abs(np.log(shares.sum(axis=1) / DRAWS)).max(keepdims=True)
    expected = [special.expit(t + found).sum() - special.expit(2 * t) for t in found]
    return np.abs(expected - degrees()).max(keepdims=True)
