import jax
import numpy as np
import pytest
from scipy import linalg, stats

import igeom as ig
from tests import support
from tests.support import close

get = ig.families.get


@pytest.mark.slow
def test_a_linear_change_keeps_the_walls_of_a_family_that_is_not_steep():
    truncated = ig.from_statistics(lambda x: [x, x * x], ig.Interval(0, np.inf), [0, -0.5])
    data = np.random.default_rng(0).gamma(3, size=100)
    doubled = ig.families.linear(truncated, 2 * np.eye(2))
    close(
        ig.to_mean(doubled, ig.fit(doubled, data).point).value / 2,
        [data.mean(), data @ data / 100],
        1e-8,
    )


def test_a_product_joins_parameters_observations_and_fits():
    family = ig.families.product(get("pareto", scale=2), get("normal"))
    point = family.point(shape_0=3, mean_1=1, sd_1=2)
    draws = np.asarray(ig.sample(jax.random.key(0), family, point, 500))
    wanted = stats.pareto(3, scale=2).logpdf(draws[:, 0]) + stats.norm(1, 2).logpdf(draws[:, 1])
    close(ig.log_prob(family, point, draws), wanted)
    close(ig.covariance(family, point), linalg.block_diag(1 / 9, [[4, 8], [8, 48]]))
    found = ig.fit(family, draws).parameters
    close(found["shape_0"], 1 / np.log(draws[:, 0] / 2).mean())
    close(found["sd_1"], draws[:, 1].std())


@pytest.mark.slow
def test_a_product_may_mix_entropies_and_log_partitions():
    family = ig.families.product(support.POISSON, support.NORMAL_BY_H)
    close(ig.to_mean(family, ig.Natural([1, 0.25, -0.125])).value, [np.e, 1, 5])


def test_a_linear_change_of_statistics():
    matrix, offset, mean = np.array([[1.0, 2], [0, -3]]), np.array([10, 20]), np.array([1, 5])
    family = ig.families.linear(get("normal"), matrix, offset)
    point = ig.to_natural(family, ig.Mean(matrix @ mean + offset))
    close(matrix.T @ point.value, [0.25, -0.125])
    close(ig.covariance(family, point), matrix @ [[4, 8], [8, 48]] @ matrix.T)
    close(ig.log_partition(family, point), 1 / 8 + np.log(8 * np.pi) / 2 + point.value @ offset)
    with pytest.raises(ig.DomainError, match="invertible"):
        ig.families.linear(get("normal"), [[1, 2], [2, 4]])
