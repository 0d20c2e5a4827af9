"""Anisotropic diffusion on a grid, as jumps between cells. It runs in NumPy and SciPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


def selling(tensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights >= 0 and whole offsets with tensor = sum(weight offset offset^T), in 1-D or 2-D."""
    if tensors.shape[-1] == 1:
        return tensors[:, 0], np.ones((len(tensors), 1, 1), dtype=int)
    base = np.tile([[1, 0], [0, 1], [-1, -1]], (len(tensors), 1, 1))
    pairs, weights = np.array([[1, 2], [2, 0], [0, 1]]), np.zeros((len(tensors), 3))
    acute = np.arange(len(tensors))
    for _ in range(5000):
        first, second = base[acute][:, pairs[:, 0]], base[acute][:, pairs[:, 1]]
        weights[acute] = found = -np.einsum("nki,nij,nkj->nk", first, tensors[acute], second)
        acute = acute[found.min(axis=1) < -1e-12 * found.max(axis=1)]
        if not len(acute):
            return np.maximum(weights, 0), base[..., ::-1] * [-1, 1]
        k = weights[acute].argmin(axis=1)
        first, second = base[acute, pairs[k, 0]], base[acute, pairs[k, 1]]
        base[acute, k], base[acute, pairs[k, 0]] = first - second, -first
    raise ArithmeticError("the diffusion is too anisotropic for the grid")


class Jumps(NamedTuple):
    """Links between cells, each listed once, and exits from the lattice."""

    size: int
    here: np.ndarray
    there: np.ndarray
    offsets: np.ndarray  # from here to there
    rates: np.ndarray  # (2, links): there, and back
    leavers: np.ndarray  # the cell of each exit
    exits: np.ndarray  # the index beyond the lattice to which it leads
    exit_offsets: np.ndarray
    exit_rates: np.ndarray  # if it is open, for a density that falls to 0 half way

    def generator(self, is_open: np.ndarray) -> Any:
        """The sparse Q of p' = Q p."""
        from scipy import sparse

        source, target = np.r_[self.here, self.there], np.r_[self.there, self.here]
        rates, leavers = self.rates.ravel(), self.leavers[is_open]
        places = np.r_[target, source, leavers], np.r_[source, source, leavers]
        entries = np.r_[rates, -rates, -self.exit_rates[is_open]]
        return sparse.csc_array((entries, places), shape=(self.size,) * 2)

    def flows(self, masses: np.ndarray) -> np.ndarray:
        return self.rates * masses[[self.here, self.there]]

    def currents(self, masses: np.ndarray, is_open: np.ndarray) -> np.ndarray:
        """For each cell, its mass times its mean velocity."""
        net = np.subtract(*self.flows(masses))[:, None] * self.offsets
        leaving = (is_open * self.exit_rates * masses[self.leavers])[:, None] * self.exit_offsets
        cells, halves = np.r_[self.here, self.there, self.leavers], np.r_[net, net, leaving] / 2
        return np.transpose([np.bincount(cells, half, self.size) for half in halves.T])

    def entropy_production(self, masses: np.ndarray) -> float:
        """Schnakenberg's sum of (a - b) log(a / b), in a form that stays finite where b is 0."""
        a, b = self.flows(masses)
        return float(np.sum(6 * (a - b) ** 2 / np.maximum(a + b + 4 * np.sqrt(a * b), 1e-300)))


def jumps_of(tensors: np.ndarray, log_masses: np.ndarray) -> Jumps:
    """For a diffusion with these tensors, in cells^2 per unit time.

    Its stationary law is exp(log_masses), exactly. Cells of no mass take no part.
    """
    from scipy import special

    shape, level = log_masses.shape, log_masses.ravel()
    cells = np.flatnonzero(level > -np.inf)
    weights, offsets = selling(tensors.reshape(level.size, len(shape), len(shape))[cells])
    weights, offsets = np.tile(weights, 2), np.concatenate([offsets, -offsets], axis=1)
    places = np.transpose(np.unravel_index(cells, shape))[:, None] + offsets
    others = np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), shape, mode="clip")
    within, sources = (
        np.all((places >= 0) & (places < shape), axis=-1),
        np.broadcast_to(cells[:, None], others.shape),
    )
    linked, leaving = within & (level[others] > -np.inf) & (weights > 0), ~within & (weights > 0)
    here, there = sources[linked], others[linked]

    # Scharfetter and Gummel's rates, which keep the drift right however steep it is.
    rates = weights[linked] / 2 / special.exprel(np.outer([1, -1], level[here] - level[there]))
    exits = sources[leaving], places[leaving], offsets[leaving], 2 * weights[leaving]
    return Jumps(level.size, here, there, offsets[linked], rates, *exits)


def implicit_step(generator: Any, dt: float) -> Callable[[np.ndarray], np.ndarray]:
    """Euler's backward step, which keeps mass and positivity at any dt."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    matrix = sparse.eye_array(generator.shape[0], format="csc") - dt * generator
    return splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
