"""A Gamma family written as a user writes it, beside the catalogue's."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

import igeom as ig
from benchmarks import inputs
from benchmarks.harness import duration, heading, report, timed


def psi(theta):
    return gammaln(theta[0] + 1) - (theta[0] + 1) * jnp.log(-theta[1])


def own_gamma():
    return ig.from_log_partition(psi, [0, -1], ig.Box([-1, None], [None, 0]))


def main():
    heading("A family from psi alone, against the catalogue's")
    means = ig.Mean(inputs.mean_statistics("gamma", inputs.log_uniform(0.5, 20, 10_000, 2)))
    p, q = (ig.Natural(ends * [1, -1] - [1, 0]) for ends in inputs.near_pairs(1000, 2))
    key = jax.random.key(0)
    jobs = [
        ("10,000 inversions", lambda family: ig.to_natural(family, means), 3),
        ("1,000 near pairs", lambda family: ig.distance(family, p, q), 1.5),
        ("one near pair", lambda family: ig.distance(family, p[0], q[0]), 1.5),
        ("1,000 paths to time 1", lambda f: ig.dynamics.simulate(key, f, p[0], [1], paths=1000), 5),
    ]
    for name, job, target in jobs:
        (first, own, _), (_, ours, _) = (
            timed(partial(job, family)) for family in (own_gamma(), ig.families.get("gamma"))
        )
        label = f"{name}: {duration(own)} / {duration(ours)}; first {first:.1f} s"
        report(label, own / ours, at_most=target)


if __name__ == "__main__":
    main()
