"""The optional parts of a product, from those of its factors."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, groupby
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import block_diag

from igeom.core.errors import first_failure
from igeom.core.family import Family
from igeom.core.legendre import walls_of
from igeom.core.parts import Hints, Naming, Observations, Shortcuts
from igeom.core.points import Mean, Point
from igeom.numerics.walls import Walls, none_yet

Factors = tuple[Family, ...]


def each(factors: Factors, x: Array) -> Iterator[tuple[Family, Array]]:
    """Each factor with its piece of the working coordinates."""
    return zip(factors, _cut(x, (len(factor.start) for factor in factors)), strict=True)


def hints(factors: Factors) -> Hints:
    def walls() -> Walls | None:
        if all(factor.hints.walls() is None for factor in factors):
            return None
        found = [walls_of(factor) or none_yet(len(factor.start)) for factor in factors]
        normals, bounds = zip(*found, strict=True)
        return Walls(block_diag(*normals), jnp.concatenate(bounds))

    def why_unreachable(mean: Mean) -> str | None:
        pieces = _cut(mean.value, (factor.dim for factor in factors))
        for i, (factor, piece) in enumerate(zip(factors, pieces, strict=True)):
            if reason := factor.hints.why_unreachable(Mean(piece)):
                return f"in part {i}, {reason}"
        return None

    solvers = [factor.hints.solver for factor in factors]
    return Hints(
        guess=lambda y: jnp.concatenate([f.hints.guess(y) for f, y in each(factors, y)]),
        guess_is_exact=all(factor.hints.guess_is_exact for factor in factors),
        reaches=lambda y: jnp.array([f.hints.reaches(y) for f, y in each(factors, y)]).all(),
        least_entropy=lambda: jnp.array([f.hints.least_entropy() for f in factors]).sum(),
        walls=walls,
        solver=next((solver for solver in solvers if solver is not None), None),
        why_unreachable=why_unreachable,
    )


def shortcuts(factors: Factors, join: Callable[[Factors], Family]) -> Shortcuts:
    """A product's geometry is that of its `factors`, each by its own shortcuts."""

    def needs_plain_chain(factor: Family) -> bool:
        own = factor.shortcuts
        has_formula = own.closed_form is not None or own.distance is not None or own.factors
        return own.unique_geodesics and len(factor.start) > 1 and not has_formula

    # Neighbours that would each need a chain, and no search, share one: it compiles once.
    groups: list[Family] = []
    for shares_a_chain, run in groupby(factors, needs_plain_chain):
        members = tuple(run)
        groups += [join(members)] if shares_a_chain else members

    def location(x: Array) -> list[Any]:
        return [at(x) if (at := f.shortcuts.location) else None for f, x in each(factors, x)]

    def shifted(kind: type[Point], working: Array, by: list[Any]) -> Array:
        return jnp.concatenate([
            piece if shift is None else factor.shortcuts.shifted(kind, piece, shift)
            for (factor, piece), shift in zip(each(factors, working), by, strict=True)
        ])  # fmt: skip

    return Shortcuts(
        distance=None,
        whitener=None,
        closed_form=None,
        factors=tuple(groups) if len(groups) > 1 else (),
        unique_geodesics=all(f.shortcuts.unique_geodesics or len(f.start) == 1 for f in factors),
        location=location if any(factor.shortcuts.location for factor in factors) else None,
        shifted=shifted,
    )


def observations(factors: Factors) -> Observations | None:
    """An observation is those of the factors, flattened and joined."""
    parts: list[Any] = [factor.observations for factor in factors]
    if not all(parts):
        return None
    sizes = [math.prod(part.event_shape) for part in parts]

    def split(joined: Array) -> Iterator[tuple[Observations, Array]]:
        for part, piece in zip(parts, _cut(joined, sizes), strict=True):
            yield part, piece.reshape(piece.shape[:-1] + part.event_shape)

    def join(pieces: Iterable[Array], *batch: int) -> Array:
        flat = [piece.reshape(*batch, size) for piece, size in zip(pieces, sizes, strict=True)]
        return jnp.concatenate(flat, axis=-1)

    def draw(key: Array, x: Array, count: int) -> Array:
        keyed = zip(parts, jax.random.split(key, len(parts)), each(factors, x), strict=True)
        return join([part.draw(key, x, count) for part, key, (_, x) in keyed], count)

    def without_cancelling(theta: Array, observation: Array) -> tuple[Array, Array]:
        pairs = zip(each(factors, theta), split(observation), strict=True)
        moved = [
            part.without_cancelling(t, o) if part.without_cancelling else (t, o)
            for (_, t), (part, o) in pairs
        ]
        thetas, pieces = zip(*moved, strict=True)
        return jnp.concatenate(thetas), join(pieces)

    def centre(data: Array, shares: Array) -> tuple[Array, Callable[[Array], Array]]:
        pieces, restores = zip(*(part.centre(d, shares) for part, d in split(data)), strict=True)

        def restore(theta: Array) -> Array:
            pairs = zip(restores, each(factors, theta), strict=True)
            return jnp.concatenate([back(piece) for back, (_, piece) in pairs])

        return join(pieces, len(data)), restore

    def density_status(x: Array | None) -> Array:
        pieces = [None] * len(parts) if x is None else [piece for _, piece in each(factors, x)]
        return first_failure(*(p.density_status(x) for p, x in zip(parts, pieces, strict=True)))

    def mean_log_base(theta: Array) -> Array:
        pairs = zip(parts, each(factors, theta), strict=True)
        return jnp.array([part.mean_log_base(piece) for part, (_, piece) in pairs]).sum()

    return Observations(
        event_shape=(sum(sizes),),
        statistics=lambda x: jnp.concatenate([part.statistics(x) for part, x in split(x)]),
        mean_statistics=None,
        log_base=lambda x: jnp.array([part.log_base(x) for part, x in split(x)]).sum(),
        support_words="",
        draw=draw,
        density_status=density_status,
        mean_log_base=mean_log_base,
        draws_differentiate=all(part.draws_differentiate for part in parts),
        without_cancelling=without_cancelling
        if any(part.without_cancelling for part in parts)
        else None,
        centre=centre,
    )


def naming(factors: Factors) -> Naming | None:
    """Each name gets the number of its factor."""
    parts: list[Any] = [factor.naming for factor in factors]
    if not all(parts):
        return None

    def numbered(named: Iterable[dict[str, Any]]) -> dict[str, Any]:
        return {f"{k}_{i}": value for i, names in enumerate(named) for k, value in names.items()}

    def from_everyday(**given: Array) -> Array:
        return jnp.concatenate([
            part.from_everyday(**{name: given[f"{name}_{i}"] for name in part.everyday})
            for i, part in enumerate(parts)
        ])  # fmt: skip

    def to_everyday(theta: Array) -> dict[str, Array]:
        pairs = zip(parts, each(factors, theta), strict=True)
        return numbered(part.to_everyday(piece) for part, (_, piece) in pairs)

    return Naming(numbered(part.everyday for part in parts), from_everyday, to_everyday)


def _cut(array: Array, sizes: Iterable[int]) -> list[Array]:
    return jnp.split(array, list(accumulate(sizes))[:-1], axis=-1)
