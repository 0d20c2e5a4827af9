"""The sets over which `from_statistics` integrates, and their preparation for cubature."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import inf, prod
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.errors import DomainError, UsageError
from igeom.numerics.axes import REACH, Axis, IntegerAxis
from igeom.numerics.cubature import Integrand
from igeom.numerics.landmarks import cut_at, narrow_features, turning_points
from igeom.numerics.walls import Walls, planes

_NODES = {1: 33, 2: 33, 3: 27}  # on each axis of a box, by the number of axes
_SUMMED = 2**20  # a support of up to this many points is summed in full
_LISTED = {1: _SUMMED, 2: 128, 3: 27}  # in a larger one, so is a range of integers up to this long
_OPENING = {1: 384, 2: 384, 3: 128}  # the most boxes with which a search may open
_EVEN_CUTS = np.arcsinh([-16, -9, -4, 0, 4, 9, 16])  # of a single range


@dataclass(frozen=True)
class Interval:
    """The real numbers from `lower` to `upper`. Either may be infinite."""

    lower: float = -inf
    upper: float = inf

    def __post_init__(self) -> None:
        _check_ends(self)


@dataclass(frozen=True)
class Integers:
    """The whole numbers from `lower` to `upper`, both included. Either may be infinite."""

    lower: float = -inf
    upper: float = inf

    def __post_init__(self) -> None:
        _check_ends(self)
        if any(abs(end) < inf and (end % 1 or abs(end) > 1e15) for end in (self.lower, self.upper)):
            raise DomainError(f"The ends of {self} must be whole numbers up to 1e15, or infinite.")


Range = Interval | Integers


def _check_ends(support: Range) -> None:
    for name, default in ("lower", -inf), ("upper", inf):
        end = getattr(support, name)
        try:
            object.__setattr__(support, name, default if end is None else float(end))
        except (TypeError, ValueError):
            raise UsageError(f"The ends of a support are plain numbers, not {end!r:.60}.") from None
    if not support.lower < support.upper:
        raise DomainError(f"{support} needs its lower end below its upper end.")


class Survey(NamedTuple):
    integrand: Integrand
    walls: Walls | None  # of the domain of theta; None if the support is finite
    complete: Array  # False if there are too many narrow features to give each a node


def prepare(channels: Callable[[Array], Array], ranges: tuple[Range, ...]) -> Survey:
    """The integrand with its axes, each going as near its ends as the functions stay finite."""
    summed = prod(map(_points, ranges)) <= _SUMMED
    axes = tuple(_axis(part, len(ranges), summed) for part in ranges)
    if summed:
        low, high = jnp.array([axis.span for axis in axes]).T[:, None]
        return Survey(Integrand(channels, axes, low, high, jnp.array(1)), None, jnp.array(True))
    axes, (low, high, count), walls, complete = _survey(channels, axes)
    return Survey(Integrand(channels, axes, low, high, count), walls, complete)


def _points(part: Range) -> float:
    return part.upper - part.lower + 1 if isinstance(part, Integers) else inf


def _axis(part: Range, count: int, summed: bool) -> Axis:
    size, last = _NODES[count], jnp.full(2, 138.0, dtype=float)
    if isinstance(part, Interval):
        return Axis(part.lower, part.upper, size, last)
    listed = summed or _points(part) <= _LISTED[count]
    return IntegerAxis(part.lower, part.upper, int(_points(part)) if listed else size, last)


@jax.jit
def _survey(
    channels: Callable[[Array], Array], axes: tuple[Axis, ...]
) -> tuple[tuple[Axis, ...], tuple[Array, Array, Array], Walls | None, Array]:
    channels, room = jax.lax.stop_gradient(channels), _OPENING[len(axes)]
    axes = _reaching(channels, axes)
    places, complete = narrow_features(channels, axes, room)
    if len(axes) == 1:
        others = jnp.concatenate([_EVEN_CUTS, turning_points(channels, axes[0])])
        places = jnp.concatenate([others[:, None], places])
    low, high, count = cut_at(axes, places, room)
    boxes = low, high, jnp.minimum(count, room)
    return axes, boxes, _walls(channels, axes), complete & (count <= room)


def _reaching(channels: Callable[[Array], Array], axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
    """The axes, each with the last distances at which the functions are tame."""
    middle = jnp.array([axis.end_points(2)[1][:, 0].mean() + 0.0 for axis in axes])
    middle = jnp.where(np.array([axis.discrete for axis in axes]), middle.round(), middle)
    reaching = []
    for k, axis in enumerate(axes):
        logs, points = axis.end_points(400)
        values = jax.vmap(channels)(jnp.tile(middle, (points.size, 1)).at[:, k].set(points.ravel()))
        tame = jnp.all(jnp.abs(values) < 1e60, axis=1) | (values[:, -1] == -jnp.inf)
        reached = jnp.cumprod(tame.reshape(points.shape), axis=1).sum(axis=1)
        last = jnp.asarray(logs)[np.arange(2), jnp.maximum(reached - 1, 0)]
        reaching.append(eqx.tree_at(lambda axis: axis.last, axis, last))
    return tuple(reaching)


def _walls(channels: Callable[[Array], Array], axes: tuple[Axis, ...]) -> Walls | None:
    """The integral converges only if its log falls towards each end, which is linear in theta."""
    sides = [
        [0]
        + [side for side, end in ((-1, a.lower), (1, a.upper)) if abs(end) == inf or not a.discrete]
        for a in axes
    ]
    if not (outwards := list(product(*sides))[1:]):
        return None

    def continuation(u: Array) -> Array:
        places = [axis.chart(u[k, None]) for k, axis in enumerate(axes)]
        x, shift, log_slope = (jnp.concatenate(a) for a in zip(*places, strict=True))
        value, change = jax.jvp(channels, (x,), (shift,))
        return jnp.where(jnp.isfinite(value), change, jnp.nan).at[-1].add(log_slope.sum())

    rim = np.sinh(REACH) * np.array(outwards)
    far, nearer = jax.vmap(jax.vmap(continuation))(jnp.array([rim, rim / 2]))
    rises = (far - nearer) / jnp.max(jnp.abs(far - nearer)[:, :-1], axis=1, keepdims=True)
    return planes(rises[:, :-1], -rises[:, -1])
