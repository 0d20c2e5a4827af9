"""The root of an equation, with derivatives of any order by the implicit function theorem.

`lax.custom_root` traces the equation's derivative at once, which for a geodesic takes seconds. Here
that waits until a derivative is asked for.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero


def as_root(equation: Callable[[Array], Array], x: Array) -> Array:
    """x, at which `equation` is 0, made to move with whatever the equation reads."""
    program = jax.make_jaxpr(equation)(x := lax.stop_gradient(x))
    return _root(program.jaxpr, x, list(program.consts))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _root(equation: Any, x: Array, constants: list[Any]) -> Array:
    return x


@partial(_root.defjvp, symbolic_zeros=True)
def _root_jvp(equation: Any, primals: Any, tangents: Any) -> tuple[Array, Array]:
    x, constants = _root(equation, *primals), primals[1]
    changes = {i: t for i, t in enumerate(tangents[1]) if not isinstance(t, SymbolicZero)}

    def residual(x: Array, moving: dict[int, Any]) -> Array:
        values = [moving.get(i, constant) for i, constant in enumerate(constants)]
        return jax.core.eval_jaxpr(equation, values, x)[0]

    _, linear = jax.linearize(residual, x, moving := {i: constants[i] for i in changes})
    at_rest = jax.tree.map(jnp.zeros_like, moving)
    jacobian = jax.vmap(lambda step: linear(step, at_rest), out_axes=1)(jnp.eye(len(x)))
    return x, -jnp.linalg.solve(jacobian, linear(jnp.zeros_like(x), changes))
