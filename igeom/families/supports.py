"""The sets over which `from_statistics` integrates, and their preparation for cubature."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import is_traced
from igeom.core.errors import DomainError, UsageError
from igeom.numerics.axes import Axis, IntegerAxis
from igeom.numerics.cubature import Integrand

_NODES = {1: 33, 2: 33, 3: 27}  # on each axis of a box, by the number of axes
_LISTED = {1: 2048, 2: 128, 3: 27}  # a range of integers up to this long is summed term by term
_MAX_LANDMARKS = 32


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


def prepare(channels: Callable[[Array], Array], ranges: tuple[Range, ...]) -> Integrand:
    """The integrand with its axes, each going as near its ends as the functions stay finite."""
    axes = tuple(_axis(part, len(ranges)) for part in ranges)
    lasts, landmarks = _survey(channels, axes)
    axes = tuple(eqx.tree_at(lambda a: a.last, *pair) for pair in zip(axes, lasts, strict=True))
    low, high = axes[0].span
    if len(axes) > 1 or getattr(axes[0], "listed", False):
        return Integrand(channels, axes, jnp.array([low, high]))
    even = np.arcsinh([-16, -9, -4, 0, 4, 9, 16])
    cuts = jnp.sort(jnp.clip(jnp.concatenate([np.r_[low, even, high], landmarks]), low, high))
    return Integrand(channels, axes, cuts if is_traced(cuts) else jnp.asarray(np.unique(cuts)))


def _axis(part: Range, count: int) -> Axis:
    size, last = _NODES[count], jnp.full(2, 138.0, dtype=float)
    if isinstance(part, Interval):
        return Axis(part.lower, part.upper, size, last)
    length = part.upper - part.lower + 1
    return IntegerAxis(
        part.lower, part.upper, int(length) if length <= _LISTED[count] else size, last
    )


@jax.jit
def _survey(
    channels: Callable[[Array], Array], axes: tuple[Axis, ...]
) -> tuple[list[Array], Array]:
    channels = jax.vmap(jax.lax.stop_gradient(channels))
    middle = jnp.array([axis.end_points(2)[1][:, 0].mean() + 0.0 for axis in axes])
    middle = jnp.where(np.array([isinstance(a, IntegerAxis) for a in axes]), middle.round(), middle)
    lasts = []
    for k, axis in enumerate(axes):
        logs, points = axis.end_points(400)
        values = channels(jnp.tile(middle, (points.size, 1)).at[:, k].set(points.ravel()))
        tame = jnp.all(jnp.abs(values) < 1e60, axis=1) | (values[:, -1] == -jnp.inf)
        reached = jnp.cumprod(tame.reshape(points.shape), axis=1).sum(axis=1)
        lasts.append(jnp.asarray(logs)[np.arange(2), jnp.maximum(reached - 1, 0)])
    if len(axes) > 1:
        return lasts, jnp.zeros(0)
    return lasts, _landmarks(channels, eqx.tree_at(lambda axis: axis.last, axes[0], lasts[0]))


def _landmarks(channels: Callable[[Array], Array], axis: Axis) -> Array:
    """Where a function turns or levels off, on a fine grid. A node there shows a narrow bump."""
    v = jnp.linspace(-3.8, 3.8, 2**17)
    x = axis.chart(jnp.sinh(v)).x
    fresh = jnp.nonzero(jnp.diff(x) != 0, size=len(v), fill_value=len(v) - 1)[0]
    v, values = v[fresh], channels(x[fresh, None])
    steps = jnp.nan_to_num(jnp.diff(jnp.maximum(values, -1e300), axis=0))
    sizes = jnp.maximum(jnp.abs(steps[1:]), jnp.abs(steps[:-1]))
    turns = (jnp.sign(steps[1:]) != jnp.sign(steps[:-1])) & (
        sizes > 1e-12 * (1 + jnp.abs(values[1:-1]))
    )
    inner = v[1:-1]
    rank = jnp.where(turns.any(axis=1) & (jnp.abs(inner) < 3.79), -jnp.abs(inner), -jnp.inf)
    ranks, chosen = jax.lax.top_k(rank, _MAX_LANDMARKS)
    return jnp.where(ranks > -jnp.inf, inner[chosen], 0)
