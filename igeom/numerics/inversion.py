"""The inverse of a convex function's gradient, differentiable to any order."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics import first_order, newton
from igeom.numerics.convex import Attempt, Outcome, Problem
from igeom.numerics.linalg import factor, matmul, matvec
from igeom.numerics.operators import operator

Linear = Callable[[Array], Array]

_REFINEMENTS = 2  # each mends a whitener by a factor of up to 1e8


def invert_gradient(
    problem: Problem,
    start: Array,
    hopeless: Array,
    optimizer: Any,
    max_steps: int | None,
    fallback: Array | None,
) -> Attempt:
    """Solve by Newton's method, or by an optax `optimizer`. Derivatives are implicit."""

    def solve(_: Linear, start: Array) -> tuple[Array, Array]:
        if optimizer is None:
            limit = newton.MAX_STEPS if max_steps is None else max_steps
            x, *report = newton.newton(problem, start, limit, hopeless)
        else:
            limit = first_order.MAX_STEPS if max_steps is None else max_steps
            x, *report = first_order.descend(problem, start, optimizer, limit, hopeless)
        if fallback is not None:
            x = jnp.where(report[-1] == int(Outcome.SOLVED), x, lax.stop_gradient(fallback))
        return x, jnp.array(report, dtype=float)  # custom_root passes on floats only

    def solve_tangent(times: Linear, vector: Array) -> Array:
        if optimizer is not None:
            return operator(times, len(start)).solve(vector)
        whitener = factor(jax.vmap(times)(jnp.eye(len(start)))).whitener
        # Products taken in a basis that is nearly orthonormal keep the digits that a Root keeps.
        for _ in range(_REFINEMENTS if problem.by_root else 0):
            rough = lax.stop_gradient(whitener)
            whitener = matmul(factor(matmul(jax.vmap(times)(rough), rough.T)).whitener, rough)
        return matvec(whitener.T, matvec(whitener, vector))

    def error(x: Array) -> Array:
        return jax.grad(problem.f)(x) - problem.target

    x, report = lax.custom_root(error, lax.stop_gradient(start), solve, solve_tangent, has_aux=True)
    residual, steps, outcome = lax.stop_gradient(report)
    return Attempt(x, residual, steps.astype(int), outcome.astype(int))
