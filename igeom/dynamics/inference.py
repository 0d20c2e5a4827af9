"""The fit of the dynamics to observed series of macrostates.

Neither likelihood knows of edges, so a step that begins within reach of one is left out. That
choice rests on the past alone, and so biases nothing.
"""

from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import as_float64, common_shape, is_traced, show
from igeom.core.errors import DomainError, UsageError
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.core.rules import Rule, all_hold, enforce
from igeom.dynamics import expansion, filtering
from igeom.dynamics.driving import Potential
from igeom.dynamics.series import Steps, are_clear, steps_of

_REACH = 3.5  # of a step, in its standard deviations. An edge there biases the rate by 0.1%.
_APART = 1.5  # likewise: an edge this far from both ends changes a step's density by 1%
_SAME_RATE = 1.25  # a rate may be this much above the one by which the steps were chosen
_MOST_BIAS, _HARMLESS_BIAS = 1, 0.01  # in standard errors, and as a share of the rate
_UNSEEN = 1e4  # the variance of an observation that only stands in for one on an edge
_TOO_LONG = "Observe the series more often."


class DynamicsFit(eqx.Module):
    """The result of `fit`, with standard errors from the observed information."""

    rate: Array  # entropic time per unit of the series' time
    strength: Array  # 0 is pure diffusion, and 1 the entropic dynamics
    rate_error: Array
    strength_error: Array
    log_likelihood: Array  # of the steps that were used
    p_value: Array  # of strength = 0, by the ratio of likelihoods
    used: Array  # for each step: False if it began near an edge, and so was left out

    def __repr__(self) -> str:
        text = (
            f"rate = {show(self.rate, 4)} +- {show(self.rate_error, 2)}, "
            f"strength = {show(self.strength, 4)} +- {show(self.strength_error, 2)}; "
            f"against pure diffusion p = {show(self.p_value, 2)}"
        )
        if is_traced(self) or self.used.all():
            return text
        return f"{text}; from the {self.used.sum()} of {self.used.size} steps clear of an edge"


def log_likelihood(
    family: Manifold,
    series: Point,
    times: Any,
    rate: Any = 1.0,
    strength: Any = 1.0,
    *,
    potential: Potential = "entropy",
) -> Float[Array, "*batch"]:
    """The log-density of each series (..., times, dim) given its start, in its coordinates.

    It is the short-time expansion. A series that comes within a step's reach of an edge is refused.
    """
    rate, strength = as_float64(rate, "rate"), as_float64(strength, "strength")
    valid = (rate > 0) & jnp.isfinite(rate + strength)
    enforce([(valid, "rate must be positive, and both finite.")], rate=rate, strength=strength)
    steps = steps_of(family, series, times, potential)
    radius = _APART * jnp.sqrt(rate.max() * steps.dt)
    clear = are_clear(family, steps, 0, radius) & are_clear(family, steps, 1, radius)
    why = "an edge is within reach of this step, so its density is unknown. fit leaves it out."
    enforce([(clear, why)], dt=steps.dt)
    value = expansion.sums_of(steps, jnp.ones(())).log_likelihood(rate, strength)
    return value * jnp.where(clear.all(axis=-1), 1, jnp.nan)


