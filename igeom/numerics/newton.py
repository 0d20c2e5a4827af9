"""Newton's method for a convex problem, safeguarded by a search wherever a full step does badly."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.convex import MAX_DRIFT, Attempt, Miss, Outcome, Problem, is_solution, measure
from igeom.numerics.linalg import EPS, Factor, dot, factor, matvec

MAX_STEPS = 500
_PATIENCE = 40  # steps that may be spent on a singular Hessian or pressed against the boundary
_LONGEST, _SHORTEST = 6, -1020  # a step is Newton's times 2^k, for k in this range
_RUNNING = -1


class _Position(NamedTuple):
    x: Array
    value: Array  # of the objective
    hessian: Factor
    miss: Miss


class _State(NamedTuple):
    at: _Position
    searching: Array
    steps: Array
    futile: Array
    outcome: Array


def newton(problem: Problem, start: Array, max_steps: int, hopeless: Array) -> Attempt:
    """Solve `problem` from `start`; a `hopeless` one is given up after a single look."""

    def advance(state: _State) -> _State:
        old, first = state.at, state.steps < 0  # the first pass only measures the start
        length = _search(problem, old, state.searching & (state.outcome == _RUNNING))
        x = old.x + jnp.where(
            state.searching, length * old.miss.step, old.miss.step + old.miss.wobble
        )
        f, gradient, matrix = problem.derivatives(x)
        hessian = factor(matrix)
        new = _Position(
            x, f - dot(x, problem.target), hessian, measure(problem, x, gradient, hessian)
        )

        drift = jnp.where(problem.inside(x) & jnp.isfinite(f), old.hessian.drift(matrix), jnp.inf)
        steady = ~first & (drift <= MAX_DRIFT)
        safe, ideal = _judge(problem, old, x, length, f, dot(gradient, old.miss.step))
        taken = first | state.searching | steady | safe
        at = jax.tree.map(lambda a, b: jnp.where(taken, a, b), new, old)

        miss, tested = at.miss, steady & ~state.searching
        pressed = ~miss.acceptable & (length * old.miss.residual**2 < EPS)
        blurred = (miss.residual <= 8 * miss.floor) | ~(miss.inflation < 0.01 / EPS)
        futile = state.futile + jnp.where(length == 0, _PATIENCE // 2, taken & (pressed | blurred))
        ended = (tested & miss.acceptable) | ~jnp.isfinite(miss.residual) | (futile > _PATIENCE)
        failure = jnp.where(
            hopeless | ended | (at.value < problem.lowest), Outcome.NO_SOLUTION, _RUNNING
        )
        outcome = jnp.where(tested & is_solution(miss, drift), Outcome.SOLVED, failure)
        return _State(at, ~(first | steady | ideal), state.steps + taken, futile, outcome)

    zero, vector, matrix = jnp.zeros(()), jnp.zeros_like(start), jnp.zeros(start.shape * 2)
    blank = Factor(matrix, matrix, vector, vector), Miss(vector, vector, zero, zero, zero)
    counters = jnp.array(-1), jnp.array(0), jnp.array(_RUNNING)
    state = _State(_Position(start, zero, *blank), jnp.array(False), *counters)
    state = lax.while_loop(
        lambda state: (state.outcome == _RUNNING) & (state.steps < max_steps), advance, state
    )

    x, _, _, miss = state.at
    outcome = jnp.where(state.outcome == _RUNNING, Outcome.UNFINISHED, state.outcome)
    polish = jnp.where(outcome == int(Outcome.SOLVED), miss.step, 0)
    return Attempt(x + polish, miss.residual, state.steps, outcome)


def _judge(
    problem: Problem, at: _Position, trial: Array, length: Array, f: Array, rise: Array
) -> tuple[Array, Array]:
    """Whether `trial`, where f has this value and this slope along the step, is safe, and ideal."""
    step, descent, size = at.miss.step, at.miss.residual**2, jnp.abs(problem.target)
    gain, slope = at.value - f + dot(trial, problem.target), rise - dot(step, problem.target)

    # Near the solution the objective is all rounding, and the slope alone decides.
    value_noise = 1e-7 + 1e3 * EPS * (jnp.abs(f) + dot(jnp.abs(trial), size))
    gradient_size = size + matvec(jnp.abs(at.hessian.matrix), jnp.abs(at.x))
    slope_noise = 16 * EPS * dot(jnp.abs(step), gradient_size)
    enough = gain >= 0.01 * length * descent - value_noise
    # Past a pole a formula can be finite again, but it will not continue the convex curve.
    convex = (gain <= 2 * length * (descent + slope_noise) + value_noise) & (
        gain >= -length * (slope + slope_noise) - value_noise
    )
    overshot = slope > jnp.where(length > 1, 0, descent / 2 + slope_noise)
    safe = problem.inside(trial) & jnp.isfinite(gain + slope) & enough & convex & ~overshot
    return safe, safe & (length == 1) & (slope >= -descent / 4 - slope_noise)


def _search(problem: Problem, at: _Position, needed: Array) -> Array:
    """The multiple 2^k of Newton's step to take: 1 if that does well, else the longest safe one.

    k gallops and then bisects, so a step that is wrong by a factor of 1e300 costs 20 evaluations.
    """

    def power(k: Array) -> Array:
        return lax.bitcast_convert_type((k + 1023) << 52, jnp.float64)  # exact, unlike exp2

    def probe(bracket: Array) -> Array:
        k, good, bad = bracket  # the exponent to try, the largest found safe, the least unsafe
        trial = at.x + power(k) * at.miss.step
        f, rise = jax.jvp(problem.f, (trial,), (at.miss.step,))
        safe, ideal = _judge(problem, at, trial, power(k), f, rise)
        good, bad = jnp.where(safe, k, good), jnp.where(ideal, k + 1, jnp.where(safe, bad, k))
        gallop = jnp.clip(jnp.where(safe, 2 * k + 1, 2 * k - 1), _SHORTEST, _LONGEST)
        open_ended = (good < _SHORTEST) | (bad > _LONGEST)
        return jnp.array([jnp.where(open_ended, gallop, (good + bad) >> 1), good, bad])

    bracket = jnp.where(needed, jnp.array([0, _SHORTEST - 1, _LONGEST + 1]), jnp.array([0, 0, 1]))
    _, good, _ = lax.while_loop(lambda bracket: bracket[2] - bracket[1] > 1, probe, bracket)
    return jnp.where(good < _SHORTEST, 0, power(good))
