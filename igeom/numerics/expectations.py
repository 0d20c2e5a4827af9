"""Moments of features under a weight, which differentiate in whatever the two depend on.

`survey` finds boxes that resolve the integrand, and has no derivative. `moments` sums over their
nodes. Those move with the formula's knots, so that a derivative is right even where a kink moves.
A node at which the integrand is not finite counts as empty; `audit` tells if that matters.
"""

from collections.abc import Callable
from functools import partial
from math import isfinite, prod
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics import noise
from igeom.numerics.arms import ArmAxis, arms_from
from igeom.numerics.axes import REACH, Axis, IntegerAxis
from igeom.numerics.cubature import Integrand, grid, partition
from igeom.numerics.forward import by_forward_mode
from igeom.numerics.knots import Formula, Knots, displacements, find_knots
from igeom.numerics.linalg import matvec

Channels = Callable[[Array], Array]  # the features at x, followed by the log of the weight

_KNOTS = {1: 16, 2: 3, 3: 2}  # the most on each axis, by the number of axes
_CUTS = {1: [-REACH, -3.4, 0, 3.4, REACH], 2: [-REACH, 0, 3.4, REACH], 3: [-REACH, 0, 3.4, REACH]}
_COUNT_CUTS = np.arcsinh([-9, -4, 0, 4, 9])  # of a long range of integers
_SEARCH_ROOM = {1: 128, 2: 768, 3: 768}  # boxes, beyond those with which the search opens
_MOST_OPENING = 256
_NEGLIGIBLE = 1e-22  # a box's share. Derivatives weigh the tails more than the survey does.
_FAINT = -90.0  # the log of a node's weight, with its features, as a share of the mass
_TELLING = np.log(1e-11)  # and one that should not lie beside a node without a value
_NOTHING = -1e300  # a log weight that no overflow inside a formula gives
_NODES_AT_ONCE = 300


class Quadrature(NamedTuple):
    axes: tuple[Axis, ...]
    knots: tuple[Knots, ...]  # of each axis
    base: Array  # the point through which the knots were sought
    low: Array  # the corners of the boxes, most important first
    high: Array
    used: Array  # how many matter
    log_mass: Array  # roughly, as are the next two
    mean: Array  # of the features
    spread: Array
    error: Array  # an estimate, which is seldom less than 100 times too large
    divergent: Array


class Moments(NamedTuple):
    """All are floats, so that it can be differentiated as a whole."""

    log_mass: Array
    mean: Array
    covariance: Array
    third: Array  # the third central moments of the first few features


class _Finite(eqx.Module):
    channels: Channels

    def __call__(self, x: Array) -> Array:
        values = self.channels(x)
        return jnp.where(
            jnp.isfinite(values).all(), values, jnp.zeros_like(values).at[-1].set(-jnp.inf)
        )


def integrand_of(channels: Channels, found: Quadrature) -> Integrand:
    return Integrand(_Finite(channels), found.axes, found.low, found.high, found.used)


def survey(channels: Channels, formula: Formula, axes: tuple[Axis, ...]) -> Quadrature:
    """`formula` is read for its knots. It and `channels` are pytrees."""
    return _survey(*lax.stop_gradient((channels, formula, axes)))


@jax.jit
def _survey(channels: Channels, formula: Formula, axes: tuple[Axis, ...]) -> Quadrature:
    base, knots = knots_of(formula, axes)
    # Scales are sought on lines through the first knots, where the mass is likeliest to be.
    centre = jnp.array([
        base[k] if axis.discrete else jnp.nan_to_num(found.x[0], posinf=base[k])
        for k, (axis, found) in enumerate(zip(axes, knots, strict=True))
    ])  # fmt: skip

    def cut(k: int) -> Axis:
        if axes[k].discrete:
            return axes[k]
        return arms_from(axes[k], knots[k], lambda x: channels(centre.at[k].set(x))[-1])

    axes = tuple(map(cut, range(len(axes))))
    low, high, count = _opening(axes, knots)
    integrand = Integrand(_Finite(channels), axes, low, high, count)
    room = 2 * len(low) + _SEARCH_ROOM[len(axes)]
    theta = jnp.zeros(jax.eval_shape(channels, base).size - 1)
    boxes = partition(integrand, theta, room, room)
    error = jnp.where(count <= len(low), boxes.error, jnp.inf)
    count, spread = jnp.sum(boxes.shares > _NEGLIGIBLE), jnp.sqrt(boxes.variance)
    summary = count, boxes.log_mass, boxes.mean, spread, error, boxes.divergent
    return Quadrature(axes, knots, base, boxes.low, boxes.high, *summary)


