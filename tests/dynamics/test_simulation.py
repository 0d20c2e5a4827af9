import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

import igeom as ig
from igeom.dynamics import simulate, step
from tests import support
from tests.support import close

get, KEY = ig.families.get, jax.random.key(0)


def assert_mean(samples, wanted, bias=0.0):
    """The first axis is over independent paths; any other is averaged first."""
    samples = np.asarray(samples).reshape(len(samples), -1).mean(axis=1)
    assert abs(samples.mean() - wanted) < 4 * samples.std() / len(samples) ** 0.5 + bias


@pytest.mark.parametrize(
    ("strength", "noise", "start", "dt"),
    [(1, 1, 1, 0.01), (1, 1, 1e-30, 1), (0, 10, 1, 0.01), (-40, 0.1, 1e9, 0.01), (30, 3, 5, 0.25)],
)
def test_the_exponential_law(strength, noise, start, dt):
    # The logarithm of the mean is a Brownian motion with the drift `strength`.
    options = {"strength": strength, "noise": noise}
    found = simulate(KEY, get("exponential"), ig.Mean([start]), [0.2], dt, 10_000, **options)
    gaps = np.log(found.points.value / start) - 0.2 * strength
    assert_mean(gaps, 0, 0.002 * abs(strength))
    assert_mean(gaps**2, 0.2 * noise**2, 0.002 * noise**2)


@pytest.mark.slow
def test_a_steep_potential_and_a_small_geometry_shorten_the_steps():
    found = simulate(
        KEY, get("bernoulli"), ig.Mean([0.1]), np.arange(3, 9) / 50, paths=2000, strength=250
    )
    assert_mean((found.points.value - 0.5) ** 2, 1 / 2000, 0.01 / 2000)  # the harmonic well's
    # Of r waiting times, the distance from the edge is 2 sqrt(r) asinh sqrt(mean / r).
    family, r = get("negative-binomial", r=0.02), 0.02
    found = simulate(KEY, family, ig.Mean([1e4]), [0.05], paths=2000, potential=None)
    moved = (
        2 * r**0.5 * (np.arcsinh((found.points.value / r) ** 0.5) - np.arcsinh((1e4 / r) ** 0.5))
    )
    assert_mean(moved**2, 0.05, 0.0005)
    with pytest.raises(ig.DomainError, match="smaller dt"):
        simulate(
            KEY,
            get("negative-binomial", r=1e-4),
            ig.Mean([1e4]),
            [0.05],
            paths=2000,
            potential=None,
        )


@pytest.mark.slow
def test_rounding_is_no_wall():
    family, options = get("normal"), {"paths": 600, "potential": None}
    for start, time in (ig.Mean([0, 1]), 40), (ig.Mean([3e4, 9e8 + 1]), 4):
        found = simulate(KEY, family, start, [time], coordinates=ig.Natural, **options)
        assert_mean(np.log(-0.5 / found.points.value[..., 1]) / 2, -time / 4)
    with pytest.raises(ig.DomainError, match=r"coordinates=ig\.Natural"):
        simulate(KEY, family, ig.Mean([0, 1]), [40], **options)
    with pytest.raises(ig.DomainError, match=r"rounding|loses digits"):
        simulate(KEY, support.NORMAL, ig.Mean([1e4, 1e8 + 1]), [10], **options)
    overflowing = ig.from_log_partition(lambda t: jnp.log(jnp.sinh(t[0]) / t[0]), [1], ig.Box(0))
    with pytest.raises(ig.DomainError, match="loses digits"):
        simulate(KEY, overflowing, ig.Natural([300]), [1], **options)


def test_first_passage_has_the_inverse_gaussian_law():
    def stop(point):
        return 1 - jnp.log(point.value[0])

    found = simulate(KEY, get("exponential"), ig.Mean([1]), [0.5, 2, 40], paths=4000, stop=stop)
    mean, survival = found.first_passage(), found.survival([0.3, 1, 3])
    assert abs(mean.value - 1) < 4 * mean.error < 0.07
    assert np.all(abs(survival.value - stats.invgauss(1).sf([0.3, 1, 3])) < 4 * survival.error)
    close(np.quantile(found.points.value[:, -1], [0.01, 0.99]), np.e, 1e-3)
    heights = found.expect(lambda points: jnp.log(points.value[..., 0]))
    assert heights.value.shape == (3,) and heights.error[-1] < 1e-4
    short = simulate(
        KEY, get("exponential"), ig.Mean([[1], [3]]), [0.1, 0.2, 0.3], paths=2000, stop=stop
    )
    assert short.survival().value[1].max() == 0 == short.stop_time[1].max()
    for unknown in short.first_passage, lambda: short.survival(1):
        with pytest.raises(ig.DomainError, match="Simulate for longer"):
            unknown()


