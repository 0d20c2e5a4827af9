"""The search along a Newton step that does badly."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.barrier import Barrier
from igeom.numerics.convex import Miss, Problem
from igeom.numerics.linalg import EPS, Factor, dot, matvec, once

LONGEST, SHORTEST = 6, -1020  # a step is Newton's times 2^k, for k in this range
_STRIDE = 0.1  # in standard deviations. No shorter step can pass a pole.


class Position(NamedTuple):
    """The Hessian and the miss include the barrier; the value and the gradient do not."""

    x: Array
    f: Array
    gradient: Array
    hessian: Factor
    miss: Miss
    barrier: Barrier | None


class Found(NamedTuple):
    exponent: Array  # of the longest safe step; below SHORTEST if there is none
    walled: Array  # twice that step leaves the domain

    @property
    def length(self) -> Array:
        return jnp.where(self.exponent < SHORTEST, 0, _power(self.exponent))


def judge(
    problem: Problem, at: Position, trial: Array, length: Array, f: Array, rise: Array
) -> tuple[Array, Array]:
    """Whether `trial`, where f has this value and this slope along the step, is safe, and ideal."""
    step, descent, size = at.miss.step, at.miss.residual**2, jnp.abs(problem.target)
    gain = at.f - f + dot(trial - at.x, problem.target)
    slope = rise - dot(step, problem.target)
    if at.barrier is not None:
        cost, push = at.barrier.change(at.x, trial, step)
        gain, slope = gain - cost, slope + push

    # Near the solution the objective is all rounding, and the slope alone decides.
    value_noise = 1e-7 + 1e3 * EPS * (jnp.abs(f) + dot(jnp.abs(trial), size))
    gradient_size = size + matvec(jnp.abs(at.hessian.matrix), jnp.abs(at.x))
    slope_noise = 16 * EPS * dot(jnp.abs(step), gradient_size)
    enough = gain >= 0.01 * length * descent - value_noise
    overshot = slope > jnp.where(length > 1, 0, descent / 2 + slope_noise)

    # Past a pole a formula can be finite again, but it will not continue the convex curve, whose
    # chord is steeper than its tangent at the start and less steep than that at the end.
    chord, at_start, at_end = f - at.f, length * dot(step, at.gradient), length * rise
    noise = 1e-7 + 1e3 * EPS * (jnp.abs(f) + jnp.abs(at.f) + jnp.abs(at_start))
    short = length * at.miss.residual < _STRIDE
    noise += length * slope_noise + jnp.where(short, length * descent + value_noise, 0)
    convex = (at_start <= chord + noise) & (chord <= at_end + noise)

    safe = problem.inside(trial) & jnp.isfinite(gain + slope) & enough & convex & ~overshot
    return safe, safe & (length == 1) & (slope >= -descent / 4 - slope_noise)


def search(problem: Problem, at: Position, longest: Array | int, needed: Array) -> Found:
    """The multiple 2^k of Newton's step to take: 1 if that does well, else the longest safe one.

    k gallops and then bisects, so a step that is wrong by a factor of 1e300 costs 20 evaluations.
    It is at most `longest`, and 0 if no search is `needed`.
    """

    def probe(bracket: Array) -> Array:
        k, good, bad, walled = bracket  # the exponent to try, the largest safe, the least unsafe
        trial = once(at.x + _power(k) * at.miss.step)
        f, rise = once(jax.jvp(problem.f, (trial,), (at.miss.step,)))
        safe, ideal = judge(problem, at, trial, _power(k), f, rise)
        safe, ideal = once((safe, ideal))
        good, bad = jnp.where(safe, k, good), jnp.where(ideal, k + 1, jnp.where(safe, bad, k))
        gallop = jnp.clip(jnp.where(safe, 2 * k + 1, 2 * k - 1), SHORTEST, longest)
        open_ended = (good < SHORTEST) | (bad > longest)
        if problem.walls is not None:
            walled = jnp.where(safe, walled, ~(problem.inside(trial) & jnp.isfinite(f)))
        return jnp.array([jnp.where(open_ended, gallop, (good + bad) >> 1), good, bad, walled])

    whole = jnp.array([jnp.minimum(longest, 0), SHORTEST - 1, longest + 1, 0])
    bracket = jnp.where(needed, whole, np.array([0, 0, 1, 0]))
    _, good, _, walled = lax.while_loop(lambda bracket: bracket[2] - bracket[1] > 1, probe, bracket)
    return Found(good, walled > 0)


def _power(k: Array) -> Array:
    return lax.bitcast_convert_type((k + 1023) << 52, jnp.float64)  # exact, unlike exp2
