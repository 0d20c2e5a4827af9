"""Newton's method for a convex problem.

A step that does badly is searched along (search.py). If that jams against the edge of the domain,
a barrier is turned on (barrier.py).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.barrier import BLOCKED, CONCLUSIVE, NEAR, Barrier, barrier_on
from igeom.numerics.batching import in_any_row
from igeom.numerics.convex import MAX_DRIFT, Attempt, Miss, Outcome, Problem, is_solution, measure
from igeom.numerics.linalg import EPS, TINY, Factor, dot, once
from igeom.numerics.search import LONGEST, Found, Position, judge, search
from igeom.numerics.verdict import HOPELESS_INFLATION, End, Origin, diagnose, separates
from igeom.numerics.walls import find_wall

MAX_STEPS = 500
# A speck of mass far out in a tail can rule the Hessian, and Newton's method then crawls after it.
# Multiplying x wipes the speck out, and the barrier keeps it from forming again.
_CRAWL = 4  # slow steps in a row that make a crawl
_COOLING = 3
_MOST_COOLINGS = 3  # since a solution may have such a speck
_PATIENCE = 40  # steps that may be spent on a singular Hessian or pressed against the boundary


class _State(NamedTuple):
    at: Position
    origin: Origin
    searching: Array  # the last step was not ideal, so the next one is searched along
    longest: Array  # the largest exponent that the search may return
    drift: Array  # over the last step that was tried without a search
    steps: Array  # -1 until the start has been measured
    futile: Array
    crawled: Array  # slow steps in a row
    coolings: Array
    refuted: Array  # by a separating direction, or by the objective's lower bound
    solved: Array
    ended: Array


def newton(problem: Problem, start: Array, max_steps: int, hopeless: Array) -> Attempt:
    """Solve `problem` from `start`; a `hopeless` one is given up after a single look."""
    state = lax.while_loop(
        lambda state: ~state.ended & (state.steps < max_steps),
        partial(_advance, problem, hopeless),
        _before_looking(problem, start),
    )
    at, drift, blocked = state.at, state.drift, jnp.array(False)
    if at.barrier is not None:
        # A formula may lose all its digits beside a wall; a sum over nodes can go all the way.
        blocked = at.barrier.least_give < (CONCLUSIVE if problem.by_root else BLOCKED)
        drift = jnp.where(at.barrier.weight > 0, jnp.inf, drift)  # it is still nearing a wall
    refuted = state.refuted | blocked
    end = End(at.gradient, at.hessian.scale.min(), at.miss, drift, refuted, ~state.ended)
    failure = diagnose(problem, state.origin, end, hopeless)
    outcome = jnp.where(state.solved, int(Outcome.SOLVED), failure)
    polish = jnp.where(state.solved, at.miss.step, 0)
    return Attempt(at.x + polish, at.miss.residual, state.steps, outcome)


def _advance(problem: Problem, hopeless: Array, state: _State) -> _State:
    """Try one step, take it if it does well, and see whether the solve has ended."""
    old, first, searching = state.at, state.steps < 0, state.searching
    x, found, barrier, cooled = _propose(problem, state)
    new = _look(problem, x, barrier)

    defined = problem.inside(x) & jnp.isfinite(new.f)
    comparable = defined & ~cooled & jnp.all(old.hessian.scale > TINY**0.5)
    drift = jnp.where(comparable, old.hessian.drift(new.hessian), jnp.inf)
    steady = ~first & (drift <= MAX_DRIFT)
    safe, ideal = judge(problem, old, x, found.length, new.f, dot(new.gradient, old.miss.step))
    # The search sees no Hessian, and one that is not convex belongs to another branch of f.
    sound = _is_sound(new.hessian) | ~_is_sound(old.hessian) if problem.walls_unknown else True
    taken = first | (sound & jnp.where(cooled, defined, searching | steady | safe))
    taken, steady, ideal = once((taken, steady, ideal))
    at: Position = _choose(taken, new, old)

    tested, blocked, crawled = steady & ~searching, jnp.array(False), state.crawled
    if barrier is not None and at.barrier is not None:
        tested &= barrier.weight == 0
        blocked = at.barrier.least_give < CONCLUSIVE
        slow = _is_slow(old, at, barrier) & (at.barrier.weight == barrier.weight)
        slow &= state.coolings < _MOST_COOLINGS
        crawled = jnp.where(taken, slow * (crawled + 1), crawled) * (crawled < _CRAWL)
    futile = state.futile + _futility(state, at.miss, found, taken)
    lost = ~jnp.isfinite(at.miss.residual) | (futile > _PATIENCE)

    origin = _choose(first, Origin(x, new.hessian.scale, new.miss.inflation), state.origin)
    curvature = at.hessian.along(at.x - origin.x)
    separated = separates(problem, origin, at.x, at.gradient, curvature, state.refuted)
    too_low = at.f - dot(at.x, problem.target) < problem.lowest
    return _State(
        at,
        origin,
        searching=~(taken & (first | steady | (ideal & ~cooled))),
        longest=jnp.where(taken | ~searching, LONGEST, found.exponent - 1),
        drift=jnp.where(searching | cooled, state.drift, drift),
        steps=state.steps + taken,
        futile=futile,
        crawled=crawled,
        coolings=state.coolings + cooled,
        refuted=too_low | separated,
        solved=tested & is_solution(at.miss, drift),
        ended=hopeless | (tested & at.miss.acceptable) | lost | too_low | blocked,
    )


def _propose(problem: Problem, state: _State) -> tuple[Array, Found, Barrier | None, Array]:
    """The next x, the search that chose it, the barrier to use there, and whether x was cooled.

    A step without a search also takes the wobble, so that its drift serves for the final test.
    """
    old, step = state.at, state.at.miss.step
    longest = state.longest if problem.walls_unknown else LONGEST
    found = search(problem, old, longest, state.searching & ~state.ended)
    x = once(old.x + jnp.where(state.searching, found.length * step, step + old.miss.wobble))
    if old.barrier is None:
        return x, found, None, jnp.array(False)
    turn_on = partial(_barrier_after, problem, old, old.barrier, found, x)
    barrier = _if_any(found.length < 1, turn_on, old.barrier)
    cooled = (state.crawled == _CRAWL) & jnp.all(barrier.walls.slack(_COOLING * old.x) > 0)
    return jnp.where(cooled, _COOLING * old.x, x), found, barrier.at_full_weight(cooled), cooled


def _is_slow(old: Position, new: Position, barrier: Barrier) -> Array:
    """True if a step failed to halve a small residual, with a wall in play."""
    slow = (old.miss.residual / 2 < new.miss.residual) & (new.miss.residual < 1)
    return slow & ((barrier.weight > 0) | barrier.approached(old.x, new.x))


def _futility(state: _State, miss: Miss, found: Found, taken: Array) -> Array:
    """How much of the solver's patience a step uses up."""
    pressed = ~miss.acceptable & (found.length * state.at.miss.residual**2 < EPS)
    blurred = (miss.residual <= 8 * miss.floor) | ~(miss.inflation < HOPELESS_INFLATION)
    wasted = jnp.where(taken, pressed | blurred, state.searching)
    run_away = state.refuted & found.walled  # as far as f can be computed
    return jnp.where(found.length == 0, _PATIENCE // 2, wasted) + run_away * (_PATIENCE // 4)


def _look(problem: Problem, x: Array, barrier: Barrier | None) -> Position:
    f, gradient, curvature = once(problem.expand(x))
    if barrier is None:
        hessian = curvature.factor()
        return Position(x, f, gradient, hessian, measure(problem, x, gradient, hessian), None)
    hessian = curvature.plus(barrier.hessian_root(x)).factor()
    lighten = partial(barrier.lightened, x, gradient - problem.target, curvature, hessian)
    barrier = _if_any(barrier.weight > 0, lighten, barrier)
    miss = measure(problem, x, gradient + barrier.gradient(x), hessian)
    return Position(x, f, gradient, hessian, miss, barrier)


def _barrier_after(
    problem: Problem, old: Position, barrier: Barrier, found: Found, x: Array
) -> Barrier:
    """Turned on if the step to x was cut short beside a wall, which may be a new one."""
    jammed = (found.length < 1) & barrier.is_near(old.x, old.hessian)
    if problem.walls_unknown:
        beyond = 2 * found.length * old.miss.step
        known = jnp.any(barrier.walls.slack(old.x + beyond) <= 0)
        cut_short = (found.length < 1) & (found.length * old.miss.residual < NEAR)
        new = cut_short & found.walled & ~known
        normal, bound = find_wall(problem.defined, old.x, beyond, old.hessian.scale, new)
        new &= bound > dot(normal, x)
        walls = _choose(new, barrier.walls.adding(normal, bound), barrier.walls)
        barrier, jammed = barrier._replace(walls=walls), jammed | new
    return barrier.turned_on(jammed, x, old.miss.residual)


def _is_sound(hessian: Factor) -> Array:
    return ~hessian.indefinite & jnp.all(jnp.isfinite(hessian.scale))


def _if_any(due: Array, update: Callable[[], Barrier], barrier: Barrier) -> Barrier:
    """`update` changes nothing unless it is `due`, so a batch that has no such row skips it."""
    return lax.cond(in_any_row(due), update, lambda: barrier)


def _choose(condition: Array, new: Any, old: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), new, old)


def _before_looking(problem: Problem, start: Array) -> _State:
    """With a step of 0, so that the loop's first pass measures the start."""
    zero, vector, matrix = jnp.zeros(()), jnp.zeros_like(start), jnp.zeros(start.shape * 2)
    hessian = Factor(matrix, matrix, vector, vector, matrix if problem.by_root else None)
    barrier = None if problem.walls is None else barrier_on(problem.walls)
    at = Position(start, zero, vector, hessian, Miss(vector, vector, zero, zero, zero), barrier)
    no, (longest, steps, none) = jnp.array(False), jnp.array([LONGEST, -1, 0])
    return _State(
        at, Origin(start, vector, zero), no, longest, zero, steps, none, none, none, no, no, no
    )
