"""Densities and samples, for the families that are distributions."""

import math
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import as_float64, as_rows, common_shape, is_traced, show
from igeom.core.calls import Partly, attempt, call, check_points, raise_for
from igeom.core.errors import DomainError, Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.member import PRECISION, locate
from igeom.core.points import Point
from igeom.numerics.linalg import EPS, dot

MAX_DRAWS = 10**9  # numbers in one sample


def log_prob(family: Family, p: Point, x: Any) -> Array:
    """log p(x) = log q(x) + theta . t(x) - psi(theta), and -inf outside the support.

    The batch axes of `p` and of the observations `x` broadcast.
    """
    check_points(family, p)
    rows = as_rows(as_float64(x, "x"), event_shape(family), "An observation")
    # A point is located once, however many observations share it.
    theta, psi = call(_located, family, p)
    (value, inside), status = attempt(_log_prob, family, theta, psi, rows)
    if not is_traced((value, status)):
        whole = status.shape + rows.shape[-1:]
        raise_for(status, lambda index: f"x = {show(jnp.broadcast_to(rows, whole)[index])}")
    return jnp.where(inside, value, value - jnp.inf)


def sample(key: Array, family: Family, p: Point, shape: int | tuple[int, ...] = ()) -> Array:
    """Independent draws, of shape (*shape, *batch, *event). Counts are whole floats."""
    event = event_shape(family)
    check_points(family, p)
    shape = sample_shape(shape)
    batch = common_shape("the batches", p.value.shape[:-1], family.batch_shape)
    if math.prod(shape + batch + event) > MAX_DRAWS:
        raise DomainError(f"A sample is limited to {MAX_DRAWS:.0e} numbers. Draw it in parts.")
    keys, generator = split_key(key, batch)
    count = math.prod(shape)
    draws = call(_sample, family, p, keys, count=count, generator=generator, cost=count)
    return jnp.moveaxis(draws, len(batch), 0).reshape(shape + batch + event)


def sample_shape(shape: Any) -> tuple[int, ...]:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not all(isinstance(size, Integral) and int(size) >= 0 for size in sizes):
        raise UsageError(f"shape must be a whole number or a tuple of them, not {shape!r}.")
    return tuple(map(int, sizes))


def split_key(key: Array, batch: tuple[int, ...]) -> tuple[Array, Any]:
    """The data of a key for each row, and the generator that makes keys of them again."""
    try:
        return jax.random.key_data(jax.random.split(key, batch)), jax.random.key_impl(key)
    except (TypeError, ValueError):
        raise UsageError(
            f"The first argument must be one key, such as jax.random.key(0), not {key!r:.60}."
        ) from None


def event_shape(family: Family) -> tuple[int, ...]:
    check_points(family)
    if family.event_shape is None:
        raise UsageError(
            "This family is known only by its potential, so it has no observations to weigh, draw "
            "or fit. Make it with from_statistics or from_table, or solve for the data's Mean."
        )
    return family.event_shape


def keeps_digits(log_density: Array, log_base: Array, other_terms: Array) -> Array:
    """True if rounding spares a log-density. A log base is often itself a difference of terms."""
    return EPS * (8 * jnp.abs(log_base) + other_terms) <= PRECISION * (1 + jnp.abs(log_density))


def _located(family: Family, p: Point) -> tuple[tuple[Array, Array], Array]:
    member = locate(family, p)
    return (member.x, member.local.potential(member.x)[None]), member.status


def _log_prob(family: Family, theta: Array, psi: Array, row: Array) -> tuple[Partly, Array]:
    observation = row.reshape(event_shape(family))
    base = family.log_base(observation)
    inside = jnp.all(jnp.isfinite(row)) & (base > -jnp.inf)
    if moved := family.recentre(theta, jnp.where(inside, observation, 1)):
        (theta, observation), psi = moved, family.potential(moved[0])[None]
    t = jnp.where(inside, family.statistics(observation), 0)
    value = jnp.where(inside, base, 0) + dot(theta, t) - psi[0]
    precise = ~inside | keeps_digits(value, base, dot(jnp.abs(theta), jnp.abs(t)) + jnp.abs(psi[0]))
    status = first_failure(
        require(~jnp.isnan(row).any(), Status.NOT_FINITE), require(precise, Status.IMPRECISE)
    )
    return Partly(value, inside), status


def _sample(
    family: Family, p: Point, key: Array, count: int, generator: Any
) -> tuple[Array, Array]:
    member = locate(family, p)
    theta = jnp.where(member.status == int(Status.OK), member.x, family.start)
    draws = family.draw(jax.random.wrap_key_data(key, impl=generator), theta, count)
    return draws.astype(float), member.status
