"""A user's function as a pytree, so that the arrays it uses are arguments of compiled code."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Literal

from igeom.core.arrays import is_eager
from igeom.core.errors import UsageError
from igeom.numerics import programs


class Program:
    """A traced function. Two that do the same operations are equal, and share compiled code."""

    def __init__(self, jaxpr: Any) -> None:
        self.jaxpr = jaxpr
        self.key = id(self) if _has_hidden_code(jaxpr) else self.fingerprint

    @property
    def fingerprint(self) -> tuple[str, tuple[bytes, ...]]:
        """Its text without addresses in memory, and the numbers that the text shortens."""
        return re.sub("0x[0-9a-f]+", "", str(self.jaxpr)), _numbers_in(self.jaxpr)

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self.key == other.key


class Source:
    """What a program was traced from. A program cannot be pickled, so it is traced again.

    All are equal, so that compiled code depends on the program alone.
    """

    def __init__(self, function: Callable[..., Any], examples: tuple[Any, ...]) -> None:
        self.function = function
        self.examples = jax.tree.map(lambda a: np.zeros(np.shape(a), jnp.result_type(a)), examples)

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source)

    def program(self, fingerprint: tuple[Any, ...]) -> Program:
        program = trace(self.function, *self.examples).program
        if program.fingerprint != fingerprint:
            raise UsageError(
                "This family or model cannot be copied or pickled, since its function no longer "
                "computes what it did when it was given. A variable that it reads has changed: "
                "bind the value with functools.partial, or as a default argument."
            )
        return program


class Traced(eqx.Module):
    """A function as it was when traced; changing a variable that it read changes nothing here."""

    constants: list[Any]  # the arrays that it closed over, and then those that it held
    program: Program = eqx.field(static=True)
    source: Source | None = eqx.field(static=True, default=None)

    def __deepcopy__(self, _: Any) -> "Traced":
        return self  # nothing in it can change

    def __reduce__(self) -> tuple[Any, ...]:
        fingerprint = self.program.fingerprint
        if self.source is None:
            raise UsageError("A family or model that was made inside jit cannot be pickled.")
        self.source.program(fingerprint)  # so that it fails here, and not in a worker
        return _unpickled, (self.constants, self.source, fingerprint)

    def __call__(self, *arguments: Array) -> Array:
        jaxpr = self.program.jaxpr
        closed, held = (
            self.constants[: len(jaxpr.constvars)],
            self.constants[len(jaxpr.constvars) :],
        )
        return jax.core.eval_jaxpr(jaxpr, closed, *held, *arguments)[0]


def _unpickled(constants: list[Any], source: Source, fingerprint: tuple[Any, ...]) -> Traced:
    return Traced(constants, source.program(fingerprint), source)


def capture(function: Callable[..., Any], name: str, *examples: Any) -> tuple[Any, tuple[int, ...]]:
    """`function` as a pytree of arrays, and the shape of its result on `examples`."""
    if not callable(function):
        raise UsageError(f"{name} must be a function, not {type(function).__name__}.")
    try:
        traced = trace(function, *examples)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise UsageError(
            f"JAX cannot trace {name}. Write it with jax.numpy in place of numpy or math, "
            "jnp.where in place of `if`, and & or | in place of `and` or `or`."
        ) from error
    if is_eager():  # otherwise the function may hold tracers, which must not outlive their trace
        traced = Traced(traced.constants, traced.program, Source(function, examples))
    return traced, traced.program.jaxpr.outvars[0].aval.shape


def trace(function: Callable[..., Any], *examples: Any) -> Traced:
    """The arrays in a `jax.tree_util.Partial` or an equinox module become arguments too."""

    def traced_with(held: list[Any], rebuild: Callable[[list[Any]], Any]) -> Traced:
        found = jax.make_jaxpr(lambda held, *x: jnp.asarray(rebuild(held)(*x)))(held, *examples)
        return Traced([jnp.array(a) for a in (*found.consts, *held)], Program(found.jaxpr))

    leaves, structure = jax.tree.flatten(function)
    if leaves and all(map(eqx.is_array, leaves)):
        traced = traced_with(leaves, partial(jax.tree.unflatten, structure))
        if not _has_hidden_code(traced.program.jaxpr):  # which could not read those arguments
            return traced
    return traced_with([], lambda _: function)


def _has_hidden_code(jaxpr: Any) -> bool:
    """True if a user's own rule for a derivative, or a callback, is left to run later."""
    return any(
        "callback" in equation.primitive.name
        or (equation.primitive.name.startswith("custom_") and programs.maker(equation) == "user")
        or programs.callee_name(equation) == "_custom_root"
        for equation in programs.every_equation(jaxpr)
    )


def _numbers_in(jaxpr: Any) -> tuple[bytes, ...]:
    """The constants that the text of a program shortens or leaves out."""
    numbers = []
    for equation in programs.every_equation(jaxpr):
        numbers += [name.val for name in equation.invars if isinstance(name, Literal)]
        numbers += getattr(programs.callee(equation), "consts", ())
    return tuple(np.asarray(number).tobytes() for number in numbers)
