"""Any optax optimizer as the solver of a convex problem. No Hessian is formed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.convex import Attempt, Miss, Outcome, Problem, is_solution, measure
from igeom.numerics.linalg import dot
from igeom.numerics.operators import Operator, operator
from igeom.numerics.verdict import HOPELESS_INFLATION, End, Origin, diagnose, separates

MAX_STEPS = 20_000


class _State(NamedTuple):
    z: Array
    optimizer: Any
    steps: Array
    stuck: Array
    resting: Array  # the last update was 0


class _Progress(NamedTuple):
    state: _State
    gradient: Array
    scale: Array
    separated: Array
    miss: Miss
    drift: Array
    solved: Array
    ended: Array


def descend(
    problem: Problem, start: Array, optimizer: Any, max_steps: int, hopeless: Array
) -> Attempt:
    """Run `optimizer` on z = x * scale, in which the curvature at the start is about 1.

    Its `update` takes optax's extra arguments.
    """

    def hessian_times(x: Array) -> Callable[[Array], Array]:
        return jax.linearize(jax.grad(problem.f), x)[1]

    scale = operator(hessian_times(start), len(start)).scale

    origin, no = Origin(start, scale, jnp.ones(())), jnp.array(False)

    def loss(z: Array) -> Array:
        value = problem.f(z / scale) - dot(z / scale, problem.target)
        return jnp.where(problem.inside(z / scale) & jnp.isfinite(value), value, jnp.inf)

    def step(state: _State) -> _State:
        value, gradient = jax.value_and_grad(loss)(state.z)
        update, memory = optimizer.update(
            gradient, state.optimizer, state.z, value=value, grad=gradient, value_fn=loss
        )
        length = lax.while_loop(
            lambda length: (length > 1e-30) & jnp.isinf(loss(state.z + length * update)),
            lambda length: length / 2,
            jnp.ones(()),
        )
        stuck = (length <= 1e-30) | (value < problem.lowest)
        z = jnp.where(stuck, state.z, state.z + length * update)
        return _State(z, memory, state.steps + 1, stuck, jnp.all(update == 0))

    def drift_at(x: Array, miss: Miss, scale: Array) -> Array:
        moved = x + miss.step + miss.wobble
        drift = Operator(hessian_times(x), scale).drift(hessian_times(moved))
        return jnp.where(problem.inside(moved), drift, jnp.inf)

    # The test costs many steps, so it is taken between rounds that slowly lengthen.
    def run_round(carry: _Progress) -> _Progress:
        before, old = carry.state, carry.miss
        until = jnp.minimum(before.steps + jnp.maximum(10, before.steps // 8), max_steps)
        after = lax.while_loop(
            lambda s: ~s.stuck & ~s.resting & (s.steps < until), step, before._replace(resting=no)
        )
        x = after.z / scale
        gradient, times = jax.linearize(jax.grad(problem.f), x)
        miss = measure(problem, x, gradient, hessian := operator(times, len(x)))
        drift = lax.cond(miss.acceptable, drift_at, lambda *_: unknown, x, miss, hessian.scale)
        solved, curvature = is_solution(miss, drift), dot(x - start, times(x - start))
        separated = separates(problem, origin, x, gradient, curvature, carry.separated)
        # Where a variance is still fading, the others' rounding can hide its progress.
        fading = jnp.any(hessian.scale < carry.scale / 2)
        stalled = miss.acceptable & (miss.residual >= old.residual) & ~fading
        motionless = jnp.all(after.z == before.z) & (before.steps > 0)
        lost = ~(jnp.minimum(miss.inflation, old.inflation) < HOPELESS_INFLATION) & (
            before.steps > 100
        )
        ended = solved | stalled | motionless | lost | after.stuck
        return _Progress(after, gradient, hessian.scale, separated, miss, drift, solved, ended)

    state = _State(start * scale, optimizer.init(start * scale), jnp.array(0), no, no)
    unknown = jnp.full((), jnp.inf, float)
    unmeasured, gradient = Miss(start, start, *[unknown] * 3), jax.grad(problem.f)(start)
    last = lax.while_loop(
        lambda carry: ~carry.ended & (carry.state.steps < max_steps),
        run_round,
        _Progress(state, gradient, scale, no, unmeasured, unknown, no, hopeless),
    )

    x, miss = last.state.z / scale, last.miss
    # An optimizer can creep towards an edge for ever. Only a residual that is left is unfinished.
    unfinished = ~last.ended & ~miss.acceptable
    refuted = last.separated | (loss(last.state.z) < problem.lowest)
    end = End(last.gradient, unknown, miss, last.drift, refuted, unfinished)
    failure = diagnose(problem, origin, end, hopeless)
    # Conjugate gradients also fail where an optimizer has merely lost its way.
    lost = (failure == int(Outcome.ILL_CONDITIONED)) & ~miss.acceptable
    outcome = jnp.where(last.solved, Outcome.SOLVED, jnp.where(lost, Outcome.STALLED, failure))
    polish = jnp.where(last.solved, miss.step, 0)
    return Attempt(x + polish, miss.residual, last.state.steps, outcome)
