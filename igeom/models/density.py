"""A model from its log-density. Its metric is the covariance of the score, by cubature."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from igeom.core.batches import WithReport, nan_unless_ok
from igeom.core.domains import read_domain, read_start
from igeom.core.draws import few_are_misplaced
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.functions import capture
from igeom.core.manifold import Predicate
from igeom.core.mending import mended
from igeom.core.model import Model, StatisticalModel
from igeom.core.rounding import PRECISION, reruns, scatter, within
from igeom.core.substitutes import LOGARITHMS, SUBSTITUTES
from igeom.families.supports import Range, as_arguments, axes_for, holds, read_support
from igeom.models import scores
from igeom.models.metric import Given
from igeom.models.tilting import renyi_by_tilting
from igeom.numerics import rejection
from igeom.numerics.axes import Axis
from igeom.numerics.expectations import integrand_of
from igeom.numerics.exponents import with_logs_expanded
from igeom.numerics.linalg import EPS

_INSIDE = 1e-100  # how far from an end at 0 a formula with no value there is evaluated
_INFINITE = 1e300


class Density(StatisticalModel):
    """An observation x is a vector, with an entry for each range of the support."""

    least_links: ClassVar[int] = 8  # an integral over x smooths the metric
    searches = True

    @property
    @abstractmethod
    def ranges(self) -> tuple[Range, ...]: ...

    @abstractmethod
    def formula(self, u: Array, x: Array) -> Array:
        """The log-density as it was written. It need not be normalised."""

    def log_density(self, u: Array, x: Array) -> Array:
        """The same, for derivatives in u."""
        return self.formula(u, x)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return axes_for(self.ranges)

    def row_size(self) -> int:
        return 2**15  # each row fills the cache by itself

    def metric(self, x: Array) -> Array:
        local, status = scores.surveyed(self, x)
        return local.metric(x) * nan_unless_ok(status)

    def examine(self, u: Array, order: int) -> tuple[Model, Array]:
        return scores.examined(self, u, order)

    def skewness(self, u: Array) -> Array:
        return scores.skewness(self, u)

    def entropy(self, u: Array) -> Array:
        return scores.entropy(self, u)

    def statistical_curvature(self, u: Array) -> tuple[Array, Array]:
        return scores.efron(self, u)

    def renyi(self, u: Array, other: Array, order: Array) -> tuple[Array, Array]:
        return renyi_by_tilting(self, u, other, order)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return ()

    def normalised(self, u: Array) -> tuple[Any, Array]:
        """u, and the log of the normalizer."""
        found, rounding, status = scores.survey_mass(self, u)
        log_mass = scores.mass(self, u, found).log_mass
        return (u, log_mass), first_failure(status, within(self, rounding, PRECISION))

    def log_prob(self, normalised: Any, observation: Array) -> tuple[WithReport, Array]:
        (u, log_mass), x = normalised, jnp.atleast_1d(observation)
        inside = holds(self.axes, x) & jnp.isfinite(x).all()
        x = self._with_value(u, x)
        level = self.log_density(u, x)
        finite = inside & jnp.isfinite(level)
        # An observation that has no density must not spoil a derivative in reverse.
        level = jnp.where(
            finite, self.log_density(jnp.where(finite, u, lax.stop_gradient(u)), x), level
        )
        value = jnp.where(finite, level - log_mass, 0)
        copies = reruns(self, self.formula, u, x)
        # Reruns keep what leaves the range of floats at its end, which tells it from a true limit.
        out_of_range = inside & jnp.isinf(level) & jnp.any(jnp.abs(copies) < _INFINITE)
        error = jnp.where(finite, scatter(level, copies) + EPS * jnp.abs(log_mass), 0)
        status = first_failure(
            require(~jnp.isnan(observation).any(), Status.NOT_FINITE),
            require(~(inside & jnp.isnan(level)), Status.OUTSIDE_DOMAIN),
            within(self, jnp.where(out_of_range, jnp.inf, error), PRECISION * (1 + jnp.abs(value))),
        )
        limit = jnp.where(finite, 0, jnp.where(inside, lax.stop_gradient(level), -jnp.inf))
        return WithReport(value, limit), status

    def _with_value(self, u: Array, x: Array) -> Array:
        """Where the formula has no value at an end, as 0 log x has none at 0, x moves inside."""
        inward = jnp.array([
            0.0 if axis.discrete else 1.0 * (x[k] == axis.lower) - (x[k] == axis.upper)
            for k, axis in enumerate(self.axes)
        ])  # fmt: skip
        moved = x + inward * jnp.maximum(_INSIDE, 2 * EPS * jnp.abs(x))
        return jnp.where(jnp.isnan(self.formula(u, x)) & (inward != 0), moved, x)

    def draw(self, key: Array, u: Array, count: int) -> tuple[Array, Array]:
        found, _, status = scores.survey_mass(self, u)
        integrand = integrand_of(Partial(scores.weight_alone, self, u), found)
        x, shift = rejection.draw(key, integrand, jnp.zeros(1), found, count).swapaxes(0, 1)
        held = few_are_misplaced(integrand.continued(x, shift)[1][:, -1])
        status = first_failure(status, require(held, Status.BAD_DRAWS))
        return x.reshape(count, *self.event_shape), status


class FromLogDensity(Given, Density):
    function: Callable[[Array, Array], Array]  # of x, and then u
    support: tuple[Range, ...] = eqx.field(static=True)
    scalar: bool = eqx.field(static=True)  # users' observations are numbers, not vectors

    @property
    def ranges(self) -> tuple[Range, ...]:
        return self.support

    @property
    def event_shape(self) -> tuple[int, ...]:
        return () if self.scalar else (len(self.support),)

    def formula(self, u: Array, x: Array) -> Array:
        return self.function(x, u)

    def log_density(self, u: Array, x: Array) -> Array:
        return mended(self.function, x, u)

    def __repr__(self) -> str:
        support = " x ".join(map(repr, self.ranges))
        return f"<model of dimension {self.dim}, given by its density on {support}>"


class _OfVector(eqx.Module):
    log_p: Callable[..., Any]
    scalar: bool = eqx.field(static=True)

    def __call__(self, x: Array, u: Array) -> Array:
        def as_written(x: Array, u: Array) -> Array:
            return jnp.asarray(self.log_p(u, *as_arguments(self.log_p, x, self.scalar, 1)), float)

        value = with_logs_expanded(as_written, x, u, closed={*SUBSTITUTES, *LOGARITHMS})
        if value.size != 1:
            raise UsageError(
                f"log_p must return one number for one observation, not shape {value.shape}."
            )
        return value.reshape(())


def from_log_density(
    log_p: Callable[..., Any],
    support: Range | tuple[Range, ...],
    start: Any,
    domain: Predicate | None = None,
) -> Model:
    """The model whose density is proportional to exp(log_p(u, x)).

    Args:
        log_p: a JAX function of a vector u and one observation, normalised or not. On a product of
            ranges x is a vector, or one argument for each range. Integers arrive as whole floats.
        support: an `Interval`, `Integers`, or a tuple of up to three of them.
        start: a u inside the domain. A fit begins there.
        domain: a `Box`, or a predicate on u. Without one, it is wherever the integral is finite.
    """
    (ranges, scalar), start = read_support(support), read_start(start)
    if not callable(log_p):
        raise UsageError(f"log_p must be a function, not {type(log_p).__name__}.")
    function, _ = capture(_OfVector(log_p, scalar), "log_p", jnp.zeros(len(ranges)), start)
    return FromLogDensity(start, read_domain(domain, start), function, ranges, scalar)
