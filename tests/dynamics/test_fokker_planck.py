import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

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


def centres(count):
    return (np.arange(count) + 0.5) / count


@pytest.mark.parametrize(
    ("start", "time", "noise"), [(0.01, 0.01, 1), (0.4, 1e-4, 1), (0.9, 0.1, 3)]
)
def test_a_coarse_grid_is_refined(start, time, noise):
    # In Brownian motion of a coin, p - 1/2 is an eigenfunction, which decays at noise^2 / 2.
    law = fokker_planck(
        get("bernoulli"), ig.Mean([start]), [time], centres(50), potential=None, noise=noise
    )
    close(law.expect()[0], 0.5 + (start - 0.5) * np.exp(-time * noise**2 / 2), 3e-3)
    assert 0 < law.error[0] <= 0.01
    close(law.probability.sum(), 1)


def test_absorbing_edges_give_the_mean_time_of_first_passage():
    times = np.linspace(0, 50, 201)
    law = fokker_planck(get("bernoulli"), ig.Mean([0.5]), times, centres(50), edges="absorb")
    close(np.trapezoid(law.survival, times), 4.6006324057, 3e-3)
    with pytest.raises(ig.DomainError, match="must lie on the grid"):
        fokker_planck(
            get("bernoulli"), ig.Natural([0]), [3], np.linspace(-12, 12, 99), edges="absorb"
        )


@pytest.mark.slow
def test_a_triangle_on_a_square_grid():
    family, grid = get("categorical", k=3), [centres(60)] * 2
    law = fokker_planck(family, ig.Mean([1 / 3, 1 / 3]), [30], grid)
    close(law.expect(np.square)[0], 0.174184387442, 3e-4)
    close(np.nansum(law.probability[0] * law.points.value[..., 1] ** 2), 0.174184387442, 2e-3)
    free = fokker_planck(family, ig.Mean([0.1, 0.2]), [0.1, 2], grid, potential=None)
    close(free.expect()[:, 0], 1 / 3 + (0.1 - 1 / 3) * np.exp(-0.75 * free.times), 3e-3)
    options = ig.Mean([0.3, 0.3]), [0.5, 2]
    law = fokker_planck(family, *options, grid, edges="absorb")
    paths = simulate(jax.random.key(0), family, *options, paths=4000, edges="absorb").survival()
    assert np.all(abs(law.survival - paths.value) < 4 * paths.error)


@pytest.mark.slow
def test_currents_and_entropy_production_of_a_spreading_normal_on_a_model():
    line, grid = ig.from_metric(lambda u: jnp.eye(1), [0]), np.linspace(-8, 8, 81)
    law = fokker_planck(line, ig.Parameters([0]), [0.5, 2], grid, potential=None)
    close(law.entropy_production, 1 / (2 * law.times), 0.01)
    close(law.current[1, :, 0], law.density[1] * grid / (2 * 2), 0, 3e-4)

    def dragged(point, time):  # the mean obeys m' = t - m
        return -((point.value[0] - time) ** 2) / 2

    law = fokker_planck(line, ig.Parameters([0]), [2], grid, potential=dragged)
    close(law.expect()[0], 1 + np.exp(-2), 3e-3)


def test_a_density_that_cannot_be_resolved_is_refused(monkeypatch):
    monkeypatch.setattr(sys.modules["igeom.dynamics.fokker_planck"], "MAX_CELLS", 500)
    with pytest.raises(ig.DomainError, match="not resolved"):
        fokker_planck(get("bernoulli"), ig.Mean([0.5]), [1e-8], centres(50))


@pytest.mark.slow
def test_flat_domains_of_other_shapes():
    def law(domain, start, time, **options):
        plane, grid = ig.from_metric(lambda u: jnp.eye(2), start, domain), [2 * centres(40) - 1] * 2
        return fokker_planck(plane, ig.Parameters(start), [time], grid, potential=None, **options)

    def square(u):
        return np.sum(u**2, axis=1)

    close(law(lambda u: u @ u < 1, [0, 0], 5).expect(square), 1 / 2, 5e-3)
    close(law(lambda u: (u.min() > 0) & (u.sum() < 1), [0.2, 0.3], 5).expect(square), 1 / 3, 5e-3)
    zeros = special.jn_zeros(0, 9)
    left = np.sum(2 / (zeros * special.j1(zeros)) * np.exp(-(zeros**2) * 0.4 / 2))
    close(law(lambda u: u @ u < 1, [0, 0], 0.4, edges="absorb").survival, left, 0, 0.01)
    ring = law(lambda u: (u @ u < 0.81) & (u @ u > 0.09), [0.6, 0], 20)
    close(ring.expect(square), (0.81 + 0.09) / 2, 0.01)
