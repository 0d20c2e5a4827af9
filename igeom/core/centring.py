"""Computing about the location of the points, for families that a shift maps onto themselves.

Far from 0 a normal's statistics x and x^2 are nearly proportional, and every formula in them
cancels. Those of x - c do not, and they span the same family.
"""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.family import Family
from igeom.core.frames import Frame
from igeom.core.points import Mean, Point
from igeom.core.reframing import Reframed


def centred(manifold: Any, *points: Point) -> Any:
    """The same family with working statistics centred among `points`, if it has such a symmetry.

    Call it first in a kernel. Each point is one member or a list of them, of shape (count, dim).
    The result serves geometry only: it has no psi, cumulants, observations or parameters to show.
    Means far from 0 have lost their digits already, so a Mean is left where it is.
    """
    location = manifold.shortcuts.location
    if location is None or any(isinstance(point, Mean) for point in points):
        return manifold
    to_working = jax.vmap(manifold.frame.to_working)
    thetas = [to_working(type(p)(p.value.reshape(-1, manifold.dim))) for p in points]
    # The average theta lies nearest the narrowest member, which has the most digits to lose.
    by = location(lax.stop_gradient(jnp.concatenate(thetas).mean(axis=0)))
    return Centred(manifold, jax.tree.map(lambda c: jnp.where(jnp.isfinite(c), c, 0), by))


class Centred(Reframed):
    base: Any
    by: Any

    @property
    def frame(self) -> Frame:
        return cast(Frame, _ShiftedFrame(self.base, self.by))


class _ShiftedFrame(NamedTuple):
    """The family's own frame, and then the shift."""

    family: Family
    by: Any

    def to_working(self, point: Point) -> Array:
        return self.family.shortcuts.shifted(
            type(point), self.family.frame.to_working(point), self.by
        )

    def to_shown(self, kind: type[Point], working: Array) -> Point:
        return self.family.frame.to_shown(
            kind, self.family.shortcuts.shifted(kind, working, self.back)
        )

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
            return self.family.shortcuts.shifted(kind, vector, by)
        return jax.jvp(lambda y: self.family.shortcuts.shifted(kind, y, by), (vector,), (vector,))[
            1
        ]
