"""The dynamics in any metric, as kernels.

A step is a geodesic to second order. With v = strength g^-1 grad V dt + noise g^(-1/2) dW, it is
u' = u + v - Gamma[v, v] / 2.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import first_failure
from igeom.core.model import Model
from igeom.core.points import Parameters, Point
from igeom.core.rounding import PRECISION, blur, within
from igeom.dynamics.driving import Drive, step_status
from igeom.geometry.riemannian import tensors
from igeom.numerics.batching import select
from igeom.numerics.linalg import MAX_INFLATION, factor, matvec


def drift(model: Model, p: Point, time: Array, drive: Drive) -> tuple[Array, Array]:
    symbols, status = tensors.christoffel(model, p, None)
    inverse = model.factored_metric(p.value).inverse()
    uphill = inverse @ jax.grad(drive.at_parameters)(p.value, time)
    return uphill - drive.noise**2 * jnp.tensordot(symbols, inverse) / 2, status


def diffusion(model: Model, p: Point, drive: Drive) -> tuple[Array, Array]:
    whitener, status = tensors.whitener(model, p)
    return drive.noise * whitener.T, status


def stationary(model: Model, p: Point, drive: Drive) -> tuple[Array, Array]:
    volume, status = tensors.volume_element(model, p)
    return jnp.log(volume) + 2 * drive.at_parameters(
        p.value, jnp.zeros(())
    ) / drive.noise**2, status


class Walker(NamedTuple):
    u: Array
    whitener: Array


def digits(model: Model, walker: Walker) -> Array:
    """The Status of the formula at a walker. It is too dear to ask at every step."""
    _, error, status = blur(model, walker.u)
    return first_failure(status, within(model, error, PRECISION))


def shown(model: Model, walker: Walker, kind: type[Point] = Parameters) -> Point:
    return kind(walker.u)


def set_out(model: Model, p: Point) -> tuple[Walker, Array]:
    whitener, status = tensors.whitener(model, p)
    return Walker(p.value, whitener), status


def advance(
    model: Model, drive: Drive, walker: Walker, time: Array, dt: Array, key: Array
) -> tuple[Walker, Array, Array]:
    """The walker after a step, whether the step was accepted, and a Status."""
    (u, whitener), connection = walker, model.connection(0)
    force = jax.grad(drive.at_parameters)(u, time)
    jolt = drive.noise * jnp.sqrt(dt) * jax.random.normal(key, u.shape)
    v = matvec(whitener.T, jolt + dt * matvec(whitener, force))
    turn = matvec(whitener.T, matvec(whitener, v @ connection.turning(u, v)[2]))
    proposal = u + v - turn / 2
    # A rejected proposal is replaced before it is differentiated, or its NaN would spread.
    inside = connection.metric_at(lax.stop_gradient(proposal))[0]
    new_u = jnp.where(inside, proposal, u)
    metric = factor(model.metric(new_u))
    accepted = inside & (metric.inflation <= MAX_INFLATION)
    walker = select(accepted, Walker(new_u, metric.whitener), walker)
    return walker, accepted, step_status(force, accepted, metric)
