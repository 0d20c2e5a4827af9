"""New families from old ones: products, and linear changes of the statistics."""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag

from igeom.core.arrays import as_float64, is_traced
from igeom.core.calls import check_points
from igeom.core.conjugate import Conjugate
from igeom.core.distribution import event_shape
from igeom.core.domains import Box
from igeom.core.errors import DomainError, UsageError, first_failure
from igeom.core.family import Family, Parameter, Predicate
from igeom.core.frames import Frame
from igeom.core.legendre import walls_of
from igeom.core.points import Point
from igeom.numerics.convex import Derivatives
from igeom.numerics.walls import Walls, none_yet


def product(*families: Family) -> Family:
    """Independent parts. Their statistics are joined in order, and so are their observations.

    An everyday parameter gets its part's number: `rate_0`, `mean_1`, `sd_1`.
    """
    if not families:
        raise UsageError("A product needs at least one family.")
    for family in families:
        _check_single(family)
    mixed = len({family.given_by_entropy for family in families}) > 1
    parts = tuple(Conjugate(f) if mixed and f.given_by_entropy else f for f in families)
    return Product(parts, _joined([part.frame.dense(part.dim) for part in parts]))


def linear(family: Family, matrix: Any, offset: Any = 0.0) -> Family:
    """The same distributions with the statistics matrix @ t + offset. `matrix` is invertible."""
    _check_single(family)
    matrix, offset = jnp.atleast_2d(as_float64(matrix, "matrix")), as_float64(offset, "offset")
    if matrix.shape != (family.dim,) * 2 or offset.shape not in ((), (family.dim,)):
        raise UsageError(
            f"The family has {family.dim} statistics, so the matrix must be {family.dim} x "
            f"{family.dim} and the offset as long, not {matrix.shape} and {offset.shape}."
        )
    inverse = jnp.linalg.inv(matrix)
    sound = (jnp.trace(jnp.abs(inverse) @ jnp.abs(matrix)) < 1e9) & jnp.isfinite(offset).all()
    if not is_traced(sound) and not sound:
        raise DomainError("The matrix must be invertible, and it and the offset finite.")
    inverse *= jnp.where(sound, 1, jnp.nan)
    old, old_inverse, old_offset, relations = family.frame.dense(family.dim)
    frame = matrix @ old, old_inverse @ inverse, matrix @ old_offset + offset, relations @ inverse
    return Product((family,), Frame(*frame))


