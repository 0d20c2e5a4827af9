"""A user's function as a pytree, so that the arrays it uses are arguments of compiled code."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Jaxpr, jaxprs_in_params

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


def crosses_gamma_pole(function: Callable[[Array], Array], start: Array, x: Array) -> Array:
    """True if an argument of `gammaln` that is positive at `start` is not positive at x.

    Past its pole gammaln is finite and convex again, so nothing else would show that a formula
    has left its family.
    """
    traced = jax.make_jaxpr(function)(x)
    before, after = (_gamma_arguments(traced.jaxpr, traced.consts, [at]) for at in (start, x))
    crossed = [jnp.any((a > 0) & (b <= 0)) for a, b in zip(before, after, strict=True)]
    return jnp.any(jnp.array(crossed, dtype=bool))


def _gamma_arguments(program: Jaxpr, constants: Any, inputs: list[Array]) -> list[Array]:
    found = []
    for index, equation in enumerate(program.eqns):
        if not _uses_gamma(equation):
            continue
        head = program.replace(eqns=program.eqns[:index], outvars=equation.invars)
        operands = jax.core.eval_jaxpr(head, constants, *inputs)
        inner: Any = equation.params.get("call_jaxpr", equation.params.get("jaxpr"))
        if equation.primitive is lax.lgamma_p:
            found += operands
        elif equation.primitive.name in ("jit", "custom_jvp_call"):
            found += _gamma_arguments(inner.jaxpr, inner.consts, operands)
    return found


def _uses_gamma(equation: Any) -> bool:
    inside = (each for inner in jaxprs_in_params(equation.params) for each in inner.eqns)
    return equation.primitive is lax.lgamma_p or any(map(_uses_gamma, inside))
