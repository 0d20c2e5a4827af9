"""Reverse-mode derivatives of functions with loops, which JAX differentiates only forwards."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def by_forward_mode(f: Callable[..., Any], *arguments: Any) -> Any:
    """f(*arguments), whose results are all floats. Its derivative is an explicit Jacobian."""
    return f(*arguments)


@partial(by_forward_mode.defjvp, symbolic_zeros=True)
def _jvp(f: Callable[..., Any], primals: tuple, tangents: tuple) -> tuple[Any, Any]:
    changes = jax.tree.leaves(tangents)
    moving = [i for i, change in enumerate(changes) if not isinstance(change, SymbolicZero)]

    def with_jacobian(*arguments: Any) -> tuple[Any, Any]:
        leaves, structure = jax.tree.flatten(arguments)
        flat, unravel = ravel_pytree([leaves[i] for i in moving])

        def of_moving(flat: jax.Array) -> tuple[Any, Any]:
            moved = dict(zip(moving, unravel(flat), strict=True))
            result = f(
                *jax.tree.unflatten(structure, [moved.get(i, old) for i, old in enumerate(leaves)])
            )
            return result, result

        return jax.jacfwd(of_moving, has_aux=True)(flat)

    jacobian, result = by_forward_mode(with_jacobian, *primals)
    change = jnp.concatenate([np.zeros(0), *(changes[i].ravel() for i in moving)])
    return result, jax.tree.map(lambda matrix: matrix @ change, jacobian)
