"""A shortcut for `maxent` on a tall table in the host's memory: no copy, and no compilation.

Each step reads the table once, and takes its Hessian from a sample of the rows. Whatever is not
plain sailing, from a NaN to a redundant column, is left to the general route.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np

_SAMPLE = 1200  # rows for each column
_CHUNK = 2**17  # entries that stay in the cache between two products
_GOAL = 4e-11  # in standard deviations


class Tilt(NamedTuple):
    theta: np.ndarray
    probabilities: np.ndarray
    entropy: float
    residual: float


def solve_tall(table: np.ndarray, target: np.ndarray, prior: np.ndarray | None) -> Tilt | None:
    stride = len(table) // max(_SAMPLE * table.shape[1], 20_000) | 1
    stride = min(stride, isqrt(len(table)) // 2 | 1)
    if stride < 3:
        return None
    with np.errstate(all="ignore"):
        log_prior = np.zeros(len(table)) if prior is None else np.log(prior)
        sample = table[::stride] - target
        # Only a table far from 0 needs centring as it is read, which costs a third more.
        origin = target * np.any(np.abs(target) > 30 * sample.std(axis=0))
        rough = _descend(
            sample, 0 * target, 0 * target, log_prior[::stride], sample, 0 * target, 1e-3
        )
        return rough and _descend(table, origin, target, log_prior, sample, rough.theta, _GOAL)


def _descend(
    table: np.ndarray,
    origin: np.ndarray,
    target: np.ndarray,
    log_prior: np.ndarray,
    sample: np.ndarray,
    theta: np.ndarray,
    goal: float,
) -> Tilt | None:
    stride, lowest, step = -(-len(table) // len(sample)), np.inf, 0 * theta
    history: list[tuple[np.ndarray, np.ndarray]] = []
    for count in range(30):
        levels, log_z, error = _read(table, origin, log_prior, theta)
        objective, error = log_z - theta @ (target - origin), error - (target - origin)
        if not objective <= lowest + 1e-11:
            theta = theta - (step := step / 2)
            if count == 0:
                return None
            continue
        if stride == 1 or not history:
            shares = np.exp(levels[::stride] - log_z) * stride
            spread = (root := np.sqrt(shares)[:, None] * (sample - error)).T @ root
            sd = np.sqrt(np.diagonal(spread))
            # The sample's Hessian is part of the whole one, so if it is sound the target is inside.
            sound = (
                np.all(sd > 1e-3 * np.abs(sample[:4096]).max(axis=0)) and np.isfinite(spread).all()
            )
            if not (sound and np.linalg.eigvalsh(spread / sd / sd[:, None])[0] > 1e-6):
                return None
        lowest, step = objective, -np.linalg.solve(spread / sd / sd[:, None], error / sd) / sd
        if -step @ error <= goal**2:
            if history and np.abs(sample @ (theta - history[0][0])).max() > 0.5:
                return None  # the Hessian is out of date, as it would be on the way to an edge
            return Tilt(theta, np.exp(levels - log_z), objective, np.max(np.abs(error) / sd))
        if stride > 1 and -step @ error < 1e-4:
            # Anderson's mixing of the steps so far makes up for the sample's error.
            history.append((theta + step, step * sd))
            ends, moves = map(np.array, zip(*history, strict=True))
            mixture = np.linalg.lstsq((moves[:-1] - moves[-1]).T, -moves[-1])[0]
            step = step + mixture @ (ends[:-1] - ends[-1])
        theta = theta + step
    return None


def _read(
    table: np.ndarray, origin: np.ndarray, log_prior: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """The rows' log weights, their log normalizer, and the mean, all measured from `origin`."""
    size, levels, parts = max(_CHUNK // table.shape[1], 64), log_prior.copy(), []
    for begin in range(0, len(table), size):
        rows, here = table[begin : begin + size], levels[begin : begin + size]
        rows = rows - origin if origin.any() else rows
        here += rows @ theta
        weights = np.exp(here - (top := max(here.max(), -1e300)))
        parts.append((top, weights.sum(), weights @ rows))
    tops, totals, sums = map(np.array, zip(*parts, strict=True))
    scales = np.exp(tops - tops.max())
    return levels, tops.max() + np.log(scales @ totals), scales @ sums / (scales @ totals)
