import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import igeom as ig
from tests.support import close, gamma_psi

get, KEY = ig.families.get, jax.random.key(0)
NORMAL = get("normal")


def normals(count, means, sds, weights):
    random = np.random.default_rng(0)
    labels = random.choice(len(weights), count, p=weights)
    return random.normal(np.array(means)[labels], np.array(sds)[labels])


TRUTH = [0, 3, 8], [1, 0.5, 2], [0.5, 0.3, 0.2]
DATA = normals(2000, *TRUTH)


def textbook_em(x, means, sds, weights):
    """In NumPy, from the true parameters: the log-likelihood, and the responsibilities."""
    for _ in range(500):
        joint = stats.norm.logpdf(x[:, None], means, sds) + np.log(weights)
        shares = special.softmax(joint, axis=1)
        weights, means = shares.mean(0), x @ shares / shares.sum(0)
        sds = np.sqrt(np.average((x[:, None] - means) ** 2, 0, shares))
    return special.logsumexp(joint, axis=1).sum(), shares


def test_normals_agree_with_textbook_em():
    found, (best, shares) = ig.fit_mixture(KEY, NORMAL, DATA, 3), textbook_em(DATA, *TRUTH)
    close(found.log_likelihood, best, 1e-9)
    close(found.responsibilities, shares, 0, 1e-3)
    close(found.log_prob(DATA).sum(), best, 1e-9)
    close(found.bic, 8 * np.log(2000) - 2 * best, 1e-9)
    assert np.all(np.diff(found.history) >= -1e-9)


def test_a_weight_counts_an_observation_so_many_times():
    counts = np.random.default_rng(1).integers(0, 3, len(DATA))
    weighted = ig.fit_mixture(KEY, NORMAL, DATA, 3, counts)
    close(weighted.log_likelihood, textbook_em(np.repeat(DATA, counts), *TRUTH)[0], 1e-9)


def test_a_component_on_one_repeated_value_is_never_the_best():
    found = ig.fit_mixture(KEY, NORMAL, np.r_[DATA[:1900], np.full(100, 5.0)], 3)
    assert NORMAL.parameters(found.points)["sd"].min() > 0.05
    with pytest.raises(ig.DomainError, match="collapse"):
        ig.fit_mixture(KEY, NORMAL, np.repeat([1.0, 2.0], 1000), 2)


@pytest.mark.parametrize(
    ("error", "words", "data", "k", "options"),
    [
        (ig.ConvergenceError, "not converged", DATA, 3, {"max_steps": 2}),
        (ig.UsageError, "k must be", DATA, 0, {}),
        (ig.UsageError, "Flatten", DATA[:, None], 3, {}),
        (ig.DomainError, "Observation 0", np.r_[np.nan, DATA[1:]], 3, {}),
    ],
)
def test_refusals(error, words, data, k, options):
    with pytest.raises(error, match=words):
        ig.fit_mixture(KEY, NORMAL, data, k, **options)


@pytest.mark.slow
def test_clusters_far_from_zero():
    data = normals(2000, [0, 1e8, 1e8 + 5], [1e-3, 1, 1], [0.5, 0.3, 0.2])
    found = NORMAL.parameters(ig.fit_mixture(KEY, NORMAL, data, 3).points)
    close(found["sd"], [1e-3, 1, 1], 0.1)
    close(found["mean"], [0, 1e8, 1e8 + 5], 0, 0.2)


@pytest.mark.slow
def test_a_users_gamma_mixes_as_scipy_weighs_it():
    own = ig.from_log_partition(
        gamma_psi,
        [0, -1],
        statistics=lambda x: jnp.array([jnp.log(x), x]),
        support=ig.Interval(0, np.inf),
    )
    random = np.random.default_rng(0)
    x = np.r_[random.gamma(2, 1, 1000), random.gamma(30, 0.4, 500)]
    found = ig.fit_mixture(KEY, own, x, 2)
    theta = np.asarray(found.points.value)
    density = stats.gamma.pdf(x[:, None], theta[:, 0] + 1, scale=-1 / theta[:, 1]) @ found.weights
    close(found.log_likelihood, np.log(density).sum(), 1e-10)
    close(theta, [[1, -1], [29, -2.5]], 0.25)
    close(found.log_likelihood, ig.fit_mixture(KEY, get("gamma"), x, 2).log_likelihood, 1e-9)
