"""The standard error of any result of a family from samples, by reweighting blocks of the draws.

Each replicate gives every block a slightly other weight, and MBAR's equations, linearised, then
move the normalizers. A result's variance is the squared length of its slope in those weights. That
is measured exactly along the directions that move the normalizers most, and along random ones for
the rest, as in Hutch++ (Meyer, Musco, Musco and Woodruff 2021). Its bias is half the
second derivative along a random direction.
"""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from igeom.core.arrays import is_eager
from igeom.core.compiling import run_compiled
from igeom.core.errors import DomainError, UsageError
from igeom.core.family import Family
from igeom.core.points import Point
from igeom.core.progress import progress
from igeom.families.samples.family import Sampled
from igeom.families.samples.mbar import Origins, laplacian
from igeom.families.samples.tails import with_a_further_draw

_STEP = 0.25  # a replicate moves a result by this share of its error
_FIRST_RANDOM, _SLIGHT = 8, 0.1  # so many random directions do, if they add under this share
_MIRRORED = 2  # random directions that are also taken backwards, to measure the bias
_MEMORIES = 8  # the length of a block
_LEAST_BLOCKS, _MOST_BLOCKS = 8, 1024  # in a run
_ENTRIES = 2**22  # of replicates times draws, and of blocks times runs, that are held at once


def sampling_error(function: Callable[[Family], Any], family: Family, replicates: int = 64) -> Any:
    """The standard error of function(family), for a family from samples. Call it outside jit.

    It allows for correlation along each run; and between runs of one length, as in replica
    exchange. `function` is called up to `replicates` times, and up to 20 more for the result's
    bias and the tails that no draw has reached. The error has the shape of the result: a number, an
    array, or a tuple or dict of them. A point gets the errors of its `.value`.
    """
    if not isinstance(family, Sampled):
        raise UsageError(
            f"sampling_error needs a family that from_samples made, not {family!r:.80}."
        )
    if not is_eager():
        raise UsageError("Call sampling_error outside jit, vmap and grad.")
    if not (isinstance(replicates, Integral) and replicates >= 4):
        raise UsageError(f"replicates must be an integer of at least 4, not {replicates!r:.60}.")

    def result(family: Family) -> Any:
        found = function(family)
        return jax.tree.map(_numbers, found, is_leaf=lambda node: isinstance(node, Point))

    value, blocks = result(family), _Blocks.of(family)
    responses = blocks.centred(
        np.asarray(
            run_compiled(_responses, len(blocks.run), family, blocks.of_draws, long_batch=True)
        )
    )
    directions, exact = _directions(blocks.joined(responses), replicates)
    changes = blocks.centred(_STEP * directions[blocks.shared_as], transposed=True)
    by_psi = _STEP * responses.T @ directions[blocks.shared_as]
    flat, unflatten = ravel_pytree(value)

    def change_in(other: Sampled) -> np.ndarray:
        # The draws cover a result by themselves, whatever is done to them here.
        found = result(eqx.tree_at(lambda f: f.checks_cover, other, jnp.array(False)))
        return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(found)]) - np.asarray(flat)

    slopes: list[np.ndarray] = []
    with progress("Replicates", changes.shape[1], after=2) as report:
        for replicate in _replicates(family, blocks.of_draws, changes, by_psi):
            slopes.append(change_in(replicate) / _STEP)
            report(len(slopes))
            if len(slopes) == exact + _FIRST_RANDOM and _is_settled(slopes, exact):
                break
    mirrored = slice(exact, exact + _MIRRORED)
    backwards = _replicates(family, blocks.of_draws, -changes[:, mirrored], -by_psi[:, mirrored])
    bends = np.add(slopes[mirrored], [change_in(other) / _STEP for other in backwards])
    bias = bends.mean(axis=0) / (2 * _STEP)
    seen = sum(_variances(slopes, exact)) + bias**2
    unseen = [change_in(other) ** 2 for other in with_a_further_draw(family)]
    return unflatten(_errors(np.max([seen, *unseen], axis=0)))


