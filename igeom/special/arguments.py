"""What makes a formula on float arrays a public function."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def elementwise(formula: Callable[..., Array]) -> Callable[..., Array]:
    """`formula`, compiled, on array-likes that broadcast. A NaN has NaN derivatives."""

    @jax.jit
    @wraps(formula)
    def compiled(*arrays: Array) -> Array:
        value = formula(*jnp.broadcast_arrays(*arrays))
        # A `where` in the formula would give those as 0. This term is 0, or NaN to every order.
        failed = jnp.isnan(value)
        poison = jnp.where(failed, sum(arrays), 0) * jnp.where(failed, jnp.nan, 0)
        return value + poison / (1 + poison)

    @wraps(formula)
    def function(*args: Any, **kwargs: Any) -> Array:
        return compiled(*map(as_real, signature(formula).bind(*args, **kwargs).args))

    return function


def as_real(x: Any) -> Array:
    if isinstance(x, np.ma.MaskedArray):  # a masked entry is outside every domain
        x = np.ma.filled(x.astype(float), np.nan)
    array = jnp.asarray(x)
    if jnp.iscomplexobj(array):
        raise TypeError("The functions of igeom.special take real numbers, not complex ones.")
    return array.astype(float)
