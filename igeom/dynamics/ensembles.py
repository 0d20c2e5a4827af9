"""The paths of a simulation, and averages over them with their standard errors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import as_float64, is_traced, show
from igeom.core.errors import DomainError, UsageError
from igeom.core.points import Point


class Average(NamedTuple):
    """A mean over paths, and its standard `error`. With one path that is NaN."""

    value: Array
    error: Array

    def __repr__(self) -> str:
        return f"{show(self.value, 5)} +- {show(self.error, 2)}"


class Ensemble(eqx.Module):
    """The result of `simulate`. With many starts, their batch axes come first."""

    times: Array
    points: Point  # (paths, times, dim); a stopped path stays put
    stopped: Array  # (paths,): whether `stop` or an absorbing edge was reached
    stop_time: Array  # (paths,): when it first was, or inf
    rejected: Array  # (paths,): steps that would have left the domain, and so were reflected

    def expect(self, observable: Callable[[Point], Any] = lambda points: points.value) -> Average:
        """At each time, the mean of a function of all the points. Stopped paths count too."""
        values, shape = (
            as_float64(observable(self.points), "An observable"),
            self.points.value.shape,
        )
        if values.shape[: len(shape) - 1] != shape[:-1]:
            raise UsageError(
                f"The observable is given points of shape {shape}, and must give values whose "
                f"shape begins with {shape[:-1]}, not {values.shape}. Index as p.value[..., 0]."
            )
        return self._average(values)

    def survival(self, times: Any = None) -> Average:
        """The share of paths that have not stopped by each of `times`, or of the saved ones."""
        times = self.times if times is None else jnp.atleast_1d(as_float64(times, "times"))
        known = (times <= self.times[-1]) | self.stopped.all()
        if not is_traced(known) and not known.all():
            raise DomainError(f"The paths end at time {self.times[-1]}. Simulate for longer.")
        return self._average((self.stop_time[..., None] > times) * jnp.where(known, 1, jnp.nan))

    def first_passage(self) -> Average:
        """The mean of `stop_time`. Every path must have stopped, or it would be too low."""
        if not is_traced(self.stopped) and not self.stopped.all():
            raise DomainError(
                f"{(~self.stopped).sum()} of {self.stopped.size} paths had not stopped by time "
                f"{self.times[-1]}, so their mean time is unknown. Simulate for longer, or use "
                "survival()."
            )
        return self._average(jnp.where(self.stopped, self.stop_time, jnp.nan))

    def _average(self, values: Array) -> Average:
        axis = self.stopped.ndim - 1
        return Average(values.mean(axis), values.std(axis, ddof=1) / values.shape[axis] ** 0.5)

    def __repr__(self) -> str:
        shape = f"Ensemble of {self.stopped.size} paths at {len(self.times)} times"
        if is_traced(self):
            return shape
        return f"{shape}: {self.stopped.sum()} stopped, {self.rejected.sum()} steps rejected"
