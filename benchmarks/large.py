"""Memory and time at the largest sizes: `python -m benchmarks.large`."""

import time

from benchmarks.harness import heading, peak_memory, report

OPENING = "import jax, numpy as np, igeom as ig; random = np.random.default_rng(0)\n"
JOBS = {  # the code, and the GB that it may take
    "from_samples, 100 runs of 1e5, with an error": (
        "thetas = np.linspace(0, 50, 100)\n"
        "family = ig.from_samples([random.normal(t, 1, 10**5) for t in thetas], thetas)\n"
        "ig.sampling_error(lambda f: ig.log_partition(f, ig.Natural([50])), family, 8)",
        8,  # a matrix of runs by draws
    ),
    "20,000 parameters: a solve, a KL and a natural gradient": (
        "psi = lambda t: jax.nn.softplus(t).sum() + jax.numpy.exp(t[1:] - t[:-1]).sum()\n"
        "family = ig.from_log_partition(psi, np.zeros(20_000))\n"
        "p, q = map(ig.Natural, random.normal(size=(2, 20_000)))\n"
        "ig.kl(family, ig.to_natural(family, ig.to_mean(family, p)), q)\n"
        "ig.natural_gradient(family).update(q, None, p)",
        3.2,  # one Hessian
    ),
    "fit of a graph of 5,000 nodes, from its matrix, with errors": (
        "edges = np.triu(random.integers(0, 100, (5000, 5000), np.int8) == 0, 1)\n"
        "ig.fit(ig.families.get('degree-graph', n=5000), edges | edges.T)",
        2,
    ),
    "100 spins: 10,000 draws, and their fit": (
        "family = ig.families.get('ising', n=100)\n"
        "truth = ig.Natural(random.normal(0, 0.06, 5050))\n"
        "spins = ig.sample(jax.random.key(0), family, truth, 10**4)\n"
        "ig.fit(family, spins, key=jax.random.key(1))",
        2,
    ),
}

if __name__ == "__main__":
    heading("Whole processes")
    for what, (code, allowed) in JOBS.items():
        start = time.perf_counter()
        peak = peak_memory(OPENING + code) / 1e9
        report(f"{what}: {time.perf_counter() - start:.0f} s", peak, at_most=allowed, unit="GB")
