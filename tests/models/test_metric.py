"""Models from a metric alone, against the geometry of the sphere and of the plane."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

import igeom as ig
from tests.support import close

P, slow = ig.Parameters, pytest.mark.slow
SPHERE = ig.from_metric(
    lambda u: jnp.diag(jnp.array([1, jnp.sin(u[0]) ** 2])), [1, 0], ig.Box([0, None], [np.pi, None])
)
HALF_PLANE = ig.from_metric(lambda u: jnp.eye(2) / u[1] ** 2, [0, 1])


def embedded(u):
    polar, azimuth = np.moveaxis(np.asarray(u), -1, 0)
    return np.stack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], -1
    )


def test_the_tensors_of_the_sphere():
    p, sin, cos = P([0.7, 2]), np.sin(0.7), np.cos(0.7)
    symbols = [[[0, 0], [0, -sin * cos]], [[0, cos / sin], [cos / sin, 0]]]
    close(ig.christoffel(SPHERE, p), symbols)
    close(ig.riemann(SPHERE, p)[0, 1, 0, 1], sin**2)
    close(ig.ricci(SPHERE, p), np.diag([1, sin**2]))
    close(ig.sectional_curvature(SPHERE, p, [1, 2], [3, -1]), 1)
    close(ig.volume_element(SPHERE, p), sin)
    close(ig.scalar_curvature(SPHERE, p), 2)
    with pytest.raises(ig.DomainError, match="loses digits"):
        ig.scalar_curvature(SPHERE, P([1e-7, 0]))


@given(st.floats(0.2, 2.9), st.floats(0.2, 2.9), st.floats(0.01, 2.8))
def test_distances_on_the_sphere(first, second, azimuth):
    a, b = embedded([first, 0]), embedded([second, azimuth])
    wanted = np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b)
    close(ig.distance(SPHERE, P([first, 0]), P([second, azimuth])), wanted, 1e-8)


def test_a_way_over_the_pole_is_refused_with_its_bound():
    with pytest.raises(ig.DomainError, match=r"edge of the model.*Parameters.*at most 1\.0"):
        ig.distance(SPHERE, P([0.5, 0]), P([0.5, 4]))


@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(-8, 3))
def test_distances_on_the_half_plane(first, second, log_gap):
    a, b, gap = 10**first, 10**second, 10**log_gap
    wanted = 2 * np.arcsinh(np.sqrt((gap**2 + (a - b) ** 2) / (4 * a * b)))
    close(ig.distance(HALF_PLANE, P([0, a]), P([gap, b])), wanted, 1e-8)


@slow
def test_paths_transport_and_means_on_the_sphere():
    p, q = P([1.0, 0.2]), P([1.9, 1.5])
    a, b = embedded(p.value), embedded(q.value)
    middle = (a + b) / np.linalg.norm(a + b)
    close(embedded(ig.geodesic(SPHERE, p, q)(0.5).value), middle, 1e-8)
    close(embedded(ig.frechet_mean(SPHERE, P([p.value, q.value])).value), middle, 1e-7)
    velocity = ig.log(SPHERE, p, q)
    close(ig.exp(SPHERE, p, velocity).value, q.value, 1e-8)
    close(ig.transport(SPHERE, p, q, velocity), -ig.log(SPHERE, q, p), 1e-7)
    slope = jax.jit(jax.grad(lambda u: ig.distance(SPHERE, P(u), q) ** 2 / 2))(p.value)
    close(slope, -ig.metric(SPHERE, p) @ velocity, 1e-7)


@slow
def test_a_derivative_in_the_metrics_own_numbers():
    def length(scale):
        model = ig.from_metric(lambda u: jnp.diag(jnp.array([scale, 1])) / u[1] ** 2, [0, 1])
        return ig.distance(model, P([0, 1]), P([1, 1]))

    close(jax.grad(length)(4.0), 1 / 4 / 2**0.5, 1e-7)  # of 2 asinh(sqrt(scale) / 2)


def test_the_friction_of_a_harmonic_trap():
    trap = ig.from_metric(lambda k: 1 / (4 * k**3), [1], ig.Box(0))
    path, times = ig.geodesic(trap, P([1]), P([4])), np.linspace(0, 1, 5)
    close(path.length, 1 / 2, 1e-10)  # Sivak and Crooks 2012
    close(path(times).value[:, 0] ** -0.5, 1 - times / 2, 1e-9)


def test_a_narrow_peak_on_a_line_is_not_stepped_over():
    def g(u):
        return 1 + 1e8 * jnp.exp(-(((u - 0.3712) / 1e-4) ** 2))

    wanted = (
        0.99
        + integrate.quad(
            lambda u: np.sqrt(float(g(u))), 0.3662, 0.3762, points=[0.3712], epsrel=1e-11
        )[0]
    )
    close(ig.distance(ig.from_metric(g, [0]), P([0]), P([1])), wanted, 1e-8)


@slow
def test_a_ridge_between_the_ends_and_their_middle():
    def stretch(x):
        return 1 + 3 * jnp.exp(-(((x - 0.3) / 0.03) ** 2))

    model = ig.from_metric(lambda u: jnp.diag(jnp.array([stretch(u[0]) ** 2, 1])), [0, 0])
    across = 2 + 3 * 0.03 * np.pi**0.5  # the plane is flat in the integral of that stretch
    close(ig.distance(model, P([-1, 0]), P([1, 1])), np.hypot(across, 1), 1e-8)


def test_the_natural_gradient():
    optimizer, p = ig.natural_gradient(HALF_PLANE), P([0, 3])
    close(optimizer.update(P([1, 2]), optax.EmptyState(), p)[0].value, [9, 18])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ig.from_metric(lambda u: u, [1, 2]), "2 x 2 matrix"),
        (lambda: ig.metric(ig.from_metric(jnp.diag, [1, 1]), P([1, -1])), "positive definite"),
        (
            lambda: ig.metric(
                ig.from_metric(lambda u: jnp.triu(u + jnp.eye(2)), [1, 1]), P([1, 1])
            ),
            "not symmetric",
        ),
        (lambda: ig.metric(SPHERE, P([4, 0])), "outside the model's domain"),
        (lambda: ig.metric(SPHERE, P([np.nan, 0])), "NaN"),
        (lambda: ig.christoffel(SPHERE, P([1, 0]), 1), "known only by its metric"),
        (lambda: ig.geodesic(SPHERE, P([1, 0]), P([2, 0]), -1), "known only by its metric"),
        (lambda: ig.kl(SPHERE, P([1, 0]), P([2, 0])), "known only by its metric"),
        (lambda: ig.fit(SPHERE, [1, 2]), "has no density"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ig.DomainError, match=words):
        call()


def test_brownian_motion():
    p, options = P([0.7, 0]), {"potential": None}
    close(ig.dynamics.drift(SPHERE, p, **options), [0.5 / np.tan(0.7), 0])
    close(np.abs(ig.dynamics.diffusion(SPHERE, p)), np.diag([1, 1 / np.sin(0.7)]))
    paths = ig.dynamics.simulate(
        jax.random.key(0), HALF_PLANE, P([0, 1]), [1], paths=4000, **options
    )
    logs = np.log(paths.points.value[:, 0, 1])  # normal, with the mean -t / 2 and the variance t
    close([logs.mean(), logs.var()], [-0.5, 1], 0, 0.07)
    with pytest.raises(ig.UsageError, match="potential=None"):
        ig.dynamics.drift(SPHERE, p)
