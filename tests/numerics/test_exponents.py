"""Logarithms taken term by term, against mpmath."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import mpmath
import pytest

from igeom.numerics.exponents import with_logs_expanded
from tests.support import close

BY_MPMATH = SimpleNamespace(
    exp=mpmath.exp,
    sqrt=mpmath.sqrt,
    where=lambda test, yes, no: yes if test else no,
)


@pytest.mark.parametrize("x", [0.3, 2.0, 900.0, 1e80])
@pytest.mark.parametrize(
    "density",
    [
        lambda xp, x: 3 / x**4.5,
        lambda xp, x: x**2.5 / (1 + x**3.5) ** 2,
        lambda xp, x: xp.exp(-x) - xp.exp(-2 * x) / 2,
        lambda xp, x: xp.sqrt(xp.exp(-x) * x) ** 3,
        lambda xp, x: (-2 * xp.exp(-x)) ** 2.0 * (0.1 - x) ** 2,
        lambda xp, x: xp.where(x > 1, xp.exp(-x), x),
        lambda xp, x: (0.3 * xp.exp(-x) + 0.7 * xp.exp(-x * x)) ** 1.5,
    ],
)
def test_values_and_slopes(density, x):
    def expanded(x):
        return with_logs_expanded(lambda x: jnp.log(density(jnp, x)), x, closed=())

    def exact(x):
        return mpmath.log(density(BY_MPMATH, x))

    with mpmath.workdps(250):
        wanted = [float(exact(mpmath.mpf(x))), float(mpmath.diff(exact, x, h=x * 1e-60))]
    close(jax.jvp(expanded, (x,), (1.0,)), wanted, 1e-12)


def test_sums_over_an_axis_zeros_and_negative_values():
    def log_sum(weights):
        return jnp.log(jnp.sum(weights * jnp.exp(-jnp.array([1000.0, 1001.0]))))

    def expanded(*weights):
        return with_logs_expanded(log_sum, jnp.array(weights, float), closed=())

    close(expanded(1, 2), float(mpmath.log(mpmath.exp(-1000) + 2 * mpmath.exp(-1001))))
    assert expanded(0, 0) == -jnp.inf
    assert jnp.isnan(expanded(-1, 1))
