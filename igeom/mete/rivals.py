"""METE's abundance distribution against its usual rivals, each cut off below 1 and fitted fully."""

from collections.abc import Callable
from typing import Any

import numpy as np

from igeom.core.errors import DomainError
from igeom.mete.fitting import fit
from igeom.mete.goodness import check_abundances


def compare_sads(abundances: Any) -> Any:
    """A DataFrame of log-likelihoods, parameter counts, AICc and Akaike weights, best first.

    METE has one parameter, beta: S is the size of the sample and E has no bearing on it.
    """
    import pandas as pd

    counts = check_abundances(abundances)
    S, N = len(counts), counts.sum()
    if S < 4:
        raise DomainError(f"AICc needs at least 4 species for two parameters, and there are {S}.")
    logs = np.log(counts)
    rows = {
        "METE": (1, float(fit(S, N).sad.log_likelihood(counts))),
        "geometric": (1, S * np.log(S / N) + (N - S) * np.log1p(-S / N)),
        "negative binomial": (
            2,
            _maximum(_negative_binomial, counts, [0, np.log(N / S)], [(-25, 14), (-20, 45)]),
        ),
        "Poisson-lognormal": (
            2,
            _maximum(
                poisson_lognormal,
                counts,
                [logs.mean(), np.log(logs.std() + 0.1)],
                [(-200, 40), (-9, 3)],
            ),
        ),
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["parameters", "log_likelihood"])
    k = table["parameters"]
    table["AICc"] = 2 * k * S / (S - k - 1) - 2 * table["log_likelihood"]
    table["delta"] = table["AICc"] - table["AICc"].min()
    table["weight"] = np.exp(-table["delta"] / 2) / np.exp(-table["delta"] / 2).sum()
    return table.rename_axis("model").sort_values("AICc")


def poisson_lognormal(n: np.ndarray, mu: float, log_sigma: float) -> np.ndarray:
    """log P(n | n > 0), by the trapezoid rule in the log of the Poisson mean, around its mode."""
    from scipy import special, stats

    sigma, n = np.exp(log_sigma), n[:, None]
    mean = np.maximum(special.wrightomega(2 * log_sigma + mu + n * sigma**2) / sigma**2, 1e-300)
    below = np.minimum(9 * sigma, 9 / np.sqrt(mean) + 41 / mean)
    above = np.minimum(9 / np.sqrt(mean + sigma**-2), 2 + np.log1p(45 / mean))
    z = np.log(mean) - below + (below + above) * np.linspace(0, 1, 400)
    terms = n * z - np.exp(z) - special.gammaln(n + 1) + stats.norm.logpdf(z, mu, sigma)
    log_pmf = special.logsumexp(terms, axis=1, b=(below + above) / 399)

    z, spacing = np.linspace(mu - 9 * sigma, mu + 9 * sigma + sigma**2, 3000, retstep=True)
    seen = np.log(-np.expm1(-np.exp(np.clip(z, -600, 600)))) + stats.norm.logpdf(z, mu, sigma)
    return log_pmf - special.logsumexp(seen, b=spacing)


def _negative_binomial(n: np.ndarray, log_size: float, log_odds: float) -> np.ndarray:
    from scipy import special

    size, log_p = np.exp(log_size), -np.logaddexp(0, log_odds)
    ways = -special.betaln(n, size) - np.log(n)
    return ways + size * log_p - n * np.logaddexp(0, -log_odds) - np.log(-np.expm1(size * log_p))


def _maximum(
    log_pmf: Callable[..., np.ndarray], counts: np.ndarray, start: list, bounds: list
) -> float:
    """The bounds stand in for limits, such as the log-series, that a rival may tend to."""
    from scipy.optimize import minimize

    values, repeats = np.unique(counts, return_counts=True)
    for _ in range(2):  # a simplex can collapse early, and a fresh one goes on from there
        simplex = np.array(start) + np.array([[0, 0], [0.5, 0], [0, -0.5]])
        options = {"initial_simplex": simplex, "xatol": 1e-5, "fatol": 1e-9, "maxiter": 1000}
        found = minimize(
            lambda x: -repeats @ log_pmf(values, *x),
            start,
            method="Nelder-Mead",
            bounds=bounds,
            options=options,
        )
        start = found.x
    return -float(found.fun)