def fit(
    family: Manifold,
    series: Point,
    times: Any,
    *,
    potential: Potential = "entropy",
    errors: Any = None,
    sizes: Any = None,
) -> DynamicsFit:
    """The most likely rate and strength. Leading axes hold independent series, which are pooled.

    Args:
        potential: as for `simulate`, but a function is given the series' own time.
        errors: the standard errors of the series' numbers, taken as independent and normal.
        sizes: for points that are estimates, the observations behind each. Their covariance is
            then the inverse of the Fisher metric over that size. It adds to that of `errors`.
    """
    if potential is None:
        raise UsageError("A strength needs a potential. The p-value already tests pure diffusion.")
    steps = steps_of(family, series, times, potential)
    blur, seen, maximise = jnp.zeros(()), None, partial(expansion.maximise, steps)
    if errors is not None or sizes is not None:
        seen = filtering.observed(family, steps, _covariances(steps, errors, sizes))
        blur = jnp.linalg.eigvalsh(seen.errors[0])[..., -1] * ~steps.on_edge[0]
        maximise = partial(filtering.maximise, steps, seen)

    used = ~steps.on_edge.any(axis=0)
    found = maximise(used)
    plain = jnp.array([jnp.mean(steps.length**2 / steps.dt) / steps.rank, 0])
    for _ in range(2):  # edges lower the first rate, which so understates a step's reach
        assumed = jnp.where(jnp.isnan(found.estimate), plain, found.estimate)
        used = are_clear(family, steps, 0, _reach(steps, assumed, blur))
        found = maximise(used)
        is_settled = ~(found.estimate[0] > _SAME_RATE * assumed[0])
        if not is_traced(found) and is_settled:
            break

    (rate, strength), variances = found.estimate, jnp.diagonal(jnp.linalg.inv(found.information))
    rate_error, strength_error = jnp.sqrt(variances)
    allowed = jnp.maximum(_MOST_BIAS * rate_error / rate, _HARMLESS_BIAS)
    rules: list[Rule] = [
        (
            used.any() & is_settled,
            f"Its steps are so long that edges are within reach. {_TOO_LONG}",
        ),
        (
            jnp.isfinite(strength_error) & (rate_error < 3 * rate),
            "The likelihood has no maximum: the series is too short, moves too far between "
            "observations, or does not move at random" + " beyond its errors" * bool(seen) + ".",
        ),
        (
            expansion.bias(steps, used, rate, strength) <= allowed,
            f"Its steps are so long that the drift or the curvature would bias it. {_TOO_LONG}",
        ),
        (
            not seen or filtering.bias(steps, seen, used, rate) <= allowed,
            "Its errors are so large that the metric changes across them, which would bias it.",
        ),
    ]
    if not is_traced(found) and not all_hold(rules):
        raise DomainError(f"No fit is given. {next(why for holds, why in rules if not holds)}")
    p_value = jax.lax.erfc(jnp.sqrt(jnp.maximum(found.log_likelihood - found.of_diffusion, 0)))
    numbers = rate, strength, rate_error, strength_error, found.log_likelihood, p_value
    return DynamicsFit(*jnp.array(numbers) * jnp.where(all_hold(rules), 1, jnp.nan), used=used)  # type: ignore[call-arg, misc]


@jax.jit
def _reach(steps: Steps, estimate: Array, blur: Array) -> Array:
    tau, force = estimate[0] * steps.dt, jnp.linalg.norm(steps.local.force[0], axis=-1)
    return _REACH * jnp.sqrt(tau + blur) + jnp.abs(estimate[1]) * force * tau


def _covariances(steps: Steps, errors: Any, sizes: Any) -> Array:
    """Of the observations at both ends of each step, in the bases there."""
    *batch, count, dim = steps.ends.value.shape[1:]
    errors = as_float64(0 if errors is None else errors, "errors")
    sizes = as_float64(jnp.inf if sizes is None else sizes, "sizes")[..., None]
    enforce(
        [((errors >= 0) & (errors < jnp.inf), "they must be finite and not negative.")],
        errors=errors,
    )
    enforce([(sizes > 0, "they must be positive.")], sizes=sizes)
    if dim == 1 and errors.shape[-1:] == (count + 1,):
        errors = errors[..., None]
    shape = (*batch, count + 1, dim)
    if (
        common_shape("the series, its errors and its sizes", shape, errors.shape, sizes.shape)
        != shape
    ):
        raise UsageError(f"errors must broadcast to the shape {shape}, and sizes to {shape[:-1]}.")

    def at_ends(values: Array) -> Array:
        values = jnp.broadcast_to(values, shape)
        return jnp.stack([values[..., :-1, :], values[..., 1:, :]])[..., None, :]

    roots = steps.local.into * at_ends(errors)
    variances = 1 / at_ends(sizes)[..., :1] + _UNSEEN * steps.on_edge[..., None, None]
    return roots @ roots.mT + variances * jnp.eye(steps.rank)