def _inner_point(axis: Axis) -> float:
    """Not a round number, at which a product with it might vanish; but whole on the integers."""
    if isinstance(axis, IntegerAxis):
        return min(axis.centre + 1, axis.upper)
    if isfinite(axis.lower) and isfinite(axis.upper):
        return axis.lower + 0.43 * (axis.upper - axis.lower)
    return axis.lower + 0.7 if isfinite(axis.lower) else min(axis.upper - 0.7, 0.7)


def knots_of(formula: Formula, axes: tuple[Axis, ...]) -> tuple[Array, tuple[Knots, ...]]:
    """A point inside, and the knots on the line through it along each axis."""
    base, slots = jnp.array([_inner_point(axis) for axis in axes]), _KNOTS[len(axes)]
    return base, tuple(
        find_knots(formula, base, k, axis.lower, axis.upper, slots) for k, axis in enumerate(axes)
    )


def _opening(axes: tuple[Axis, ...], knots: tuple[Knots, ...]) -> tuple[Array, Array, Array]:
    """The corners of the boxes with which a search opens, and how many are needed."""

    def stretches(axis: Axis, knots: Knots) -> tuple[Array, Array]:
        if isinstance(axis, ArmAxis):
            return axis.stretches(np.array(_CUTS[len(axes)]))
        cuts = jnp.array(axis.span)
        if isinstance(axis, IntegerAxis) and not axis.listed:
            inner = jnp.append(_COUNT_CUTS, jnp.arcsinh(jnp.arcsinh(knots.x - axis.centre)))
            cuts = jnp.sort(jnp.append(cuts, jnp.clip(inner, *axis.span)))
        return cuts[:-1], cuts[1:]

    low, high = (
        jnp.stack(jnp.meshgrid(*ends, indexing="ij"), axis=-1).reshape(-1, len(axes))
        for ends in zip(*map(stretches, axes, knots), strict=True)
    )
    used = jnp.all(high > low, axis=1)
    chosen = jnp.nonzero(used, size=min(len(used), _MOST_OPENING))[0]
    return low[chosen], high[chosen], used.sum()


def moments(found: Quadrature, channels: Channels, formula: Formula, skewed: int = 0) -> Moments:
    """With third moments for the first `skewed` features.

    The channels need not be those of the survey, if its `mean` and `spread` are set to suit.
    """
    return by_forward_mode(partial(_moments, skewed=skewed), found, channels, formula)


@partial(jax.jit, static_argnames="skewed")
def _moments(found: Quadrature, channels: Channels, formula: Formula, skewed: int) -> Moments:
    moves = [
        displacements(formula, found.base, k, knots) if isinstance(axis, ArmAxis) else None
        for k, (axis, knots) in enumerate(zip(found.axes, found.knots, strict=True))
    ]

    def add(total: Moments, nodes: _Nodes) -> Moments:
        """Sums of powers of the features' deviations from the survey's mean."""
        weights, deviations = _weighed(found, channels, moves, nodes)
        weighted, first = weights * deviations, deviations[:skewed]
        squares = matvec(weighted[:, None], deviations)
        cubes = matvec((weighted[:skewed, None] * first)[:, :, None], first)
        return jax.tree.map(jnp.add, total, Moments(weights.sum(), weighted.sum(1), squares, cubes))

    size = len(found.mean)
    nothing = Moments(*map(jnp.zeros, [(), (size,), (size, size), (skewed,) * 3]))
    mass, first, second, third = _over_nodes(found, add, nothing)
    offset = first / mass
    covariance = second / mass - jnp.outer(offset, offset)
    d, c = offset[:skewed], covariance[:skewed, :skewed]
    mixed = d[:, None, None] * c
    third = third / mass - (mixed + mixed.transpose(1, 0, 2) + mixed.transpose(1, 2, 0))
    third -= d[:, None, None] * jnp.outer(d, d)
    covariance = (covariance + covariance.T) / 2
    return Moments(found.log_mass + jnp.log(mass), found.mean + offset, covariance, third)


class Audit(NamedTuple):
    whole: Array  # False if the integrand overflows, or has no value, somewhere beside its mass
    rounding: Array  # of the log of the weight, where the mass is


