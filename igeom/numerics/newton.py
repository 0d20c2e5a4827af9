"""Newton's method for a convex problem, safeguarded by a search along each step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.convex import MAX_DRIFT, Attempt, Miss, Outcome, Problem, is_solution, measure
from igeom.numerics.linalg import EPS, Factor, dot, matvec

MAX_STEPS = 500
_PATIENCE = 40  # steps that may be spent on a singular Hessian or pressed against the boundary
_LONGEST, _SHORTEST = 6, -1020  # a step is Newton's times 2^k, for k in this range


class _State(NamedTuple):
    x: Array
    hessian: Factor
    miss: Miss
    steps: Array
    futile: Array
    done: Array


def newton(problem: Problem, start: Array, max_steps: int, hopeless: Array) -> Attempt:
    """Solve `problem` from `start`; a `hopeless` one is given up after a single look."""

    def advance(state: _State) -> _State:
        first = state.steps < 0  # the first pass only measures the start
        length = _search(problem, state, skip=first | state.done)
        x = state.x + length * state.miss.step
        gradient, hessian = problem.factored_at(x)
        miss = measure(problem, x, gradient, hessian)

        # On a far tail the residual is tiny long before x is right, but the Hessian still moves.
        change = hessian.pivots / state.hessian.pivots * (hessian.scale / state.hessian.scale) ** 2
        steady = jnp.all(jnp.abs(change - 1) <= MAX_DRIFT)
        converged = steady & miss.settled(state.miss.residual)
        stuck = jnp.all(x == state.x) | ~jnp.isfinite(miss.residual)
        pressed = ~miss.acceptable & (length * state.miss.residual**2 < EPS)
        futile = state.futile + (pressed | ~(hessian.inflation < 0.01 / EPS))
        done = hopeless | (~first & (converged | stuck)) | (futile > _PATIENCE)
        return _State(x, hessian, miss, state.steps + 1, futile, done)

    zero, vector, matrix = jnp.zeros(()), jnp.zeros_like(start), jnp.zeros(start.shape * 2)
    blank = Factor(matrix, matrix, vector, vector), Miss(vector, zero, vector, zero)
    state = _State(start, *blank, jnp.array(-1), jnp.array(0), jnp.array(False))
    state = lax.while_loop(lambda s: ~s.done & (s.steps < max_steps), advance, state)

    solved = state.hessian.definite & is_solution(problem, state.x, state.miss, state.hessian)
    # With steps to spare, or a residual that is already small, only the target can be at fault.
    blameless = state.done | state.miss.acceptable
    failure = jnp.where(blameless, Outcome.NO_SOLUTION, Outcome.UNFINISHED)
    outcome = jnp.where(solved, Outcome.SOLVED, failure)
    return Attempt(
        state.x + jnp.where(solved, state.miss.step, 0), state.miss.residual, state.steps, outcome
    )


class _Bracket(NamedTuple):
    trial: Array  # the exponent to try next
    good: Array  # the largest found acceptable
    bad: Array  # the smallest found unacceptable
    value: Array  # the objective at the start of the step


def _search(problem: Problem, state: _State, skip: Array) -> Array:
    """The multiple 2^k of Newton's step to take: 1 if that does well, else the longest safe one.

    k gallops and then bisects, so a step that is wrong by a factor of 1e300 costs 20 evaluations.
    """
    x, step, descent = state.x, state.miss.step, state.miss.residual**2
    gradient_size = jnp.abs(problem.target) + matvec(jnp.abs(state.hessian.matrix), jnp.abs(x))
    slope_noise = 16 * EPS * dot(jnp.abs(step), gradient_size)
    unset = _SHORTEST - 2  # as a trial, this stands for a step of length 0

    def probe(bracket: _Bracket) -> _Bracket:
        k = bracket.trial
        opening = k == unset
        length = jnp.where(opening, 0, jnp.exp2(k.astype(float)))
        trial = x + length * step
        f, rise = jax.jvp(problem.f, (trial,), (step,))
        value, slope = f - dot(trial, problem.target), rise - dot(step, problem.target)

        # Near the solution the objective is all rounding, and the slope alone decides.
        value_noise = 1e-7 + 1e3 * EPS * (jnp.abs(f) + dot(jnp.abs(trial), jnp.abs(problem.target)))
        gain = bracket.value - value
        enough = gain >= 0.01 * length * descent - value_noise
        # Past a pole a formula can be finite again, but it will not continue the convex curve.
        convex = (gain <= 2 * length * (descent + slope_noise) + value_noise) & (
            gain >= -length * (slope + slope_noise) - value_noise
        )
        overshot = slope > jnp.where(k > 0, 0, descent / 2 + slope_noise)
        safe = problem.inside(trial) & jnp.isfinite(value + slope) & enough & convex & ~overshot
        ideal = safe & (k == 0) & (slope >= -descent / 4 - slope_noise)

        good = jnp.where(safe, k, bracket.good)
        bad = jnp.where(ideal, k + 1, jnp.where(safe, bracket.bad, k))
        gallop = jnp.where(safe, 2 * k + 1, jnp.maximum(2 * k - 1, _SHORTEST))
        open_ended = (good < _SHORTEST) | (bad > _LONGEST)
        following = jnp.where(open_ended, jnp.minimum(gallop, _LONGEST), (good + bad) // 2)
        opened = bracket._replace(trial=jnp.array(0), value=value)
        narrowed = _Bracket(following, good, bad, bracket.value)
        return jax.tree.map(lambda a, b: jnp.where(opening, a, b), opened, narrowed)

    bounds = jnp.array(_SHORTEST - 1), jnp.array(_LONGEST + 1)
    bracket = _Bracket(jnp.array(unset), *bounds, jnp.zeros(()))
    bracket = lax.while_loop(lambda b: ~skip & (b.bad - b.good > 1), probe, bracket)
    return jnp.where(bracket.good < _SHORTEST, 0, jnp.exp2(bracket.good.astype(float)))
