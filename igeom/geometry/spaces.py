"""The space in which a manifold's geodesics are computed, and the way into it and out."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.arrays import is_traced, show
from igeom.core.batches import Rows, WithReport, any_failed, first_row, rows_of
from igeom.core.calls import raise_for_points, stage
from igeom.core.centring import Centred, centred
from igeom.core.errors import DomainError, Status, first_failure
from igeom.core.family import Family
from igeom.core.frames import working_point
from igeom.core.manifold import Manifold
from igeom.core.points import Point, working_kind
from igeom.core.spaces import Length, Segment, Space
from igeom.geometry.dual.flat import Flat
from igeom.geometry.riemannian.bridges import Bridge, build_bridge
from igeom.geometry.riemannian.connecting import pairs_at_once
from igeom.geometry.riemannian.line import Line
from igeom.geometry.riemannian.solved import ChainSpace
from igeom.numerics.linalg import irregular, norm


def space_of(manifold: Manifold, alpha: float = 0.0, bridge: Bridge | None = None) -> Space:
    """`bridge` is one that `bridge_ahead` has built."""
    if isinstance(manifold, Centred):  # a space knows only working coordinates
        manifold = manifold.base
    if bridge is not None:
        return ChainSpace(manifold, alpha, bridge)
    if abs(alpha) == 1 and isinstance(manifold, Family):
        return Flat(manifold, alpha)
    if alpha:
        return ChainSpace(manifold, alpha)
    shortcuts = manifold.shortcuts
    if shortcuts.closed_form is not None:
        return shortcuts.closed_form
    if factors := shortcuts.factors:
        return ProductSpace(tuple(map(space_of, factors)), tuple(len(f.start) for f in factors))
    return Line(manifold) if len(manifold.start) == 1 else ChainSpace(manifold)


def _one_row(manifold: Manifold) -> Manifold:
    axes = len(manifold.batch_shape)
    return jax.tree.map(lambda leaf: leaf[(0,) * axes], manifold) if axes else manifold


def by_chains(manifold: Manifold, alpha: float = 0.0) -> bool:
    return type(space_of(_one_row(manifold), alpha)) is ChainSpace


def chunk_for(manifold: Manifold, alpha: float = 0, only_length: bool = False) -> dict[str, Any]:
    """The option of `call` that keeps the rows of an iteration few, where there is one."""

    def iterates(manifold: Manifold) -> bool:
        shortcuts = manifold.shortcuts
        if shortcuts.factors:
            return any(map(iterates, shortcuts.factors))
        return shortcuts.closed_form is None and not (only_length and shortcuts.distance)

    manifold = _one_row(manifold)
    return {"chunk_size": pairs_at_once(manifold.dim)} if alpha or iterates(manifold) else {}


def bridge_ahead(
    manifold: Manifold, p: Point, q: Point, alpha: float = 0.0, only_length: bool = False
) -> Rows | None:
    """Where chains join p to q, their bridge, as an argument for the kernel that reads it."""
    if not by_chains(manifold, alpha) or (only_length and _one_row(manifold).shortcuts.distance):
        return None
    ends, located = stage(_ends, manifold, p, q)
    bridge = build_bridge(manifold, alpha, ends, located, with_velocities=not only_length)
    return rows_of(bridge, located.ndim)


def _ends(manifold: Manifold, p: Point, q: Point) -> tuple[Array, Array]:
    frame = centred(manifold, p, q).frame
    (p, first), (q, second) = working_point(frame, p), working_point(frame, q)
    ends, located = ChainSpace(manifold).ends(p, q)
    return ends, first_failure(first, second, located)


def to_shown(
    manifold: Manifold, space: Space, kind: type[Point], place: Array
) -> tuple[Point, Array]:
    working, status = space.working(working_kind(kind), place)
    return manifold.frame.to_shown(kind, working), status


def with_detour(result: Any, manifold: Manifold, length: Length) -> WithReport:
    """`result`, and what `raise_for_paths` needs to tell of a way by the edge."""
    kind, free = manifold.own_kind, jnp.isnan(length.contact)
    # In a product, only some parts meet their edge. Coordinates that the others move stay NaN.
    one, other = (
        manifold.frame.to_shown(kind, jnp.where(free, filler, length.contact)).value
        for filler in (0.0, irregular(len(free)))
    )
    return WithReport(
        result, lax.stop_gradient((length.value, jnp.where(one == other, one, jnp.nan)))
    )


def raise_for_paths(
    found: WithReport, status: Array, manifold: Manifold, rows: tuple[Any, ...]
) -> Any:
    """The result of a kernel that gave `with_detour`. A failed row raises, unless traced."""
    if not is_traced((found, status)) and any_failed(status):
        index, where = first_row(np.asarray(status) != 0)
        if np.asarray(status)[index] == Status.NO_SHORTEST:
            ends = (
                type(p)(np.broadcast_to(p.value, (*status.shape, manifold.dim))[index])
                for p in rows[:2]
            )
            raise detour_error(
                f"{where}{' and '.join(map(repr, ends))}", manifold, found.report, index
            )
        raise_for_points(status, manifold, rows)
    return found.result


def detour_error(pair: str, manifold: Manifold, report: Any, index: Any) -> DomainError:
    bound, contact = (np.asarray(part)[index] for part in report)
    kind = manifold.own_kind.__name__
    digit = 10.0 ** (np.floor(np.log10(bound)) - 4)
    rounded_up = np.ceil(bound / digit) * digit
    return DomainError(
        f"{pair}: no geodesic is the shortest path. The shortest way that was found reaches the "
        f"edge of the {manifold.noun}, or a singularity of its metric, near "
        f"{kind}({show(contact, 3)}). By that way the distance is at most {rounded_up:.5g}. Use "
        "that bound, or a divergence such as hellinger."
    )


class ProductSpace(Space):
    """Independent parts. A geodesic is one in each part, and squared distances add."""

    parts: tuple[Space, ...]
    dims: tuple[int, ...] = eqx.field(static=True)

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def _points(self, p: Point) -> list[Point]:
        return [type(p)(piece) for piece in _cut(p.value, self.dims)]

    def _places(self, places: Array) -> list[Array]:
        return _cut(places, [part.size for part in self.parts])

    def _each(self, *pieces: list[Any]) -> Iterator[tuple[Any, ...]]:
        return zip(self.parts, *pieces, strict=True)

    def place(self, p: Point) -> tuple[Array, Array]:
        return _joined([part.place(p) for part, p in self._each(self._points(p))])

    def working(self, kind: type[Point], place: Array) -> tuple[Array, Array]:
        return _joined([part.working(kind, z) for part, z in self._each(self._places(place))])

    def length(self, p: Point, q: Point) -> Length:
        pairs = self._each(self._points(p), self._points(q))
        return _joined_length([part.length(p, q) for part, p, q in pairs])

    def segment(self, p: Point, q: Point) -> Segment:
        segments = [
            part.segment(p, q) for part, p, q in self._each(self._points(p), self._points(q))
        ]
        lengths, errors, ends, velocities = zip(*segments, strict=True)
        return Segment(
            _joined_length(lengths),
            jnp.array(errors).sum(),
            jnp.hstack(ends),
            jnp.hstack(velocities),
        )

    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        pieces = self._each(self._places(place), self._places(velocity))
        return _joined([part.shoot(z, v) for part, z, v in pieces])

    def carry(self, segment: Segment, vector: Array) -> tuple[Array, Array]:
        pieces = self._each(*map(self._places, (segment.ends, segment.velocities, vector)))
        return _joined([
            part.carry(segment._replace(ends=ends, velocities=velocities), v)
            for part, ends, velocities, v in pieces
        ])  # fmt: skip

    def mean(self, points: Point, shares: Array) -> tuple[Array, Array]:
        return _joined([part.mean(p, shares) for part, p in self._each(self._points(points))])

    def on_edge(self, place: Array) -> Array:
        return jnp.array([part.on_edge(z) for part, z in self._each(self._places(place))]).any()

    def velocity_of(self, kind: type[Point], place: Array, working: Array, vector: Array) -> Array:
        pieces = self._each(self._places(place), _cut(working, self.dims), _cut(vector, self.dims))
        return jnp.concatenate([part.velocity_of(kind, *rest) for part, *rest in pieces])

    def vector_of(self, kind: type[Point], place: Array, velocity: Array) -> Array:
        pieces = self._each(self._places(place), self._places(velocity))
        return jnp.concatenate([part.vector_of(kind, z, v) for part, z, v in pieces])


def _cut(array: Array, sizes: Any) -> list[Array]:
    return jnp.split(array, list(accumulate(sizes))[:-1], axis=-1)


def _joined(results: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    pieces, statuses = zip(*results, strict=True)
    return jnp.concatenate(pieces), first_failure(*statuses)


def _joined_length(lengths: Any) -> Length:
    values, statuses, contacts = zip(*lengths, strict=True)
    # A bound holds only if every other part has a length, so any other failure comes first.
    others = [jnp.where(s == int(Status.NO_SHORTEST), int(Status.OK), s) for s in statuses]
    return Length(
        norm(jnp.array(values)), first_failure(*others, *statuses), jnp.concatenate(contacts)
    )
