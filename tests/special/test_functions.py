"""Every wanted value is mpmath's, and every wanted derivative a difference of such values."""

from itertools import product

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from igeom import special
from tests.support import close

# Both sides of every joint between two formulas.
POSITIVE = [1e-8, 0.3, 0.49, 0.51, 0.99, 1.01, 1.99, 2.01, 2.8, 2.9, 3.99, 4.01, 7.9, 8.1]
POSITIVE += [19.9, 20.1, 30, 1e3, 1e12]
NEGATIVE = [-x for x in POSITIVE]
REAL = [0, *POSITIVE, *NEGATIVE]
STENCILS = [[0, 0, 2, 0, 0], [0, -1, 0, 1, 0], [0, 2, -4, 2, 0]]  # twice each central difference
STENCILS += [[-1, 2, 0, -2, 1], [2, -8, 12, -8, 2]]


def tower(f, x):
    """f and its first four derivatives."""

    def extended(g):
        def both(x):
            values, slopes = jax.jvp(g, (x,), (jnp.ones_like(x),))
            return *values, slopes[-1]

        return both

    return jnp.stack(extended(extended(extended(extended(lambda x: (f(x),)))))(x), axis=-1)


def exact_tower(f, x):
    with mp.workdps(130):
        step = (abs(mp.mpf(x)) or 1) * mp.mpf(10) ** -10
        values = np.array([f(mp.mpf(x) + k * step) for k in range(-2, 3)])
        return [float(mp.re(values @ row / 2 / step**n)) for n, row in enumerate(STENCILS)]


def agree(found, wanted, floor):
    """`floor` is what may be lost beside a zero: a share of the neighbouring derivatives."""
    wanted = np.array(wanted)
    allowed = np.abs(wanted) * [1e-13, 1e-12, 1e-11, 1e-10, 1e-9] + floor
    assert np.all(np.abs(found - wanted) <= allowed), np.argwhere(~(abs(found - wanted) <= allowed))


def log_i(nu, x):
    return mp.log(mp.besseli(nu, x))


ONE_ARGUMENT = {
    "softplus": (special.softplus, lambda x: mp.log1p(mp.exp(x)), REAL),
    "log_add_exp": (lambda x: special.log_add_exp(x, 0), lambda x: mp.log1p(mp.exp(x)), REAL),
    "logsumexp": (
        lambda x: special.logsumexp([x, 0 * x, x - np.inf], axis=0),
        lambda x: mp.log1p(mp.exp(x)),
        REAL,
    ),
    "log1mexp": (special.log1mexp, lambda x: mp.log1p(-mp.exp(x)), NEGATIVE),
    "log_cosh": (special.log_cosh, lambda x: mp.log(mp.cosh(x)), REAL),
    "log_sinhc": (special.log_sinhc, lambda x: mp.log(mp.sinh(x) / x if x else 1), REAL),
    "log_exprel": (special.log_exprel, lambda x: mp.log(mp.expm1(x) / x if x else 1), REAL),
    "log_gamma": (special.log_gamma, mp.loggamma, [*POSITIVE, 1 + 1e-9, 2 - 1e-9, 1e40]),
    "zeta": (special.zeta, mp.zeta, [1.003, 1.5, 2, 7.3, 30, 100]),
    "log_zeta": (special.log_zeta, lambda s: mp.log(mp.zeta(s)), [1.003, 1.5, 7.3, 100]),
    "log_ndtr": (special.log_ndtr, lambda x: mp.log(mp.ncdf(x)), REAL),
    "log_erfcx": (special.log_erfcx, lambda x: x * x + mp.log(mp.erfc(x)), REAL),
    "log_i0": (special.log_i0, lambda x: log_i(0, x), REAL),
    "i0e": (lambda x: jnp.log(special.i0e(x)), lambda x: log_i(0, x) - abs(x), REAL[2:20]),
    "i1e": (special.i1e, lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), REAL[1:]),
}


@pytest.mark.parametrize("name", ONE_ARGUMENT)
def test_a_value_and_four_derivatives(name):
    function, exact, xs = ONE_ARGUMENT[name]
    found = jax.jit(tower, static_argnums=0)(function, np.array(xs, float))
    floor = np.where(np.abs(xs) < 1e-6, 1e-15, 1e-70)[:, None] * [1e-20, 1e-5, 1, 1, 1]
    agree(found, [exact_tower(exact, x) for x in xs], floor)


