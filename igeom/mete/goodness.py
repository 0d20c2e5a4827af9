"""Tests of fit, against nulls that are sampled exactly and hold no fitted parameter."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isqrt
from numbers import Integral
from typing import Any

import numpy as np
from jax import Array

from igeom.core.arrays import aligned, as_numbers, refuse_masked, row_labels
from igeom.core.draws import split_key
from igeom.core.errors import DomainError, UsageError
from igeom.core.progress import progress
from igeom.mete.fitting import fit

MAX_TABLE = 2e9  # S times N
MAX_INDIVIDUALS = 2e7
MAX_SPECIES_DRAWN = 2e8  # replicates times S
MAX_RATES_DRAWN = 1e10  # replicates times N


@dataclass(frozen=True)
class GoodnessOfFit:
    """Two statistics of the census, and how they stand among the replicates."""

    p_value: float  # two-sided, of the log-likelihood
    log_likelihood: float
    null_mean: float
    null_sd: float
    rank_error: float  # the mean of ((observed - predicted) / predicted)^2 over the ranks
    rank_p_value: float  # one-sided
    replicates: int


def goodness_of_fit(key: Array, abundances: Any, replicates: int = 9999) -> GoodnessOfFit:
    """Test abundances against METE's, among communities of the same S and N. Zeros are ignored."""
    counts = check_abundances(abundances)
    S, N, random = len(counts), int(counts.sum()), _generator(key, replicates)
    sad = fit(S, N).sad
    null = conditioned_abundances(random, S, N, replicates)
    # Given S and N, the log-likelihood varies only through the sum of log n.
    observed, predicted = float(sad.log_likelihood(counts)), np.asarray(sad.rank())
    likelihoods = observed + np.log(counts).sum() - np.log(null).sum(axis=1)
    errors = [_rank_error(sample, predicted) for sample in (counts, null)]
    return _verdict(observed, likelihoods, *errors)


def rates_goodness_of_fit(
    key: Array, rates: Any, species: Any, replicates: int = 9999
) -> GoodnessOfFit:
    """Test individuals' metabolic rates against METE's, given their species, and the same E.

    Above the smallest, each rate is exponential with a mean in proportion to 1 / n. Rescaled to
    the observed E, such a community's law does not depend on lambda2.
    """
    refuse_masked(species, "species")
    species = species if row_labels(rates) is None else aligned(species, rates, "species")
    rates, labels = np.asarray(as_numbers(rates, "rates")), np.asarray(species)
    if rates.ndim != 1 or labels.shape != rates.shape or not np.all((rates > 0) & (rates < np.inf)):
        raise UsageError("Give a positive rate and a species for each individual, as two lists.")
    random, (_, index, counts) = _generator(key, replicates), np.unique(labels, False, True, True)
    N, rates = len(rates), rates / rates.min(initial=np.inf)
    if replicates * N > MAX_RATES_DRAWN:
        raise DomainError(f"replicates times N is limited to {MAX_RATES_DRAWN:.0e}. Take fewer.")
    ipd = fit(len(counts), N, rates.sum(), "mete-truncated").ipd
    predicted, means = np.asarray(ipd.rank()), 1 / counts[index]
    means[rates.argmin()] = 0

    block, found = max(1, min(replicates, 10**6 // N)), []
    with progress("Replicates", replicates) as report:
        for done in range(0, replicates, block):
            excess = random.exponential(size=(block, N)) * means
            null = 1 + excess * (rates.sum() - N) / excess.sum(axis=1, keepdims=True)
            found.append([np.asarray(ipd.logpdf(null)).sum(axis=1), _rank_error(null, predicted)])
            report(done + block)
    likelihoods, errors = np.concatenate(found, axis=1)[:, :replicates]
    return _verdict(
        float(ipd.log_likelihood(rates)), likelihoods, _rank_error(rates, predicted), errors
    )


def check_abundances(abundances: Any) -> np.ndarray:
    counts = np.asarray(as_numbers(abundances, "abundances"))
    if counts.ndim != 1 or not np.all(
        (counts >= 0) & (counts < np.inf) & (np.floor(counts) == counts)
    ):
        raise DomainError("abundances must be a list of whole numbers, none of them negative.")
    return counts[counts > 0]


def conditioned_abundances(random: np.random.Generator, S: int, N: int, count: int) -> np.ndarray:
    """Rows of S log-series abundances that add up to N, whatever beta is.

    Let c_k(m) be the sum of 1 / (n_1 ... n_k) over abundances that add up to m. Taking away the
    species of a random individual leaves m' < m individuals with a chance in proportion to
    c_(k-1)(m'), so each species takes one search in a table of running sums.
    """
    if S * N > MAX_TABLE or N > MAX_INDIVIDUALS or S * count > MAX_SPECIES_DRAWN:
        raise DomainError(
            f"The exact null is limited to N <= {MAX_INDIVIDUALS:.0e}, S N <= {MAX_TABLE:.0e} and "
            f"S replicates <= {MAX_SPECIES_DRAWN:.0e}. Test a random subsample of the individuals."
        )
    left, abundances = np.full(count, N), np.empty((count, S))
    with progress("Replicates", S) as report:
        for k, running in enumerate(_running_sums(S - 1, N)):
            level = running[left - 1] - random.exponential(size=count)
            abundances[:, k] = left - (left := np.searchsorted(running, level))
            report(k)
    abundances[:, -1] = left
    return abundances


def _running_sums(rows: int, N: int) -> Iterator[np.ndarray]:
    """log(c_k(0) + ... + c_k(m)) for k = rows down to 1, but for a constant. Few rows are kept."""
    log_m, spacing = np.log(np.arange(1, N)), max(isqrt(rows), 10**7 // N, 1)

    def after(running: np.ndarray, count: int) -> Iterator[np.ndarray]:
        for _ in range(count):
            yield (running := np.r_[-np.inf, np.logaddexp.accumulate(running[:-1] - log_m)])

    kept = [np.zeros(N)]
    while len(kept) * spacing < rows:
        for running in after(kept[-1], spacing):  # noqa: B007
            pass
        kept.append(running)
    while kept:
        start = kept.pop()
        yield from reversed(list(after(start, min(spacing, rows - len(kept) * spacing))))


def _generator(key: Array, replicates: int) -> np.random.Generator:
    if not (isinstance(replicates, Integral) and replicates > 1):
        raise UsageError(f"replicates must be an integer above 1, not {replicates!r}.")
    return np.random.default_rng(np.asarray(split_key(key, ())[0]))


def _rank_error(values: np.ndarray, predicted: np.ndarray) -> Any:
    return np.mean((np.sort(values) / predicted[::-1] - 1) ** 2, axis=-1)


def _verdict(observed: float, null: np.ndarray, error: float, errors: np.ndarray) -> GoodnessOfFit:
    def share_above(value: float, others: np.ndarray) -> float:  # ties, up to rounding, count
        return float(1 + np.sum(others >= value - 1e-11 * abs(value))) / (1 + len(others))

    two_sided = min(1.0, 2 * min(share_above(observed, null), share_above(-observed, -null)))
    spread = float(null.mean()), float(null.std(ddof=1))
    return GoodnessOfFit(
        two_sided, observed, *spread, float(error), share_above(error, errors), len(null)
    )
