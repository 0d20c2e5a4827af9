"""Densities and samples, for the families and models that are distributions."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from igeom.core.arrays import as_float64, common_shape, is_traced, show, with_shape
from igeom.core.batches import Rows, WithReport, first_row, raise_for, rows_of
from igeom.core.calls import attempt, call, check_points, raise_for_points
from igeom.core.draws import MAX_DRAWS, are_placed, sample_shape, split_key, without_derivative
from igeom.core.errors import DomainError, Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.frames import working_point
from igeom.core.manifold import Manifold
from igeom.core.member import locate
from igeom.core.model import StatisticalModel
from igeom.core.points import Point
from igeom.core.rounding import PRECISION, reruns, scatter, within
from igeom.families.catalogue.ising import LargeIsing
from igeom.inference.edges import approach, infinite_slopes, infinite_terms
from igeom.numerics.linalg import EPS, TINY, dot

_FAINT = 1e-100  # a smaller theta could bring a statistic that overflowed back to a moderate term


class _Located(NamedTuple):
    """The working theta and psi of a member, and bounds on what a user's formula loses of them."""

    theta: Array
    psi: Array
    errors: Array


def log_prob(family: Manifold, p: Point, x: Any) -> Float[Array, "*batch"]:
    """log p(x), which in a family is log q(x) + theta . t(x) - psi(theta); -inf off the support.

    On an edge of the support it is the limit, which may be infinite. The batch axes of `p` and of
    the observations `x` broadcast.
    """
    event = event_shape(family)
    check_points(family, p)
    x = with_shape(as_float64(x, "x"), event, "An observation")
    # A point is located once, however many observations share it.
    located, status = attempt(normalised, family, p)
    if not is_traced((located, status)):
        raise_for_points(status, family, (p,))
    rows = rows_of(located, status.ndim), Rows(x, len(event))
    (value, limit), status = attempt(log_density, family, *rows, in_bulk=True)
    total = value + limit
    if not is_traced((total, status)):

        def describe(index: tuple[int, ...]) -> str:
            return f"x = {show(jnp.atleast_1d(jnp.broadcast_to(x, status.shape + event)[index]))}"

        raise_for(status, describe, family.explain)
        if (undefined := np.isnan(total)).any():
            index, where = first_row(undefined)
            raise DomainError(
                f"{where}{describe(index)}: on this edge of the support one factor of the density "
                "vanishes and another is infinite, so they give no limit. Move x inside."
            )
    return total


def sample(
    key: Array, family: Manifold, p: Point, shape: int | tuple[int, ...] = ()
) -> Float[Array, "..."]:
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
    count, differentiable = math.prod(shape), observed(family).draws_differentiate
    sources = (family, p) if differentiable else lax.stop_gradient((family, p))
    kernel = _simulate if isinstance(family, LargeIsing) else _sample
    draws = call(kernel, *sources, Rows(keys, 1), count=count, generator=generator, cost=count)
    if not differentiable and is_traced((family, p)):
        draws = without_derivative(draws, (family, p))
    return jnp.moveaxis(draws, len(batch), 0).reshape(shape + batch + event)


def observed(manifold: Manifold) -> Any:
    """What knows the observations: a family's part, or a model itself."""
    check_points(manifold)
    if isinstance(manifold, Family) and (part := manifold.observations):
        return part
    if isinstance(manifold, StatisticalModel) and manifold.event_shape is not None:
        return manifold
    if isinstance(manifold, Family):
        raise UsageError(
            "This family has no density, so it has no observations to weigh, draw or fit. Solve "
            "for a Mean; or, if you wrote its potential, give statistics=, log_base= and support= "
            "with it."
        )
    raise UsageError(
        "This model has no density, so it has no observations to weigh, draw or fit. Make it with "
        "from_log_density, or with curved from a family that has one."
    )


def event_shape(manifold: Manifold) -> tuple[int, ...]:
    return observed(manifold).event_shape


def keeps_digits(log_p: Array, log_base: Array, other_terms: Array) -> Array:
    """True if rounding spares a log-density. A log base is often itself a difference of terms."""
    return EPS * (8 * jnp.abs(log_base) + other_terms) <= PRECISION * (1 + jnp.abs(log_p))


def normalised(family: Any, p: Point) -> tuple[Any, Array]:
    """All that `log_density` needs to know of a point."""
    if isinstance(family, StatisticalModel):
        found, status = family.normalised(p.value)
        return found, first_failure(require(jnp.isfinite(p.value).all(), Status.NOT_FINITE), status)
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
    finite = within(family, errors, jnp.finfo(float).max)
    status = first_failure(observed(family).density_status(None), member.status, finite)
    return _Located(both[:-1], both[-1], errors), status


def log_density(family: Any, located: Any, observation: Array) -> tuple[WithReport, Array]:
    """The finite terms of log p, and what an observation on or past an edge adds to them."""
    if isinstance(family, StatisticalModel):
        parts, statuses = family.log_prob(located, observation)
        return jax.tree.map(jnp.sum, parts), statuses.max()
    (theta, psi, errors), part, row = located, observed(family), observation.ravel()
    base = part.log_base(observation)
    inside = jnp.all(jnp.isfinite(row)) & (base > -jnp.inf)
    if part.without_cancelling:
        theta, observation = part.without_cancelling(theta, jnp.where(inside, observation, 1))
        psi = family.potential(theta)
    t, base = jnp.where(inside, part.statistics(observation), 0), jnp.where(inside, base, 0)
    infinite = jnp.isinf(t)
    limit = infinite_terms(theta, t) + jnp.where(jnp.isinf(base), base, 0)
    slopes = infinite_slopes(theta, t)
    t, base = jnp.where(infinite, 0, t), jnp.where(jnp.isinf(base), 0, base)
    value = base + dot(theta, t) - psi
    if row.size == 1:
        total = approach(family, theta, observation, jnp.isnan(limit))
        limit = jnp.where(jnp.isnan(limit), total - lax.stop_gradient(value + psi), limit)

    exact = ~inside | ~jnp.isfinite(limit)
    precise = exact | keeps_digits(value, base, dot(jnp.abs(theta), jnp.abs(t)) + jnp.abs(psi))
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
    return WithReport(value, jnp.where(inside, limit + slopes, -jnp.inf)), status


def _sample(
    manifold: Manifold, p: Point, key: Array, count: int, generator: Any
) -> tuple[Array, Array]:
    return draw(manifold, p, jax.random.wrap_key_data(key, impl=generator), count)


def _simulate(
    family: LargeIsing, p: Point, key: Array, count: int, generator: Any
) -> tuple[Array, Array]:
    working, given = working_point(family.frame, p)
    key = jax.random.wrap_key_data(key, impl=generator)
    spins, status = family.simulate(key, family.place(working)[0], count)
    return spins.astype(float), first_failure(given, status)


def draw(family: Any, p: Point, key: Array, count: int) -> tuple[Array, Array]:
    if isinstance(family, StatisticalModel):
        return family.draw(key, p.value, count)
    member = locate(family, p)
    x = jnp.where(member.status == int(Status.OK), member.x, family.start)
    draws = observed(family).draw(key, x, count)
    fixed, theta = lax.stop_gradient((family, member.theta))
    part = observed(fixed)
    placed = are_placed(lambda x: part.log_base(x) + dot(theta, part.statistics(x)), draws)
    return draws.astype(float), first_failure(
        member.status, part.density_status(x), require(placed, Status.BAD_DRAWS)
    )
