"""How far correlation along a chain inflates the variance of its sum."""

import numpy as np


def _variance_of_sum(series: np.ndarray) -> np.ndarray:
    """For each column of deviations from a mean, by Geyer's initial monotone sequence (1992).

    The sums of neighbouring autocovariances are positive and falling, until noise takes over.
    """
    length = len(series) + len(series) % 2
    size = 2 ** (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(series, size, axis=0)
    products = np.fft.irfft(spectrum.real**2 + spectrum.imag**2, size, axis=0)[:length]
    pairs = np.minimum.accumulate(np.maximum(products[::2] + products[1::2], 0), axis=0)
    return 2 * pairs.sum(axis=0) - products[0]


def inefficiency(draws: np.ndarray) -> float:
    """How many of these rows are worth one independent draw, in the slowest column."""
    deviations = draws - draws.mean(axis=0)
    squares = np.sum(deviations**2, axis=0)
    # Short blocks lose nothing, and make a long chain quick.
    firsts = np.arange(0, len(draws), 1 + len(draws) // 2048)
    variances = _variance_of_sum(np.add.reduceat(deviations, firsts, axis=0))
    return float(np.max(variances / np.where(squares > 0, squares, np.inf), initial=1))
