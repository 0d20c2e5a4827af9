"""Any optax optimizer as the solver of a convex problem. No Hessian is formed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.convex import Attempt, Outcome, Problem, is_solution, measure

MAX_STEPS = 20_000


class _State(NamedTuple):
    z: Array
    optimizer: Any
    steps: Array
    stuck: Array


def descend(
    problem: Problem, start: Array, optimizer: Any, max_steps: int, hopeless: Array
) -> Attempt:
    """Run `optimizer` on z = x * scale, in which the curvature at the start is about 1."""
    import optax

    optimizer = optax.with_extra_args_support(optimizer)
    scale = problem.operator_at(start)[1].scale

    def loss(z: Array) -> Array:
        value = problem.objective(z / scale)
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
        stuck = length <= 1e-30
        z = jnp.where(stuck, state.z, state.z + length * update)
        return _State(z, memory, state.steps + 1, stuck)

    # Measuring the residual costs many steps, so it is done between rounds that slowly lengthen.
    def run_round(carry: tuple[_State, Array, Array]) -> tuple[_State, Array, Array]:
        before, residual, _ = carry
        until = jnp.minimum(before.steps + jnp.maximum(10, before.steps // 8), max_steps)
        after = lax.while_loop(lambda s: ~s.stuck & (s.steps < until), step, before)
        x = after.z / scale
        miss = measure(problem, x, *problem.operator_at(x))
        motionless = jnp.all(after.z == before.z) & (before.steps > 0)
        return after, miss.residual, miss.settled(residual) | after.stuck | motionless

    state = _State(start * scale, optimizer.init(start * scale), jnp.array(0), jnp.array(False))
    state, _, _ = lax.while_loop(
        lambda carry: ~carry[2] & (carry[0].steps < max_steps),
        run_round,
        (state, jnp.array(jnp.inf), hopeless),
    )

    x = state.z / scale
    gradient, hessian = problem.operator_at(x)
    miss = measure(problem, x, gradient, hessian)
    solved = is_solution(problem, x, miss, hessian)
    outcome = jnp.where(solved, Outcome.SOLVED, Outcome.UNFINISHED)
    return Attempt(x + jnp.where(solved, miss.step, 0), miss.residual, state.steps, outcome)
