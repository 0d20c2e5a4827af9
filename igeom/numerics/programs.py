"""Running a traced JAX program one operation at a time, so that a rule may change each."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Literal, jaxprs_in_params

Interpreter = Callable[[JaxprEqn, list[Any]], Sequence[Any]]  # an operation's results
Runner = Callable[[Any, Sequence[Any]], Sequence[Any]]  # a program's results, from its inputs

_FOLDERS = {
    "jax": f"{Path(jax.__file__).parent}{os.sep}",
    "igeom": f"{Path(__file__).parents[1]}{os.sep}",
}


def run(program: Any, inputs: Sequence[Any], rule: Interpreter) -> list[Any]:
    """The results of `program`. Operations that they do not depend on are skipped."""
    body = body_of(program)
    values = dict(zip(body.constvars, getattr(program, "consts", ()), strict=True))
    values |= zip(body.invars, inputs, strict=True)

    def read(name: Any) -> Any:
        return name.val if isinstance(name, Literal) else values[name]

    for equation in _needed(body):
        results = rule(equation, [read(name) for name in equation.invars])
        values |= zip(equation.outvars, results, strict=True)
    return [read(name) for name in body.outvars]


def apply(equation: JaxprEqn, operands: Sequence[Any]) -> list[Any]:
    """The operation, unchanged."""
    primitive = equation.primitive
    result = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return list(result) if primitive.multiple_results else [result]


def body_of(program: Any) -> Any:
    return getattr(program, "jaxpr", program)


def callee(equation: JaxprEqn) -> Any:
    """The program that a jit, a checkpoint or a function with its own derivative calls, or None."""
    if equation.primitive.name in ("scan", "shard_map"):
        return None
    return equation.params.get("jaxpr", equation.params.get("call_jaxpr"))


def callee_name(equation: JaxprEqn) -> str:
    program = callee(equation)
    if program is None:
        return ""
    return body_of(program).debug_info.func_name


def maker(equation: JaxprEqn) -> str:
    """Who wrote the function that is called: "jax", "igeom" or "user". "" if there is no call."""
    program = callee(equation)
    if program is None:
        return ""
    source = body_of(program).debug_info.func_filename or ""
    return next((name for name, folder in _FOLDERS.items() if source.startswith(folder)), "user")


def every_equation(program: Any) -> Iterator[JaxprEqn]:
    """At any depth of calls and loops."""
    for equation in body_of(program).eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from every_equation(inner)


def run_cond(equation: JaxprEqn, operands: Sequence[Any], runner: Runner) -> list[Any]:
    index, *inputs = operands
    branches = [lambda b=branch: list(runner(b, inputs)) for branch in equation.params["branches"]]
    return lax.switch(index, branches)


def scan_parts(equation: JaxprEqn, operands: Sequence[Any]) -> tuple[list[Any], ...]:
    """A scan's constants, its first state, and the arrays that it steps through."""
    params, operands = equation.params, list(operands)
    if "ft_in" in params:  # since JAX 0.11
        return tuple(list(part) for part in params["ft_in"].update(operands).unpack())
    fixed, carried = params["num_consts"], params["num_consts"] + params["num_carry"]
    return operands[:fixed], operands[fixed:carried], operands[carried:]


def run_scan(equation: JaxprEqn, operands: Sequence[Any], runner: Runner) -> list[Any]:
    constants, first, arrays = scan_parts(equation, operands)
    params = equation.params

    def step(state: list[Any], entries: list[Any]) -> tuple[list[Any], list[Any]]:
        results = list(runner(params["jaxpr"], [*constants, *state, *entries]))
        return results[: len(first)], results[len(first) :]

    last, stacked = lax.scan(
        step, first, arrays, params["length"], params["reverse"], params["unroll"]
    )
    return [*last, *stacked]


def while_parts(equation: JaxprEqn, operands: Sequence[Any]) -> tuple[list[Any], ...]:
    """The constants of a while loop's test and of its body, and its first state."""
    operands, test = list(operands), equation.params["cond_nconsts"]
    both = test + equation.params["body_nconsts"]
    return operands[:test], operands[test:both], operands[both:]


def run_while(
    equation: JaxprEqn, of_test: list[Any], first: list[Any], step: Callable[[list[Any]], Any]
) -> list[Any]:
    """The loop with another `step`. The state may go on past the entries that the test reads."""
    test = equation.params["cond_jaxpr"]

    def going(state: list[Any]) -> Any:
        return run(test, [*of_test, *state][: len(body_of(test).invars)], apply)[0]

    def step_due_rows(state: list[Any]) -> list[Any]:
        due, moved = going(state), list(step(state))
        if not np.ndim(due):
            return moved
        # A loop that was batched has a test for each row.
        return [
            jnp.where(lax.broadcast_in_dim(due, new.shape, range(due.ndim)), new, old)
            for new, old in zip(moved, state, strict=True)
        ]

    return lax.while_loop(lambda state: jnp.any(going(state)), step_due_rows, first)


def _needed(body: Any) -> list[JaxprEqn]:
    wanted, needed = set(map(id, body.outvars)), []
    for equation in reversed(body.eqns):
        if not wanted.isdisjoint(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            needed.append(equation)
    return needed[::-1]
