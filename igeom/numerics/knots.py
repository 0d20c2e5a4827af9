"""The knots of a formula in x: where it may peak, kink or end, and how those places move.

They are the zeros of whatever the formula feeds to a nonlinear operation, such as the z in z^2 or
|z|, or the two sides of a comparison. Such an operand is broad however narrow the feature is, so a
coarse scan brackets its zero.
"""

from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from igeom.numerics import programs
from igeom.numerics.linalg import EPS

Formula = Callable[[Array], Array]

_AFFINE = """add add_any broadcast_in_dim concatenate convert_element_type copy cumsum dynamic_slice
    gather neg optimization_barrier pad reduce_sum reshape rev select_n slice split squeeze stack
    stop_gradient sub transpose unstack""".split()
_COMPARING = "eq ge gt le lt max min ne".split()
_SHARP = "abs cbrt lgamma log pow rsqrt sign sqrt".split()  # at a zero of the first operand
_TRANSCENDENTAL = {"exp", "log", "log1p", "logistic"}
_LARGEST_ARRAY, _MOST_OPERANDS = 64, 128
_SCAN = np.sinh(np.r_[-6.1, -5, np.linspace(-4, 4.03, 44), 5, 6.1])  # logs of distances, up to 1e96
_BESIDE = 1e-13  # relative: how near a knot the second scan looks
_NEWTON_STEPS, _MOST_STEPS = 8, 200  # after the first, every other step is a bisection


class Knots(NamedTuple):
    """Along one axis, in order. Slots that are not in use come last, at infinity."""

    x: Array
    sharp: Array  # the formula may kink, jump or be singular there; otherwise it is only a centre
    operand: Array  # the number of the operand that vanishes there


def find_knots(
    formula: Formula, base: Array, axis: int, lower: float, upper: float, slots: int
) -> Knots:
    """Strictly between `lower` and `upper`, on the line through `base`. An endless line has one."""
    operands, sharp = _operands(formula, base)

    def along(x: Array) -> Array:
        return operands(base.at[axis].set(x))

    # An operand that depends on another coordinate marks no place on this axis.
    across = jnp.sqrt(2.0 + jnp.arange(len(base))).at[axis].set(0)
    usable = jax.jvp(operands, (base,), (across,))[1] == 0 if len(base) > 1 else np.True_
    # Each operand's first zero, and a sharp one's last too.
    operand = np.r_[np.arange(len(sharp)), np.flatnonzero(sharp)]
    is_last = np.arange(len(operand)) >= len(sharp)
    scan = _scan(lower, upper)

    def zeros(known: Array, _: None) -> tuple[Array, None]:
        """Knots hide others near them, as z does the ends of |z| < 1, so this is done twice."""
        gap = jnp.maximum(_BESIDE * jnp.abs(known), 1e-200)
        points = jnp.nan_to_num(jnp.concatenate([scan, known - gap, known + gap]), nan=scan[0])
        points = jnp.sort(jnp.clip(points, scan[0], scan[-1]))
        signs = jnp.sign(jax.vmap(along)(points))[:, operand]
        changes = signs[1:] * signs[:-1] < 0
        cell = jnp.where(is_last, len(changes) - 1 - changes[::-1].argmax(0), changes.argmax(0))
        count = changes.sum(axis=0)
        found = jnp.where(sharp[operand], count > is_last, count == 1)
        found &= jnp.broadcast_to(usable, sharp.shape)[operand]
        rising = signs[cell, np.arange(len(operand))] < 0
        roots = _roots(along, operand, points[cell], points[cell + 1], rising, found)
        return jnp.where(found, roots, jnp.nan), None

    x, _ = lax.scan(zeros, jnp.full(len(operand), jnp.nan), length=2)
    # The operands begin with the coordinates themselves, which count only if nothing else does.
    is_coordinate = operand < len(base)
    x = jnp.where(is_coordinate & (jnp.isfinite(x) & ~is_coordinate).any(), jnp.nan, x)
    if isfinite(lower) or isfinite(upper):
        x = jnp.where(is_coordinate, jnp.nan, x)
    return _distinct(
        Knots(x, jnp.asarray(sharp[operand]), jnp.asarray(operand)), lower, upper, slots
    )


def displacements(formula: Formula, base: Array, axis: int, knots: Knots) -> Array:
    """Zeros, whose derivatives in whatever the formula holds are those of the knots' places."""
    operands, used = _operands(formula, base)[0], jnp.isfinite(knots.x)

    def values(x: Array) -> Array:
        found = jax.vmap(lambda x, j: operands(base.at[axis].set(x))[j])(x, knots.operand)
        return jnp.where(used, found, x)

    def solve_tangent(times: Formula, change: Array) -> Array:
        slope = times(jnp.ones(len(used)))
        sound = jnp.isfinite(slope) & (slope != 0)
        return jnp.where(sound, change / jnp.where(sound, slope, 1), 0)

    x = lax.custom_root(values, jnp.where(used, knots.x, base[axis]), lambda _, x: x, solve_tangent)
    return x - lax.stop_gradient(x)


def _operands(formula: Formula, example: Array) -> tuple[Formula, np.ndarray]:
    """The function from x to all the operands in one vector, and which of them are sharp."""
    sharp: list[bool] = []

    def record(x: Array) -> Array:
        reader = _Reader(x)
        programs.run(jax.make_jaxpr(formula)(x), [x], reader.operate)
        for value, is_sharp in reader.found.values():
            sharp.extend([is_sharp] * value.size)
        return jnp.concatenate([jnp.ravel(value) for value, _ in reader.found.values()])

    program = jax.make_jaxpr(record)(example)  # run again without the rest of the formula
    flags = np.array(sharp[:_MOST_OPERANDS])
    return lambda x: programs.run(program, [x], programs.apply)[0][:_MOST_OPERANDS], flags


