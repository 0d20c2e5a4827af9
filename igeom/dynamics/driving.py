"""What drives the motion. Its generator is noise^2 Laplacian / 2 + strength grad(potential)."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_float64, as_numbers, is_traced
from igeom.core.calls import check_family_points
from igeom.core.errors import UsageError
from igeom.core.functions import capture
from igeom.core.hessian import HessianManifold
from igeom.core.member import Member
from igeom.core.points import Mean
from igeom.core.rules import enforce

Potential = Callable[[Mean, Array], Array] | str | None


class Drive(eqx.Module):
    potential: Callable[[Array, Array], Array] | None  # of the shown mean and time; None is entropy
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


class _OfMeans(eqx.Module):
    function: Callable[[Mean, Array], Array]

    def __call__(self, mean: Array, time: Array) -> Array:
        value = jnp.asarray(self.function(Mean(mean), time), dtype=float)
        if value.size != 1:
            raise UsageError(f"The potential must give one number, not shape {value.shape}.")
        return value.reshape(())


def make_drive(family: HessianManifold, potential: Potential, strength: Any, noise: Any) -> Drive:
    check_family_points(family)
    strength, noise = as_numbers(strength, "strength"), as_numbers(noise, "noise")
    if strength.shape or noise.shape:
        raise UsageError("strength and noise are single numbers. To vary them, use jax.vmap.")
    valid = (abs(strength) < np.inf) & (noise >= 0) & (noise < np.inf)
    enforce(
        [(valid, "they must be finite, and noise not negative.")], strength=strength, noise=noise
    )
    if callable(potential):
        examples = jnp.zeros(family.dim), jnp.zeros(())
        return Drive(capture(_OfMeans(potential), "the potential", *examples)[0], strength, noise)
    if potential not in ("entropy", None):
        raise UsageError(
            f"potential is 'entropy', None or a function of a Mean and a time: {potential!r:.60}."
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
