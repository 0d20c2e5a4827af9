"""Solves on numerical families that are not steep, or whose statistics are nearly dependent."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gammaln
from scipy import special, stats

import igeom as ig
from tests.support import close

RANDOM = np.random.default_rng(0)
MIXTURE = np.r_[RANDOM.normal(54, 6, 700), RANDOM.normal(80, 6, 1300)]
STANDARD = (MIXTURE - MIXTURE.mean()) / MIXTURE.std()


def powers(count):
    return lambda x: x ** jnp.arange(1, count + 1)


def assert_has_moments(theta, data, grid, rtol=0):
    """The density, summed on `grid` by NumPy in standard units, has the data's moments."""
    centre, sd, orders = data.mean(), data.std(), np.arange(1, len(theta) + 1)
    polynomial = np.polynomial.Polynomial(np.r_[0, theta].astype(np.longdouble))
    exponent = polynomial(grid.astype(np.longdouble))
    shares = np.exp(exponent - exponent.max())
    found = shares @ ((grid[:, None] - centre) / sd) ** orders / shares.sum()
    close(
        found.astype(float), np.mean(((data[:, None] - centre) / sd) ** orders, axis=0), rtol, 1e-6
    )


@pytest.mark.slow
def test_a_truncated_normal():
    family = ig.from_statistics(powers(2), ig.Interval(0, np.inf), [0, -0.5])
    data = np.random.default_rng(0).gamma(3, size=100)
    means = [[data.mean(), np.mean(data**2)], [1, 2.5], [1, 0.5], [1, 2]]
    solution = ig.solve(family, ig.Mean(means))
    slope, curvature = np.asarray(solution.point.value[0])
    sd = (-2 * curvature) ** -0.5
    law = stats.truncnorm(-slope * sd, np.inf, slope * sd**2, sd)
    close([law.moment(1), law.moment(2)], means[0], 1e-9)
    # More spread than an exponential; a negative variance; an exponential.
    assert solution.status[1:].tolist() == [ig.Status.UNREACHABLE] * 2 + [ig.Status.ON_EDGE]


@pytest.mark.slow
def test_conway_maxwell_poisson_ends_at_the_geometric_law():
    family = ig.from_statistics(lambda n: [n, gammaln(n + 1)], ig.Integers(0, np.inf), [0, -1])
    table = np.c_[np.arange(300), special.gammaln(np.arange(1, 301))]
    # Nearly a coin; nearly geometric; and a law that is a little wider, which only a cut sum has.
    theta = np.array([[-3.19228078, -3.0652097], [-1, -0.003], [-1, 0.003]])
    solution = ig.solve(family, ig.Mean(special.softmax(theta @ table.T, axis=1) @ table))
    close(solution.point.value[:2], theta[:2], 1e-7)
    assert solution.status[2] == ig.Status.UNREACHABLE


@pytest.mark.slow
def test_powers_of_data_far_from_the_origin():
    family = ig.from_statistics(powers(4), ig.Interval(), [0, 0, 0, -1])
    for data, rtol in (MIXTURE, 0), (STANDARD + 30, 0), (1e-3 * (STANDARD - 100), 1e-6):
        grid = data.mean() + data.std() * np.linspace(-8, 8, 801)
        assert_has_moments(np.asarray(ig.fit(family, data).point.value), data, grid, rtol)


@pytest.mark.slow
def test_powers_of_integers_and_the_derivative_of_their_solve():
    family = ig.from_statistics(powers(4), ig.Integers(-900, -700), np.zeros(4))
    data = np.round(10 * STANDARD - 800)
    means = np.mean(data[:, None] ** np.arange(1, 5), axis=0)
    theta, back = jax.vjp(lambda means: ig.to_natural(family, ig.Mean(means)).value, means)
    assert_has_moments(np.asarray(theta), data, grid := np.arange(-900.0, -699))

    # d theta_4 / d mean_4 is 1 over the variance that x^4 keeps after the lower powers are fitted.
    exponent = np.polynomial.Polynomial(np.r_[0, theta].astype(np.longdouble))(grid)
    shares = np.exp(exponent - exponent.max()).astype(float)
    weighted = np.sqrt(shares / shares.sum())[:, None] * (grid[:, None] + 800) ** np.arange(5)
    close(back(np.eye(4)[3])[0][3], np.linalg.qr(weighted, mode="r")[4, 4] ** -2, 1e-6)


@pytest.mark.slow
def test_twelve_moments_are_never_said_to_have_no_member():
    means = [(stats.beta(2, 8).moment(k) + stats.beta(9, 3).moment(k)) / 2 for k in range(1, 13)]
    family = ig.from_statistics(powers(12), ig.Interval(0, 1), np.zeros(12))
    status = ig.Status(int(ig.solve(family, ig.Mean(means)).status))
    assert status in (ig.Status.OK, ig.Status.ILL_CONDITIONED)
