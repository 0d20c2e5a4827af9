"""Exact METE fits beside the direct baseline: every n summed in NumPy, and SciPy's root finder."""

import numpy as np
from scipy import optimize

import igeom as ig
from benchmarks.harness import heading, peak_memory, report, timed, times
from benchmarks.inputs import log_uniform


def direct_fit(S, N, E):
    """Equations (9) and (10), from the start that meteR uses: beta log(1 / beta) = S / N."""
    n = np.arange(1.0, N + 1)

    def errors(multipliers):
        beta, lambda2 = multipliers
        low, high = np.exp(-beta * n), np.exp(-(beta + lambda2 * (E - 1)) * n)
        z = np.sum((low - high) / n)
        energy = np.sum(low - E * high) / z + 1 / lambda2
        return np.sum(low - high) / z * S / N - 1, energy * S / E - 1

    beta = optimize.brentq(lambda b: -b * np.log(b) - S / N, 1e-300, 1 / np.e, xtol=1e-300)
    solution = optimize.root(errors, [beta, S / (E - N)])
    assert solution.success
    return solution.x[0]


def communities(count, N):
    random = np.random.default_rng(1)
    S = np.round(log_uniform(3, 500, count))
    return S, np.full(count, N), N * random.uniform(10, 1000, count)


def main():
    heading("METE fits")
    S, N, E = 300, 1e6, 1e8
    _, direct, beta = timed(lambda: direct_fit(S, N, E))
    first, single, fit = timed(lambda: ig.mete.fit(S, N, E))
    np.testing.assert_allclose(fit.beta, beta, rtol=1e-6)
    batch = communities(10_000, N)
    _, each_direct, _ = timed(lambda: [direct_fit(*state) for state in np.transpose(batch)[:10]])
    batch_first, batched, _ = timed(lambda: ig.mete.fit(*batch))
    small, large = communities(1000, 1e3), communities(1000, 1e12)
    (_, small_time, _), (_, large_time, _) = (
        timed(lambda state=state: ig.mete.fit(*state)) for state in (small, large)
    )
    memory = peak_memory(
        "from benchmarks.mete import *; ig.mete.fit(*communities(10**6, 1e6)).beta.sum().item()"
    )

    times("direct baseline, N = 1e6", direct, direct)
    times("one fit", first, single)
    times("each of 10,000 fits", batch_first, batched / 10_000)
    report("one fit against the baseline", direct / single, at_least=300)
    report(
        "each of 10,000 fits against the baseline", each_direct / batched * 1000, at_least=10_000
    )
    report("N = 1e12 against N = 1e3", large_time / small_time, at_most=2)
    report("peak memory of 1e6 fits", memory / 1e9, at_most=2, unit="GB")


if __name__ == "__main__":
    main()