@jax.jit
def audit(found: Quadrature, channels: Channels) -> Audit:
    """Reruns with noise keep an overflow finite, which tells it from a weight that is truly 0."""
    found, channels = lax.stop_gradient((found, channels))
    axes, at_each = found.axes, jax.vmap(jax.vmap(channels))
    # Boxes of integers share no nodes, so the neighbours of each are visited too.
    units = np.eye(len(axes))[[axis.discrete for axis in axes]]
    steps = np.vstack([np.zeros(len(axes)), units, -units])[:, None]
    lower, upper = np.array([(axis.lower, axis.upper) for axis in axes]).T

    def beside(flags: Array) -> Array:
        """The nodes that are next to a flagged one in their box, or flagged themselves."""
        boxes, window = flags.reshape(-1, *(a.size for a in axes)), (1,) + (3,) * len(axes)
        return lax.reduce_window(boxes, False, lax.max, window, (1,) * len(window), "SAME").ravel()

    def add(total: Audit, nodes: _Nodes) -> Audit:
        x = jnp.clip(nodes.x + steps, lower, upper)
        values, copies = at_each(x), noise.reruns(lambda: at_each(x)[..., -1], ties=False)
        has_value = jnp.isfinite(values).all(axis=-1)
        is_empty = (values[..., -1] == -jnp.inf) & ~jnp.any(copies > _NOTHING, axis=0)
        is_sound = has_value | is_empty | (nodes.log_slope == -jnp.inf)

        level = jnp.add(*_continued(channels, nodes.x.T, nodes.shift.T))[-1] - found.log_mass
        has_mass = has_value[0] & (level + nodes.log_slope > _TELLING)
        whole = jnp.all(is_sound[0] | ~beside(has_mass)) & jnp.all(is_sound | ~has_mass)
        errors = noise.scatter(values[0, :, -1], copies[:, 0]) * jnp.exp(level + nodes.log_weight)
        return Audit(total.whole & whole, total.rounding + jnp.sum(jnp.where(has_mass, errors, 0)))

    return _over_nodes(found, add, Audit(jnp.array(True), jnp.zeros(())))


def _over_nodes(found: Quadrature, add: Callable[[Any, "_Nodes"], Any], total: Any) -> Any:
    """total = add(total, nodes), for a few boxes at a time."""
    per_box = prod(axis.size for axis in found.axes)
    at_once = min(max(_NODES_AT_ONCE // per_box, 1), len(found.low))

    def step(chunk: Array, total: Any) -> Any:
        return add(total, place_nodes(found, chunk * at_once + jnp.arange(at_once)))

    return lax.fori_loop(0, -(-found.used // at_once), step, total)


class _Nodes(NamedTuple):
    """Of several boxes, flattened."""

    x: Array
    shift: Array
    log_weight: Array
    log_slope: Array  # of dx / dv, which does not shrink with the box
    arm: Array  # on each axis that has arms


@jax.jit
def place_nodes(found: Quadrature, boxes: Array) -> _Nodes:
    def of_box(box: Array) -> _Nodes:
        low, high = found.low[box], found.high[box]
        nodes, axes = grid(found.axes, low, high)[0], list(enumerate(found.axes))
        log_slope = jnp.where(box < found.used, nodes.log_slope, -jnp.inf)
        log_width = sum(jnp.log(high[k] - low[k]) for k, axis in axes if not axis.discrete)
        arm = [a.arm(low[k], high[k]) if isinstance(a, ArmAxis) else 0 for k, a in axes]
        arms = jnp.broadcast_to(jnp.array(arm), nodes.x.shape)
        log_weight = log_slope + jnp.log(nodes.weights)
        return _Nodes(nodes.x, nodes.shift, log_weight, log_slope - log_width, arms)

    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:]), jax.vmap(of_box)(boxes))


def _weighed(
    found: Quadrature, channels: Channels, moves: list[Array | None], nodes: _Nodes
) -> tuple[Array, Array]:
    """The nodes' weights, and a row of deviations for each feature."""
    x, shift, stretch = list(nodes.x.T), list(nodes.shift.T), jnp.ones(len(nodes.x))
    for k, (axis, move) in enumerate(zip(found.axes, moves, strict=True)):
        if isinstance(axis, ArmAxis) and move is not None:
            moved, factor = axis.follow(nodes.arm[:, k], nodes.x[:, k], move)
            x[k], shift[k], stretch = x[k] + moved, shift[k] * factor, stretch * factor

    values, change = _continued(channels, jnp.stack(x), jnp.stack(shift))
    has_value, values = jnp.isfinite(values).all(axis=0), values + change
    level, deviations = values[-1] - found.log_mass, values[:-1] - found.mean[:, None]
    size = jnp.max(jnp.abs(deviations) / found.spread[:, None], axis=0)
    counts = has_value & (level + nodes.log_weight + 4 * jnp.log1p(size) > _FAINT)
    weights = jnp.where(counts, jnp.exp(level + nodes.log_weight) * stretch, 0)
    return weights, jnp.where(counts, deviations, 0)


def _continued(channels: Channels, x: Array, shift: Array) -> tuple[Array, Array]:
    """The channels, and their change over the shift. Nodes lie along the last axis."""
    along = jax.vmap(lambda x, dx: jax.jvp(channels, (x,), (dx,)), in_axes=1, out_axes=1)
    values, change = along(x, shift)
    return values, jnp.where(jnp.isfinite(change), change, 0)
