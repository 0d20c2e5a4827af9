import jax
import jax.numpy as jnp
import numpy as np
import pytest

import igeom as ig
from igeom.dynamics import fokker_planck, simulate
from tests.support import close

get = ig.families.get


@pytest.mark.slow
def test_a_coin_agrees_with_its_ensemble_and_then_settles():
    family, start = get("bernoulli"), ig.Mean([0.1])
    found = fokker_planck(family, start, [0, 0.5, 40], (np.arange(200) + 0.5) / 200)
    close(found.probability.sum(axis=1), 1)
    assert found.probability.min() >= 0
    paths = simulate(jax.random.key(0), family, start, [0.5], paths=40_000).points.value
    close(found.expect()[:2, 0], [0.1, paths.mean()], 0, 4e-3)
    close(found.expect(np.square)[2], [0.336674183407916], 1e-4)


@pytest.mark.slow
def test_three_states_reach_the_stationary_law():
    grid = [np.linspace(-20, 20, 81)] * 2
    found = fokker_planck(get("categorical", k=3), ig.Natural([2, -1]), [30], grid)
    close(found.expect(lambda p: p[:, 0] * p[:, 1]), [0.079574472946], 0.01)  # cells are 0.5 wide


@pytest.mark.slow
def test_the_normal_laws_in_the_users_variables():
    def to_point(x):  # sheared, so that the diffusion has a cross term
        mean, sd = x[0] + x[1], jnp.exp(x[1])
        return ig.Mean([mean, mean**2 + sd**2])

    arguments = get("normal"), ig.Natural([0, -0.5]), [0.3]
    found = fokker_planck(*arguments, [np.linspace(-6, 6, 101), np.linspace(-2, 2.4, 67)], to_point)
    log_sd = np.log(found.points.value[..., 1] - found.points.value[..., 0] ** 2) / 2
    close(np.sum(found.probability[0] * log_sd), 0.3 / 4, 0, 3e-3)
    close(found.expect(np.square)[0, 0], 2 / 3 * np.expm1(0.45), 0.02)


def test_a_grid_that_is_too_small_is_refused():
    with pytest.raises(ig.DomainError, match="Widen the grid"):
        fokker_planck(get("bernoulli"), ig.Mean([0.5]), [1], np.linspace(0.3, 0.7, 200))
