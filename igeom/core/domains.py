"""Where the function of a family or a model is defined."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_float64, common_shape, is_traced, show
from igeom.core.errors import DomainError, UsageError
from igeom.core.functions import capture


class Box(eqx.Module):
    """The open set lower < x < upper. A bound is one number or one for each coordinate.

    Bounds may be infinite, and None stands for no bound.
    """

    lower: Array
    upper: Array

    def __init__(self, lower: Any = None, upper: Any = None) -> None:
        self.lower = _bound(lower, -jnp.inf)
        self.upper = _bound(upper, jnp.inf)
        common_shape("the Box's bounds", self.lower.shape, self.upper.shape)
        if not is_traced((self.lower, self.upper)) and not np.all(
            np.asarray(self.lower) < np.asarray(self.upper)
        ):
            raise DomainError(f"{self} is empty: each lower bound must be below its upper bound.")

    def __call__(self, x: Array) -> Array:
        return jnp.all((self.lower < x) & (x < self.upper), axis=-1)

    def __repr__(self) -> str:
        return f"Box({show(self.lower)}, {show(self.upper)})"


def read_start(start: Any) -> Array:
    start = jnp.atleast_1d(as_float64(start, "start"))
    if start.ndim != 1 or not start.size:
        raise UsageError(f"start must be one vector, but it has shape {start.shape}.")
    return start


def read_domain(domain: Any, start: Array) -> Any:
    """None, a Box that suits `start`, or a predicate as a pytree."""
    if isinstance(domain, Box):
        for bound in domain.lower, domain.upper:
            if bound.shape not in ((), (1,), start.shape):
                raise UsageError(f"The Box has shape {bound.shape}, but start has {start.shape}.")
        return domain
    return (
        None if domain is None else capture(domain, "the domain (a Box or a predicate)", start)[0]
    )


def _bound(given: Any, default: float) -> Array:
    if isinstance(given, list | tuple):
        given = [default if entry is None else entry for entry in given]
    return as_float64(default if given is None else given, "A Box's bounds")
