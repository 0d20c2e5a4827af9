"""The two steps of EM, for a batch of runs. Arrays begin with the axes (runs, k).

Each component measures the observations from one of its own, its *anchor*, where the family has
such a shift. So a narrow component far from the others keeps its digits.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.arrays import host_array
from igeom.core.batches import Kernel, Rows
from igeom.core.calls import attempt
from igeom.core.compiling import run_compiled
from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import Member, at_argument, at_gradient, at_theta
from igeom.core.rounding import PRECISION
from igeom.inference.distribution import observed
from igeom.inference.mixtures.rows import put, take
from igeom.numerics.linalg import EPS, dot

_BLOCK = 2**15  # statistics, for all the components of a block of observations
_LEAST_ROWS = 5  # fewer would be compiled apart
# A mean on the edge of the family moves inside, by the first of these shares that serves.
_INWARDS, _FURTHER = (1e-9, 1e-6), 1e-4
_UNBOUNDED = 1.0  # nats that the entropy loses between the last two, if the likelihood has no bound


class Sample(NamedTuple):
    """Observations in blocks, of which `used` hold any. Padding has no weight."""

    data: Array
    weights: Array
    used: int
    size: float  # the sum of the weights


def in_blocks(data: np.ndarray, weights: np.ndarray, statistics: int) -> Sample:
    """`statistics` are computed for each observation. Every weight must be positive."""
    block = 2 ** max(4, min(10, (_BLOCK // statistics).bit_length()))
    used = -(-len(data) // block)
    room = max(32, 2 ** (used - 1).bit_length())

    def blocks(array: np.ndarray, filler: Any) -> Array:
        longer = host_array((room * block, *array.shape[1:]))
        longer[: len(array)], longer[len(array) :] = array, filler
        return jax.device_put(longer.reshape(room, block, *array.shape[1:]))

    return Sample(blocks(data, data[0]), blocks(weights, 0), used, float(weights.sum()))


def from_anchor(
    family: Family, anchor: Array, data: Array
) -> tuple[Array, Callable[[Array], Array]]:
    """The data as that component sees them, and the map back for its theta."""
    both = jnp.concatenate([anchor[None], data])
    shifted, restore = observed(family).centre(both, jnp.zeros(len(both)).at[0].set(1))
    return shifted[1:], restore


class Components(NamedTuple):
    anchors: Any
    theta: Any
    offsets: Any  # the log of the weight, less psi


def _posterior(family: Family, parts: Components, data: Array) -> tuple[Array, Array, Array]:
    """For one run: statistics (k, dim, n), responsibilities (k, n), and log p / q (n)."""

    def statistics(anchor: Array) -> Array:
        seen = from_anchor(family, anchor, data)[0]
        return jax.vmap(observed(family).statistics, out_axes=1)(seen)

    t = jax.vmap(statistics)(parts.anchors)
    joint = _sum(parts.theta[..., None] * t, axis=1) + parts.offsets[:, None]
    top = _fold(jnp.maximum, jnp.max, joint, axis=0)
    terms = lax.optimization_barrier(jnp.exp(joint - top))
    total = _sum(terms, axis=0)
    return t, terms / total, top + jnp.log(total)


def _fold(pairwise: Any, whole: Any, array: Array, axis: int) -> Array:
    """XLA reduces a short axis several times faster when that is written out."""
    return (
        reduce(pairwise, jnp.unstack(array, axis=axis))
        if array.shape[axis] <= 16
        else whole(array, axis=axis)
    )


_sum = partial(_fold, jnp.add, jnp.sum)


def expect(family: Family, parts: Components, sample: Sample, active: np.ndarray) -> Any:
    """The log-likelihood less that of q; and each component's count and sum of statistics."""
    used = np.where(active, sample.used, 0)
    return jax.device_get(
        run_compiled(_expect, None, family, parts, *sample[:2], used, long_batch=True)
    )


