"""How many ordinary members of four families that are not steep the solve fails to find.

    python -m benchmarks.members [count] [route ...]

Each member's mean statistics come from a fine rule in NumPy, and are solved from the family's
start. The routes are `statistics`, and psi with a `box`, a `predicate` or `nan` outside.
"""

import sys
from collections import Counter
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, log_ndtr, logsumexp

import igeom as ig

ROUTES = "statistics", "box", "predicate", "nan"


class Case(NamedTuple):
    statistics: Any
    support: Any
    start: list
    upper: list  # of theta
    psi: Any
    draw: Any  # of theta, from a random generator
    rule: tuple  # nodes and weights that give the true means


def on_half_line(count, reach):
    x = np.exp(np.linspace(-reach, reach, count))
    return x, x * 2 * reach / (count - 1)


def by_rule(statistics, nodes, weights):
    table = np.transpose(statistics(nodes))
    return lambda theta: logsumexp(table @ theta + np.log(weights))


def normal_t(x):
    return [x, x * x]


def normal_psi(theta):
    sd = (-2 * theta[1]) ** -0.5
    return (theta[0] * sd) ** 2 / 2 + jnp.log(sd) + log_ndtr(theta[0] * sd)


def draw_normal(random):
    z, sd = random.uniform(-4, 4), 10 ** random.uniform(-1.5, 1.5)
    return [z / sd, -0.5 / sd**2]


def counts_t(n):
    return [n, gammaln(n + 1)]


def draw_counts(random):
    mode, dispersion = 10 ** random.uniform(-0.5, 1.7), 10 ** random.uniform(-1, 0.5)
    return [dispersion * np.log(mode), -dispersion]


def inverse_t(x):
    return [jnp.log(x), x, 1 / x]


def draw_inverse(random):
    p, width, scale = random.uniform(-3, 3), *10 ** random.uniform([-0.7, -1], [1, 1])
    return [p - 1, -width / scale / 2, -width * scale / 2]


def quartic_t(x):
    return [x, x**2, x**3, x**4]


def draw_quartic(random):
    """One well or two, moved and stretched."""
    shape = [0, random.uniform(-1, 1), random.uniform(-2, 2), 0, -(10 ** random.uniform(-1.3, 0))]
    centre, scale = random.uniform(-2, 2), 10 ** random.uniform(-0.3, 0.3)
    return np.polynomial.Polynomial(shape)(np.polynomial.Polynomial([-centre, 1]) / scale).coef[1:]


def evenly(low, high, count):
    return np.linspace(low, high, count), np.full(count, (high - low) / (count - 1))


COUNTS = evenly(0, 600, 601)
CASES = {
    "truncated normal": Case(
        normal_t, ig.Interval(0, np.inf), [0, -0.5], [np.inf, 0],
        normal_psi, draw_normal, on_half_line(4001, 40),
    ),
    "Conway-Maxwell-Poisson": Case(
        counts_t, ig.Integers(0, np.inf), [0, -1], [np.inf, 0],
        by_rule(counts_t, *COUNTS), draw_counts, COUNTS,
    ),
    "generalised inverse Gaussian": Case(
        inverse_t, ig.Interval(0, np.inf), [0, -1, -1], [np.inf, 0, 0],
        by_rule(inverse_t, *on_half_line(401, 12)), draw_inverse, on_half_line(4001, 20),
    ),
    "quartic": Case(
        quartic_t, ig.Interval(), [0, 0, 0, -1], [np.inf, np.inf, np.inf, 0],
        by_rule(quartic_t, *evenly(-20, 20, 801)), draw_quartic, evenly(-30, 30, 4001),
    ),
}  # fmt: skip


def build(case, route):
    if route == "statistics":
        return ig.from_statistics(case.statistics, case.support, case.start)
    if route == "box":
        return ig.from_log_partition(case.psi, case.start, ig.Box(None, case.upper))

    def inside(theta):
        return jnp.all(theta < np.array(case.upper))

    if route == "predicate":
        return ig.from_log_partition(case.psi, case.start, inside)
    return ig.from_log_partition(lambda t: jnp.where(inside(t), case.psi(t), jnp.nan), case.start)


def members(case, count):
    """Natural parameters, their means, and the standard deviations of the statistics."""
    random, (nodes, weights) = np.random.default_rng(0), case.rule
    theta, table = np.array([case.draw(random) for _ in range(count)]), case.statistics(nodes)
    logs = theta @ (table := np.array(table)) + np.log(weights)
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    means = shares @ table.T
    return theta, means, np.sqrt(shares @ table.T**2 - means**2)


def outcomes(case, route, count):
    """A count of each outcome, and the steps that each solve took."""
    theta, means, sd = members(case, count)
    solution = ig.solve(build(case, route), ig.Mean(means))
    size = np.max(np.abs(theta) * sd, axis=1, keepdims=True) + 1
    wrong = np.any(np.abs(solution.point.value - theta) * sd > 1e-6 * size, axis=1)
    names = [ig.Status(int(status)).name for status in solution.status]
    return Counter(np.where(wrong, "WRONG", names).tolist()), np.asarray(solution.steps)


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for route in sys.argv[2:] or ROUTES:
        for name, case in CASES.items():
            found, steps = outcomes(case, route, count)
            failed = count - found.pop("OK", 0)
            print(
                f"{name:<30}{route:<12}{failed} of {count} failed; steps: median "
                f"{np.median(steps):.0f}, most {steps.max()}  {dict(found) or ''}",
                flush=True,
            )
