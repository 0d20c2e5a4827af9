"""New families from old ones: products, and linear changes of the statistics."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import block_diag

from igeom.core.arrays import as_float64, is_traced
from igeom.core.calls import check_family_points
from igeom.core.conjugate import Conjugate
from igeom.core.domains import Box
from igeom.core.errors import DomainError, UsageError, first_failure
from igeom.core.family import Family
from igeom.core.frames import Frame
from igeom.core.manifold import Predicate
from igeom.core.parts import Hints, Naming, Observations, Shortcuts
from igeom.core.points import Mean
from igeom.core.reframing import Reframed
from igeom.families import joining
from igeom.numerics.convex import Derivatives


def product(*families: Family) -> Family:
    """Independent parts. Their statistics are joined in order, and so are their observations.

    An everyday parameter gets its part's number: `rate_0`, `mean_1`, `sd_1`.
    """
    if not families:
        raise UsageError("A product needs at least one family.")
    for family in families:
        _check_single(family)
    if len(families) == 1:
        return families[0]
    mixed = len({family.given_by_entropy for family in families}) > 1
    parts = tuple(Conjugate(f) if mixed and f.given_by_entropy else f for f in families)
    return Product(parts, _joined_frame(parts))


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
    return Linear(family, Frame(*frame), Frame(matrix, inverse, offset))


class Linear(Reframed):
    whole_frame: Frame
    change: Frame  # from the statistics that `base` shows

    @property
    def frame(self) -> Frame:
        return self.whole_frame

    @property
    def hints(self) -> Hints:
        def why_unreachable(mean: Mean) -> str | None:
            reason = self.base.hints.why_unreachable(Mean(self.change.to_working(mean)))
            return reason and f"before the linear change, {reason}"

        return self.base.hints._replace(why_unreachable=why_unreachable)

    def __repr__(self) -> str:
        return f"<linear change of {self.base!r}>"


class Product(Family):
    """The potentials add. The optional parts are joined in joining.py."""

    parts: tuple[Family, ...]
    joint_frame: Frame

    def _each(self, x: Array) -> Iterator[tuple[Family, Array]]:
        return joining.each(self.parts, x)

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

    def derivatives(self, x: Array) -> Derivatives:
        return _joined_derivatives([part.derivatives(x) for part, x in self._each(x)])

    def root_derivatives(self, x: Array) -> Derivatives | None:
        each: list[Any] = [part.root_derivatives(x) for part, x in self._each(x)]
        return None if any(found is None for found in each) else _joined_derivatives(each)

    def near(self, x: Array) -> tuple[Family, Array]:
        parts, statuses = zip(*(part.near(x) for part, x in self._each(x)), strict=True)
        return Product(parts, self.joint_frame), first_failure(*statuses)

    @property
    def written_by_user(self) -> bool:
        return any(part.written_by_user for part in self.parts)

    @property
    def keeps_digits(self) -> bool:
        return all(part.keeps_digits for part in self.parts)

    @property
    def is_patchy(self) -> bool:
        return any(part.is_patchy for part in self.parts)

    @property
    def hints(self) -> Hints:
        return joining.hints(self.parts)

    @property
    def shortcuts(self) -> Shortcuts:
        return joining.shortcuts(self.parts, _in_working_frame)

    @property
    def observations(self) -> Observations | None:
        return joining.observations(self.parts)

    @property
    def naming(self) -> Naming | None:
        return joining.naming(self.parts)

    def __repr__(self) -> str:
        return f"<product of {', '.join(map(repr, self.parts))}>"


def _in_working_frame(parts: tuple[Family, ...]) -> Product:
    return Product(parts, Frame(offset=np.zeros(sum(len(part.start) for part in parts))))


def _joined_derivatives(each: list[Derivatives]) -> Derivatives:
    values, gradients, matrices = zip(*each, strict=True)
    return jnp.array(values).sum(), jnp.concatenate(gradients), block_diag(*matrices)


def _joined_frame(parts: tuple[Family, ...]) -> Frame:
    """Diagonal frames stay so, which keeps a large product free of matrices."""
    if all(part.frame.is_diagonal for part in parts):
        diagonals = [part.frame.diagonal(part.dim) for part in parts]
        return Frame(*map(jnp.concatenate, zip(*diagonals, strict=True)))
    frames = [part.frame.dense(part.dim) for part in parts]
    matrices, inverses, offsets, relations = zip(*frames, strict=True)
    blocks = block_diag(*matrices), block_diag(*inverses)
    return Frame(*blocks, jnp.concatenate(offsets), block_diag(*relations))


def _check_single(family: Family) -> None:
    check_family_points(family)
    if family.batch_shape:
        raise UsageError("A family with a batch of settings cannot be combined. Use jax.vmap.")
