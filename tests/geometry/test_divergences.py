import jax
import jax.numpy as jnp
import mpmath
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import igeom as ig
from tests.support import GAMMA, NORMAL, NORMAL_BY_H, close, normal_natural


@pytest.mark.parametrize("gap", [1e-12, 1e-7, 1e-3, 0.1, 1, 50])
def test_kl_keeps_its_digits_between_near_points(gap):
    p = np.array([1.5, -3.0])
    q = p * (1 + gap) + [gap, 0]
    with mp.workdps(60):
        a, b, c, d = mp.mpf(p[0]) + 1, -mp.mpf(p[1]), mp.mpf(q[0]) + 1, -mp.mpf(q[1])
        shapes = (a - c) * mp.digamma(a) - mp.loggamma(a) + mp.loggamma(c)
        wanted = shapes + c * mp.log(b / d) + a * (d - b) / b
    close(ig.kl(GAMMA, ig.Natural(p), ig.Natural(q)), float(wanted), 1e-11)


@pytest.mark.parametrize("family", [NORMAL, NORMAL_BY_H])
def test_kl_direction_and_broadcasting(family):
    sd = np.array([0.5, 2.0, 3.0])
    found = ig.kl(family, ig.Mean([0, 1]), normal_natural(1.0, sd))
    close(found, np.log(sd) + 1 / sd**2 - 0.5)


@pytest.mark.slow
def test_the_hessian_of_kl_is_the_metric():
    p = ig.Natural([1.5, -3.0])
    assert ig.kl(GAMMA, p, p) == 0
    close(jax.hessian(lambda x: ig.kl(GAMMA, p, ig.Natural(x)))(p.value), ig.metric(GAMMA, p))


def test_the_other_divergences_against_their_integrals():
    family, p, q = ig.families.get("normal"), ig.Natural([0, -0.5]), ig.Natural([0.5, -0.25])
    first, second = stats.norm(0, 1).logpdf, stats.norm(1, 2**0.5).logpdf

    def log_overlap(a):
        return np.log(
            integrate.quad(lambda x: np.exp(a * first(x) + (1 - a) * second(x)), -30, 30)[0]
        )

    orders = np.array([0.2, 0.5, 3, 1])
    wanted = [log_overlap(a) / (a - 1) for a in orders[:3]] + [np.log(2) / 2]
    close(ig.renyi(family, p, q, orders), wanted, 1e-9)
    close(ig.hellinger(family, p, q), np.sqrt(1 - np.exp(log_overlap(0.5))), 1e-9)
    close(ig.jeffreys(family, p, q), 1)
    close(ig.chernoff(family, p, q), 0.1155433223, 1e-9)
    with pytest.raises(ig.DomainError, match="infinite"):
        ig.renyi(family, q, p, orders)


def normal_kl(m1, s1, m2, s2):
    return np.log(s2 / s1) + (s1**2 + (m1 - m2) ** 2) / (2 * s2**2) - 0.5


@given(st.floats(0, 8), st.floats(-6, 6), st.floats(0.3, 30), st.floats(0.1, 10))
def test_a_normals_divergences_do_not_depend_on_its_location(far, size, gap, ratio):
    family, sd = ig.families.get("normal"), 10.0**size
    mean = 10.0**far * sd * min(ratio, 1)
    other = mean + gap * sd
    p, q = family.point(mean=mean, sd=sd), family.point(mean=other, sd=ratio * sd)
    close(ig.kl(family, p, q), normal_kl(mean, sd, other, ratio * sd), 1e-6)
    spread = 1 + ratio**2
    wanted = ((other - mean) / sd) ** 2 / (4 * spread) + np.log(spread / (2 * ratio)) / 2
    close(ig.bhattacharyya(family, p, q), wanted, 1e-6)
    close(ig.entropy(family, p), stats.norm(mean, sd).entropy(), 1e-12, 1e-12)


