"""Anisotropic diffusion on a grid, as jumps between cells. It runs in NumPy and SciPy."""

from collections.abc import Callable
from typing import Any

import numpy as np


def selling(tensors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights >= 0 and whole offsets with tensor = sum(weight offset offset^T), in 1-D or 2-D."""
    if tensors.shape[-1] == 1:
        return tensors[:, 0], np.ones((len(tensors), 1, 1), dtype=int)
    base = np.tile([[1, 0], [0, 1], [-1, -1]], (len(tensors), 1, 1))
    pairs, rows = np.array([[1, 2], [2, 0], [0, 1]]), np.arange(len(tensors))
    for _ in range(200):
        weights = -np.einsum("nki,nij,nkj->nk", base[:, pairs[:, 0]], tensors, base[:, pairs[:, 1]])
        acute = rows[weights.min(axis=1) < -1e-12 * weights.max(axis=1)]
        if not len(acute):
            return np.maximum(weights, 0), base[..., ::-1] * [-1, 1]
        k = weights[acute].argmin(axis=1)
        first, second = base[acute, pairs[k, 0]], base[acute, pairs[k, 1]]
        base[acute, k], base[acute, pairs[k, 0]] = first - second, -first
    raise ArithmeticError("the diffusion is too anisotropic for the grid")


def jump_generator(tensors: np.ndarray, log_masses: np.ndarray) -> Any:
    """The sparse Q of p' = Q p, for a diffusion with these tensors (in cells^2 per unit time).

    Its stationary law is exp(log_masses), exactly. Cells of no mass take no part.
    """
    from scipy import sparse, special

    shape, level = log_masses.shape, log_masses.ravel()
    cells = np.flatnonzero(level > -np.inf)
    weights, offsets = selling(tensors.reshape(level.size, len(shape), len(shape))[cells])
    weights, offsets = np.tile(weights, 2), np.concatenate([offsets, -offsets], axis=1)
    places = np.transpose(np.unravel_index(cells, shape))[:, None] + offsets
    others = np.ravel_multi_index(tuple(np.moveaxis(places, -1, 0)), shape, mode="clip")
    linked = np.all((places >= 0) & (places < shape), axis=-1) & (level[others] > -np.inf)
    here, there = np.broadcast_to(cells[:, None], linked.shape)[linked], others[linked]

    # Scharfetter and Gummel's rates, which keep the drift right however steep it is.
    source, target = np.r_[here, there], np.r_[there, here]
    rates = np.tile(weights[linked], 2) / 2 / special.exprel(level[source] - level[target])
    entries = np.r_[rates, -rates], (np.r_[target, source], np.r_[source, source])
    return sparse.csc_array(entries, shape=(level.size,) * 2)


def implicit_step(generator: Any, dt: float) -> Callable[[np.ndarray], np.ndarray]:
    """Euler's backward step, which keeps mass and positivity at any dt."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    matrix = sparse.eye_array(generator.shape[0], format="csc") - dt * generator
    return splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0).solve
