"""Seeing the digits that a program loses, by running it again with other rounding errors.

Each inexact result is multiplied by 1 + noise, with the noise a few times the size of a rounding.
The scatter of such reruns about the true run then bounds its error. Unlike a change of the input,
this also sees a small term that a large one absorbs. The noise is a hash of the operands, so two
copies of one calculation err alike, as they do in fact.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from igeom.numerics import programs

RERUNS = 8
_AMPLITUDE = 2  # the largest noise, in eps: about six times as large as a rounding
_MARGIN = 1.5  # for a scatter that is small by chance
_SALTS = np.random.default_rng(1).integers(-(2**63), 2**63, RERUNS) | 1

# Any operation that is not listed gets noise on its operands and its results, as a sum must.
_EXACT = """abs bitcast_convert_type broadcast_in_dim ceil clamp complex concatenate conj copy
    cummax cummin device_put dynamic_slice dynamic_update_slice floor gather imag iota max min neg
    nextafter optimization_barrier pad real reduce_max reduce_min reduce_precision rem reshape rev
    round scatter select_n sign slice sort split squeeze stack stop_gradient tile top_k transpose
    unstack""".split()
_SUMS = "add add_any sub".split()
_PRODUCTS = "div integer_pow mul rsqrt sqrt square".split()
_ELEMENTARY = "acos asin asinh atan atan2 cos erf exp expm1 log log1p logistic pow sin tan".split()
_MAY_UNDERFLOW = "div erfc exp exp2 integer_pow logistic mul pow square".split()
# These round their argument on the way, so it gets noise too, unless it is a round number.
_LIBRARY = """acosh atanh bessel_i0e bessel_i1e cosh digamma erf_inv erfc exp2 igamma igammac lgamma
    polygamma regularized_incomplete_beta sinh tanh zeta _custom_root""".split()


@jax.jit
def side_of_ties(one: Array) -> Array:
    """1 in a true run. In reruns it is 2 and -2 in turn, so that both sides of a tie are seen."""
    return one * one


def reruns(
    function: Callable[..., Any], *arguments: Any, each: Any = None, ties: bool = True
) -> Any:
    """function(*arguments) with noise, stacked along a first axis. It has no derivative.

    `each` holds, along its first axis, a last argument for each rerun. With `ties` false the reruns
    keep to the true run's side of a tie, which serves where no derivative is taken.
    """
    own = [] if each is None else [jax.tree.map(lambda leaf: leaf[0], each)]
    program, shapes = jax.make_jaxpr(lambda *own: function(*arguments, *own), return_shape=True)(
        *own
    )
    constants, each = lax.stop_gradient((list(program.consts), each))
    closed = jax.extend.core.ClosedJaxpr(program.jaxpr, constants)
    sides = np.resize([2.0, -2.0] if ties else [1.0], RERUNS)

    def rerun(drawn: tuple[Array, Array, Any]) -> list[Array]:
        salt, side, own = drawn
        return _Rerun(salt, side).run(closed, jax.tree.leaves(own))

    results = lax.map(rerun, (jnp.asarray(_SALTS), jnp.asarray(sides), each))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def scatter(value: Array, copies: Array) -> Array:
    """A bound on the error of `value`, entry by entry, from its reruns. NaN if one has failed."""
    deviations = jnp.abs(copies - lax.stop_gradient(value))
    unit = jnp.maximum(jnp.max(deviations, axis=0), 1e-300)  # so that squares stay in range
    return _MARGIN * unit * jnp.sqrt(jnp.mean((deviations / unit) ** 2, axis=0))


class _Rerun:
    def __init__(self, salt: Array, side: Array) -> None:
        self.salt, self.side, self.count = salt, side, 0

    def run(self, program: Any, inputs: Sequence[Any]) -> list[Any]:
        return programs.run(program, inputs, self.operate)

    def operate(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name, called = equation.primitive.name, programs.callee_name(equation)
        if called == side_of_ties.__name__:
            return [self.side]
        if name == "scan":
            return programs.run_scan(equation, operands, self.run)
        if name == "cond":
            return programs.run_cond(equation, operands, self.run)
        if name == "while":
            return self.run_while(equation, operands)
        if called and called not in _LIBRARY and not called.startswith("sound_"):
            return self.run(programs.callee(equation), operands)
        if name in _EXACT or not any(_inexact(out.aval) for out in equation.outvars):
            return programs.apply(equation, operands)
        if name == "convert_element_type":
            (result,) = programs.apply(equation, operands)
            narrowed = jnp.finfo(result.dtype).bits < 64
            return [self.shaken(result, _bits(operands[0])) if narrowed else result]
        return self.inexact(equation, operands, called or name)

    def inexact(self, equation: JaxprEqn, operands: list[Any], name: str) -> list[Any]:
        real = [a for a in operands if _inexact(jax.typeof(a))]
        stamp = 2 * zlib.crc32(name.encode()) + 1
        if name in _LIBRARY:
            operands = [self.shaken(a, _last_bits(a)) for a in operands]
        elif name == "dot_general":  # noise on one factor is noise on each product
            small = int(np.size(operands[1]) < np.size(operands[0]))
            operands[small] = self.shaken(operands[small], _bits(operands[small]))
        elif name not in (*_SUMS, *_PRODUCTS, *_ELEMENTARY) and not name.startswith("sound_"):
            operands = [self.shaken(a, _bits(a)) for a in operands]

        def finish(result: Array) -> Array:
            if name in _PRODUCTS or name == "_custom_root":
                key = _last_bits(result)
            elif name in _SUMS:
                key = jnp.where((real[0] == 0) | (real[1] == 0), 0, _bits(real[0]) + _bits(real[1]))
            elif name in (*_ELEMENTARY, *_LIBRARY):
                key = sum(_bits(a) for a in real)
            else:
                self.count += 1
                places = lax.iota(np.int64, result.size).reshape(result.shape)
                key = _bits(result) + (places + self.count * 2**32) * (
                    not name.startswith("sound_")
                )
            result = self.shaken(result, key * stamp)
            return _in_range(result, real) if name in _MAY_UNDERFLOW else result

        return [finish(result) for result in programs.apply(equation, operands)]

    def shaken(self, value: Any, key: Any) -> Any:
        """`value` with the noise that belongs to `key`. The key 0 has none."""
        if not _inexact(kind := jax.typeof(value)):
            return value
        unit = _AMPLITUDE * float(jnp.finfo(kind.dtype).eps) / 2.0**63
        return value * (1 + unit * (key * self.salt).astype(float)).astype(kind.dtype)

    def run_while(self, equation: JaxprEqn, operands: list[Any]) -> list[Any]:
        """Noise could keep a test of convergence from ever passing, so a true run sets the pace."""
        of_test, of_body, first = programs.while_parts(equation, operands)
        test, body = equation.params["cond_jaxpr"], equation.params["body_jaxpr"]

        def going(states: tuple[list[Any], list[Any]]) -> Array:
            return programs.run(test, [*of_test, *states[0]], programs.apply)[0]

        def step(states: tuple[list[Any], list[Any]]) -> tuple[list[Any], list[Any]]:
            true = programs.run(body, [*of_body, *states[0]], programs.apply)
            noisy = self.run(body, [*of_body, *states[1]])
            due = going(states)  # one for each row, if the loop was batched
            return tuple(
                [_where_rows(due, a, b) for a, b in zip(new, old, strict=True)]
                for new, old in zip((true, noisy), states, strict=True)
            )  # type: ignore[return-value]

        return lax.while_loop(lambda states: jnp.any(going(states)), step, (first, first))[1]


def _where_rows(chosen: Array, new: Any, old: Any) -> Any:
    if not np.ndim(chosen):
        return new
    return jnp.where(chosen.reshape(chosen.shape + (1,) * (np.ndim(new) - chosen.ndim)), new, old)


def _inexact(kind: Any) -> bool:
    return hasattr(kind, "dtype") and jnp.issubdtype(kind.dtype, jnp.inexact)


def _bits(value: Any) -> Any:
    if not _inexact(jax.typeof(value)):
        return np.int64(0)
    if jnp.iscomplexobj(value):
        return _bits(jnp.real(value)) + 3 * _bits(jnp.imag(value))
    return lax.bitcast_convert_type(lax.convert_element_type(value, np.float64), np.int64)


def _last_bits(value: Any) -> Any:
    """0 for a round number, which a product gives only when it is exact."""
    narrow = _inexact(kind := jax.typeof(value)) and jnp.finfo(kind.dtype).bits < 64
    return _bits(value) if narrow else _bits(value) << 32


def _in_range(result: Array, operands: list[Any]) -> Array:
    """A result that left the range of floats is put at its end, where its absence shows."""
    if jnp.iscomplexobj(result):
        return result
    limits, underflowed = jnp.finfo(result.dtype), result == 0
    for operand in operands:
        underflowed &= operand != 0
    return jnp.where(underflowed, limits.tiny, jnp.clip(result, -limits.max, limits.max))
