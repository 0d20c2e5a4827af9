"""How far correlation along a chain inflates the variance of its sum, and how long it lasts."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

_MOST_PARTS, _FEWEST_WAVES = 2048, 8
_FALSE_ALARM = 0.003  # for one pair of bands, in any column of any chain; in all, about 1 in 20


class Correlation(NamedTuple):
    """In the slowest column. A faint slow mode adds little inefficiency, but a long memory."""

    inefficiency: float  # the draws that are worth an independent one
    memory: float  # the mean lag of the autocovariance: blocks of length L lose memory / L of it


def correlation(draws: np.ndarray, chains: int) -> Correlation:
    """Of one of that many chains. The memory is also that of the squares, on which spreads rest."""
    deviations = draws - draws.mean(axis=0)
    squares = deviations**2
    totals = squares.sum(axis=0)
    squares -= totals / len(draws)
    squares[:, np.ptp(squares, axis=0) <= 1e-9 * totals / len(draws)] = 0

    length = 1 + len(draws) // _MOST_PARTS  # short parts lose nothing, and make a long chain quick
    parts = np.hstack([_summed(deviations, length), _summed(squares, length)])
    # In longer parts fast noise averages out, and no longer cuts Geyer's sequence short.
    joined = max(1, len(parts) // (2 * _level_waves(parts, chains)))
    variances, lags = _variance_of_sum(_summed(parts, joined))
    inflations = variances[: len(totals)] / np.where(totals > 0, totals, np.inf)
    inefficiency = inflations.max(initial=1)
    of_ar1 = (inefficiency - 1 / inefficiency) / 2
    return Correlation(float(inefficiency), float(max(of_ar1, length * joined * lags.max())))


def _summed(series: np.ndarray, length: int) -> np.ndarray:
    return np.add.reduceat(series, np.arange(0, len(series), length), axis=0)


def _level_waves(series: np.ndarray, chains: int) -> int:
    """How many of the slowest cosine waves have equal power in each column, by Lepski's method."""
    from scipy.fft import dct
    from scipy.special import betaincc

    power = np.cumsum(dct(series, axis=0)[1:] ** 2, axis=0)
    bands = 2 ** np.arange(len(power).bit_length())
    failing = [len(series) * 2]
    for few, many in combinations(bands[bands >= _FEWEST_WAVES], 2):
        share = power[few - 1] / np.where(power[many - 1] > 0, power[many - 1], np.inf)
        chance = betaincc(few / 2, (many - few) / 2, share.max())
        if chance * chains * series.shape[1] < _FALSE_ALARM:
            failing.append(many)
    return int(min(failing)) // 2


def _variance_of_sum(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column of deviations from a mean, by Geyer's initial monotone sequence (1992).

    The sums of neighbouring autocovariances are positive and falling, until noise takes over. The
    second result is the mean lag of those that are kept.
    """
    length = len(series) + len(series) % 2
    size = 2 ** (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(series, size, axis=0)
    products = np.fft.irfft(spectrum.real**2 + spectrum.imag**2, size, axis=0)[:length]
    pairs = np.minimum.accumulate(np.maximum(products[::2] + products[1::2], 0), axis=0)
    variances = 2 * pairs.sum(axis=0) - products[0]
    moments = 2 * (products[1] + (np.arange(2, length, 2) + 0.5) @ pairs[1:])
    return variances, moments / np.where(variances > 0, np.maximum(variances, products[0]), np.inf)
