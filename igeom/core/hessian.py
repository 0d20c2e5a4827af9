"""A manifold whose metric is the Hessian of a potential: all that solves and moments need."""

from abc import abstractmethod
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.connections import Connection, HessianConnection
from igeom.core.errors import Status, require
from igeom.core.manifold import Manifold
from igeom.core.parts import Hints, Observations, hints_of, observations_of
from igeom.core.points import Lagrange, Mean, Natural, Point
from igeom.numerics.batching import largest_array
from igeom.numerics.convex import Derivatives, derivatives


class HessianManifold(Manifold):
    """The potential's argument x is its own coordinate, and the gradient y the dual one."""

    noun: ClassVar[str] = "family"
    kinds: ClassVar[tuple[type[Point], ...]] = Natural, Lagrange, Mean

    @abstractmethod
    def potential(self, x: Array) -> Array: ...

    @property
    def given_by_entropy(self) -> bool:
        """True if the potential is minus the entropy, a function of the means, and not psi."""
        return False

    def derivatives(self, x: Array) -> Derivatives:
        """The potential, its gradient and its Hessian."""
        return derivatives(self.potential, x)

    def root_derivatives(self, x: Array) -> Derivatives | None:
        """The potential, its gradient, and an L such that the Hessian is L L^T, if one is known."""
        return None

    def near(self, x: Array) -> tuple["HessianManifold", Array]:
        """A family whose potential has the same derivatives at x, and the Status of x."""
        interior = self.contains(x) & jnp.isfinite(self.potential(x))
        return self, require(interior, Status.OUTSIDE_DOMAIN)

    @property
    def hints(self) -> Hints:
        return hints_of(self)

    @property
    def is_matrix_free(self) -> bool:
        """True if the Hessian is used through its products, and formed only when asked for."""
        return self.hints.solver is not None

    @property
    def observations(self) -> Observations | None:
        return observations_of(self)

    def metric(self, x: Array) -> Array:
        return self.derivatives(x)[2]

    def skewness(self, x: Array) -> Array:
        """The Amari-Chentsov tensor in x."""
        third = jax.jacfwd(self.metric)(x)
        return -third if self.given_by_entropy else third

    def connection(self, alpha: float) -> Connection:
        return HessianConnection(self, alpha)

    @property
    def own_kind(self) -> type[Point]:
        return Mean if self.given_by_entropy else Natural

    def row_size(self) -> int:
        width = largest_array(lambda self: self.potential(self.start), self)
        return self.dim * max(width, self.dim)
