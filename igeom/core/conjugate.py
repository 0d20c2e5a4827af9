"""A family seen from its other coordinates."""

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.domains import Box
from igeom.core.errors import Status
from igeom.core.family import Family
from igeom.core.frames import Frame
from igeom.core.member import at_gradient
from igeom.core.parts import Hints, Naming, Observations, Shortcuts, hints_of
from igeom.numerics.linalg import dot


class Conjugate(Family):
    """The same family, with Legendre's transform as its potential. Each value takes a solve."""

    base: Family

    def potential(self, x: Array) -> Array:
        member = at_gradient(self.base, x, measure=False)
        value = dot(member.x, x) - member.local.potential(member.x)
        return value * jnp.where(member.status == int(Status.OK), 1, jnp.nan)

    @property
    def start(self) -> Array:
        return jax.grad(self.base.potential)(self.base.start)

    @property
    def given_by_entropy(self) -> bool:
        return not self.base.given_by_entropy

    @property
    def frame(self) -> Frame:
        return self.base.frame

    @property
    def dim(self) -> int:
        return self.base.dim

    @property
    def written_by_user(self) -> bool:
        return self.base.written_by_user

    @property
    def domain(self) -> Box:
        """The solve decides what is inside, and keeps to the start's branch."""
        return Box()

    def health(self) -> Array:
        return self.base.health()

    @property
    def hints(self) -> Hints:
        return hints_of(self)._replace(
            guess=jax.grad(self.base.potential), reaches=self.base.contains
        )

    @property
    def shortcuts(self) -> Shortcuts:
        """Those that do not take the base's own coordinates."""
        return self.base.shortcuts._replace(distance=None, whitener=None, factors=())

    @property
    def observations(self) -> Observations | None:
        if (part := self.base.observations) is None:
            return None

        def draw(key: Array, x: Array, count: int) -> Array:
            return part.draw(key, at_gradient(self.base, x, measure=False).x, count)

        def density_status(x: Array | None) -> Array:
            return part.density_status(
                x if x is None else at_gradient(self.base, x, measure=False).x
            )

        return part._replace(draw=draw, density_status=density_status)

    @property
    def naming(self) -> Naming | None:
        return self.base.naming
