"""Seeing the digits that a program loses, by running it again with other rounding errors.

Each inexact result is multiplied by 1 + noise, with the noise a few times the size of a rounding.
The scatter of such reruns about the true run then bounds its error. Unlike a change of the input,
this also sees a small term that a large one absorbs. The noise is a hash of the operands, so two
copies of one calculation err alike, as they do in fact.
"""

import zlib
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn

from igeom.numerics import programs

RERUNS = 8
_MARGIN = 1.5  # for a scatter that is small by chance
_SALTS = np.random.default_rng(1).integers(-(2**63), 2**63, RERUNS) | 1

# Any operation that is not listed gets noise on its operands and its results, as a sum must. A
# function of igeom's whose name begins with sound_ is good to a few ulps, and counts as one.
_EXACT = """abs bitcast_convert_type broadcast_in_dim ceil clamp complex concatenate conj copy
    cummax cummin device_put dynamic_slice dynamic_update_slice floor gather imag iota max min neg
    nextafter optimization_barrier pad real reduce_max reduce_min reduce_precision rem reshape rev
    round scatter select_n sign slice sort split squeeze stack stop_gradient tile top_k transpose
    unstack""".split()
_SUMS = "add add_any sub".split()
_PRODUCTS = "div integer_pow mul rsqrt sqrt square".split()
_ELEMENTARY = "acos asin asinh atan atan2 cos erf exp expm1 log log1p logistic pow sin tan".split()
_MAY_LEAVE_RANGE = "cosh div erfc exp exp2 expm1 integer_pow logistic mul pow sinh square".split()
# These round their argument on the way, so it gets noise too, unless it is a round number.
_LIBRARY = """acosh atanh bessel_i0e bessel_i1e cosh digamma erf_inv erfc exp2 igamma igammac lgamma
    polygamma regularized_incomplete_beta sinh tanh zeta _custom_root""".split()

# igeom's own, which change nothing, or which choose nodes and bound their own error.
_UNSHAKEN = ["once", "partition", "_survey", "place_nodes", "audit"]


@jax.jit
def side_of_ties(one: Array) -> Array:
    """1 in a true run. In reruns its sign alternates, and its size is 2 to leave special cases."""
    return one * one


def reruns(
    function: Callable[..., Any], *arguments: Any, each: Any = None, ties: bool = True
) -> Any:
    """function(*arguments) with noise, stacked along a first axis. It has no derivative.

    `each` holds, along its first axis, a last argument for each rerun. With `ties` false the reruns
    keep to a formula's special cases, such as x == 0, which serves where no derivative is taken.
    """
    own = [] if each is None else [jax.tree.map(lambda leaf: leaf[0], each)]
    program, shapes = jax.make_jaxpr(lambda *own: function(*arguments, *own), return_shape=True)(
        *own
    )
    constants, each = lax.stop_gradient((list(program.consts), each))
    closed = ClosedJaxpr(program.jaxpr, constants)
    sides = np.resize([2.0, -2.0] if ties else [1.0, -1.0], RERUNS)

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
        name, ours = equation.primitive.name, programs.maker(equation) != "user"
        called = programs.callee_name(equation) if ours else ""
        if called == "side_of_ties":
            return [self.side]
        if name == "scan":
            return programs.run_scan(equation, operands, self.run)
        if name == "cond":
            return programs.run_cond(equation, operands, self.run)
        if name == "while":
            return self.run_while(equation, operands)
        if called in _UNSHAKEN:
            return programs.apply(equation, operands)
        whole = called == "_custom_root" or called.startswith("sound_")
        if programs.callee(equation) is not None and not whole:
            return self.run(programs.callee(equation), operands)
        if name in _EXACT or not any(_is_float(out.aval) for out in equation.outvars):
            return programs.apply(equation, operands)
        if name in ("mul", "div") and any(map(_is_power_of_two, operands[name == "div" :])):
            return programs.apply(equation, operands)
        if name == "convert_element_type":
            (result,) = programs.apply(equation, operands)
            narrowed = jnp.finfo(result.dtype).bits < 64
            return [_as_function(result, operands, [], self.salt) if narrowed else result]
        return self.inexact(equation, operands, called or name)

    def inexact(self, equation: JaxprEqn, operands: list[Any], name: str) -> list[Any]:
        """The operation with noise. Each kind has a key that is 0 where it is surely exact."""
        salt = self.salt_for(name)
        if name == "pow" and all(jax.typeof(a).dtype == np.float64 for a in operands):
            # Autodiff lowers a whole exponent by a sum, whose noise a negative base cannot take.
            operands[1] = jnp.where(operands[0] < 0, _whole_if_near(operands[1]), operands[1])
        elif name == "polygamma":  # and it raises this order likewise
            operands = [jnp.round(operands[0]), _as_product(operands[1], [], salt)]
        elif name in _LIBRARY:
            operands = [_as_product(a, [], salt) if _inexact(a) else a for a in operands]
        elif name == "dot_general":  # noise on one factor is noise on each product
            small = int(np.size(operands[1]) < np.size(operands[0]))
            operands[small] = _as_function(operands[small], [operands[small]], [], salt)
        elif name not in (*_SUMS, *_PRODUCTS, *_ELEMENTARY) and not name.startswith("sound_"):
            operands = [_as_function(a, [a], [], salt) if _inexact(a) else a for a in operands]
        real = [a for a in operands if _inexact(a)]
        factors = real if name in _MAY_LEAVE_RANGE else []

        def finish(result: Array) -> Array:
            if not _inexact(result):
                return result
            if name in _PRODUCTS or name == "_custom_root":
                return _as_product(result, factors, salt)
            if name in _SUMS:
                return _as_sum(result, *real, salt)
            if name in (*_ELEMENTARY, *_LIBRARY) or name.startswith("sound_"):
                arguments = real if name in _ELEMENTARY else [result]
                return _as_function(result, arguments, factors, salt)
            self.count += 1
            return _by_place(result, np.int64(self.count << 32), salt)

        return [finish(result) for result in programs.apply(equation, operands)]

    def salt_for(self, name: str) -> Array:
        return lax.mul(self.salt, np.int64(2 * zlib.crc32(name.encode()) + 1))

    def run_while(self, equation: JaxprEqn, operands: list[Any]) -> list[Any]:
        """Noise could keep a test of convergence from ever passing, so a true run sets the pace."""
        of_test, of_body, first = programs.while_parts(equation, operands)
        body = equation.params["body_jaxpr"]

        def step(both: list[Any]) -> list[Any]:
            true = programs.run(body, [*of_body, *both[: len(first)]], programs.apply)
            return true + self.run(body, [*of_body, *both[len(first) :]])

        return programs.run_while(equation, of_test, first + first, step)[len(first) :]


