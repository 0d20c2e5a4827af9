"""A family from its statistics: the log-partition is found by cubature or summation."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.arrays import as_float64, is_traced
from igeom.core.batches import nan_unless_ok
from igeom.core.compiling import run_compiled
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.functions import capture
from igeom.families.atoms import Nodes, examine_formula, nodes_of
from igeom.families.supports import (
    Integers,
    Interval,
    Range,
    Rim,
    flattened,
    holds,
    prepare,
    read_support,
)
from igeom.numerics import rejection
from igeom.numerics.convex import Derivatives
from igeom.numerics.cubature import Integrand, Partition, partition
from igeom.numerics.linalg import EPS, dot
from igeom.numerics.walls import Walls

_MOST_BOXES = {1: 1024, 2: 1024, 3: 512}
_FAR = 3  # in nats: data that the start makes this much less likely than its own are far from it


class FromStatistics(Family):
    integrand: Integrand
    rim: Rim | None
    given_start: Array
    start_mean: Array
    verdict: Array
    scalar: bool = eqx.field(static=True)  # an observation is a number, not a vector
    boxes: int = eqx.field(static=True)
    keeps_digits = True

    def potential(self, x: Array) -> Array:
        nodes = self._nodes(x)
        return nodes.atoms.potential(x) * jnp.where(nodes.status == int(Status.OK), 1, jnp.nan)

    def root_derivatives(self, x: Array) -> Derivatives:
        nodes = self._nodes(x)
        poison = jnp.where(nodes.status == int(Status.OK), 1, jnp.nan)
        return jax.tree.map(lambda part: part * poison, nodes.atoms.root_derivatives(x))

    def near(self, x: Array) -> tuple[Family, Array]:
        nodes = self._nodes(x)
        return nodes.atoms, first_failure(nodes.status, examine_formula(self.integrand, x, nodes))

    def _nodes(self, theta: Array) -> Nodes:
        return nodes_of(self.integrand, theta, self.boxes_at(theta))

    def boxes_at(self, theta: Array) -> Partition:
        boxes = partition(self.integrand, theta, self.boxes, max(4 * self.boxes, 8))
        if self.rim is None:
            return boxes
        return boxes._replace(divergent=boxes.divergent | self.rim.excludes(theta))

    @property
    def start(self) -> Array:
        return self.given_start

    def health(self) -> Array:
        return self.verdict

    def walls(self) -> Walls | None:
        return None if self.rim is None else self.rim.walls

    def guess(self, y: Array) -> Array:
        """The start, heated until it covers the data. Its mean energy grows as its temperature."""
        excess = dot(self.start, self.start_mean - y)
        heated, suits = self.start / (1 + excess), excess > _FAR
        if self.rim is not None:
            suits &= jnp.all(
                2 * (1 + excess) * self.rim.walls.slack(heated) >= self.rim.walls.slack(self.start)
            )
        return jnp.where(suits, heated, self.start)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return () if self.scalar else (len(self.integrand.axes),)

    def _channels(self, x: Array) -> Array:
        """Where a formula has no value at an end, as x log x has none at 0, it gets its limit."""
        inner = []
        for k, axis in enumerate(self.integrand.axes):
            ends = jnp.array([axis.lower, axis.upper])
            gaps = jnp.maximum(jnp.exp(axis.last), 4 * EPS * jnp.abs(ends)) * jnp.array([1, -1])
            inner.append(x[k] + jnp.sum(jnp.where((x[k] == ends) & (not axis.discrete), gaps, 0)))
        values = self.integrand.channels(x)
        return jnp.where(jnp.isnan(values), self.integrand.channels(jnp.array(inner)), values)

    def statistics(self, observation: Array) -> Array:
        return self._channels(jnp.atleast_1d(observation))[:-1]

    def log_base(self, observation: Array) -> Array:
        x = jnp.atleast_1d(observation)
        values = self._channels(x)
        inside = holds(self.integrand.axes, x) & ~jnp.isnan(values).any()
        return jnp.where(inside, values[-1], -jnp.inf)

    def mean_log_base(self, theta: Array) -> Array:
        nodes = self._nodes(theta)
        return nodes.atoms.mean_log_base(theta) * nan_unless_ok(nodes.status)

    def draw(self, key: Array, x: Array, count: int) -> Array:
        theta = lax.stop_gradient(x)
        draws = rejection.draw(key, self.integrand, theta, self.boxes_at(x), count)[:, 0]
        return draws[:, 0] if self.scalar else draws

    def __repr__(self) -> str:
        ranges = " x ".join(
            repr((Integers if axis.discrete else Interval)(axis.lower, axis.upper))
            for axis in self.integrand.axes
        )
        return f"<family of {self.dim} statistics on {ranges}>"


def from_statistics(
    t: Callable[..., Any],
    support: Range | tuple[Range, ...],
    start: Any,
    log_prior: Callable[..., Any] | None = None,
) -> Family:
    """The family p(x) = exp(theta . t(x) + log_prior(x) - psi(theta)), normalised numerically.

    Args:
        t: a JAX function from one observation to its statistics. On a product of ranges it takes
            a vector, or one argument for each range. Integers arrive as whole floats.
        support: an `Interval`, `Integers`, or a tuple of up to three of them.
        start: a theta at which the integral converges.
        log_prior: the log of the base measure, called as `t` is. It may be -inf.
    """
    return integrated(t, support, start, log_prior, names=("t", "log_prior"))


def integrated(
    t: Any, support: Any, start: Any, log_prior: Any, names: tuple[str, str]
) -> FromStatistics:
    """`names` are what the caller calls the two functions."""
    (ranges, scalar), start = read_support(support), jnp.atleast_1d(as_float64(start, "start"))

    example = jnp.zeros(len(ranges))
    statistics, shape = capture(partial(flattened, t, scalar), names[0], example)
    prior, prior_shape = capture(
        partial(flattened, log_prior or (lambda x: 0), scalar), names[1], example
    )
    if shape != start.shape or prior_shape != (1,):
        raise UsageError(
            f"{names[0]} must give a statistic for each entry of start, and {names[1]} one number. "
            f"They give {shape[0]} and {prior_shape[0]}, and start has shape {start.shape}."
        )
    # That context compiles each constant alone, so it is kept for calls from within a jit.
    with jax.ensure_compile_time_eval() if is_traced(start + 0) else nullcontext():
        integrand, rim, complete = prepare(_Channels(statistics, prior), ranges)
        most = _MOST_BOXES[len(ranges)]
        trial = run_compiled(_trial, most, integrand, start)
        verdict = first_failure(
            require(~trial.divergent, Status.BAD_START),
            require(trial.resolved & complete, Status.UNRESOLVED),
        )
        family = FromStatistics(integrand, rim, start, trial.mean, verdict, scalar, most // 4)
        return family if is_traced(trial) else replace(family, boxes=_allowance(integrand, trial))


def _trial(most: int, integrand: Integrand, start: Array) -> Partition:
    return partition(integrand, start, most, 4 * most)


def _allowance(integrand: Integrand, trial: Partition) -> int:
    """How many boxes every evaluation pays for: those of the start, and room to move from it."""
    free = sum(not axis.listed for axis in integrand.axes)
    wanted = max(2 * int(trial.needed), int(integrand.opening)) + (0, 40, 120, 160)[free]
    return min(wanted, _MOST_BOXES[len(integrand.axes)]) if free else 1


class _Channels(eqx.Module):
    statistics: Callable[[Array], Array]
    log_prior: Callable[[Array], Array]

    def __call__(self, x: Array) -> Array:
        return jnp.concatenate([self.statistics(x), self.log_prior(x)])
