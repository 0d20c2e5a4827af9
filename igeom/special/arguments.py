"""What makes a formula on float arrays a public function."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def elementwise(formula: Callable[..., Array]) -> Callable[..., Array]:
    """`formula`, compiled, on array-likes that broadcast. A NaN has NaN derivatives."""

    @jax.jit
    @wraps(formula)
    def compiled(*arrays: Array) -> Array:
        value = formula(*jnp.broadcast_arrays(*arrays))
        return value * jnp.where(jnp.isnan(value), jnp.nan, 1)

    @wraps(formula)
    def function(*args: Any, **kwargs: Any) -> Array:
        return compiled(*map(as_real, signature(formula).bind(*args, **kwargs).args))

    return function


def as_real(x: Any) -> Array:
    array = jnp.asarray(x)
    if jnp.iscomplexobj(array):
        raise TypeError("The functions of igeom.special take real numbers, not complex ones.")
    return array.astype(float)
