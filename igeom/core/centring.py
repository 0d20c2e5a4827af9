"""Computing about the location of the points, for families that a shift maps onto themselves.

Far from 0 a normal's statistics x and x^2 are nearly proportional, and every formula in them
cancels. Those of x - c do not, and they span the same family.
"""

from operator import attrgetter
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.family import Family
from igeom.core.frames import Frame
from igeom.core.points import Mean, Point


def centred(family: Family, *points: Point) -> Family:
    """The same family with working statistics centred among `points`, if it has such a symmetry.

    Call it first in a kernel. Each point is one member or a list of them, of shape (count, dim).
    The result serves geometry only: it has no psi, cumulants, observations or parameters to show.
    Means far from 0 have lost their digits already, so a Mean is left where it is.
    """
    if any(isinstance(point, Mean) for point in points):
        return family
    thetas = [
        jax.vmap(family.frame.to_working)(type(p)(p.value.reshape(-1, family.dim))) for p in points
    ]
    # The average theta lies nearest the narrowest member, which has the most digits to lose.
    by = family.location(lax.stop_gradient(jnp.concatenate(thetas).mean(axis=0)))
    if by is None:
        return family
    return Centred(family, jax.tree.map(lambda c: jnp.where(jnp.isfinite(c), c, 0), by))


class Centred(Family):
    """All but the frame is that of `base`: the shift changes no formula."""

    base: Family
    by: Any

    def potential(self, x: Array) -> Array:
        return self.base.potential(x)

    @property
    def start(self) -> Array:
        return self.base.start

    @property
    def frame(self) -> Frame:
        return cast(Frame, _ShiftedFrame(self.base, self.by))


for _hook in vars(Family).keys() - vars(Centred).keys():
    if not _hook.startswith("_"):
        setattr(Centred, _hook, property(attrgetter(f"base.{_hook}")))


class _ShiftedFrame(NamedTuple):
    """The family's own frame, and then the shift."""

    family: Family
    by: Any

    def to_working(self, point: Point) -> Array:
        return self.family.shifted(type(point), self.family.frame.to_working(point), self.by)

    def to_shown(self, kind: type[Point], working: Array) -> Point:
        return self.family.frame.to_shown(kind, self.family.shifted(kind, working, self.back))

    def tangent_to_working(self, kind: type[Point], vector: Array) -> Array:
        return self._tangent(kind, self.family.frame.tangent_to_working(kind, vector), self.by)

    def tangent_to_shown(self, kind: type[Point], vector: Array) -> Array:
        return self.family.frame.tangent_to_shown(kind, self._tangent(kind, vector, self.back))

    def violations(self, mean: Array) -> Array:
        return self.family.frame.violations(mean)

    @property
    def back(self) -> Any:
        return jax.tree.map(jnp.negative, self.by)

    def _tangent(self, kind: type[Point], vector: Array, by: Any) -> Array:
        if kind is not Mean:  # the shift is linear in theta
            return self.family.shifted(kind, vector, by)
        return jax.jvp(lambda y: self.family.shifted(kind, y, by), (vector,), (vector,))[1]
