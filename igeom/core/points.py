"""Points, which carry their coordinates."""

from typing import Any, Self

import equinox as eqx
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import as_float64, show


class Point(eqx.Module):
    """One member of a family, or a batch of them along the leading axes."""

    value: Float[Array, "*batch dim"]

    def __init__(self, value: Any) -> None:
        array = as_float64(value, f"The coordinates of a {type(self).__name__} point")
        self.value = array if array.ndim else array[None]

    def __getitem__(self, index: Any) -> Self:
        """Select along the batch axes."""
        return type(self)(
            self.value[(*(index if isinstance(index, tuple) else (index,)), slice(None))]
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({show(self.value)})"


class Natural(Point):
    """theta, in p(x) = q(x) exp(theta . t(x) - psi(theta))."""


class Lagrange(Point):
    """The multipliers of maximum entropy, lambda = -theta."""


class Mean(Point):
    """The expected statistics, A = grad psi(theta)."""