# These are compiled functions only so that tracing each of a program's operations is quick.


@jax.jit
def _as_product(result: Array, factors: list[Array], salt: Array) -> Array:
    """By its last bits. They are 0 in a round number, which a product gives only when exact."""
    narrow = jnp.finfo(result.dtype).bits < 64
    return _in_range(_shaken(result, _bits(result), salt if narrow else salt << 32), factors)


@jax.jit
def _as_sum(result: Array, a: Array, b: Array, salt: Array) -> Array:
    return _shaken(result, jnp.where((a == 0) | (b == 0), 0, _bits(a) + _bits(b)), salt)


@jax.jit
def _as_function(result: Array, arguments: list[Array], factors: list[Array], salt: Array) -> Array:
    key = reduce(jnp.add, map(_bits, arguments))
    return _in_range(_shaken(result, key, salt), factors)


@jax.jit
def _by_place(result: Array, count: Array, salt: Array) -> Array:
    places = lax.iota(np.int64, result.size).reshape(result.shape)
    return _shaken(result, _bits(result) + places + count, salt)


def _shaken(value: Array, key: Array, salt: Array) -> Array:
    """`value` scaled by one of the four floats nearest 1, chosen by the top bits of key * salt."""
    if not _inexact(value):
        return value
    steps = (key * salt) >> 62
    if (digits := jnp.finfo(value.dtype).nmant) < 52:
        steps <<= 52 - digits
    factor = lax.bitcast_convert_type(steps + np.float64(1).view(np.int64), np.float64)
    # XLA copies cheap operations into all their users, but not a division. From JAX 0.11 on, those
    # copies make a long formula three times slower to compile; before it, the divisions do.
    scale = jnp.divide if jax.__version_info__ >= (0, 11) else jnp.multiply
    return scale(value, factor.astype(value.dtype))


def _whole_if_near(value: Array) -> Array:
    return jnp.where(jnp.abs(value - jnp.round(value)) < 1e-12, jnp.round(value), value)


def _in_range(result: Array, factors: list[Array]) -> Array:
    """A result that left the range of floats is put at its end, where its absence shows."""
    if not factors or jnp.iscomplexobj(result):
        return result
    limits = jnp.finfo(result.dtype)
    underflowed = reduce(jnp.logical_and, [a != 0 for a in factors], result == 0)
    return jnp.where(underflowed, limits.tiny, lax.clamp(-limits.max, result, limits.max))


def _bits(value: Array) -> Array:
    if jnp.iscomplexobj(value):
        return _bits(jnp.real(value)) + 3 * _bits(jnp.imag(value))
    return lax.bitcast_convert_type(value.astype(np.float64), np.int64)


def _is_power_of_two(value: Any) -> bool:
    """True for a small one that is written in the formula, such as -1 or 1/2."""
    known = not isinstance(value, jax.core.Tracer) and np.ndim(value) == 0
    return known and abs(np.asarray(value).item()) in 2.0 ** np.arange(-4, 5)


def _is_float(kind: Any) -> bool:
    return hasattr(kind, "dtype") and jnp.issubdtype(kind.dtype, jnp.inexact)


def _inexact(value: Any) -> bool:
    return _is_float(jax.typeof(value))
