"""Is every distance the shortest? Against a fine graph, and by the triangle inequality.

The graph's nodes are a grid of natural parameters, and its links are straight, with their lengths
by quadrature of the metric. So each of its paths is a real one, and no distance may exceed it.
"""

import argparse
import itertools
import math
import re
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from scipy import sparse, special

import igeom as ig
from benchmarks.harness import heading, report

POINTS = 40  # their pairs make 29,640 triangles
CELLS = 241  # on each side of the grid
GRAPH_ERROR = 1e-5  # of the quadrature along its links
STENCIL = 4  # a link spans at most this many cells, so directions are at most 14 degrees apart


class Case(NamedTuple):
    family: ig.Family
    axes: tuple  # of the grid
    region: tuple  # the low and high corners, between which the points are drawn


def stretched(centre, fine, far):
    """An axis that is dense within `fine` of its centre, and reaches `far` to either side."""
    return centre + fine * np.sinh(np.linspace(-1, 1, CELLS) * np.arcsinh(far / fine))


def ising(t):
    return t[0] + jnp.log(jnp.cosh(t[1]) + jnp.sqrt(jnp.sinh(t[1]) ** 2 + jnp.exp(-4 * t[0])))


def gamma(t):
    return gammaln(t[0]) - t[0] * jnp.log(-t[1])


def cases():
    up = np.arange(31)
    magnet = np.c_[2 * up / 30 - 1, (2 * up / 30 - 1) ** 2], special.comb(30, up)
    die, scattered = np.linspace(-1, 1, 6), np.random.default_rng(1).normal(size=(9, 2))
    wide, positive = stretched(0, 3, 40), np.geomspace(0.05, 200, CELLS)
    return {
        "Ising chain": Case(
            ig.from_log_partition(ising, [0.3, 0.1]),
            (np.linspace(-4, 6, CELLS), stretched(0, 1e-3, 5)),
            ([-0.5, -1], [1.5, 1]),
        ),
        "Curie-Weiss magnet": Case(
            ig.from_table(*magnet),
            (stretched(0, 1, 80), stretched(15, 15, 120)),
            ([-6, 0], [6, 35]),
        ),
        "die with two moments": Case(
            ig.from_table(np.c_[die, die**2]), (wide, wide), ([-4, -4], [4, 4])
        ),
        "nine scattered states": Case(ig.from_table(scattered), (wide, wide), ([-4, -4], [4, 4])),
        "Gamma from psi": Case(
            ig.from_log_partition(gamma, [1, -1], ig.Box([0, None], [None, 0])),
            (positive, -positive[::-1]),
            ([0.5, -20], [20, -0.5]),
        ),
    }


def graph_distances(family, axes, chosen):
    """Dijkstra's distances among the `chosen` nodes of the grid."""
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    number = np.arange(grid[..., 0].size).reshape(grid.shape[:2])
    nodes, weights = special.roots_sh_legendre(4)

    @jax.jit
    def lengths(starts, steps):
        def speed(x, step):
            def slope(x):
                return jax.jvp(family.potential, (x,), (step,))[1]

            return jnp.sqrt(jax.jvp(slope, (x,), (step,))[1])

        def length(link):
            x, step = (family.frame.to_working(ig.Natural(v)) for v in link)
            return weights @ jax.vmap(lambda t: speed(x + t * step, step))(nodes)

        return jax.lax.map(length, (starts, steps), batch_size=512)

    links, flat = [], grid.reshape(-1, 2)
    for i, j in itertools.product(range(STENCIL + 1), range(-STENCIL, STENCIL + 1)):
        if math.gcd(i, j) == 1 and (i, j) != (0, -1):
            start = number[: CELLS - i, max(0, -j) : CELLS - max(0, j)].ravel()
            links.append(np.c_[start, start + i * CELLS + j])
    start, end = np.concatenate(links).T
    length = np.asarray(lengths(flat[start], flat[end] - flat[start]))
    sound = np.isfinite(length)
    graph = sparse.csr_array((length[sound] + 1e-12, (start[sound], end[sound])), (len(flat),) * 2)
    return sparse.csgraph.dijkstra(graph, directed=False, indices=chosen)[:, chosen]


def draw(case, seed=0):
    """Nodes of the grid, spread evenly over the region: their numbers and their points."""
    wanted = np.random.default_rng(seed).uniform(*case.region, (POINTS, 2))
    i, j = (
        np.abs(axis[:, None] - x).argmin(0) for axis, x in zip(case.axes, wanted.T, strict=True)
    )
    return i * CELLS + j, np.c_[case.axes[0][i], case.axes[1][j]]


def examine(name, case, seed):
    chosen, theta = draw(case, seed)
    graph = graph_distances(case.family, case.axes, chosen)
    found = np.asarray(jax.jit(ig.pairwise_distances)(case.family, ig.Natural(theta)))
    pairs = np.triu(graph > 0, 1)
    refused, ratios = np.argwhere(pairs & np.isnan(found)), (found / np.where(pairs, graph, np.nan))
    detours = found[:, :, None] + found  # from i by way of j to k
    i, j, k = np.indices(detours.shape)
    triples = (i < k) & (j != i) & (j != k) & np.isfinite(found[:, None] + detours)

    heading(f"{name}: {pairs.sum()} pairs, of which {len(refused)} are refused")
    report(
        "pairs longer than the graph's path", np.sum(ratios > 1 + GRAPH_ERROR), at_most=0, unit=""
    )
    for a, b in np.argwhere(ratios > 1 + GRAPH_ERROR):
        print(f"    {theta[a].tolist()} to {theta[b].tolist()}, by {ratios[a, b] - 1:.2%}")
    print(f"  the graph's paths are longer by up to {1 / np.nanmin(ratios) - 1:.1%}")
    broken = triples & (found[:, None] > detours * (1 + 2e-8))
    report(f"of {triples.sum()} triangles, those broken", broken.sum(), at_most=0, unit="")
    if len(refused):
        bounds = [bound(case.family, theta[a], theta[b]) / graph[a, b] for a, b in refused[::16]]
        report(
            "of every 16th refusal, those with no bound",
            np.isnan(bounds).sum(),
            at_most=0,
            unit="",
        )
        report("the largest bound, over the graph's path", np.nanmax(bounds), at_most=1.05)


def bound(family, a, b):
    """The one that the refusal of this pair gives."""
    try:
        return float(ig.distance(family, ig.Natural(a), ig.Natural(b)))
    except ig.IgeomError as refusal:
        stated = re.search(r"at most (\S+)\. ", str(refusal))
        return float(stated[1]) if stated else np.nan


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("words", nargs="*", help="parts of the families' names")
    parser.add_argument("--seeds", type=int, default=1, help="how many sets of points to draw")
    options = parser.parse_args()
    for name, case in cases().items():
        if all(word in name for word in options.words):
            for seed in range(options.seeds):
                examine(name, case, seed)


if __name__ == "__main__":
    main()
