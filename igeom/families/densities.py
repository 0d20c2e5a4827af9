"""The density that a user gives beside a potential, and whether that potential normalizes it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.functions import capture
from igeom.core.parts import Observations, observations_of
from igeom.core.rounding import PRECISION
from igeom.families.statistics import FromStatistics, integrated
from igeom.families.supports import Integers, Interval, Range, flattened
from igeom.numerics.linalg import dot

_MOST_INTEGRATED = 3  # numbers in an observation
_NATS = 1e-7  # a smaller gap between psi and the log of the integral may be rounding


class Unintegrated(eqx.Module):
    """Statistics and a base measure on a support that is unknown, or too large to integrate."""

    t: Callable[[Array], Array]
    log_q: Callable[[Array], Array] | None
    ranges: tuple[Range, ...] = eqx.field(static=True)
    event_shape: tuple[int, ...] = eqx.field(static=True)

    def statistics(self, observation: Array) -> Array:
        return self.t(jnp.atleast_1d(observation))

    def log_base(self, observation: Array) -> Array:
        x = jnp.atleast_1d(observation)
        inside = ~jnp.isnan(self.t(x)).any()
        if self.ranges:
            ends = jnp.array([(r.lower, r.upper, isinstance(r, Integers)) for r in self.ranges]).T
            inside &= jnp.all((ends[0] <= x) & (x <= ends[1]) & (ends[2] * (x % 1) == 0))
        value = jnp.zeros(()) if self.log_q is None else self.log_q(x).reshape(())
        return jnp.where(inside & ~jnp.isnan(value), value, -jnp.inf)

    def draw(self, key: Array, x: Array, count: int) -> Array:
        raise _needs_support("To draw samples")

    def mean_log_base(self, theta: Array) -> Array:
        if self.log_q is not None:
            raise _needs_support("To average log_base")
        return jnp.zeros(())


Density = Unintegrated | FromStatistics


def _needs_support(purpose: str) -> UsageError:
    return UsageError(
        f"{purpose}, igeom must integrate the density. Make the family with support=: an Interval, "
        "Integers, or a tuple of up to three."
    )


def read_density(theta: Array, statistics: Any, log_base: Any, support: Any) -> Density:
    """`theta` belongs to the family's start."""
    if statistics is None:
        raise UsageError("log_base= and support= describe a density, so they need statistics= too.")
    is_vector = isinstance(support, tuple | list)
    if support is not None and not (is_vector and len(support) > _MOST_INTEGRATED):
        return integrated(statistics, support, theta, log_base, names=("statistics", "log_base"))
    ranges = tuple(support or ())
    if not all(isinstance(part, Interval | Integers) for part in ranges):
        raise UsageError(f"support must hold only Interval and Integers: {support!r:.80}.")

    def on(shape: tuple[int, ...], function: Any, name: str) -> tuple[Any, int]:
        traced, result = capture(
            partial(flattened, function, not shape), name, jnp.zeros(shape or 1)
        )
        return traced, math.prod(result)

    def suits(shape: tuple[int, ...]) -> bool:
        try:
            return on(shape, statistics, "statistics")[1] == len(theta)
        except (IndexError, TypeError, ValueError) as error:
            if isinstance(error, UsageError):
                raise
            return False

    # With no support, an observation is a number; or a vector, if it gives a statistic an entry.
    shape = (len(ranges),) if ranges else () if suits(()) else theta.shape
    if not suits(shape) or (shape and not ranges and suits((len(theta) + 1,))):
        raise UsageError(
            f"statistics must give {len(theta)} numbers for one observation. If that is a vector, "
            "give support= a range for each of its entries."
        )
    log_q, size = (None, 1) if log_base is None else on(shape, log_base, "log_base")
    if size != 1:
        raise UsageError(f"log_base must give one number for an observation, but gives {size}.")
    return Unintegrated(on(shape, statistics, "statistics")[0], log_q, ranges, shape)


class Comparison(NamedTuple):
    """The potential's psi and means at one member, beside those of the integrated density."""

    psi: Array
    mean: Array
    log_integral: Array
    integrated_mean: Array
    sd: Array
    status: Array  # of the integral

    @property
    def psi_agrees(self) -> Array:
        return jnp.abs(self.psi - self.log_integral) <= _NATS + 1e-12 * jnp.abs(self.psi)

    @property
    def means_agree(self) -> Array:
        allowed = PRECISION * (self.sd + jnp.abs(self.mean))
        return jnp.abs(self.mean - self.integrated_mean) <= allowed

    @property
    def refutes(self) -> Array:
        """An integral that could not be resolved shows nothing."""
        differs = (self.status == int(Status.OK)) & ~(self.psi_agrees & self.means_agree.all())
        return differs | (self.status == int(Status.DIVERGENT))


def theta_at(family: Family, x: Array) -> Array:
    return jax.grad(family.potential)(x) if family.given_by_entropy else x


def compare(family: Family, density: FromStatistics, x: Array) -> Comparison:
    """At the potential's argument x."""
    family, density, x = lax.stop_gradient((family, density, x))
    value, y = jax.value_and_grad(family.potential)(x)
    theta, psi, mean = (y, dot(x, y) - value, x) if family.given_by_entropy else (x, value, y)
    found = density.boxes_at(theta)
    status = first_failure(
        require(~found.divergent, Status.DIVERGENT), require(found.resolved, Status.UNRESOLVED)
    )
    return Comparison(psi, mean, found.log_mass, found.mean, jnp.sqrt(found.variance), status)


def observations_with(family: Family, density: Density, at_start: Array) -> Observations | None:
    """`at_start` is the Status of the comparison there. A draw integrates, so it compares again."""
    part = observations_of(density)
    assert part is not None

    def density_status(x: Array | None) -> Array:
        if x is None or isinstance(density, Unintegrated):
            return at_start
        found = compare(family, density, x)
        return first_failure(at_start, require(~found.refutes, Status.NOT_NORMALIZED), found.status)

    return part._replace(
        draw=lambda key, x, count: density.draw(key, theta_at(family, x), count),
        density_status=density_status,
    )
