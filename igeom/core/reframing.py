"""A family that shows other statistics, and computes just as it did."""

from operator import attrgetter

from jax import Array

from igeom.core.errors import Status
from igeom.core.family import Family
from igeom.core.hessian import HessianManifold
from igeom.core.manifold import Manifold
from igeom.core.points import Point


class Reframed(Family):
    """Every member of the interface is that of `base`. A subclass overrides `frame`."""

    base: Family

    def potential(self, x: Array) -> Array:
        return self.base.potential(x)

    @property
    def start(self) -> Array:
        return self.base.start

    def explain_at(self, status: Status, points: list[Point]) -> str:
        return self.explain(status)  # the base would misread the points


# Family's own methods are left as they are, since they read the frame.
for _name in (vars(Manifold) | vars(HessianManifold)).keys() - vars(Family) - vars(Reframed).keys():
    if not _name.startswith("_"):
        setattr(Reframed, _name, property(attrgetter(f"base.{_name}")))
