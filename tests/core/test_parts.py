"""Parts that must fit together: points and their families, subclasses, and traced functions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special
from jax.tree_util import Partial
from scipy import stats

import igeom as ig
from tests.support import GAMMA, close

F, N, get = ig.from_log_partition, ig.Natural, ig.families.get


class Coin(ig.Family):
    """Given by its entropy, so its own coordinate is the mean."""

    given_by_entropy, event_shape, domain = True, (), ig.Box(0, 1)
    start = property(lambda self: jnp.array([0.5]))

    def potential(self, x):
        return x[0] * jnp.log(x[0]) + (1 - x[0]) * jnp.log1p(-x[0])

    def statistics(self, observation):
        return observation[None]

    def log_base(self, observation):
        return jnp.where((observation == 0) | (observation == 1), 0, -jnp.inf)

    def draw(self, key, x, count):
        return jax.random.bernoulli(key, x[0], (count,))


def test_a_subclass_given_by_its_entropy_is_a_distribution():
    close(np.exp(ig.log_prob(Coin(), ig.Mean([0.3]), [0, 1])), [0.7, 0.3])
    close(ig.sample(jax.random.key(0), Coin(), ig.Mean([0.3]), 10_000).mean(), 0.3, 0, 0.02)
    estimate = ig.fit(Coin(), [1] * 3 + [0] * 7)
    close(estimate.point.value, [np.log(3 / 7)])
    close(estimate.standard_errors, [(10 * 0.21) ** -0.5])
    close(estimate.log_likelihood, 3 * np.log(0.3) + 7 * np.log(0.7))


def test_a_point_of_another_family_is_refused():
    few, many = get("negative-binomial", r=2), get("negative-binomial", r=20)
    for foreign in many.point(p=0.5), many.point(p=[0.5])[0], ig.to_lagrange(many, ig.Mean([3])):
        with pytest.raises(ig.UsageError, match="belongs to another family"):
            ig.kl(few, few.point(p=0.5), foreign)
    with pytest.raises(ig.UsageError, match="belongs to another family"):
        ig.entropy(get("gamma"), ig.fit(get("normal"), [1, 2, 4]).point)


def test_points_still_mix_where_they_mean_the_same():
    point = get("gamma").point(shape=2, rate=3)
    close(ig.to_mean(GAMMA, point).value, ig.to_mean(get("gamma"), point).value)
    made = get("negative-binomial", r=2).point(p=0.5)
    close(ig.to_mean(get("negative-binomial", r=2), made).value, [2])
    close(ig.to_mean(get("negative-binomial", r=20), N(made.value)).value, [20])
    close(
        ig.to_natural(get("poisson"), ig.to_mean(get("negative-binomial", r=2), made)).value,
        [np.log(2)],
    )
    close(lax.fori_loop(0, 2, lambda _, p: N(2 * p.value), point).value, [4, -12])


def test_a_new_family_sees_a_changed_variable():
    settings = {"n": 2.0}

    def psi(theta):
        return settings["n"] * jnp.exp(theta)

    first = F(Partial(psi), 0)
    settings["n"] = 5.0
    close([ig.to_mean(family, N([0])).value[0] for family in (first, F(Partial(psi), 0))], [2, 5])


def test_families_of_one_formula_share_compiled_code_unless_a_rule_is_hidden():
    def with_rule(slope):
        f = jax.custom_jvp(lambda t: t * t)
        f.defjvp(lambda t, dt: (f(*t), slope * t[0] * dt[0]))
        return F(f, 1)

    def scaled(n):
        return F(Partial(lambda n, t: n * jnp.exp(t), np.array(n)), 0)

    assert jax.tree.structure(scaled(2.0)) == jax.tree.structure(scaled(3.0))
    close([ig.to_mean(scaled(n), N([0])).value[0] for n in (2.0, 3.0)], [2, 3])
    close([ig.to_mean(with_rule(slope), N([1])).value[0] for slope in (2, 3)], [2, 3])


def test_high_cumulants_through_complex_numbers():
    close(ig.cumulant(F(lambda t: jnp.real(jnp.exp(t + 0j)), 0), N([0]), 5).ravel(), [1])


@pytest.mark.slow
def test_the_incomplete_gamma_function_in_psi():
    family = F(lambda t: special.gammaln(t + 1) + jnp.log(special.gammainc(t + 1, 2.0)), 0)
    law = stats.gamma(2.5)  # cut off at 2, with the statistic log x
    mean, square = (
        law.expect(lambda x, k=k: np.log(x) ** k, ub=2, conditional=True) for k in (1, 2)
    )
    close(ig.covariance(family, N([1.5])), [[square - mean**2]], 1e-7)


def test_a_function_that_jax_cannot_differentiate_gets_a_way_forward():
    with pytest.raises(ig.UsageError, match="custom_jvp"):
        F(lambda t: jnp.log(special.betainc(t + 1, 2.0, 0.5)), 0)


def test_a_method_in_place_of_a_property_is_named():
    with pytest.raises(ig.UsageError, match="start is a property"):

        class Careless(ig.Family):
            def start(self):
                return jnp.zeros(1)