def test_time_stamps_and_a_mean_too_far_to_hold():
    family = ig.families.get("normal")
    p = family.point(mean=[1e7, 1.7e9, 1.7e9], sd=[1, 1, 60])
    q = family.point(mean=[1e7 + 1, 1.7e9 + 1, 1.7e9 + 30], sd=[1.5, 1.5, 70])
    close(ig.kl(family, p, q), [normal_kl(0, 1, 1, 1.5)] * 2 + [normal_kl(0, 60, 30, 70)], 1e-6)
    with pytest.raises(ig.DomainError, match="rounding"):
        ig.kl(family, family.point(mean=1e13, sd=1.1), family.point(mean=1e13 + 1, sd=1.5))
    with pytest.raises(ig.DomainError, match="loses digits"):
        ig.kl(NORMAL, normal_natural(1e7, 1.0), normal_natural(1e7 + 1, 1.5))


@pytest.mark.slow
def test_a_multivariate_normal_and_a_product_far_from_zero():
    family, cov = ig.families.get("multivariate-normal", d=2), np.array([[2, 0.5], [0.5, 1]])
    p, q = (family.point(mean=np.array([1e8, -3e7]) + k, cov=cov * (1 + k)) for k in (0, 1))
    close(ig.kl(family, p, q), np.log(2) - 0.5 + np.linalg.inv(cov).sum() / 4, 1e-6)
    close(ig.entropy(family, p), stats.multivariate_normal(cov=cov).entropy())
    pair = ig.families.product(ig.families.get("poisson"), ig.families.get("log-normal"))
    far = pair.point(rate_0=2, mu_1=1e3, sigma_1=1e-5)
    close(ig.scalar_curvature(pair, far), -1, 1e-9)


def test_betas_with_one_vast_parameter():
    family = ig.families.get("beta")
    found = ig.kl(family, family.point(a=1, b=5e8), family.point(a=1, b=5.001e8))
    close(found, 2e-4 - np.log1p(2e-4), 1e-9)  # -log(1 - x) is exponential


@pytest.mark.parametrize("family", [NORMAL, NORMAL_BY_H])
@pytest.mark.slow
def test_very_near_members_given_by_their_means(family):
    gap = 2.0 ** np.array([-45, -30, -16])  # of the variance
    p, q = ig.Mean([0.75, 2]), ig.Mean(np.c_[0.75 + 0 * gap, 2 + gap])
    square = (gap / (2 - 0.75**2)) ** 2 / 2  # of the distance, to first order
    assert np.all(abs(ig.renyi(family, p, q, 0.3) / (0.3 * square / 2) - 1) < 1e-9 + gap)


def test_the_centroid_of_time_stamps():
    family = ig.families.get("normal")
    centre = ig.bregman_centroid(family, family.point(mean=1.7e9 + np.array([0, 8]), sd=3))
    found = family.parameters(centre)
    close([found["mean"] - 1.7e9, found["sd"]], [4, 5], 1e-6)


def test_a_divergence_whose_curvature_is_all_at_one_end():
    """psi = exp(b) (-a)^(-3/2), the classical gas. The value is psi's sag, by mpmath."""
    family = ig.from_log_partition(lambda t: jnp.exp(t[1]) * (-t[0]) ** -1.5, [-1, 0])
    p, q, order = [-4.3e-8, -54.3], [-1.65e8, -0.18], mpmath.mpf(0.728)

    def psi(a, b):
        return mpmath.exp(b) * (-a) ** -1.5

    between = [order * a + (1 - order) * b for a, b in zip(p, q, strict=True)]
    wanted = (order * psi(*p) + (1 - order) * psi(*q) - psi(*between)) / (1 - order)
    close(ig.renyi(family, ig.Natural(p), ig.Natural(q), 0.728), float(wanted), 1e-7)


def test_kl_where_a_potential_has_absorbed_its_small_terms():
    family = ig.from_log_partition(lambda t: -jnp.log(jnp.sinc(t[0])), [0.3], ig.Box(-1, 1))
    p, q = -4.450438479830894e-09, -4.450437829053144e-09
    found = ig.kl(family, ig.Natural([p]), ig.Natural([q]))
    close(found, np.pi**2 / 6 * (p - q) ** 2, 1e-6)  # the logistic law's variance is pi^2 / 3
