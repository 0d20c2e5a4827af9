"""A user's function as a pytree, so that the arrays it uses are arguments of compiled code."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import UsageError


class Traced(eqx.Module):
    """A function as it was when traced; changing a variable that it read changes nothing here."""

    constants: list[Any]
    program: Any = eqx.field(static=True)

    def __call__(self, *arguments: Array) -> Array:
        return jax.core.eval_jaxpr(self.program, self.constants, *arguments)[0]


def capture(function: Callable[..., Any], name: str, *examples: Any) -> tuple[Any, tuple[int, ...]]:
    """`function` as a pytree of arrays, and the shape of its result on `examples`.

    A `jax.tree_util.Partial` or an equinox module that holds only arrays is one already. It is
    kept, so that other values of those arrays share its compiled code.
    """
    if not callable(function):
        raise UsageError(f"{name} must be a function, not {type(function).__name__}.")

    def as_array(*arguments: Array) -> Array:
        return jnp.asarray(function(*arguments))

    try:
        traced = jax.make_jaxpr(as_array)(*examples)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise UsageError(
            f"JAX cannot trace {name}. Write it with jax.numpy in place of numpy or math, "
            "jnp.where in place of `if`, and & or | in place of `and` or `or`."
        ) from error
    shape = traced.out_avals[0].shape
    if all(eqx.is_array(leaf) for leaf in jax.tree.leaves(function)):
        return function, shape
    constants = [jnp.asarray(constant) for constant in traced.consts]
    return Traced(constants, traced.jaxpr), shape
