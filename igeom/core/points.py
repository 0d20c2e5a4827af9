"""Points, which carry their coordinates."""

import weakref
from typing import Any, Self

import equinox as eqx
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import as_float64, show

_MAKERS: dict[int, Any] = {}  # by the id of each living point


class Point(eqx.Module):
    """One member of a family or a model, or a batch of them along the leading axes."""

    value: Float[Array, "*batch dim"]

    def __init__(self, value: Any) -> None:
        array = as_float64(value, f"The coordinates of a {type(self).__name__} point")
        self.value = array if array.ndim else array[None]

    def __getitem__(self, index: Any) -> Self:
        """Select along the batch axes."""
        chosen = self.value[(*(index if isinstance(index, tuple) else (index,)), slice(None))]
        return type(self)(chosen).sign(self.maker)

    @property
    def maker(self) -> Any:
        """The family that gave this point, if that is known.

        It is no part of the pytree, so points from anywhere still mix in loops and optimizers. It
        is lost where JAX rebuilds a point, as it does the arguments of a jitted function.
        """
        return _MAKERS.get(id(self))

    def sign(self, family: Any) -> Self:
        if family is not None and id(self) not in _MAKERS:
            _MAKERS[id(self)] = family
            weakref.finalize(self, _MAKERS.pop, id(self))
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({show(self.value)})"


class Natural(Point):
    """theta, in p(x) = q(x) exp(theta . t(x) - psi(theta))."""


class Lagrange(Point):
    """The multipliers of maximum entropy, lambda = -theta."""


class Mean(Point):
    """The expected statistics, A = grad psi(theta)."""


class Parameters(Point):
    """A point of a model, in the model's own parameters u."""


def working_kind(kind: type[Point]) -> type[Point]:
    """Lagrange multipliers are computed with as natural parameters."""
    return Natural if kind is Lagrange else kind
