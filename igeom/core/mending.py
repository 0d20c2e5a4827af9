"""Running a user's function with the known faults of autodiff mended.

Ties go to one side (ties.py), JAX's functions give way to sounder ones (substitutes.py), and a
`while_loop` is differentiated forwards. That holds at any depth of loops, branches and calls.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, JaxprEqn

from igeom.core.functions import Program, Traced, trace
from igeom.core.substitutes import (
    LOGARITHMS,
    SUBSTITUTES,
    Origin,
    inlined_betaln,
    logarithm,
    quotient,
)
from igeom.core.ties import BRANCHING, Ties, to_one_side
from igeom.numerics import programs
from igeom.numerics.forward import by_forward_mode

_ROOTS = {"sqrt", "rsqrt", "pow", "cbrt"}
_HIDDEN_TIES = {"custom_jvp_call", "bessel_i0e", "bessel_i1e"}


def mended(function: Callable[..., Array], *arguments: Array) -> Array:
    """function(*arguments), mended for derivatives in the last of them."""
    traced = function if isinstance(function, Traced) else trace(function, *arguments)
    return _mended(traced.program, [*traced.constants, *arguments[:-1]], arguments[-1])


@partial(jax.jit, static_argnums=0)  # so that each derivative is traced only once
def _mended(program: Program, constants: list[Any], x: Array) -> Array:
    names = {equation.primitive.name for equation in programs.every_equation(program.jaxpr)}

    def value(constants: list[Any], x: Array) -> Array:
        def at(x: Array) -> Array:
            closed = ClosedJaxpr(program.jaxpr, constants[: len(program.jaxpr.constvars)])
            inputs = [*constants[len(program.jaxpr.constvars) :], x]
            return _Mender(x).run(closed, inputs)[0]

        if names.isdisjoint({*BRANCHING, *_HIDDEN_TIES, *_ROOTS}):
            return at(x)
        # A root has no derivative at 0, though a smooth function of a vector's length has. And in
        # where(|x| < h, series, f(x) / x), the branch not taken would spoil the derivative there.
        guarded = {"select_n", "div"} <= names and "eq" not in names
        return to_one_side(at, x, shun_zero=guarded or bool(names & _ROOTS))

    return by_forward_mode(value, constants, x) if "while" in names else value(constants, x)


class _Mender:
    """Only operations on values that vary with x are changed."""

    def __init__(self, x: Array) -> None:
        self.ties = Ties(x)
        self.varying: dict[int, tuple[Any, Origin | None]] = {id(x): (x, None)}

    def varies(self, value: Any) -> bool:
        return id(value) in self.varying

    def origin_of(self, value: Any) -> Origin | None:
        return self.varying.get(id(value), (None, None))[1]

    def run(self, program: Any, inputs: Sequence[Any]) -> list[Any]:
        equations, pattern = programs.body_of(program).eqns, inlined_betaln()
        names = [equation.primitive.name for equation in equations]
        firsts = {
            id(equations[i + len(pattern) - 1]): id(equations[i])
            for i in range(len(names) if len(pattern) > 1 else 0)
            if names[i] == pattern[0] and names[i : i + len(pattern)] == pattern
        }
        seen: dict[int, list[Any]] = {}

        def rule(equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
            seen[id(equation)] = operands
            if not any(map(self.varies, operands)):
                return programs.apply(equation, operands)
            name = _name(equation)
            if id(equation) in firsts:
                name, operands = "_betaln", seen[firsts[id(equation)]]
            results = self.operate(equation, name, operands)
            for result in results:
                if name in LOGARITHMS or not self.varies(result):
                    self.varying[id(result)] = result, Origin(name, operands, equation.params)
            return results

        return programs.run(program, inputs, rule)

    def operate(self, equation: JaxprEqn, name: str, operands: list[Any]) -> Sequence[Any]:
        primitive, params = equation.primitive.name, equation.params
        real = _is_real(operands[0])
        if real and name in ("log", "log1p") and (way := logarithm(operands[0], self.origin_of)):
            found = way() if name == "log" else SUBSTITUTES["logaddexp"](0.0, way())
            return [jnp.broadcast_to(found, equation.outvars[0].aval.shape)]  # type: ignore[attr-defined]
        if real and name in LOGARITHMS and name != primitive:
            return [jnp.exp(LOGARITHMS[name](*operands))]
        if real and name == "div" and self.varies(operands[1]):
            return [quotient(*operands)]
        if real and name == "integer_pow" and params["y"] < 0:
            return [quotient(jnp.ones(()), operands[0]) ** -params["y"]]
        if real and name in SUBSTITUTES:
            hidden = primitive in _HIDDEN_TIES
            return [SUBSTITUTES[name](*(map(self.aside, operands) if hidden else operands))]
        if all(map(_is_real, operands[: 1 if name == "sort" else None])) and name in BRANCHING:
            found = getattr(self.ties, name)(*map(jnp.asarray, operands), **params)
            return found if equation.primitive.multiple_results else [found]
        if primitive == "scan":
            constants, first, arrays = programs.scan_parts(equation, operands)
            flags = [*map(self.varies, constants), *[True] * len(first), *map(self.varies, arrays)]
            return programs.run_scan(equation, operands, partial(self.run_inside, flags))
        if primitive == "cond":
            return programs.run_cond(equation, operands, self.run)
        if primitive == "while":
            return self.run_while(equation, operands)
        if programs.maker(equation) == "igeom" or (
            primitive == "custom_jvp_call" and name != "_logsumexp_impl"
        ):
            return _with_own_derivative(equation, list(map(self.aside, operands)))
        if programs.callee(equation) is not None and not primitive.startswith("custom_v"):
            return self.run(programs.callee(equation), operands)
        return programs.apply(equation, operands)

    def aside(self, value: Any) -> Any:
        return self.ties.aside(value) if self.varies(value) and _is_real(value) else value

    def run_inside(self, flags: list[bool], program: Any, inputs: Sequence[Any]) -> list[Any]:
        """The body of a loop, whose inputs are new values."""
        for value, flag in zip(inputs, flags, strict=True):
            if flag:
                self.varying.setdefault(id(value), (value, None))
        return self.run(program, inputs)

    def run_while(self, equation: JaxprEqn, operands: list[Any]) -> list[Any]:
        of_test, of_body, first = programs.while_parts(equation, operands)
        flags = [*map(self.varies, of_body), *[True] * len(first)]
        step = partial(self.run_inside, flags, equation.params["body_jaxpr"])
        return programs.run_while(equation, of_test, first, lambda state: step([*of_body, *state]))


def _name(equation: JaxprEqn) -> str:
    """That of a primitive, or of one of JAX's own functions."""
    own = programs.maker(equation) == "jax"
    return programs.callee_name(equation) if own else equation.primitive.name


def _is_real(value: Any) -> bool:
    return jax.typeof(value).dtype == np.float64


def _with_own_derivative(equation: JaxprEqn, operands: list[Any]) -> list[Any]:
    """The call, which keeps its rule for derivatives after `to_one_side` has used it once."""

    def call(*operands: Any) -> list[Any]:
        return programs.apply(equation, operands)

    kept = jax.custom_jvp(call)
    kept.defjvp(lambda x, dx: (call(*x), jax.jvp(call, x, dx)[1]))
    return kept(*operands)
