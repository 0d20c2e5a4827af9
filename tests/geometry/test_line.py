"""Families of one parameter, whose distance is the integral of sqrt g."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy import special

import igeom as ig
from tests.support import BERNOULLI, close


def N(*values):
    return ig.Natural(np.array(values, float)[:, None])


def stepped(at, t):
    """g is 1 below `at` and 4 above it."""
    return jnp.where(t[0] < at, 1, 4) * (t[0] - at) ** 2 / 2


STEPPED = ig.from_log_partition(Partial(stepped, np.array(0.3)), 0)
TRUNCATED = ig.from_log_partition(lambda t: jnp.log(jnp.expm1(t) / t), 1)

# Onsager's free energy, by the tanh-sinh rule, whose nodes crowd towards the singular angle.
_STEPS = np.linspace(-3.2, 3.2, 401)
_ANGLES = np.pi / 2 * special.expit(np.pi * np.sinh(_STEPS))
_WEIGHTS = np.cosh(_STEPS) / np.cosh(np.pi / 2 * np.sinh(_STEPS)) ** 2


def onsager(t):
    s, c = jnp.sinh(2 * t[0]), jnp.cosh(2 * t[0])
    root = jnp.sqrt((1 - s * s) ** 2 + (2 * s * np.sin(_ANGLES)) ** 2) / c**2
    return jnp.log(2 * c) + jnp.log((1 + root) / 2) @ _WEIGHTS / _WEIGHTS.sum() / 2


def test_across_onsagers_critical_point():
    def energy(K):  # in closed form, by an elliptic integral
        m1 = ((1 - mp.sinh(2 * K) ** 2) / mp.cosh(2 * K) ** 2) ** 2
        return (1 + (2 * mp.tanh(2 * K) ** 2 - 1) / mp.agm(1, mp.sqrt(m1))) / mp.tanh(2 * K)

    wanted = mp.quad(lambda K: mp.sqrt(mp.diff(energy, K)), [0.2, mp.asinh(1) / 2, 0.7])
    close(float(wanted), 0.812907, 1e-6)
    close(ig.distance(ig.from_log_partition(onsager, 0.3), N(0.2), N(0.7)), [float(wanted)], 1e-8)


def test_across_a_jump_in_the_metric():
    ends = np.array([1, 0.3 + 1e-6, 0.3, 1e6])
    close(ig.distance(STEPPED, N(-1), N(*ends)), 1.3 + 2 * (ends - 0.3), 1e-9)


@pytest.mark.slow
def test_paths_and_means_are_refracted_by_a_jump():
    p, q = ig.Natural([-1]), ig.Natural([1])  # 2.7 apart
    close(
        ig.geodesic(STEPPED, p, q)(np.array([0.25, 0.5, 1.5])).value[:, 0],
        [-0.325, 0.325, 1.675],
        1e-8,
    )
    close(ig.log(STEPPED, q, p), [-1.35], 1e-8)
    close(ig.frechet_mean(STEPPED, N(-1, 1), [1, 3]).value, [0.6625], 1e-8)


@pytest.mark.slow
def test_derivatives_in_the_ends_and_in_the_place_of_a_jump():
    def length(at, a, b):
        family = ig.from_log_partition(Partial(stepped, at), 0)
        return ig.distance(family, ig.Natural(a), ig.Natural(b))

    close(jax.jit(jax.grad(length, (0, 1, 2)))(0.3, -1.0, 1.0), [-1, -1, 2], 1e-7)


def test_a_narrow_peak_is_not_missed():
    close(
        ig.distance(BERNOULLI, N(-1e3, -1e7, -3), N(2e3, 1e5, 1e9)),
        [np.pi, np.pi, 2 * np.arccos(special.expit(-3) ** 0.5)],
        1e-9,
    )


def test_rounding_is_judged_by_its_effect():
    def speed(t):
        return mp.sqrt(1 / t**2 - 1 / (2 * mp.sinh(t / 2)) ** 2)

    starts, ends = (-1, 0.5, -0.3), (2, 30, 0.4)
    with mp.workdps(40):
        wanted = [
            mp.quad(speed, [a, b], method="gauss-legendre")
            for a, b in zip(starts, ends, strict=True)
        ]
    close(ig.distance(TRUNCATED, N(*starts), N(*ends)), np.array(wanted, float), 1e-8)
    with pytest.raises(ig.DomainError, match=r"row 1 \(2 of 3.*loses digits"):
        ig.distance(TRUNCATED, N(1, 1e-7, -1e-6), N(2, 3e-7, 1e-6))
