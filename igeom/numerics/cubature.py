"""Adaptive cubature of exp(theta . t(x) + prior(x)), with its first two moments of t.

The support is cut into boxes, and the box with the largest error is halved until all is resolved.
The search looks at the logarithm of the integrand, in which even a very narrow peak is a broad
hill, and halves any box whose hills could hide mass between its nodes.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.axes import Axis
from igeom.numerics.linalg import EPS, matvec

TOLERANCE = 3e-10  # for estimates of the error, which are seldom less than 100 times too large
_NEGLIGIBLE = 1e-13
_LARGEST_LOG = 1e16  # of an integrand whose peak float64 can tell from its surroundings


class Integrand(eqx.Module):
    """`channels(x)` is t(x) followed by the log of the prior."""

    channels: Callable[[Array], Array]
    axes: tuple[Axis, ...]
    low: Array  # the corners of the boxes with which every search opens
    high: Array
    opening: Array  # how many of those are in use

    @property
    def summed(self) -> bool:
        """True if one box holds every point of the support."""
        return all(axis.listed for axis in self.axes)

    def continued(self, x: Array, shift: Array) -> tuple[Array, Array]:
        """The channels at each row of x, and their change over its shift."""
        values, change = jax.vmap(lambda *pair: jax.jvp(self.channels, pair[:1], pair[1:]))(
            x, shift
        )
        return values, jnp.where(jnp.isfinite(change), change, 0)

    def at(self, theta: Array, x: Array, shift: Array) -> tuple[Array, Array]:
        """The channels and the log of the integrand."""
        values, change = self.continued(x, shift)
        slopes = jnp.append(theta, 1)
        # Continuing what is already nothing could only do harm.
        dead = (values[:, -1] == -jnp.inf) | (
            jnp.any(jnp.abs(shift) > 1e-3 * jnp.abs(x), axis=1) & (matvec(values, slopes) < -1e9)
        )
        values = jnp.where(dead[:, None], 0, values + change)
        return values, jnp.where(dead, -jnp.inf, matvec(values, slopes))


class BoxNodes(NamedTuple):
    """The nodes of one box, flattened."""

    x: Array
    shift: Array
    log_slope: Array
    weights: Array


def grid(axes: tuple[Axis, ...], low: Array, high: Array) -> tuple[BoxNodes, list]:
    """The grid of a box, and the rule on each of its axes."""
    rules = [axis.rule(low[k], high[k]) for k, axis in enumerate(axes)]
    places = [axis.place(low[k], high[k], rules[k].nodes) for k, axis in enumerate(axes)]
    x, shift, log_slope, weights = (
        jnp.stack(jnp.meshgrid(*column, indexing="ij"), axis=-1).reshape(-1, len(axes))
        for column in (*zip(*places, strict=True), [rule.weights for rule in rules])
    )
    return BoxNodes(x, shift, log_slope.sum(axis=1), weights.prod(axis=1)), rules


class _Box(NamedTuple):
    """Masses and errors are in units of exp(top)."""

    low: Array
    high: Array
    top: Array  # the largest log integrand at a node
    mass: Array
    mean: Array
    variance: Array
    errors: Array  # on each axis, of 1, t - mean and (t - mean)^2
    terms: Array  # the mean size of the terms in the log integrand
    hidden: Array  # on each axis, how high a peak between the nodes could be
    summit: Array  # the height of the highest node that could hide one
    rim: Array  # the largest log integrand at an end of v


class Partition(NamedTuple):
    """The boxes that matter, most important first."""

    low: Array
    high: Array
    shares: Array  # of each, in the mass and the variances
    divergent: Array
    error: Array  # relative
    log_mass: Array
    mean: Array  # of t
    variance: Array

    @property
    def resolved(self) -> Array:
        return self.error <= 2 * TOLERANCE

    @property
    def needed(self) -> Array:
        return jnp.sum(self.shares > _NEGLIGIBLE)


class _Search(NamedTuple):
    boxes: _Box
    used: Array
    box: Array  # the next to halve
    axis: Array
    settled: Array


@partial(jax.jit, static_argnums=(2, 3))
def partition(integrand: Integrand, theta: Array, keep: int, budget: int) -> Partition:
    """At most `keep` boxes, from a search among at most `budget`. Nothing here has a derivative."""
    integrand, theta = lax.stop_gradient((integrand, theta))
    if integrand.summed:
        return _whole(integrand, theta)
    assess, opening = jax.vmap(partial(_assess, integrand, theta)), integrand.opening
    low, high = (
        jnp.resize(ends, (budget, ends.shape[1])) for ends in (integrand.low, integrand.high)
    )
    boxes = jax.tree.map(lambda a: jnp.zeros(a.shape), jax.eval_shape(assess, low, high))
    nothing = jnp.full(budget, -jnp.inf, dtype=float)
    boxes = boxes._replace(
        low=low,
        high=high,
        top=nothing,
        summit=nothing,
        rim=nothing,
    )

    def halve(state: _Search) -> _Search:
        low, high = state.boxes.low[state.box], state.boxes.high[state.box]
        cut = jnp.arange(len(low)) == state.axis
        lows = jnp.stack([low, jnp.where(cut, (low + high) / 2, low)])
        highs = jnp.stack([jnp.where(cut, (low + high) / 2, high), high])
        boxes = jax.tree.map(
            lambda old, new: old.at[state.box].set(new[0]).at[state.used].set(new[1]),
            state.boxes,
            assess(lows, highs),
        )
        verdict, unseen = _judge(boxes), state.used + 1 - opening  # the opening boxes go first
        worst = jnp.divmod(jnp.argmax(verdict.urgency), len(low))
        box, axis = jnp.where(unseen < opening, jnp.array([unseen, 0]), jnp.array(worst))
        settled = verdict.divergent | (verdict.error <= TOLERANCE) | ~(verdict.urgency.max() > 0)
        return _Search(boxes, state.used + 1, box, axis, settled & (unseen >= opening))

    start = _Search(boxes, opening, jnp.array(0), jnp.array(0), jnp.array(False))
    boxes = lax.while_loop(lambda s: ~s.settled & (s.used < budget), halve, start).boxes
    verdict = _judge(boxes)
    shares, order = lax.top_k(verdict.shares, keep)
    dropped = verdict.shares.at[order].set(0).sum()
    # Places that no box has filled get an empty one.
    high = jnp.where(shares[:, None] > 0, boxes.high[order], boxes.low[order])
    summary = verdict.error + dropped, verdict.log_mass, verdict.mean, verdict.variance
    return Partition(boxes.low[order], high, shares, verdict.divergent, *summary)


def _whole(integrand: Integrand, theta: Array) -> Partition:
    """The one box of a support that is summed in full."""
    nodes, _ = grid(integrand.axes, integrand.low[0], integrand.high[0])
    values, log_f = integrand.at(theta, nodes.x, nodes.shift)
    divergent = ~(jnp.abs(jnp.max(log_f)) < _LARGEST_LOG) | jnp.any(jnp.isnan(log_f))
    t, masses = values[:, :-1].T, jax.nn.softmax(log_f)
    mean = matvec(t, masses)
    log_mass = jax.nn.logsumexp(log_f)
    variance = _floored(matvec((t - mean[:, None]) ** 2, masses), mean)
    summary = jnp.where(divergent, jnp.inf, 0), log_mass, mean, variance
    return Partition(integrand.low, integrand.high, jnp.ones(1), divergent, *summary)


def _assess(integrand: Integrand, theta: Array, low: Array, high: Array) -> _Box:
    nodes, rules = grid(integrand.axes, low, high)
    shape = tuple(axis.size for axis in integrand.axes)
    values, log_f = integrand.at(theta, nodes.x, nodes.shift)
    log_f = jnp.where(nodes.log_slope == -jnp.inf, -jnp.inf, log_f + nodes.log_slope)
    top = jnp.max(log_f)
    f = jnp.exp(log_f - jnp.where(top == -jnp.inf, 0, top))
    values = jnp.where(f[:, None] > 0, values, 0).T

    mass = jnp.sum(nodes.weights * f)
    shares = nodes.weights * f / jnp.where(mass > 0, mass, 1)
    mean = matvec(values[:-1], shares)
    deviation = values[:-1] - mean[:, None]
    moments = jnp.concatenate([f[None], f * deviation, f * deviation**2]).reshape(-1, *shape)
    marginals = [_marginal(moments, [rule.weights for rule in rules], k) for k in range(len(shape))]
    errors = [
        jnp.abs(matvec(marginal[:, None], rule.null)).sum(axis=1)
        for marginal, rule in zip(marginals, rules, strict=True)
    ]
    variance = matvec(deviation**2, shares)
    terms = jnp.sum(jnp.abs(jnp.append(theta, 1)) * matvec(jnp.abs(values), shares))

    log_f = log_f.reshape(shape)
    rims = [
        jnp.where(end, jnp.max(jnp.take(log_f, side, axis=k)), -jnp.inf)
        for k, axis in enumerate(integrand.axes)
        for side, end in ((0, axis.is_end(low[k])), (-1, axis.is_end(high[k])))
    ]
    hills = _hills(log_f, [rule.exact for rule in rules])
    rim = jnp.max(jnp.array(rims))
    return _Box(low, high, top, mass, mean, variance, jnp.array(errors), terms, *hills, rim)


def _marginal(moments: Array, weights: list[Array], kept: int) -> Array:
    for k in reversed(range(len(weights))):
        if k != kept:
            moments = jnp.tensordot(moments, weights[k], axes=(k + 1, 0))
    return moments


def _hills(log_f: Array, exact: list[Array]) -> tuple[Array, Array]:
    """Near a node above its neighbours, a parabola rises by less than the larger fall to them."""
    is_summit, rises = jnp.array(True), []
    for k, every_point in enumerate(exact):
        padding = [(int(j == k),) * 2 for j in range(log_f.ndim)]
        steps = jnp.diff(jnp.pad(log_f, padding, constant_values=-jnp.inf), axis=k)
        up, down = lax.slice_in_dim(steps, 0, -1, axis=k), -lax.slice_in_dim(steps, 1, None, axis=k)
        index = lax.broadcasted_iota(int, log_f.shape, k)
        interior = (index > 0) & (index < log_f.shape[k] - 1) & ~every_point
        is_summit &= every_point | ((up > 0) & (down > 0))
        rises.append(jnp.where(interior, 3 * jnp.minimum(jnp.maximum(up, down), 1e300), 0))
    rise = reduce(jnp.add, rises)
    height = jnp.where(is_summit & (rise > 6 * len(exact)), log_f, -jnp.inf).ravel()
    bound = jnp.where(height > -jnp.inf, height + rise.ravel(), -jnp.inf)
    highest = jnp.argmax(bound)
    by_axis = jnp.array([rise.ravel()[highest] for rise in rises])
    return jnp.where(by_axis == by_axis.max(), bound[highest], -jnp.inf), jnp.max(height)


class _Verdict(NamedTuple):
    urgency: Array  # of halving each box on each axis
    shares: Array  # of each box, in the mass and the variances
    error: Array
    divergent: Array
    log_mass: Array
    mean: Array
    variance: Array


def _floored(variance: Array, mean: Array) -> Array:
    """No less than rounding could leave, so that errors can be measured against it."""
    return variance + (1e-8 * mean) ** 2 + 1e-280


def _judge(boxes: _Box) -> _Verdict:
    peak = jnp.max(boxes.top)
    unit = jnp.exp(boxes.top - peak)
    total = jnp.sum(unit * boxes.mass)
    unit /= jnp.maximum(total, 1e-30)
    mass = unit * boxes.mass

    mean = matvec(boxes.mean.T, mass)
    offset = jnp.abs(boxes.mean - mean)
    squares = boxes.variance + offset**2
    variance = _floored(matvec(squares.T, mass), mean)
    shares = mass + jnp.mean(mass[:, None] * squares / variance, axis=1)
    plain, first, second = jnp.split(unit[:, None, None] * boxes.errors, [1, 1 + len(mean)], axis=2)
    offset = offset[:, None]
    of_variance = (second + 2 * offset * first + offset**2 * plain) / variance
    errors = plain[..., 0] + jnp.mean(first / jnp.sqrt(variance) + of_variance, axis=2) / 2

    # Halving cannot remove the rounding of the terms, or of the nodes' places.
    width, where = boxes.high - boxes.low, jnp.abs(boxes.high + boxes.low)
    blur = jnp.sum(8 * where / jnp.where(width > 0, width, 1), axis=1)
    noise = shares * jnp.minimum(EPS * (2 * boxes.terms + blur), 1e-3)
    errors = jnp.maximum(errors - noise[:, None], 0)

    # A hill far deeper than the terms are large cannot be a peak that rounding would spare.
    depth = 1e13 if width.shape[1] == 1 else 1e3 * (1 + matvec(boxes.terms, mass))
    suspect = (boxes.summit > peak - depth)[:, None] & (boxes.hidden > peak - 35)
    divisible = width > 1e-14 * where + 1e-100
    errors = jnp.maximum(errors, jnp.where(suspect & divisible, 1e-6, 0))
    rim = jnp.max(boxes.rim) - peak > np.log(_NEGLIGIBLE)
    divergent = rim | ~(jnp.abs(peak) < _LARGEST_LOG)
    return _Verdict(
        jnp.where(divisible, errors, 0),
        shares,
        errors.sum(),
        divergent,
        peak + jnp.log(total),
        mean,
        variance,
    )
