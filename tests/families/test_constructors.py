import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import logsumexp

import igeom as ig
from tests import support
from tests.support import close


@pytest.mark.parametrize("name", ["GAMMA", "BETA", "NORMAL_BY_F", "NORMAL_BY_H", "CATEGORICAL"])
def test_sound_families_pass(name):
    assert ig.check_family(getattr(support, name))


@pytest.mark.parametrize(
    ("build", "function", "start", "domain", "words"),
    [
        (ig.from_log_partition, lambda t: -jnp.exp(t), 0, None, "psi has the wrong sign"),
        (ig.from_free_energy, lambda x: jnp.exp(-x), 0, None, "F has the wrong sign"),
        (ig.from_entropy, lambda a: a * jnp.log(a), 1, None, "H has the wrong sign"),
        (ig.from_log_partition, lambda t: t[0] ** 2 - t[1] ** 2, [0, 0], None, "not convex"),
        (ig.from_log_partition, lambda t: jnp.log1p(t**2), 0, None, "not convex at"),
        (ig.from_log_partition, logsumexp, [0, 0], None, "no curvature along t[0] +1 t[1]"),
        (ig.from_free_energy, jnp.log, -1, ig.Box(0), "start [-1] is outside the domain"),
        (ig.from_log_partition, lambda t: -jnp.log(-t), 1, None, "outside the domain"),
    ],
)  # fmt: skip
def test_mistakes_are_reported_in_words(build, function, start, domain, words):
    report = ig.check_family(build(function, start, domain))
    assert not report.ok
    assert words in str(report)


def test_a_wrong_sign_gives_no_numbers():
    with pytest.raises(ig.DomainError, match="curves the wrong way"):
        ig.to_mean(ig.from_free_energy(lambda x: jnp.exp(-x), 0), ig.Lagrange([1]))


def test_a_redundant_family_has_a_covariance_but_no_inversion():
    family = ig.from_log_partition(logsumexp, [0, 0])
    close(ig.covariance(family, ig.Natural([0, 0])), [[0.25, -0.25], [-0.25, 0.25]])
    with pytest.raises(ig.DomainError, match="redundant"):
        ig.to_natural(family, ig.Mean([0.3, 0.7]))


@pytest.mark.parametrize(
    ("function", "domain", "words"),
    [
        (jnp.exp, None, "one number"),
        (lambda t: np.exp(t).sum(), None, "jax.numpy"),
        (jnp.sum, lambda t: t[0] > 0 and t[1] > 0, "jax.numpy"),
        (jnp.sum, ig.Box([0, 0, 0]), "shape"),
        (jnp.sum, (0, 1), "Box or a predicate"),
    ],
)
def test_unusable_definitions(function, domain, words):
    with pytest.raises(ig.UsageError, match=words):
        ig.from_log_partition(function, [1, 1], domain)


def test_a_family_keeps_the_values_it_was_built_with():
    def psi(theta):
        return scale * jnp.exp(theta)

    families = []
    for scale in (2, 3):  # noqa: B007
        families.append(ig.from_log_partition(psi, 0))
    assert [ig.log_partition(family, ig.Natural([0])) for family in families] == [2, 3]


def test_the_registry(monkeypatch):
    monkeypatch.setattr(ig.families._FAMILIES, "constructors", {})
    ig.families.register(
        "mine", lambda k: ig.from_log_partition(support.dirichlet_psi, np.zeros(k))
    )
    assert ig.families.names() == ["mine"]
    assert ig.families.get("mine", k=3).dim == 3
    with pytest.raises(ig.UsageError, match="settings of 'mine' are: k"):
        ig.families.get("mine")
    with pytest.raises(ig.UsageError, match="Did you mean 'mine'"):
        ig.families.get("Mines")
    with pytest.raises(ig.UsageError, match="exists"):
        ig.families.register("mine", dict)
