"""What drives the motion. Its generator is noise^2 Laplacian / 2 + strength grad(potential)."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_float64, as_numbers, is_traced
from igeom.core.calls import check_points
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.functions import capture
from igeom.core.hessian import HessianManifold
from igeom.core.manifold import Manifold
from igeom.core.member import Member
from igeom.core.points import Mean, Parameters, Point
from igeom.core.rules import enforce
from igeom.numerics.linalg import Factor

Potential = Callable[[Any, Array], Array] | str | None

_LARGEST_SCALE = 1e100  # of the root of the metric, and of its reciprocal


class Drive(eqx.Module):
    potential: Callable[[Array, Array], Array] | None  # of coordinates and time; None is entropy
    strength: Array
    noise: Array

    def height(self, member: Member, time: Array) -> Array:
        if self.potential is None:
            return self.strength * member.entropy()[0]
        return self.at_mean(member.family, member.mean, time)

    def force(self, member: Member, time: Array) -> Array:
        """The gradient in the working means. For the entropy it is lambda."""
        if self.potential is None:
            return -self.strength * member.theta
        return jax.grad(self.at_mean, 1)(member.family, member.mean, time)

    def at_mean(self, family: HessianManifold, mean: Array, time: Array) -> Array:
        assert self.potential is not None
        return self.strength * self.potential(family.frame.to_shown(Mean, mean).value, time)

    def at_parameters(self, u: Array, time: Array) -> Array:
        return jnp.zeros(()) if self.potential is None else self.strength * self.potential(u, time)


def step_status(force: Array, accepted: Array, metric: Factor) -> Array:
    """The end of float64's range must not pass for a reflecting edge."""
    in_range = jnp.all((metric.scale > 1 / _LARGEST_SCALE) & (metric.scale < _LARGEST_SCALE))
    finite = require(jnp.all(jnp.isfinite(force)), Status.BAD_POTENTIAL)
    return first_failure(finite, require(in_range | ~accepted, Status.STUCK))


class _OfCoordinates(eqx.Module):
    function: Callable[[Any, Array], Array]
    kind: type[Point] = eqx.field(static=True)

    def __call__(self, x: Array, time: Array) -> Array:
        value = jnp.asarray(self.function(self.kind(x), time), dtype=float)
        if value.size != 1:
            raise UsageError(f"The potential must give one number, not shape {value.shape}.")
        return value.reshape(())


def make_drive(family: Manifold, potential: Potential, strength: Any, noise: Any) -> Drive:
    check_points(family)
    strength, noise = as_numbers(strength, "strength"), as_numbers(noise, "noise")
    if strength.shape or noise.shape:
        raise UsageError("strength and noise are single numbers. To vary them, use jax.vmap.")
    valid = (abs(strength) < np.inf) & (noise >= 0) & (noise < np.inf)
    enforce(
        [(valid, "they must be finite, and noise not negative.")], strength=strength, noise=noise
    )
    kind = Mean if isinstance(family, HessianManifold) else Parameters
    if callable(potential):
        examples = jnp.zeros(family.dim), jnp.zeros(())
        return Drive(
            capture(_OfCoordinates(potential, kind), "the potential", *examples)[0], strength, noise
        )
    if potential not in ("entropy", None):
        raise UsageError(
            f"potential is 'entropy', None or a function of a Mean and a time: {potential!r:.60}."
        )
    if potential == "entropy" and kind is Parameters:
        raise UsageError(
            "The entropy as a potential needs an exponential family. For a model pass "
            "potential=None, or a function of Parameters and the time."
        )
    return Drive(None, strength * (potential is not None), noise)


def check_times(times: Any) -> Any:
    """A list of times from 0 on, in order. It stays in NumPy unless it is traced."""
    times = (
        as_float64(times, "times") if is_traced(times) else np.asarray(as_numbers(times, "times"))
    )
    times = times[None] if not times.ndim else times
    if times.ndim != 1 or not times.size:
        raise UsageError(f"times must be a list of numbers, but it has shape {times.shape}.")
    ordered = is_traced(times) or (np.all(np.diff(times, prepend=0) >= 0) and times[-1] < np.inf)
    if not ordered:
        raise UsageError("times must be finite and in increasing order. The start is at time 0.")
    return times