def _expect(
    _: None, family: Family, parts: Components, data: Array, weights: Array, used: Array
) -> Any:
    def of_run(parts: Components, used: Array) -> Any:
        def add(i: Array, totals: tuple[Array, ...]) -> tuple[Array, ...]:
            t, shares, log_p = _posterior(family, parts, data[i])
            counts = shares * weights[i]
            sums = dot(weights[i], log_p), counts.sum(axis=1), jnp.sum(counts[:, None] * t, axis=2)
            return jax.tree.map(jnp.add, totals, sums)

        zeros = jnp.zeros(()), jnp.zeros_like(parts.offsets), jnp.zeros_like(parts.theta)
        return lax.fori_loop(0, used, add, zeros)

    return lax.map(lambda run: of_run(*run), (parts, used))


def responsibilities(_: None, family: Family, parts: Components, data: Array) -> Array:
    """For one run, and blocks of data."""
    return lax.map(lambda block: _posterior(family, parts, block)[1].T, data)


class Members(NamedTuple):
    mean: Any
    x: Any  # the potential's argument
    theta: Any
    psi: Any
    entropy: Any


class Maximum(NamedTuple):
    members: Members
    status: np.ndarray  # that of the solve for the mean itself, or OK if a member was found near it
    collapses: np.ndarray  # the mean is on an edge towards which the likelihood has no bound


def maximise(family: Family, means: np.ndarray, starts: np.ndarray) -> Maximum:
    """The member with each row's mean statistics. A row of `starts` may be NaN.

    On an edge with a bounded likelihood, as where an outcome never occurs, it is one just inside.
    """
    members, status = members_with(family, means, starts)
    collapses = np.zeros(len(means), bool)
    if not (rows := np.flatnonzero(status)).size:
        return Maximum(members, status, collapses)
    shares = np.array([*_INWARDS, _FURTHER])[:, None, None]
    inner = means[rows] + shares * (
        np.asarray(run_compiled(_start_mean, None, family)) - means[rows]
    )
    near, failed = members_with(family, inner, np.broadcast_to(starts[rows], inner.shape))
    collapses[rows] = near.entropy[-1] - near.entropy[-2] > _UNBOUNDED
    for i in reversed(range(len(_INWARDS))):
        found = (failed[i] == 0) & (failed[-2:] == 0).all(axis=0)
        members, status = put((members, status), rows[found], (take(near, (i, found)), 0))
    return Maximum(members, status, collapses)


def members_with(
    family: Family, means: np.ndarray, starts: np.ndarray
) -> tuple[Members, np.ndarray]:
    return _on_rows(_member_with, family, means, starts)


def members_at(family: Family, theta: np.ndarray) -> tuple[Members, np.ndarray]:
    return _on_rows(_member_at, family, theta)


def _on_rows(kernel: Kernel, family: Family, *vectors: np.ndarray) -> tuple[Members, np.ndarray]:
    shape = vectors[0].shape[:-1]
    count = math.prod(shape)
    rows = np.arange(max(count, _LEAST_ROWS)) % count
    found = attempt(kernel, family, *(Rows(a.reshape(count, -1)[rows], 1) for a in vectors))
    return jax.tree.map(lambda a: np.array(a)[:count].reshape(shape + a.shape[1:]), found)


def _member_at(family: Family, theta: Array) -> tuple[Members, Array]:
    return _described(at_theta(family, theta))


def _member_with(family: Family, mean: Array, start: Array) -> tuple[Members, Array]:
    if family.given_by_entropy:
        member = at_argument(family, mean)
    else:
        start = jnp.where(family.contains(start), start, family.hints.guess(mean))
        member = at_gradient(
            family, mean, start=jnp.where(family.contains(start), start, family.start)
        )
    return _described(member)


def _described(member: Member) -> tuple[Members, Array]:
    family, mean, (entropy, status) = member.family, member.mean, member.entropy()
    paired = dot(member.theta, mean)
    psi = entropy + paired if family.given_by_entropy else member.local.potential(member.x)
    precise = require(
        EPS * dot(jnp.abs(member.theta), jnp.abs(mean)) <= PRECISION, Status.IMPRECISE
    )
    status = first_failure(status, member.gradient_status(), precise)
    return Members(mean, member.x, member.theta, psi, entropy), status


def _start_mean(_: None, family: Family) -> Array:
    return at_argument(family, family.start, measure=False).mean