@pytest.mark.slow
def test_a_wall_absorbs_and_reflects():
    family = ig.from_entropy(lambda A: 1 + jnp.log(A[0]), [1], ig.Box(0, np.e))
    found = simulate(KEY, family, ig.Mean([1]), [40], paths=20_000, edges="absorb")
    assert_mean(found.stop_time, 1)
    found = simulate(KEY, family, ig.Mean([1]), np.arange(8.0, 20), paths=2000)
    assert_mean(1 - np.log(found.points.value), 0.5, 0.005)  # that depth has the density e^(-2 x)


@pytest.mark.slow
def test_a_model_climbs_its_entropy_and_stops():
    # N(0, e^2u) has the metric 2 and the entropy u + c, so u drifts at 1/2 with the variance t / 2.
    model = ig.curved(get("normal"), lambda u: ig.Natural([0, -0.5 * jnp.exp(-2 * u[0])]), [0])
    found = simulate(
        KEY, model, ig.Parameters([0]), [60], paths=2000, stop=lambda p: 1 - p.value[0]
    )
    assert_mean(found.stop_time, 2)
    laplace = ig.models.get("laplace")  # its metric is 1 / scale^2, and its entropy log(scale) + c
    close(ig.dynamics.drift(laplace, laplace.point(loc=0, scale=3), noise=0), [0, 3], 1e-7, 1e-8)


def test_mete_with_free_species():
    family, state = get("mete-grand"), ig.Mean([76, 547, 15868])
    found, fixed = family.parameters(state), ig.mete.fit(76, 547, 15868, "mete-logseries")
    close(
        [found["species"], found["beta"], found["lambda2"]], [76, fixed.beta, fixed.lambda2], 1e-10
    )
    close(ig.entropy(family, state), 76 * (1 - np.log(76) + fixed.entropy), 1e-10)


@pytest.mark.parametrize("family", [get("normal"), support.NORMAL_BY_H], ids=["psi", "H"])
def test_the_normal_laws(family):
    m, square = simulate(KEY, family, ig.Mean([1, 2]), [0.3, 1], paths=6000).points.value[:, 1].T
    log_s = np.log(square - m * m) / 2
    assert_mean(log_s, 0.25, bias=0.01)
    assert_mean((log_s - 0.25) ** 2, 0.5)
    assert_mean(square - m * m, np.exp(1.5))
    assert_mean(m, 1)
    assert_mean((m - 1) ** 2, 2 / 3 * np.expm1(1.5))


def test_the_three_state_law():
    found = simulate(
        KEY, get("categorical", k=3), ig.Mean([1 / 3] * 2), np.arange(41.0), paths=1000
    )
    p = np.asarray(found.points.value[:, 8:])
    p = np.concatenate([p, 1 - p.sum(-1, keepdims=True)], axis=-1)
    assert p.min() > 0
    assert 0 < found.rejected.mean() < 0.01 * 4000
    assert_mean(p**2, 0.174184387442)
    assert_mean(p[..., 0] * p[..., 1], 0.079574472946)
    assert_mean(p.prod(-1), 0.014161345272)
    assert_mean(special.entr(p).sum(-1), 0.787602802338)


@pytest.mark.parametrize(
    ("family", "moments"),
    [
        (support.BERNOULLI, [0.5, 0.336674183407916]),
        (support.POISSON, [1.00669882824, 1.48522179126]),
    ],
    ids=["bernoulli", "poisson"],
)
@pytest.mark.slow
def test_stationary_laws_from_psi_alone(family, moments):
    means = simulate(KEY, family, ig.Mean([0.5]), np.arange(21.0), 0.02, 500).points.value[:, 8:]
    assert_mean(means, moments[0])
    assert_mean(means**2, moments[1])


