"""What a user waits for: first calls, beside release 0.1.0; and what compiled code costs to keep.

`python -m benchmarks.waiting [TOUR]`, in a git checkout. TOUR is a script of a newcomer's first
calls. Each figure is of a fresh process, without its imports.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import heading, report

RELEASE, ROOT = "e7600c7", Path(__file__).parents[1]
PRELUDE = """
import resource, runpy, sys, time
import jax, jax.numpy as jnp, numpy as np, optax, igeom as ig
from jax.scipy.special import gammaln
get, random = ig.families.get, np.random.default_rng(0)
def seconds(job):
    start = time.perf_counter()
    jax.block_until_ready(job())
    return time.perf_counter() - start
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
def gamma(shift=1.0):
    psi = lambda t: gammaln(t[0] + shift) - (t[0] + shift) * jnp.log(-t[1])
    return ig.from_log_partition(psi, [0, -1], ig.Box([-shift, None], [None, 0]))
"""
ON_INTEGERS = """
def job():
    family = ig.from_statistics(lambda n: [n, gammaln(n + 1)], ig.Integers(0, np.inf), [0, -1])
    return ig.distance(family, ig.fit(family, random.poisson(4, 200)).point, ig.Natural([1, -1.2]))
print(seconds(job))
"""
CHECKED = """
family, (p, q) = gamma(), map(ig.Natural, random.uniform(0.5, 9, (2, 10_000, 2)) * [1, -1])
jobs = ig.metric, ig.entropy, lambda family, p: ig.kl(family, p, q)
print(*(np.median([seconds(lambda: job(family, p)) for _ in range(15)]) for job in jobs))
"""
AGAIN = {
    "lengths of data": "ig.fit(get('gamma'), random.gamma(2, size=50 + 11 * i))",
    "lengths of batch": "ig.to_natural(get('gamma'), ig.Mean([[0.1, 1.5]] * (1 + 13 * i)))",
    "remade families": "ig.to_natural(gamma(), ig.Mean([0.1, 1.5]))",
    "remade optimizers": "ig.to_natural(get('gamma'), ig.Mean([0.1, 1.5]), solver=optax.lbfgs())",
}
MANY_FAMILIES = """
peaks = []
for i in range({count}):
    ig.metric(gamma({shift}), ig.Natural([1, -3]))
    peaks.append(peak())
print(peaks[20], peaks[-1])
"""
NORMALS = """
d = {d}
family, i = get("multivariate-normal", d=d), np.arange(d)
p = family.point(mean=0 * i, cov=np.eye(d))
q = family.point(mean=np.cos(i), cov=0.6 ** abs(i[:, None] - i))
data = random.normal(size=(500, d))
jobs = ig.kl, ig.distance, lambda f, p, _: ig.entropy(f, p), lambda f, *_: ig.fit(f, data)
print(*(seconds(lambda: job(family, p, q)) for job in jobs))
"""
LARGE_FIT = """
family, data = {family}, {data}
jobs = lambda: ig.fit(family, data), lambda: {plain}
ours, plain = (np.median([seconds(job) for _ in range(15)]) for job in jobs)
print(ours / plain, peak())
"""
LARGE_FITS = {
    "1e6 of 1,000 outcomes, against bincount": {
        "family": "get('categorical', k=1000)",
        "data": "random.integers(1000, size=10**6)",
        "plain": "np.bincount(data)",
    },
    "1e5 of 50 variates, against cov": {
        "family": "get('multivariate-normal', d=50)",
        "data": "random.normal(size=(10**5, 50))",
        "plain": "np.cov(data.T)",
    },
}


def run(code, folder=ROOT, **environment):
    """The numbers on the last line that `code` prints, with the igeom of that folder."""
    command, environment = [sys.executable, "-c", PRELUDE + code], os.environ | environment
    output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
    return [float(word) for word in output.splitlines()[-1].split()]


def beside_the_release(tour):
    with tempfile.TemporaryDirectory() as release, tempfile.TemporaryDirectory() as cache:
        archive = subprocess.check_output(["git", "archive", RELEASE, "igeom"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        (old,), (new,) = run(ON_INTEGERS, release), run(ON_INTEGERS)
        report(f"a family on the integers, {old:.0f} s and now {new:.0f}", old / new, at_least=4)
        names = "metrics", "entropies", "divergences"
        for name, old, new in zip(names, run(CHECKED, release), run(CHECKED), strict=True):
            print(f"  10,000 {name}, warm and checked: {new * 1e3:.1f} ms, {new / old:.1f} times")
        if not tour:
            return
        code = f"print(seconds(lambda: runpy.run_path({str(Path(tour).resolve())!r}) and None))"
        (old,), (new,) = run(code, release), run(code)
        report(f"the tour, {old:.0f} s and now {new:.1f}", old / new, at_least=3)
        kept = {
            "JAX_COMPILATION_CACHE_DIR": cache,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_LOGGING_LEVEL": "CRITICAL",  # JAX 0.10 logs a false alarm for each entry
        }
        _, (again,) = run(code, **kept), run(code, **kept)
        report(f"  again, from JAX's disk cache, {again:.1f} s", old / again, at_least=10)


def main(tour=None):
    heading("Waiting")
    beside_the_release(tour)
    for name, call in AGAIN.items():
        each = run(f"print(*(seconds(lambda: {call}) for i in range(20)))")
        report(f"20 {name}, against the first", sum(each) / each[0], at_most=3)
    small, large, largest = (run(NORMALS.format(d=d)) for d in (2, 30, 64))
    for name, *times in zip(
        ["kl", "distance", "entropy", "fit"], small, large, largest, strict=True
    ):
        label = f"first {name} of normals, d = 30 against 2; {times[2]:.1f} s at 64"
        report(label, times[1] / times[0], at_most=3)
    for name, parts in LARGE_FITS.items():
        ratio, memory = run(LARGE_FIT.format(**parts))
        report(f"a fit to {name}", ratio, at_most=10)
        report("  peak memory", memory, at_most=1, unit="GB")
    early, late = run(MANY_FAMILIES.format(count=1000, shift=1.0))
    report("memory after 1,000 families of one formula, against 20", late / early, at_most=1.05)
    _, late = run(MANY_FAMILIES.format(count=300, shift="1 + i / 300"))
    report("memory after 300 formulas", late, at_most=2, unit="GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
