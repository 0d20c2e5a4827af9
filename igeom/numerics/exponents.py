"""The logarithm of a product of powers and exponentials, taken without forming the product.

Textbooks print densities, and users write log(a / x**(a + 1)) or log(w * exp(f) + exp(g)), which
leave the range of floats in the tails. So each value is also carried as factor * exp(exponent).
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from igeom.numerics import programs

_KEEPING_VALUES = ("broadcast_in_dim", "reshape", "squeeze", "convert_element_type", "copy")


class _Scaled(NamedTuple):
    factor: Any
    exponent: Any


def with_logs_expanded(
    function: Callable[..., Array], *arguments: Array, closed: Collection[str]
) -> Array:
    """function(*arguments). Calls of the functions named in `closed` are left as they are."""
    program, expander = jax.make_jaxpr(function)(*arguments), _Expander(closed)
    result = programs.run(program, arguments, expander.operate)[0]
    return result if expander.gained else programs.run(program, arguments, programs.apply)[0]


class _Expander:
    def __init__(self, closed: Collection[str]) -> None:
        self.closed, self.gained = closed, False
        self.known: dict[int, tuple[Any, _Scaled]] = {}

    def scaled(self, value: Any) -> _Scaled:
        return self.known[id(value)][1] if id(value) in self.known else _Scaled(value, 0.0)

    def operate(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name = equation.primitive.name
        is_closed = (
            programs.maker(equation) == "igeom" or programs.callee_name(equation) in self.closed
        )
        if name == "jit" and not is_closed:
            return programs.run(programs.callee(equation), operands, self.operate)
        results = programs.apply(equation, operands)
        carried = any(id(operand) in self.known for operand in operands)
        if len(results) != 1 or jax.typeof(results[0]).dtype != np.float64:
            return results
        if name == "log" and carried:
            factor, exponent = self.scaled(operands[0])
            self.gained = True
            return [jnp.broadcast_to(jnp.log(factor) + exponent, np.shape(results[0]))]
        if (carried or name in ("exp", "pow")) and (found := self.form(equation, operands)):
            self.known[id(results[0])] = results[0], found
        return results

    def form(self, equation: JaxprEqn, operands: list[Any]) -> _Scaled | None:
        name, params = equation.primitive.name, equation.params
        (a, s), (b, t) = self.scaled(operands[0]), self.scaled(operands[-1])
        if name == "exp":
            return _Scaled(1.0, operands[0])
        if name == "pow" and jax.typeof(operands[1]).dtype == np.float64:
            return _power(a, s, operands[1])
        if name in ("integer_pow", "square", "sqrt"):
            power = params.get("y", 2 if name == "square" else 0.5)
            return _Scaled(jnp.sqrt(a) if name == "sqrt" else a**power, power * s)
        if name in ("mul", "div"):
            return _Scaled(a * b, s + t) if name == "mul" else _Scaled(jnp.divide(a, b), s - t)
        if name in ("add", "sub"):
            a, b, s, t = jnp.broadcast_arrays(a, b if name == "add" else -b, s, t)
            return _sum(jnp.stack([a, b]), jnp.stack([s, t]), (0,))
        if name == "select_n" and jax.typeof(operands[0]).dtype == bool:
            return jax.tree.map(
                lambda no, yes: jnp.where(operands[0], yes, no), *map(self.scaled, operands[1:])
            )
        if name != "reduce_sum" and name not in _KEEPING_VALUES:
            return None
        a, s = (jnp.broadcast_to(part, np.shape(operands[0])) for part in (a, s))
        if name == "reduce_sum":
            return _sum(a, s, tuple(params["axes"]))
        return _Scaled(*(programs.apply(equation, [part, *operands[1:]])[0] for part in (a, s)))


def _power(factor: Any, exponent: Any, power: Any) -> _Scaled:
    positive = factor > 0
    size = jnp.log(jnp.where(positive, factor, 1.0)) + exponent
    return _Scaled(jnp.where(positive, 1.0, factor) ** power, power * size)


@jax.jit(static_argnums=2)  # as a function of igeom's, it is known to have no kink
def _sum(factors: Array, exponents: Array, axes: tuple[int, ...]) -> _Scaled:
    largest = lax.stop_gradient(jnp.max(exponents, axes, keepdims=True))
    largest = jnp.where(jnp.isfinite(largest), largest, 0)
    return _Scaled(jnp.sum(factors * jnp.exp(exponents - largest), axes), largest.squeeze(axes))
