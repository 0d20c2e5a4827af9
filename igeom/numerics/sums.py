"""Sums of exp(-rate n) w(n) over n = 1..N, at a cost that does not depend on N.

w may be any function that is smooth on the scale of log n. The terms at both ends are taken as
they are, and those between as an integral in log n. Euler and Maclaurin's correction, with central
differences for its derivatives, joins the two by tapering the weights of the end terms from 1 to 0.
"""

from collections.abc import Callable
from fractions import Fraction
from math import comb
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.linalg import once

_EXACT = 22  # terms at each end that the integral does not cover
_TAPER = 10  # the correction reaches this many terms to either side of the joint
_ENDS = _EXACT + _TAPER
_WINDOW = 80.0  # the integral stops where exp(-rate n) has fallen by exp(-80)


def _end_weights() -> np.ndarray:
    # The sum minus the integral is (1/D - 1/delta) f at the joint, with delta = 2 sinh(D/2):
    # a series in odd central differences, from the reciprocal of the series of D / delta.
    ratio = [Fraction((-1) ** k * comb(2 * k, k), 16**k * (2 * k + 1)) for k in range(_TAPER + 1)]
    series = [Fraction(1)]
    for k in range(1, _TAPER + 1):
        series.append(-sum((ratio[j] * series[k - j] for j in range(1, k + 1)), Fraction(0)))
    weights = [Fraction(n < _EXACT) for n in range(_ENDS)]
    for k in range(1, _TAPER + 1):
        for j in range(2 * k):
            weights[_EXACT + k - 1 - j] += series[k] * (-1) ** j * comb(2 * k - 1, j)
    return np.array(weights, dtype=float)


def _panels() -> tuple[np.ndarray, np.ndarray]:
    # Gauss-Legendre on [0, 1], finer towards 0, where the integrand changes fastest.
    edges = np.array([0, 0.02, 0.12, 0.34, 0.56, 0.78, 1])
    nodes, weights = np.polynomial.legendre.leggauss(32)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + nodes)).ravel(), (half * weights).ravel()


_END_WEIGHTS = _end_weights()
_NODES, _WEIGHTS = _panels()
# The terms at the bottom, those at the top, and the middle.
_PLACES = np.r_[1 + np.arange(_ENDS), -np.arange(_ENDS), _NODES]
_ALL_WEIGHTS = np.r_[_END_WEIGHTS, _END_WEIGHTS, _WEIGHTS]
_AT_TOP, _IN_MIDDLE = np.arange(len(_PLACES)) // _ENDS == 1, np.arange(len(_PLACES)) >= 2 * _ENDS


class Terms(NamedTuple):
    """The sum is exp(-rate * peak) * sum(weight * w(n))."""

    n: Array
    weight: Array
    peak: Array  # 1 or N, whichever has the larger exp(-rate n)
    offset: Array  # n - peak, with all its digits


def decaying_terms(rate: Array, N: Array) -> Terms:
    """256 nodes and weights for the sum. They follow the mass, for a `rate` of either sign.

    Exponents are measured from the peak, so derivatives in `rate` are free of cancellation.
    """
    rising, short = rate < 0, N <= 2 * _ENDS
    top = jnp.where(short, 2 * _ENDS, N)

    # The window is a choice of nodes and not part of the sum, so it has no derivative.
    window = _WINDOW / jnp.maximum(jnp.abs(lax.stop_gradient(rate)), 1e-30)
    width = jnp.minimum(top - 2 * _EXACT, window)
    high = jnp.where(rising, top - _EXACT + 0.5, _EXACT + 0.5 + width)
    low = jnp.where(rising, high - width, _EXACT + 0.5)
    span, high, rate = once((jnp.log1p(width / low), high, rate))

    # One formula for all three kinds of node, since XLA's loops over joined arrays are slow.
    n = once(jnp.where(_IN_MIDDLE, high * jnp.exp(-span * _PLACES), _PLACES + _AT_TOP * top))
    end_weights = jnp.where(short, n <= N, _ALL_WEIGHTS)
    weight = jnp.where(_IN_MIDDLE, jnp.where(short, 0, span * _ALL_WEIGHTS * n), end_weights)
    peak = jnp.where(rising, jnp.where(short, lax.stop_gradient(N), N), 1)
    below_top = _EXACT - 0.5 - high * jnp.expm1(-span * _PLACES)  # N - n, with all its digits
    offset = once(jnp.where(weight == 0, 0, jnp.where(rising & _IN_MIDDLE, -below_top, n - peak)))
    return Terms(n, weight * jnp.exp(-rate * offset), peak, offset)


def smooth_terms(first: Array, last: Array) -> tuple[Array, Array]:
    """224 nodes and weights for a sum over the whole numbers from `first` >= 0 to `last`.

    The terms must have faded at `last`, and at `first` unless it is near 0.
    """
    index = np.arange(_ENDS + len(_NODES))
    from_zero, short = first < _ENDS, last - first < len(index)
    low = jnp.where(from_zero, _EXACT - 0.5, first)
    span = jnp.log1p(jnp.maximum(last - low, 1) / low)
    middle = last * jnp.exp(-span * _NODES)
    n = jnp.append(jnp.where(from_zero, index[:_ENDS], first), middle)
    weight = jnp.append(from_zero * _END_WEIGHTS, span * _WEIGHTS * middle)
    return jnp.where(short, first + index, n), jnp.where(short, first + index <= last, weight)


def terms_around(log_term: Callable[[Array], Array], mode: Array) -> tuple[Array, Array]:
    """`smooth_terms` for terms that fall away from one mode. They have no derivative."""
    gaps = np.ceil(2 ** np.arange(0, 100, 0.25))
    floor = log_term(mode) - _WINDOW

    def reach(n: Array) -> Array:
        return n[jnp.argmax((n == 0) | ~(log_term(n) > floor))]

    first, last = reach(jnp.maximum(mode - gaps, 0)), reach(mode + gaps)
    n, weight = smooth_terms(first, jnp.where(log_term(last) > floor, jnp.nan, last))
    return lax.stop_gradient((jnp.where(weight == 0, mode, n), weight))


def log_decaying_integral(rate: Array, low: Array, high: Array, power: int) -> Array:
    """log of the integral of exp(-rate n) n^power from `low` to `high`, for a small power."""
    window = _WINDOW / jnp.maximum(jnp.abs(lax.stop_gradient(rate)), 1e-30)
    width = jnp.minimum(high - low, window)
    low, peak = jnp.where(rate < 0, high - width, low), jnp.where(rate < 0, high, low)
    span = jnp.log1p(width / low)
    n = (low + width) * jnp.exp(-span * _NODES)
    terms = _WEIGHTS * n ** (power + 1) * jnp.exp(-rate * (n - peak))
    return jnp.log(span * jnp.sum(terms)) - rate * peak