def lower(a, x):
    if x > 2 * a + 60:
        return mp.log1p(-mp.gammainc(a, x, regularized=True))
    return a * mp.log(x) - x - mp.loggamma(a + 1) + mp.log(mp.hyp1f1(1, a + 1, x, maxterms=10**6))


def upper(a, x):
    if x < a + 60:
        return mp.log1p(-mp.exp(lower(a, x)))
    return mp.log(mp.gammainc(a, x, regularized=True))


SIZES = [1e-9, 0.3, 7.9, 30, 5e8]
TAILS = [*product([1e-9, 0.1, 2.5, 8.1, 40.3], [1e-12, 0.99, 1, 4.1, 8, 30, 1e7])]
TAILS += [(1e4 + 0.5, x) for x in (100, 4999, 5100, 9700, 1.003e4, 3e4)]
TWO_ARGUMENTS = {
    "log_beta": (lambda a, b: mp.log(mp.beta(a, b)), [*product(SIZES, SIZES)]),
    "log_rising": (lambda a, k: mp.log(mp.rf(a, k)), [*product(SIZES, SIZES), (100, -99.5)]),
    "log_bessel_i": (log_i, [*product([-0.4, 2.3, 14, 20.1, 300.3], [1e-10, 3, 14.2, 14.4, 1e8])]),
    "log_bessel_k": (
        lambda nu, x: mp.log(mp.besselk(nu, x)),
        [*product([-0.9, 0.3, 14.1, 300.3], [1e-19, 1e-5, 3, 400])],
    ),
    "log_gammainc": (lower, TAILS),
    "log_gammaincc": (upper, TAILS),
    "zeta": (mp.zeta, [*product([1.003, 2.5, 14], [1e-3, 2.1, 17, 1e4])]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TWO_ARGUMENTS)
def test_four_derivatives_in_each_argument(name):
    function, (exact, points) = getattr(special, name), TWO_ARGUMENTS[name]
    first, second = np.array(points, float).T

    @jax.jit
    def along(da, dx):
        return tower(lambda t: function(first + da * t, second + dx * t), np.zeros(len(points)))

    by_first = [exact_tower(lambda a, x=x: exact(a, mp.mpf(x)), a) for a, x in points]
    by_second = [exact_tower(lambda x, a=a: exact(mp.mpf(a), x), x) for a, x in points]
    for found, wanted in (along(1.0, 0.0), by_first), (along(0.0, 1.0), by_second):
        second_derivative = np.abs(np.array(wanted))[:, 2:3]
        natural = second_derivative ** np.array([0, 0.5, 1, 1.5, 2]) * [0, 1, 1, 1, 1]
        agree(found, wanted, 1e-13 * natural + 1e-50)


@pytest.mark.parametrize("name", TWO_ARGUMENTS)
@pytest.mark.slow
def test_reverse_mode_is_not_spoiled_by_an_unused_formula(name):
    function, (exact, points) = getattr(special, name), TWO_ARGUMENTS[name]
    points = points[::4]
    found = jax.jit(jax.vmap(jax.grad(function, (0, 1))))(*np.array(points, float).T)
    wanted = [exact_tower(lambda a, x=x: exact(a, mp.mpf(x)), a)[1] for a, x in points]
    close(found[0], wanted, 1e-11, 1e-50)
    assert np.isfinite(found[1]).all()


def beta_below(a, b, x):
    if x * (a + b + 2) > a + 1:
        return mp.log1p(-mp.exp(beta_below(b, a, 1 - x)))
    series = mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    return a * mp.log(x) + b * mp.log1p(-x) - mp.log(a * mp.beta(a, b)) + mp.log(series)


def polylog(s, z):
    """By its series in z, or in log z; and far out, by that in log z of two Hurwitz functions."""
    if abs(z) < 0.6:
        return mp.fsum(z**n * mp.mpf(n) ** -s for n in range(1, 500))
    turn = 0.5 + mp.log(-mp.mpc(z)) / (2j * mp.pi)
    pair = 1j ** (1 - s) * mp.zeta(1 - s, turn) + 1j ** (s - 1) * mp.zeta(1 - s, 1 - turn)
    return mp.re(mp.gamma(1 - s) * (2 * mp.pi) ** (s - 1) * pair)


SHAPES = [0.05, 0.7, 3.3, 61, 1e4]
BETAS = [*product(SHAPES, SHAPES, [1e-12, 0.004, 0.497, 0.8, 0.999])]
FUGACITIES = [-1e40, -1e21, -30, -1.01, -0.51, -0.49, 1e-9, 0.49, 0.51, 0.95, 0.9999]
ORDERS = [
    (s, z)
    for s in (-5.5, -0.85, -0.05, 1.5, 1.95, 4.2, 11.5)
    for z in FUGACITIES
    if max(s + 1, z + 0.5) > 0
]
LOOSER = {
    "log_betainc": (beta_below, BETAS),
    "log_betaincc": (lambda a, b, x: beta_below(b, a, 1 - x), BETAS[::3]),
    "polylog": (polylog, ORDERS),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LOOSER)
def test_twelve_digits_and_eight_in_four_derivatives(name):
    function, (exact, points) = getattr(special, name), LOOSER[name]
    columns = np.array(points, float).T

    @jax.jit
    def along(direction):
        return tower(lambda t: function(*(columns + direction[:, None] * t)), 0 * columns[0])

    for i, direction in enumerate(np.eye(len(columns))):
        wanted = np.array([
            exact_tower(lambda x, p=p, i=i: exact(*map(mp.mpf, (*p[:i], x, *p[i + 1 :]))), p[i])
            for p in points
        ])  # fmt: skip
        # A derivative that is near one of its zeros is measured against its neighbours.
        size, unit = np.abs(wanted), np.minimum(np.abs(columns[i]), 1e3 if i else 1)[:, None]
        size[:, 2:] = np.maximum(size[:, 2:], 1e-4 * size[:, 1:-1] / np.maximum(unit, 1))
        error = np.abs(along(direction) - wanted) / (size + 1e-290)
        assert np.all(error <= [1e-12, 1e-8, 1e-8, 1e-8, 1e-8])


def test_ties_have_the_smooth_function_s_derivatives():
    trigamma = scipy.special.polygamma(1, [1, 2])
    hessian = jax.jit(jax.hessian(lambda x: special.log_beta(*x)))(np.ones(2))
    close(hessian, trigamma[0] * np.eye(2) - trigamma[1])
    hessian = jax.jit(jax.hessian(special.logsumexp))(np.zeros(3))
    close(hessian, np.eye(3) / 3 - 1 / 9)
    close(jax.grad(lambda x: jnp.log(special.i0e(x)) + jnp.abs(x))(0.0), 0)


def test_limits_and_arguments_outside_the_domain():
    inf, nan, same = np.inf, np.nan, np.testing.assert_array_equal
    same(special.log_add_exp([-inf, inf, 2, nan], [-inf, inf, -inf, 0]), [-inf, inf, 2, nan])
    same(special.logsumexp([[-inf, -inf], [inf, 1], [nan, 0]], axis=1), [-inf, inf, nan])
    same(special.logsumexp(np.zeros((0, 2)), axis=0), [-inf, -inf])
    same(special.log_ndtr([-inf, inf]), [-inf, 0])
    same(special.log_gammainc([2, 2, 2, -1], [0, inf, -1, 1]), [-inf, 0, nan, nan])
    same(special.log_gammaincc(2, [0, inf]), [0, -inf])
    same(special.log_bessel_i([0, 1, 50, 1, -1], [0, 0, 0, inf, 1]), [0, -inf, -inf, inf, nan])
    same(special.log_bessel_k(0, [0, inf, -1, 1e-100]), [inf, -inf, nan, nan])
    assert np.isnan(jax.grad(special.log_gamma)(-1.5))
    with pytest.raises(TypeError, match="real numbers"):
        special.softplus(1j)


@given(st.sampled_from([None, 0, -1, (0, 2)]), st.booleans(), st.integers(0, 99))
def test_logsumexp_reduces_as_scipy_s_does(axis, keepdims, seed):
    x = np.random.default_rng(seed).normal(0, 30, (2, 3, 4))
    wanted = scipy.special.logsumexp(x, axis, keepdims=keepdims)
    found = special.logsumexp(x.tolist(), axis, keepdims)
    assert found.shape == np.shape(wanted)
    close(found, wanted, 1e-14, 1e-14)
