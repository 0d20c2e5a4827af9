"""Densities and samples, for the families that are distributions."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.arrays import as_float64, as_rows, common_shape, is_traced, show
from igeom.core.calls import Partly, attempt, call, check_points, first_row, raise_for
from igeom.core.draws import are_held, without_derivative
from igeom.core.edges import approach, infinite_slopes, infinite_terms
from igeom.core.errors import DomainError, Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.member import locate
from igeom.core.points import Point
from igeom.core.rounding import PRECISION, reruns, scatter, within
from igeom.numerics.linalg import EPS, TINY, dot

MAX_DRAWS = 10**9  # numbers in one sample
_FAINT = 1e-100  # a smaller theta could bring a statistic that overflowed back to a moderate term


class _Located(NamedTuple):
    """The working theta and psi of a member, and bounds on what a user's formula loses of them."""

    theta: Array
    psi: Array
    errors: Array


def log_prob(family: Family, p: Point, x: Any) -> Array:
    """log p(x) = log q(x) + theta . t(x) - psi(theta), and -inf outside the support.

    On an edge of the support it is the limit, which may be infinite. The batch axes of `p` and of
    the observations `x` broadcast.
    """
    check_points(family, p)
    rows = as_rows(as_float64(x, "x"), event_shape(family), "An observation")
    # A point is located once, however many observations share it.
    (value, limit), status = attempt(_log_prob, family, call(_located, family, p), rows)
    log_density = value + limit
    if not is_traced((log_density, status)):

        def describe(index: tuple[int, ...]) -> str:
            return f"x = {show(jnp.broadcast_to(rows, status.shape + rows.shape[-1:])[index])}"

        raise_for(status, describe)
        if (undefined := np.isnan(log_density)).any():
            index, where = first_row(undefined)
            raise DomainError(
                f"{where}{describe(index)}: on this edge of the support one factor of the density "
                "vanishes and another is infinite, so they give no limit. Move x inside."
            )
    return log_density


def sample(key: Array, family: Family, p: Point, shape: int | tuple[int, ...] = ()) -> Array:
    """Independent draws, of shape (*shape, *batch, *event). Counts are whole floats.

    Draws that float64 cannot hold are refused. So is a derivative of the draws, unless it gives
    that of an expectation.
    """
    event = event_shape(family)
    check_points(family, p)
    shape = sample_shape(shape)
    batch = common_shape("the batches", p.value.shape[:-1], family.batch_shape)
    if math.prod(shape + batch + event) > MAX_DRAWS:
        raise DomainError(f"A sample is limited to {MAX_DRAWS:.0e} numbers. Draw it in parts.")
    keys, generator = split_key(key, batch)
    count = math.prod(shape)
    sources = (family, p) if family.draws_differentiate else lax.stop_gradient((family, p))
    draws = call(_sample, *sources, keys, count=count, generator=generator, cost=count)
    if not family.draws_differentiate and is_traced((family, p)):
        draws = without_derivative(draws, (family, p))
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


def _located(family: Family, p: Point) -> tuple[_Located, Array]:
    member = locate(family, p)

    def working(x: Array) -> Array:  # theta, then psi
        if not family.given_by_entropy:
            return jnp.append(x, member.local.potential(x))
        value, theta = jax.value_and_grad(member.local.potential)(x)
        return jnp.append(theta, dot(theta, x) - value)

    both = working(member.x)
    errors = jnp.zeros_like(both)
    if family.written_by_user:
        errors = scatter(both, reruns(family, working, member.x))
    status = first_failure(member.status, within(family, errors, jnp.finfo(float).max))
    return _Located(both[:-1], both[-1:], errors), status


def _log_prob(family: Family, located: _Located, row: Array) -> tuple[Partly, Array]:
    """The finite terms of log p, and what an observation on or past an edge adds to them."""
    theta, psi, errors = located
    observation = row.reshape(event_shape(family))
    base = family.log_base(observation)
    inside = jnp.all(jnp.isfinite(row)) & (base > -jnp.inf)
    if moved := family.recentre(theta, jnp.where(inside, observation, 1)):
        (theta, observation), psi = moved, family.potential(moved[0])[None]
    t, base = jnp.where(inside, family.statistics(observation), 0), jnp.where(inside, base, 0)
    infinite = jnp.isinf(t)
    limit = infinite_terms(theta, t) + jnp.where(jnp.isinf(base), base, 0)
    slopes = infinite_slopes(theta, t)
    t, base = jnp.where(infinite, 0, t), jnp.where(jnp.isinf(base), 0, base)
    value = base + dot(theta, t) - psi[0]
    if row.size == 1:
        total = approach(family, theta, observation, jnp.isnan(limit))
        limit = jnp.where(jnp.isnan(limit), total - lax.stop_gradient(value + psi[0]), limit)

    exact = ~inside | ~jnp.isfinite(limit)
    precise = exact | keeps_digits(value, base, dot(jnp.abs(theta), jnp.abs(t)) + jnp.abs(psi[0]))
    error = jnp.where(exact, 0, dot(errors[:-1], jnp.abs(t)) + errors[-1])
    # XLA reads a subnormal number as 0, which would put it on an edge that it is only near.
    bits = lax.bitcast_convert_type(row, jnp.int64)
    flushed = jnp.any((bits > 0) & (bits < np.float64(TINY).view(np.int64)))
    overflowed = jnp.any(infinite & (theta != 0) & (jnp.abs(theta) < _FAINT))
    status = first_failure(
        require(~jnp.isnan(row).any(), Status.NOT_FINITE),
        require(~(flushed & (limit != 0)) & ~overflowed & jnp.isfinite(value), Status.IMPRECISE),
        within(family, error, PRECISION * (1 + jnp.abs(value))),
        require(precise, Status.IMPRECISE),
    )
    return Partly(value, jnp.where(inside, limit + slopes, -jnp.inf)), status


def _sample(
    family: Family, p: Point, key: Array, count: int, generator: Any
) -> tuple[Array, Array]:
    member = locate(family, p)
    x = jnp.where(member.status == int(Status.OK), member.x, family.start)
    draws = family.draw(jax.random.wrap_key_data(key, impl=generator), x, count)
    held = require(are_held(family, member.theta, draws), Status.BAD_DRAWS)
    return draws.astype(float), first_failure(member.status, held)
