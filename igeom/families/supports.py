"""The sets over which a density is integrated, and their preparation for cubature."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import inf, prod
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.compiling import run_compiled
from igeom.core.errors import DomainError, UsageError
from igeom.numerics.axes import REACH, Axis, IntegerAxis
from igeom.numerics.cubature import Integrand
from igeom.numerics.landmarks import cut_at, narrow_features, turning_points
from igeom.numerics.linalg import matvec
from igeom.numerics.walls import Walls, planes

_NODES = {1: 33, 2: 33, 3: 27}  # on each axis of a box, by the number of axes
_SUMMED = 2**20  # a support of up to this many points is summed in full
_LISTED = {1: _SUMMED, 2: 128, 3: 27}  # in a larger one, so is a range of integers up to this long
_OPENING = {1: 384, 2: 384, 3: 128}  # the most boxes with which a search may open
_VAST = 1e9  # a statistic that rises by this much towards an end grows like a power
_OUTGROWN = 0.55  # a half, with room for lower-order terms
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


def read_support(support: Any) -> tuple[tuple[Range, ...], bool]:
    """Its ranges, and whether an observation is a number, not a vector."""
    ranges = tuple(support) if isinstance(support, tuple | list) else (support,)
    if not (1 <= len(ranges) <= 3 and all(isinstance(r, Interval | Integers) for r in ranges)):
        raise UsageError(
            "support must be an ig.Interval(a, b), ig.Integers(a, b), or a tuple of up to three of "
            f"them, not {support!r:.80}."
        )
    return ranges, support is ranges[0]


def as_arguments(function: Callable[..., Any], x: Array, scalar: bool, before: int = 0) -> Any:
    """x as `function` takes it, after `before` others: whole, or a number for each range."""
    try:
        inspect.signature(function).bind(*[None] * (before + 1))
    except TypeError:
        return tuple(x)
    except ValueError:  # it has no signature
        pass
    return tuple(x) if scalar else (x,)


def flattened(function: Callable[..., Any], scalar: bool, x: Array) -> Array:
    """function(x), as a vector of floats."""
    return jnp.ravel(jnp.asarray(function(*as_arguments(function, x, scalar)), dtype=float))


def holds(axes: tuple[Axis, ...], x: Array) -> Array:
    """Whether x is in the support."""
    return jnp.array([
        (axis.lower <= x[k]) & (x[k] <= axis.upper) & ((x[k] % 1 == 0) | (not axis.discrete))
        for k, axis in enumerate(axes)
    ]).all()  # fmt: skip


def axes_for(ranges: tuple[Range, ...]) -> tuple[Axis, ...]:
    summed = prod(map(_points, ranges)) <= _SUMMED
    return tuple(_axis(part, len(ranges), summed) for part in ranges)


class Rim(NamedTuple):
    """What the ends of the support ask of theta."""

    walls: Walls
    extrapolated: Array  # the wall is a limit, beyond the last x that the cubature sees

    def excludes(self, theta: Array) -> Array:
        rounding = 1e-9 * matvec(jnp.abs(self.walls.normals), jnp.abs(theta))
        return jnp.any(self.extrapolated & (self.walls.slack(theta) < -rounding))


class Survey(NamedTuple):
    integrand: Integrand
    rim: Rim | None  # None if the support is finite
    complete: Array  # False if there are too many narrow features to give each a node


def prepare(channels: Callable[[Array], Array], ranges: tuple[Range, ...]) -> Survey:
    """The integrand with its axes, each going as near its ends as the functions stay finite."""
    axes = axes_for(ranges)
    if all(axis.listed for axis in axes):
        low, high = jnp.array([axis.span for axis in axes]).T[:, None]
        return Survey(Integrand(channels, axes, low, high, jnp.array(1)), None, jnp.array(True))
    axes, (low, high, count), rim, complete = run_compiled(_prepare, None, channels, axes)
    return Survey(Integrand(channels, axes, low, high, count), rim, complete)


def _points(part: Range) -> float:
    return part.upper - part.lower + 1 if isinstance(part, Integers) else inf


def _axis(part: Range, count: int, summed: bool) -> Axis:
    size, last = _NODES[count], jnp.full(2, 138.0, dtype=float)
    if isinstance(part, Interval):
        return Axis(part.lower, part.upper, size, last)
    listed = summed or _points(part) <= _LISTED[count]
    return IntegerAxis(part.lower, part.upper, int(_points(part)) if listed else size, last)


def _prepare(
    _: None, channels: Callable[[Array], Array], axes: tuple[Axis, ...]
) -> tuple[tuple[Axis, ...], tuple[Array, Array, Array], Rim | None, Array]:
    channels, room = jax.lax.stop_gradient(channels), _OPENING[len(axes)]
    axes = _reaching(channels, axes)
    places, complete = narrow_features(channels, axes, room)
    if len(axes) == 1:
        others = jnp.concatenate([_EVEN_CUTS, turning_points(channels, axes[0])])
        places = jnp.concatenate([others[:, None], places])
    low, high, count = cut_at(axes, places, room)
    boxes = low, high, jnp.minimum(count, room)
    return axes, boxes, _rim(channels, axes), complete & (count <= room)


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


def _rim(channels: Callable[[Array], Array], axes: tuple[Axis, ...]) -> Rim | None:
    """The integral converges only if its log falls towards each end, which is linear in theta."""
    sides = [
        [0]
        + [side for side, end in ((-1, a.lower), (1, a.upper)) if abs(end) == inf or not a.discrete]
        for a in axes
    ]
    if not (outwards := list(product(*sides))[1:]):
        return None

    def far_out(outward: Array, share: Array) -> Array:
        """The channels, with the log of the volume added to the prior, part of the way to a rim."""
        x, log_volume = [], jnp.zeros(())
        for k, axis in enumerate(axes):
            first = axis.end_points(2)[0][:, 0]
            last = first + share * (axis.last - first)
            shortened = eqx.tree_at(lambda axis: axis.last, axis, last)
            x.append(shortened.chart(np.sinh(REACH) * outward[k, None]).x)
            log_volume += jnp.abs(outward[k]) * jnp.where(outward[k] > 0, last[1], last[0])
        return channels(jnp.concatenate(x)).at[-1].add(log_volume)

    along = jax.vmap(jax.vmap(far_out, (0, None)), (None, 0))
    rises = jnp.diff(along(jnp.array(outwards, float), jnp.array([0.25, 0.5, 1])), axis=0)
    largest = jnp.max(jnp.abs(rises[..., :-1]), axis=-1, keepdims=True)
    nearer, far = rises / largest
    # A share that halves as the log of the distance doubles, like n's beside log n!, tends to 0.
    outgrown = (largest[1] > _VAST) & (jnp.abs(far) < _OUTGROWN * jnp.abs(nearer))
    far = jnp.where(outgrown, 0, far)
    return Rim(planes(far[:, :-1], -far[:, -1]), (len(axes) == 1) & outgrown[:, :-1].any(axis=1))