class _Reader:
    def __init__(self, x: Array) -> None:
        self.varying: dict[int, Any] = {id(x): x}
        self.found: dict[int, tuple[Any, bool]] = {0: (x, False)}

    def operate(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name, varies = equation.primitive.name, [id(a) in self.varying for a in operands]
        if any(varies) and _is_open(equation):
            return programs.run(programs.callee(equation), operands, self.operate)
        if name in ("igamma", "igammac"):  # which have no second derivative in their order
            operands = [lax.stop_gradient(operands[0]), operands[1]]
        results = programs.apply(equation, operands)
        if any(varies):
            self.varying |= {id(result): result for result in results}
            self.note(name, operands, varies)
        return results

    def note(self, name: str, operands: list[Any], varies: list[bool]) -> None:
        if name in _AFFINE or (name == "mul" and not all(varies)):
            return
        if name in _COMPARING and all(map(_is_real, operands)):
            self.keep(operands[0] - operands[1], sharp=True)
        elif name == "clamp":
            self.keep(jnp.stack([operands[1] - end for end in operands[::2]]), sharp=True)
        elif name == "div":
            self.keep(operands[1] if varies[1] else None, sharp=True)
        else:
            if name == "log1p":
                self.keep(1 + operands[0], sharp=True)
            for i, operand in enumerate(operands):
                self.keep(operand if varies[i] else None, sharp=i == 0 and name in _SHARP)

    def keep(self, value: Any, sharp: bool) -> None:
        if value is not None and _is_real(value) and value.size <= _LARGEST_ARRAY:
            self.found[id(value)] = value, sharp or self.found.get(id(value), (None, False))[1]


def _is_open(equation: JaxprEqn) -> bool:
    """Whether to read a call. A library's special function is smooth, whatever its branches."""
    if (program := programs.callee(equation)) is None or programs.maker(equation) == "igeom":
        return False
    if equation.primitive.name.startswith("custom_") and programs.maker(equation) == "jax":
        names = {inner.primitive.name for inner in programs.every_equation(program)}
        return names.isdisjoint(_TRANSCENDENTAL)
    return True


def _is_real(value: Any) -> bool:
    return jax.typeof(value).dtype == np.float64


def _scan(lower: float, upper: float) -> np.ndarray:
    if isfinite(lower) and isfinite(upper):
        return lower + (upper - lower) / (1 + np.exp(-_SCAN))
    if isfinite(lower) or isfinite(upper):
        return lower + np.exp(_SCAN) if isfinite(lower) else upper - np.exp(_SCAN[::-1])
    return np.sinh(_SCAN)


class _Bracket(NamedTuple):
    low: Array
    high: Array
    x: Array
    done: Array
    steps: Array


def _roots(
    along: Formula, operand: np.ndarray, low: Array, high: Array, rising: Array, wanted: Array
) -> Array:
    """To the last bit, by Newton's method within each bracket. Most operands are linear."""

    def value_and_slope(x: Array, j: Array) -> tuple[Array, Array]:
        return jax.jvp(lambda x: along(x)[j], (x,), (jnp.ones(()),))

    def narrow(old: _Bracket) -> _Bracket:
        value, slope = jax.vmap(value_and_slope)(old.x, jnp.asarray(operand))
        is_below = (value < 0) == rising
        low, high = jnp.where(is_below, old.x, old.low), jnp.where(is_below, old.high, old.x)
        newton, middle = old.x - value / slope, _middle_float(low, high)
        newton = jnp.where(jnp.abs(newton) < 8 * EPS * jnp.abs(old.x), 0, newton)
        arrived = jnp.abs(newton - old.x) <= 2 * EPS * jnp.abs(old.x)
        trusted = (
            (low < newton) & (newton < high) & ((old.steps < _NEWTON_STEPS) | (old.steps % 2 == 0))
        )
        x = jnp.where(old.done | (value == 0), old.x, jnp.where(arrived | trusted, newton, middle))
        done = old.done | (value == 0) | arrived | (middle <= low) | (middle >= high)
        return _Bracket(low, high, x, done, old.steps + 1)

    start = _Bracket(low, high, (low + high) / 2, ~wanted, jnp.array(0))
    return lax.while_loop(lambda s: ~s.done.all() & (s.steps < _MOST_STEPS), narrow, start).x


def _middle_float(low: Array, high: Array) -> Array:
    """The float with as many others on each side of it."""
    ranks = [jnp.sign(x).astype(int) * lax.bitcast_convert_type(abs(x), int) for x in (low, high)]
    middle = (ranks[0] >> 1) + (ranks[1] >> 1) + (ranks[0] & ranks[1] & 1)
    return jnp.sign(middle) * lax.bitcast_convert_type(abs(middle), float)


def _distinct(knots: Knots, lower: float, upper: float, slots: int) -> Knots:
    """Of knots that coincide, a sharp one is kept, or else the first."""
    x, size = knots.x, len(knots.x)
    blur = 8 * EPS * jnp.abs(x)
    rank = jnp.where((x - blur > lower) & (x + blur < upper), size * (1 + knots.sharp), 0)
    rank = jnp.maximum(rank - np.arange(size), 0)
    outranked = (jnp.abs(x[:, None] - x) <= blur[:, None]) & (rank > rank[:, None])
    ranks, kept = lax.top_k(jnp.where(outranked.any(axis=1), 0, rank), min(slots, size))
    x = jnp.where(ranks > 0, x[kept], jnp.inf)
    order = jnp.argsort(x)
    return Knots(x[order], knots.sharp[kept][order], knots.operand[kept][order])
