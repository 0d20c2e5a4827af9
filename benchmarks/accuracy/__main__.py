"""python -m benchmarks.accuracy [--python PYTHON ...] [--points N] [--all] [FAMILY ...]"""

import argparse
import sys
import zlib
from collections import Counter, defaultdict
from subprocess import PIPE, Popen

import jax
import numpy as np

import igeom as ig
from benchmarks.accuracy.cases import CATALOGUE, TEXTBOOK, up
from benchmarks.accuracy.dynamics import judge_dynamics
from benchmarks.accuracy.truth import length, truths
from benchmarks.harness import heading
from igeom.core.compiling import COMPILER_OPTIONS

DISTANCES = 12  # for each family of one dimension, since each costs mpmath a quadrature
# Compiling is most of the time, so by default each family takes one of these in turn.
IN_TURN = ("cumulant", "renyi", "distance", "jeffreys", "renyi", "distance")


def calls(family, by_entropy):
    """Each takes the points, their partners, their rounded duals and Renyi's orders."""
    own, dual = (ig.Mean, ig.Natural) if by_entropy else (ig.Natural, ig.Mean)
    to_own, to_dual = (ig.to_mean, ig.to_natural) if by_entropy else (ig.to_natural, ig.to_mean)
    return {
        "log_partition": lambda p, *_: ig.log_partition(family, own(p)),
        "entropy": lambda p, *_: ig.entropy(family, own(p)),
        "gradient": lambda p, *_: to_dual(family, own(p)).value,
        "solve": lambda p, q, y, _: to_own(family, dual(y)).value,
        "metric": lambda p, *_: ig.metric(family, own(p)),
        "cumulant": lambda p, *_: ig.cumulant(family, own(p), 3),
        "scalar_curvature": lambda p, *_: ig.scalar_curvature(family, own(p)),
        "kl": lambda p, q, *_: ig.kl(family, own(p), own(q)),
        "jeffreys": lambda p, q, *_: ig.jeffreys(family, own(p), own(q)),
        "renyi": lambda p, q, _, order: ig.renyi(family, own(p), own(q), order),
        "distance": lambda p, q, *_: ig.distance(family, own(p), own(q)),
    }


def draw_pairs(name, case, count):
    """A quarter of the partners are drawn afresh, and the rest lie part of the way to those."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    points, others = case.draw(random, count), case.draw(random, count)
    relative = np.minimum(
        1, np.min((np.abs(points) + 1e-300) / np.abs(others - points + 1e-300), 1)
    )
    share = up(1e-11, 1)(random, count) * np.where(random.random(count) < 0.5, relative + 1e-9, 1)
    near = points + np.minimum(share, 1)[:, None] * (others - points)
    partners = np.where(random.random((count, 1)) < 0.25, others, near)
    return points, partners, random.uniform(0.01, 0.99, count)


def judge(name, case, count, functions, verbose):
    """For each function, a count of its verdicts."""
    points, partners, orders = draw_pairs(name, case, count)
    rows = [truths(case, *row) for row in zip(points, partners, orders, strict=True)]
    if points.shape[1] == 1 and "distance" in functions:
        for row, start, end in zip(rows[:DISTANCES], points[:, 0], partners[:, 0], strict=False):
            if start != end and (d := length(case, start, end)) is not None:
                row["distance"] = d, 1e-8 * d
    family, verdicts = case.make(), defaultdict(Counter)
    duals = np.array([row["gradient"][0] for row in rows])
    for function, call in calls(family, case.by_entropy).items():
        known = [i for i, row in enumerate(rows) if function in row]
        if not known or function not in functions:
            continue
        inputs = points[known], partners[known], duals[known], orders[known]
        results = np.asarray(jax.jit(call, compiler_options=COMPILER_OPTIONS)(*inputs))
        unchecked = plain(family, function, inputs[0]) if name in TEXTBOOK_NAMES else None
        for k, (i, found) in enumerate(zip(known, results, strict=True)):
            wanted, allowed = rows[i][function]
            with np.errstate(all="ignore"):
                excess = np.max(np.abs(found - wanted) / (allowed + 1e-300))
                sound = unchecked is not None and np.all(abs(unchecked[k] - wanted) < allowed / 100)
            verdict = "refused" if np.isnan(found).all() else "right" if excess <= 1 else "wrong"
            verdicts[function][verdict] += 1
            verdicts[function]["needless"] += bool(verdict == "refused" and sound)
            if verdict == "wrong" or (verbose and verdict == "refused" and sound):
                where = points[i].tolist(), partners[i].tolist()
                print(f"  {verdict}: {name}, {function}, {excess:.2g} times the limit, at {where}")
    return verdicts


def plain(family, function, points):
    """The value that was refused, for the two functions that are a bare derivative."""
    if function in ("gradient", "metric"):
        order = 1 if function == "gradient" else 2
        derivative = jax.vmap(lambda x: family.derivatives(x)[order])
        return np.asarray(jax.jit(derivative, compiler_options=COMPILER_OPTIONS)(points))
    return None


TEXTBOOK_NAMES = {f"textbook {name}" for name in TEXTBOOK}


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("families", nargs="*", help="parts of their names, or dynamics")
    parser.add_argument("--python", action="append", help="run in each of these environments")
    parser.add_argument("--points", type=int, default=190)
    parser.add_argument("--all", action="store_true", help="every function for every family")
    parser.add_argument("--function", action="append")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    if options.python:
        command = ["-m", "benchmarks.accuracy", f"--points={options.points}", *options.families]
        command += ["--all"] * options.all + ["--verbose"] * options.verbose
        runs = [Popen([python, *command], stdout=PIPE, text=True) for python in options.python]
        print(*(run.communicate()[0] for run in runs), sep="")
        sys.exit(max(run.returncode for run in runs))

    assert sorted(CATALOGUE) == ig.families.names(), "a catalogue family has no case"
    cases = {f"catalogue {name}": case for name, case in CATALOGUE.items()}
    cases |= {f"textbook {name}": case for name, case in TEXTBOOK.items()}
    heading(f"{len(TEXTBOOK)} textbook formulas and {len(CATALOGUE)} catalogue families")
    totals = defaultdict(Counter)
    for turn, (name, case) in enumerate(cases.items()):
        if options.families and not any(part in name for part in options.families):
            continue
        skipped = set() if options.all else set(IN_TURN) - {IN_TURN[turn % len(IN_TURN)]}
        functions = options.function or calls(None, False).keys() - skipped
        verdicts = judge(name, case, options.points, functions, options.verbose)
        for function, counts in verdicts.items():
            totals[function] += counts
        if options.verbose:
            print(name, "refused:", {f: c["refused"] for f, c in verdicts.items()}, flush=True)
        jax.clear_caches()  # a process can map only so much compiled code
    if not options.families or "dynamics" in options.families:
        totals.update(judge_dynamics())
    totals["all"] = sum(totals.values(), Counter())
    print(f"  {'function':<18}{'right':>8}{'refused':>9}{'silently wrong':>16}")
    for function, counts in totals.items():
        print(f"  {function:<18}{counts['right']:>8}{counts['refused']:>9}{counts['wrong']:>16}")
    print(
        f"  gradients and metrics refused, though 100 times under the limit: {counts['needless']}"
    )
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()
