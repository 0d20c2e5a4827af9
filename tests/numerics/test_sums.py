import jax
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from igeom.numerics.sums import decaying_terms
from tests.support import close

terms = jax.jit(decaying_terms)


@given(st.integers(2, 130) | st.integers(2, 10**5), st.floats(-8, 2), st.sampled_from([-1, 1]))
def test_matches_the_sum_over_every_term(N, log_rate, sign):
    rate, every = sign * 10**log_rate, np.arange(1.0, N + 1)
    n, weight, peak, _ = map(np.asarray, terms(rate, float(N)))
    for w in (lambda n: 1 / n, lambda n: (n - peak) ** 2 / n, lambda n: -np.expm1(-n / 300)):
        close(np.sum(weight * w(n)), np.sum(np.exp(-rate * (every - peak)) * w(every)), 1e-12)


@pytest.mark.parametrize("scaled_rate", [-70, -3, 0.01, 5, 1e3, 1e8, 1e13])
def test_matches_closed_sums_at_the_largest_n(scaled_rate):
    N, rate = 1e15, scaled_rate / 1e15
    n, weight, peak, _ = map(np.asarray, terms(rate, N))
    with mp.workdps(60):

        def geometric(b):
            return mp.exp(rate * mp.mpf(float(peak))) * -mp.expm1(-b * N) / mp.expm1(b)

        close(weight.sum(), float(geometric(mp.mpf(rate))), 1e-13)
        for cut in (1e-3, 1e-8, 1e-12):
            wanted = geometric(mp.mpf(rate)) - geometric(mp.mpf(rate) + cut)
            close(np.sum(weight * -np.expm1(-cut * n)), float(wanted), 1e-12)
