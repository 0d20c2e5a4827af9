"""What the engine needs to know of an exponential family."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import Status, UsageError
from igeom.core.frames import Frame
from igeom.core.points import Mean, Natural, Point

Predicate = Callable[[Array], Array]


class Family(eqx.Module):
    """An exponential family, given by one convex function: its potential.

    The potential is psi, a function of the natural parameters, or else minus the entropy, a
    function of the means. Its argument x is the family's own coordinate, and its gradient y the
    dual one. Both refer to the working statistics of `frame`. Every method that a subclass
    overrides handles one point; the engine does the batching.
    """

    given_by_entropy: ClassVar[bool] = False

    @abstractmethod
    def potential(self, x: Array) -> Array: ...

    @property
    @abstractmethod
    def start(self) -> Array:
        """An x inside the domain."""

    @property
    def domain(self) -> Predicate | None:
        """A Box or a predicate on x. With None, the domain is wherever the potential is finite."""
        return None

    @property
    def frame(self) -> Frame:
        return Frame()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Leading axes that every array in the family shares. They broadcast with points."""
        return ()

    @property
    def dim(self) -> int:
        """The number of statistics."""
        return self.start.shape[-1]

    def health(self) -> Array:
        """A Status that fails every row, if the family is known to be unusable."""
        return jnp.array(int(Status.OK))

    def guess(self, y: Array) -> Array:
        """A shortcut: where to start looking for the x that belongs to y."""
        return self.start

    def reaches(self, y: Array) -> Array:
        """A shortcut: False where y is known to lie outside the family."""
        return jnp.array(True)

    def contains(self, x: Array) -> Array:
        finite = jnp.all(jnp.isfinite(x))
        return finite if self.domain is None else finite & jnp.all(self.domain(x))

    def is_own(self, point: Point) -> bool:
        """True if `point` is in the potential's own coordinates, so that it needs no solve."""
        return isinstance(point, Mean) == self.given_by_entropy

    def point(self, **parameters: Any) -> Natural:
        """The member with these everyday parameters."""
        raise UsageError(_NO_PARAMETERS)

    def parameters(self, point: Point) -> dict[str, Array]:
        """The everyday parameters of `point`."""
        raise UsageError(_NO_PARAMETERS)


_NO_PARAMETERS = "This family has no everyday parameters. Use Natural(x), Lagrange(x) or Mean(x)."