class Product(Family):
    """With a single part, this is that family in another frame."""

    parts: tuple[Family, ...]
    joint_frame: Frame

    def _each(self, x: Array) -> Iterator[tuple[Family, Array]]:
        ends = list(accumulate(len(part.start) for part in self.parts))
        return zip(self.parts, jnp.split(x, ends[:-1]), strict=True)

    def _observed(self, observations: Array) -> list[Array]:
        if len(self.parts) == 1:
            return [observations]
        shapes = [event_shape(part) for part in self.parts]
        pieces = jnp.split(observations, list(accumulate(map(math.prod, shapes)))[:-1], axis=-1)
        return [p.reshape(p.shape[:-1] + shape) for p, shape in zip(pieces, shapes, strict=True)]

    def _join(self, observations: list[Array], *batch: int) -> Array:
        if len(self.parts) == 1:
            return observations[0]
        sizes = [math.prod(event_shape(part)) for part in self.parts]
        flat = [o.reshape(*batch, size) for o, size in zip(observations, sizes, strict=True)]
        return jnp.concatenate(flat, axis=-1)

    def _name(self, name: str, index: int) -> str:
        return name if len(self.parts) == 1 else f"{name}_{index}"

    def potential(self, x: Array) -> Array:
        return jnp.array([part.potential(x) for part, x in self._each(x)]).sum()

    @property
    def start(self) -> Array:
        return jnp.concatenate([part.start for part in self.parts])

    @property
    def domain(self) -> Predicate | None:
        boxes = [(part.domain or Box()) for part in self.parts]
        if not all(isinstance(box, Box) for box in boxes):
            return lambda x: jnp.array([part.contains(x) for part, x in self._each(x)]).all()
        corners = [
            jnp.array(jnp.broadcast_arrays(box.lower, box.upper, part.start)[:2])  # type: ignore[attr-defined]
            for box, part in zip(boxes, self.parts, strict=True)
        ]
        return Box(*jnp.concatenate(corners, axis=1))

    @property
    def given_by_entropy(self) -> bool:
        return self.parts[0].given_by_entropy

    @property
    def frame(self) -> Frame:
        return self.joint_frame

    @property
    def dim(self) -> int:
        return np.shape(self.joint_frame.offset)[0]

    def health(self) -> Array:
        return first_failure(*(part.health() for part in self.parts))

    def guess(self, y: Array) -> Array:
        return jnp.concatenate([part.guess(y) for part, y in self._each(y)])

    def reaches(self, y: Array) -> Array:
        return jnp.array([part.reaches(y) for part, y in self._each(y)]).all()

    def walls(self) -> Walls | None:
        if all(part.walls() is None for part in self.parts):
            return None
        each = [walls_of(part) or none_yet(len(part.start)) for part in self.parts]
        normals, bounds = zip(*((walls.normals, walls.bounds) for walls in each), strict=True)
        return Walls(block_diag(*normals), jnp.concatenate(bounds))

    def root_derivatives(self, x: Array) -> Derivatives | None:
        each: list[Any] = [part.root_derivatives(x) for part, x in self._each(x)]
        if any(found is None for found in each):
            return None
        values, gradients, roots = zip(*each, strict=True)
        return jnp.array(values).sum(), jnp.concatenate(gradients), block_diag(*roots)

    @property
    def unique_geodesics(self) -> bool:
        return all(part.unique_geodesics or len(part.start) == 1 for part in self.parts)

    @property
    def factors(self) -> tuple[Family, ...]:
        """Neighbours that would each need a chain, and no search, share one: it compiles once."""

        def plain(part: Family) -> bool:
            solved = part.closed_form is None and type(part).distance is Family.distance
            return solved and part.unique_geodesics and len(part.start) > 1 and not part.factors

        found: list[Family] = []
        for shared, run in groupby(self.parts, plain):
            parts = tuple(run)
            if shared and len(parts) == len(self.parts):
                return ()
            frame = Frame(offset=np.zeros(sum(len(part.start) for part in parts)))
            found += [Product(parts, frame)] if shared else parts
        return tuple(found)

    def near(self, x: Array) -> tuple[Family, Array]:
        parts, statuses = zip(*(part.near(x) for part, x in self._each(x)), strict=True)
        return Product(parts, self.joint_frame), first_failure(*statuses)

    @property
    def written_by_user(self) -> bool:
        return any(part.written_by_user for part in self.parts)

    @property
    def keeps_digits(self) -> bool:
        return all(part.keeps_digits for part in self.parts)

    def location(self, x: Array) -> Any:
        each = [part.location(x) for part, x in self._each(x)]
        return None if all(by is None for by in each) else each

    def shifted(self, kind: type[Point], working: Array, by: Any) -> Array:
        pairs = zip(self._each(working), by, strict=True)
        return jnp.concatenate([
            piece if own is None else part.shifted(kind, piece, own) for (part, piece), own in pairs
        ])  # fmt: skip

    @property
    def draws_differentiate(self) -> bool:
        return all(part.draws_differentiate for part in self.parts)

    @property
    def event_shape(self) -> tuple[int, ...] | None:
        shapes = [part.event_shape for part in self.parts]
        if None in shapes or len(shapes) == 1:
            return None if None in shapes else shapes[0]
        return (sum(math.prod(event_shape(part)) for part in self.parts),)

    def statistics(self, observation: Array) -> Array:
        pairs = zip(self.parts, self._observed(observation), strict=True)
        return jnp.concatenate([part.statistics(piece) for part, piece in pairs])

    def log_base(self, observation: Array) -> Array:
        pairs = zip(self.parts, self._observed(observation), strict=True)
        return jnp.array([part.log_base(piece) for part, piece in pairs]).sum()

    def draw(self, key: Array, x: Array, count: int) -> Array:
        keyed = zip(jax.random.split(key, len(self.parts)), self._each(x), strict=True)
        return self._join([part.draw(key, x, count) for key, (part, x) in keyed], count)

    def centre(self, data: Array, shares: Array) -> tuple[Array, Callable[[Array], Array]]:
        pairs = zip(self.parts, self._observed(data), strict=True)
        pieces, restores = zip(*(part.centre(piece, shares) for part, piece in pairs), strict=True)

        def restore(x: Array) -> Array:
            return jnp.concatenate(
                [f(x) for f, (_, x) in zip(restores, self._each(x), strict=True)]
            )

        return self._join(list(pieces), len(data)), restore

    @property
    def everyday(self) -> dict[str, Parameter]:
        each = [part.everyday for part in self.parts]
        named = {self._name(k, i): v for i, rules in enumerate(each) for k, v in rules.items()}
        return named if all(each) else {}

    def from_everyday(self, **parameters: Array) -> Array:
        return jnp.concatenate([
            part.from_everyday(**{name: parameters[self._name(name, i)] for name in part.everyday})
            for i, part in enumerate(self.parts)
        ])  # fmt: skip

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        each = [part.to_everyday(theta) for part, theta in self._each(theta)]
        return {self._name(k, i): v for i, values in enumerate(each) for k, v in values.items()}

    def __repr__(self) -> str:
        kind = "product of" if len(self.parts) > 1 else "linear change of"
        return f"<{kind} {', '.join(map(repr, self.parts))}>"


def _joined(frames: list[tuple[Array, Array, Array, Array]]) -> Frame:
    matrices, inverses, offsets, relations = zip(*frames, strict=True)
    blocks = block_diag(*matrices), block_diag(*inverses)
    return Frame(*blocks, jnp.concatenate(offsets), block_diag(*relations))


def _check_single(family: Family) -> None:
    check_points(family)
    if family.batch_shape:
        raise UsageError("A family with a batch of settings cannot be combined. Use jax.vmap.")
