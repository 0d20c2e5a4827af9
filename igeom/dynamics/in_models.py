"""The dynamics in any metric, as kernels. See sites.py for the words."""

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import Status, first_failure, require
from igeom.core.model import Model
from igeom.core.points import Point
from igeom.core.rounding import PRECISION, blurs, within
from igeom.dynamics.driving import Drive
from igeom.dynamics.sites import Local, Look, Site, Trial
from igeom.geometry.riemannian import tensors
from igeom.numerics.convex import derivatives
from igeom.numerics.linalg import MAX_INFLATION, factor, matmul, matvec


def drift(model: Model, p: Point, time: Array, drive: Drive) -> tuple[Array, Array]:
    symbols, status = tensors.christoffel(model, p, None)
    inverse = model.factored_metric(p.value).inverse()
    uphill = inverse @ jax.grad(drive.at_parameters, 1)(model, p.value, time)
    return uphill - drive.noise**2 * jnp.tensordot(symbols, inverse) / 2, status


def diffusion(model: Model, p: Point, drive: Drive) -> tuple[Array, Array]:
    whitener, status = tensors.whitener(model, p)
    return drive.noise * whitener.T, status


def stationary(model: Model, p: Point, drive: Drive) -> tuple[Array, Array]:
    volume, status = tensors.volume_element(model, p)
    height = drive.at_parameters(model, p.value, jnp.zeros(()))
    return jnp.log(volume) + 2 * height / drive.noise**2, status


def survey(model: Model, p: Point, drive: Drive) -> tuple[tuple[Array, ...], Array]:
    """The parameters, the potential at time 0, and the map into an orthonormal basis."""
    whitener, status = tensors.whitener(model, p)
    height = drive.at_parameters(model, p.value, jnp.zeros(()))
    return (p.value, height, jnp.linalg.inv(whitener).T), status


def local(model: Model, p: Point, time: Array, drive: Drive) -> tuple[Local, Array]:
    symbols, ricci, g, status = tensors.symbols_and_ricci(model, p)
    W = factor(g).whitener
    height, slope, second = derivatives(lambda u: drive.at_parameters(model, u, time), p.value)
    hessian = W @ (second - jnp.tensordot(slope, symbols, 1)) @ W.T
    inward = -W @ g @ jnp.tensordot(symbols, W.T @ W)
    return Local(height, W @ slope, hessian, W @ ricci @ W.T, inward, W @ g, W.T), status


def set_out(model: Model, p: Point) -> tuple[Site, Array]:
    g, status = tensors.metric(model, p)
    site = _site(p.value, g)
    return site, first_failure(status, require(site.inflation <= MAX_INFLATION, Status.SINGULAR))


def _site(u: Array, g: Array) -> Site:
    metric = factor(g)
    return Site(
        u, u, u, metric.whitener, metric.whitener, matmul(metric.whitener, g), metric.inflation
    )


def force(model: Model, site: Site, drive: Drive, time: Array) -> Array:
    return jax.grad(drive.at_parameters, 1)(model, site.x, time)


def shown(model: Model, site: Site, kind: type[Point]) -> tuple[Point, Array]:
    return kind(site.position), jnp.zeros(())


def acceleration(model: Model, site: Site, velocity: Array) -> Array:
    du = matvec(site.whitener.T, velocity)
    return -matvec(site.whitener, matvec(model.connection(0).turning(site.x, du)[2].T, du))


def aim(model: Model, site: Site, position: Array, velocity: Array, turn: Array) -> Array:
    return position


def look(model: Model, trial: Trial) -> Look:
    site = _site(trial.x, model.metric(trial.x))
    inside = model.contains(trial.x) & (site.inflation <= MAX_INFLATION)
    return Look(site, inside, ~inside, trial, require(inside, Status.OUTSIDE_DOMAIN))


def may_have_walls(model: Model) -> bool:
    return True


def position_at(model: Model, u: Array) -> Array:
    return u


def holds(model: Model, u: Array) -> Array:
    return model.connection(0).metric_at(u)[0]


def digits(model: Model, site: Site, beyond: Array) -> Array:
    """The Status of the formula at a site, and at the last place that acted as an edge."""
    _, (error, _), (status, there) = blurs(model, jnp.stack([site.x, beyond]))
    is_false = jnp.isin(there, jnp.array([Status.UNRESOLVED, Status.IMPRECISE]))
    return first_failure(status, within(model, error, PRECISION), jnp.where(is_false, there, 0))
