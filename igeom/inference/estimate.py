"""The result of a fit."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import show
from igeom.core.errors import UsageError
from igeom.core.points import Parameters, Point

BAD_WEIGHTS = (
    "The weights must be finite and not negative, and some observation must have a positive weight "
    "and no masked entry."
)


class Estimate(eqx.Module):
    """The result of `fit`. Errors are those of the Fisher metric, for independent observations."""

    point: Point  # Natural in a family, and Parameters in a model
    standard_errors: Array  # of the point
    deviations: Array  # rows of independent changes of the point, each of one standard error
    parameters: dict[str, Array]  # the everyday ones, if the family has any
    parameter_errors: dict[str, Array]
    log_likelihood: Array  # NaN where rounding would spoil it alone, as with counts of 1e10
    size: Array  # the number of observations: the sum of their weights

    @property
    def covariance(self) -> Array:
        """Of the point."""
        if not self.deviations.shape[-2]:
            raise UsageError("At this size a fit forms no covariance. Use its standard_errors.")
        return self.deviations.mT @ self.deviations

    def __repr__(self) -> str:
        symbol = "u" if isinstance(self.point, Parameters) else "theta"
        values = self.parameters or {symbol: self.point.value}
        errors = self.parameter_errors or {symbol: self.standard_errors}
        lines = [f"  {name} = {show(values[name])} +- {show(errors[name], 3)}" for name in values]
        heading = f"Estimate from {show(self.size)} observations"
        return "\n".join([heading, *lines, f"  log-likelihood {show(self.log_likelihood)}"])


def with_errors(
    results: Callable[[Array], tuple[Point, dict[str, Array]]],
    x: Array,
    whitener: Array,
    log_likelihood: Array,
    size: Array,
) -> Estimate:
    """`results(x)` is the point and its everyday parameters, and x has the covariance W^T W."""
    (point, parameters), changes = jax.vmap(
        lambda row: jax.jvp(results, (x,), (row,)), out_axes=(None, 0)
    )(whitener)
    errors = jax.tree.map(lambda change: jnp.sqrt(jnp.sum(change**2, axis=0)), changes)
    deviations = changes[0].value
    return Estimate(point, errors[0].value, deviations, parameters, errors[1], log_likelihood, size)


def without_covariance(
    results: tuple[Point, dict[str, Array]],
    errors: tuple[Point, dict[str, Array]],
    log_likelihood: Array,
    size: Array,
) -> Estimate:
    """From the point and its everyday parameters, and the errors of each."""
    (point, parameters), no_rows = results, jnp.zeros((0, *results[0].value.shape))
    return Estimate(point, errors[0].value, no_rows, parameters, errors[1], log_likelihood, size)
