"""Any optax optimizer as the solver of a convex problem. No Hessian is formed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.convex import Attempt, Miss, Outcome, Problem, is_solution, measure
from igeom.numerics.linalg import EPS, dot, operator

MAX_STEPS = 20_000


class _State(NamedTuple):
    z: Array
    optimizer: Any
    steps: Array
    stuck: Array


class _Progress(NamedTuple):
    state: _State
    miss: Miss
    solved: Array
    ended: Array


def descend(
    problem: Problem, start: Array, optimizer: Any, max_steps: int, hopeless: Array
) -> Attempt:
    """Run `optimizer` on z = x * scale, in which the curvature at the start is about 1."""
    import optax

    def hessian_times(x: Array) -> Callable[[Array], Array]:
        return jax.linearize(jax.grad(problem.f), x)[1]

    optimizer = optax.with_extra_args_support(optimizer)
    scale = operator(hessian_times(start), len(start)).scale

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
        return _State(z, memory, state.steps + 1, stuck)

    def drift_at(x: Array, miss: Miss) -> Array:
        moved = x + miss.step + miss.wobble
        drift = operator(hessian_times(x), len(x)).drift(hessian_times(moved))
        return jnp.where(problem.inside(moved), drift, jnp.inf)

    # The test costs many steps, so it is taken between rounds that slowly lengthen.
    def run_round(carry: _Progress) -> _Progress:
        before, old = carry.state, carry.miss
        until = jnp.minimum(before.steps + jnp.maximum(10, before.steps // 8), max_steps)
        after = lax.while_loop(lambda s: ~s.stuck & (s.steps < until), step, before)
        x = after.z / scale
        gradient, times = jax.linearize(jax.grad(problem.f), x)
        miss = measure(problem, x, gradient, operator(times, len(x)))
        solved = is_solution(miss, lax.cond(miss.acceptable, drift_at, lambda *_: unknown, x, miss))
        stalled = miss.acceptable & (miss.residual >= old.residual)
        motionless = jnp.all(after.z == before.z) & (before.steps > 0)
        lost = ~(jnp.minimum(miss.inflation, old.inflation) < 0.01 / EPS) & (before.steps > 100)
        return _Progress(after, miss, solved, solved | stalled | motionless | lost | after.stuck)

    state = _State(start * scale, optimizer.init(start * scale), jnp.array(0), jnp.array(False))
    unknown = jnp.full((), jnp.inf, float)
    state, miss, solved, _ = lax.while_loop(
        lambda carry: ~carry.ended & (carry.state.steps < max_steps),
        run_round,
        _Progress(state, Miss(start, start, unknown, unknown, unknown), jnp.array(False), hopeless),
    )

    # A small residual with a Hessian that still moves is the mark of the edge.
    at_fault = miss.acceptable | (loss(state.z) < problem.lowest)
    failure = jnp.where(at_fault, Outcome.NO_SOLUTION, Outcome.UNFINISHED)
    x = state.z / scale + jnp.where(solved, miss.step, 0)
    return Attempt(x, miss.residual, state.steps, jnp.where(solved, Outcome.SOLVED, failure))
