"""A ridge penalty, as a term of the potential."""

import jax.numpy as jnp
from jax import Array, lax

from igeom.core.family import Family
from igeom.core.hessian import HessianManifold
from igeom.core.legendre import walls_of
from igeom.core.manifold import Predicate
from igeom.core.parts import Hints, hints_of
from igeom.core.points import Natural
from igeom.numerics.linalg import dot


class Penalised(Family):
    """psi + strength |theta|^2 / 2, in the base's working coordinates, for the theta it shows."""

    base: Family
    local: HessianManifold  # the base, or what stands for it near some point
    strength: Array

    def potential(self, x: Array) -> Array:
        return self.local.potential(x) + self.penalty(x)

    def penalty(self, x: Array) -> Array:
        theta = self.base.frame.tangent_to_shown(Natural, x)
        return self.strength * dot(theta, theta) / 2

    def near(self, x: Array) -> tuple[Family, Array]:
        local, status = self.base.near(x)
        return Penalised(self.base, local, self.strength), status

    @property
    def start(self) -> Array:
        return self.base.start

    @property
    def domain(self) -> Predicate | None:
        return self.base.domain

    @property
    def hints(self) -> Hints:
        def guess(y: Array) -> Array:
            family, own = lax.stop_gradient(self), self.base.hints.guess(y)
            loss_of_own, loss = (family.potential(x) - dot(x, y) for x in (own, self.start))
            return jnp.where(loss_of_own < loss, own, self.start)

        base = self.base.hints
        walls = walls_of(self.base)
        return hints_of(self)._replace(guess=guess, walls=lambda: walls, solver=base.solver)

    @property
    def written_by_user(self) -> bool:
        return self.base.written_by_user

    @property
    def keeps_digits(self) -> bool:
        return self.base.keeps_digits