@pytest.mark.slow
def test_the_time_at_which_a_coin_becomes_certain():
    found = simulate(KEY, get("bernoulli"), ig.Mean([0.5]), [80], 0.02, 2000, edges="absorb")
    assert found.stopped.all()
    assert_mean(found.stop_time, 4.6006324057)


@pytest.mark.slow
def test_mete_escapes_in_energy_and_may_hit_the_lambert_edge():
    family, start = get("mete-lambert"), ig.Mean([5, 100])
    found = simulate(KEY, family, start, [3], 0.03, 400, edges="absorb")
    # The edge is hit with probability 0.567709 in all; by time 3 a share of the rest is still due.
    depth = -special.lambertw(-1 / np.asarray(found.points.value[:, 0, 0]), -1).real

    def scale(depth):
        return integrate.quad(lambda L: np.exp(-2 / L) * (L - 1) ** 0.5 / L**3, depth, np.inf)[0]

    due = [1 if hit else scale(L) / scale(1) for hit, L in zip(found.stopped, depth, strict=True)]
    assert 0.15 < found.stopped.mean() < 0.6
    assert_mean(due, 0.567709)
    free = simulate(KEY, get("mete-logseries"), start, [1], 0.02, 2000).points.value[:, 0]
    assert_mean(np.log((free[:, 1] - free[:, 0]) / 95), 1, 0.02)


@pytest.mark.slow
def test_paths_differentiate_in_the_start_and_the_potential():
    def end(start, pull):
        def potential(p, t):
            return -pull * (p.value[0] - 0.2 * t) ** 2

        paths = simulate(
            KEY, support.BERNOULLI, ig.Mean([start]), [0.1, 0.5], 0.05, 50, potential=potential
        )
        return paths.points.value[:, -1].mean()

    value_and_gradient = jax.jit(jax.value_and_grad(end, (0, 1)))
    _, gradient = value_and_gradient(0.6, 2.0)
    for slope, h in zip(gradient, 1e-6 * np.eye(2), strict=True):
        up, down = (value_and_gradient(*(np.array([0.6, 2]) + sign * h))[0] for sign in (1, -1))
        close(slope, (up - down) / 2e-6, 1e-5)


def test_many_starts_reproducibility_and_the_bare_step():
    family, starts = get("poisson"), ig.Mean([[1], [50]])
    first, second = (simulate(KEY, family, starts, [0, 0.1], paths=3).points.value for _ in "12")
    assert first.shape == (2, 3, 2, 1)
    assert np.array_equal(first, second)
    close(first[:, :, 0, 0], [[1] * 3, [50] * 3])
    moved = step(KEY, family, ig.Mean([4]), 0.1, noise=0).point
    close(moved.value, [4 ** np.exp(-0.1)], 2e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"times": [2, 1]}, "increasing order"),
        ({"dt": 0}, "positive"),
        ({"dt": 1e-12}, "steps"),
        ({"edges": "wrap"}, "'reflect' or 'absorb'"),
        ({"potential": lambda p, t: jnp.sqrt(p.value - 2)}, "gradient is not finite"),
        ({"stop": 3}, "function of a point"),
        ({"coordinates": ig.Parameters}, "coordinates must be"),
        ({"times": [900], "dt": 0.1}, "stuck"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ig.IgeomError, match=words):
        simulate(KEY, get("exponential"), ig.Mean([1]), **{"times": [1]} | options)


@pytest.mark.slow
def test_a_wall_mirrors_paths_and_their_derivatives():
    half_line = ig.from_metric(lambda u: jnp.eye(1), [1], ig.Box(0))

    def mean(start, **options):
        found = simulate(
            KEY,
            half_line,
            ig.Parameters([start]),
            [0.01, 0.1],
            paths=20_000,
            potential=None,
            **options,
        )
        return found.points.value[..., 0].mean(axis=0)

    # Reflected Brownian motion is the absolute value of a free one.
    sd = np.sqrt([0.01, 0.1])
    value, slope = jax.jvp(mean, (0.05,), (1.0,))
    close(value, stats.foldnorm(0.05 / sd, scale=sd).mean(), 0.02)
    close(slope, special.erf(0.05 / sd / 2**0.5), 0, 0.025)
    with pytest.raises(ig.UsageError, match="can stop have no derivative"):
        jax.grad(lambda start: mean(start, edges="absorb").sum())(0.05)
