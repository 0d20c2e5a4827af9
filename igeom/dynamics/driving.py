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
from igeom.core.errors import UsageError
from igeom.core.functions import capture
from igeom.core.hessian import HessianManifold
from igeom.core.manifold import Manifold
from igeom.core.member import Member
from igeom.core.model import StatisticalModel
from igeom.core.points import Mean, Parameters, Point
from igeom.core.rules import enforce

Potential = Callable[[Any, Array], Array] | str | None


class Drive(eqx.Module):
    function: Callable[[Array, Array], Array] | None  # of shown coordinates and the time
    strength: Array
    noise: Array
    by_entropy: bool = eqx.field(static=True)

    def height(self, member: Member, time: Array) -> Array:
        if self.by_entropy:
            return self.strength * member.entropy()[0]
        return self.at_mean(member.family, member.mean, time)

    def force(self, member: Member, time: Array) -> Array:
        """The gradient in the working means. For the entropy it is lambda."""
        if self.by_entropy:
            return -self.strength * member.theta
        return jax.grad(self.at_mean, 1)(member.family, member.mean, time)

    def at_mean(self, family: HessianManifold, mean: Array, time: Array) -> Array:
        return self.at_shown(family.frame.to_shown(Mean, mean).value, time)

    def at_parameters(self, model: Any, u: Array, time: Array) -> Array:
        return self.strength * model.entropy(u) if self.by_entropy else self.at_shown(u, time)

    def at_shown(self, values: Array, time: Array) -> Array:
        return (
            jnp.zeros(()) if self.function is None else self.strength * self.function(values, time)
        )


def shown_kind(manifold: Manifold) -> type[Point]:
    """The points that a user's functions are given."""
    return Mean if isinstance(manifold, HessianManifold) else Parameters


class _OfCoordinates(eqx.Module):
    function: Callable[..., Array]
    kind: type[Point] = eqx.field(static=True)
    name: str = eqx.field(static=True)

    def __call__(self, x: Array, *time: Array) -> Array:
        value = jnp.asarray(self.function(self.kind(x), *time), dtype=float)
        if value.size != 1:
            raise UsageError(f"{self.name} must give one number, not shape {value.shape}.")
        return value.reshape(())


def of_coordinates(manifold: Manifold, function: Any, name: str, *time: Any) -> Any:
    """A user's function of a point, as a pytree that takes the point's numbers."""
    if not callable(function):
        raise UsageError(f"{name} must be a function of a point, not {function!r:.60}.")
    wrapped = _OfCoordinates(function, shown_kind(manifold), name)
    return capture(wrapped, name, np.zeros(manifold.dim), *time)[0]


def make_drive(family: Manifold, potential: Potential, strength: Any, noise: Any) -> Drive:
    check_points(family)
    strength, noise = as_numbers(strength, "strength"), as_numbers(noise, "noise")
    if strength.shape or noise.shape:
        raise UsageError("strength and noise are single numbers. To vary them, use jax.vmap.")
    valid = (abs(strength) < np.inf) & (noise >= 0) & (noise < np.inf)
    enforce(
        [(valid, "they must be finite, and noise not negative.")], strength=strength, noise=noise
    )
    if callable(potential):
        function = of_coordinates(family, potential, "The potential", np.zeros(()))
        return Drive(function, strength, noise, by_entropy=False)
    if potential not in ("entropy", None):
        raise UsageError(
            f"potential is 'entropy', None or a function of a point and a time: {potential!r:.60}."
        )
    if potential == "entropy" and not isinstance(family, HessianManifold | StatisticalModel):
        raise UsageError(
            "A model that is given by its metric has no entropy. Pass potential=None, or a "
            "function of Parameters and the time."
        )
    return Drive(None, strength, noise, by_entropy=potential == "entropy")


def check_dt(dt: Any) -> Any:
    dt = as_numbers(dt, "dt")
    enforce([((dt > 0) & (dt < float("inf")), "it must be positive and finite.")], dt=dt)
    return dt


def absorbs(edges: str) -> bool:
    if edges not in ("reflect", "absorb"):
        raise UsageError(f"edges must be 'reflect' or 'absorb', not {edges!r}.")
    return edges == "absorb"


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