def _replicates(
    family: Sampled, blocks: np.ndarray, changes: np.ndarray, by_psi: np.ndarray
) -> Iterator[Sampled]:
    """The family for each column of changes, made a few at a time."""
    count, at_once = changes.shape[1], max(1, min(8, _ENTRIES // len(blocks)))
    for first in range(0, count, at_once):
        chosen = np.arange(first, first + at_once) % count
        given = family, blocks, changes[:, chosen], by_psi[:, chosen]
        tables = np.asarray(run_compiled(_log_weights, None, *given, long_batch=True))
        for log_weights in tables[: count - first]:
            yield eqx.tree_at(lambda f: f.log_prior, family, jnp.asarray(log_weights))


def _variances(slopes: list[np.ndarray], exact: int) -> tuple[np.ndarray, np.ndarray]:
    """Along the exact directions, and along all others."""
    squares = np.square(slopes)
    return squares[:exact].sum(axis=0), squares[exact:].mean(axis=0)


def _is_settled(slopes: list[np.ndarray], exact: int) -> bool:
    """True if the random directions add too little for their own noise to matter."""
    known, rest = _variances(slopes, exact)
    return bool(np.all(rest <= _SLIGHT * known + 1e-18 * np.max(known)))  # or only rounding


def _numbers(leaf: Any) -> np.ndarray:
    try:
        return np.asarray(leaf.value if isinstance(leaf, Point) else leaf, float)
    except (TypeError, ValueError):
        raise UsageError(f"The function must give numbers or points, not {leaf!r:.60}.") from None


def _errors(variances: np.ndarray) -> Array:
    if not np.isfinite(variances).all():
        raise DomainError("The function's result is not finite, here or for slightly other draws.")
    if not variances.any():
        raise UsageError(
            "The function's result does not move with the draws. Let it use the family that it is "
            "passed; and interpolate a peak, rather than take the best of a coarse grid."
        )
    return jnp.asarray(np.sqrt(variances))


class _Blocks(NamedTuple):
    of_draws: np.ndarray  # the block of each draw
    run: np.ndarray  # of each block
    shared_as: np.ndarray  # its weight's number: blocks of one time share theirs, if runs are alike
    shares: np.ndarray  # of its run
    kept: np.ndarray  # of a run's variance, by blocks that are centred and taken as independent

    @classmethod
    def of(cls, family: Sampled) -> "_Blocks":
        lengths, own = np.asarray(family.runs.lengths), np.asarray(family.runs.memories)
        alike, most = len(set(lengths)) == 1, min(_MOST_BLOCKS, _ENTRIES // len(lengths) ** 2)
        memories = np.full(len(own), own.max()) if alike else own
        counts = np.maximum(np.minimum(lengths / (1 + _MEMORIES * memories), most), _LEAST_BLOCKS)
        counts = np.minimum(2 ** np.log2(counts).astype(int), lengths)  # few sizes to compile
        firsts, run = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
        each = zip(firsts, counts, lengths, strict=True)
        of_draws = np.concatenate([first + np.arange(n) * count // n for first, count, n in each])
        shared_as = np.arange(len(run)) - alike * firsts[run]
        lost = np.minimum(own * counts / lengths, 0.5)
        kept = (1 - lost) * (1 - 1 / counts)
        return cls(of_draws, run, shared_as, np.bincount(of_draws) / lengths[run], kept[run, None])

    def centred(self, values: np.ndarray, transposed: bool = False) -> np.ndarray:
        """Blocks' sums less their share of the run's; or, `transposed`, weights less their mean."""
        before, after = (self.shares[:, None], 1) if transposed else (1, self.shares[:, None])
        totals = np.add.reduceat(before * values, np.flatnonzero(np.diff(self.run, prepend=-1)))
        return (values - after * totals[self.run]) / np.sqrt(self.kept)

    def joined(self, values: np.ndarray) -> np.ndarray:
        total = np.zeros((self.shared_as.max() + 1, values.shape[1]))
        np.add.at(total, self.shared_as, values)
        return total


def _directions(responses: np.ndarray, replicates: int) -> tuple[np.ndarray, int]:
    """Columns of changes to the weights, and the number of exact ones, which come first."""
    size, random = len(responses), np.random.default_rng(0)
    exact = np.linalg.svd(responses, full_matrices=False)[0][:, : min(replicates // 4, size - 1)]
    known, others = exact.shape[1], min(replicates, size) - exact.shape[1]
    basis = np.linalg.qr(np.c_[exact, random.choice([-1.0, 1.0], (size, others))])[0]
    lengths = np.repeat([1, np.sqrt(size - known)], [known, others])
    return basis * lengths, known


def _origins(family: Sampled) -> Origins:
    return Origins(family.features, family.runs.counts, family.runs.thetas, family.runs.b)


def _responses(count: int, family: Sampled, blocks: Array) -> Array:
    """The slope of each psi after the first in the weight of each of `count` blocks."""
    runs, origins, size = family.runs, _origins(family), 1024
    rows, blocks = (
        jnp.pad(a, (0, -len(a) % size), constant_values=count).reshape(-1, size)
        for a in (runs.rows, blocks)
    )

    def add(total: Array, part: tuple[Array, Array]) -> tuple[Array, None]:
        chances = origins.chances(runs.b, family.features[part[0]])[0]
        return total.at[part[1]].add(chances[1:].T, mode="drop"), None

    sums = lax.scan(add, jnp.zeros((count, len(runs.b))), (rows, blocks))[0]
    return jnp.linalg.solve(len(runs.rows) * laplacian(runs.overlaps)[1:, 1:], sums.T).T


def _log_weights(_: None, family: Sampled, blocks: Array, changes: Array, by_psi: Array) -> Array:
    """Of the table's rows, for each column of changes to the blocks' weights and to psi."""
    runs, origins = family.runs, _origins(family)
    added = jnp.zeros((len(runs.counts), changes.shape[1])).at[runs.rows].add(changes[blocks])
    direct = jnp.log(jnp.maximum(1 + added / jnp.maximum(runs.counts, 1)[:, None], 0.01))
    through_psi = lax.map(
        lambda t: origins.chances(runs.b, t)[0][1:].T @ by_psi, origins.blocks(family.features)
    )
    moves = (direct + through_psi.reshape(direct.shape)).T
    at_first = jnp.log(jnp.exp(moves) @ family.probabilities(family.start)[0])
    return family.log_prior + moves - at_first[:, None]
