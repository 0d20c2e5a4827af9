"""Roots of increasing functions of one number, differentiable implicitly.

On 1,000 roots optimistix's Bisection took twice as long as `bisect` to run, and three times as long
to compile; and it has no answer where nothing crosses 0. No library's solver can integrate only
over the stretch that each step adds, as `reach` does.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.batching import select
from igeom.numerics.linalg import EPS

Function = Callable[[Array], Array]

_LOPSIDED = 16  # a ratio of two ends beyond which their magnitudes are halved
_OFF_CENTRE = 0.4858  # so that no split falls on a round number, where formulas are often 0 / 0
_REACHED = 1e-13  # relative
_GROWTH = 4  # of x in one step, where the integrand is too small to guide it
_MOST_STEPS = 1500  # enough to grow or to halve across the range of floats


def bisect(f: Function, low: Array | float, high: Array | float, steps: int = 60) -> Array:
    """Where f crosses 0 between `low` and `high`, or the nearer of them if it does not."""
    width = lax.stop_gradient(jnp.asarray(high - low))

    def search(f: Function, middle: Array) -> Array:
        def narrow(i: Array, x: Array) -> Array:
            return x - jnp.sign(f(x)) * width / 2.0 ** (i + 2)

        return lax.fori_loop(0, steps, narrow, middle)

    def solve_tangent(times: Function, change: Array) -> Array:
        slope = times(jnp.ones(()))
        return change / jnp.where(slope == 0, 1, slope)

    return lax.custom_root(f, lax.stop_gradient(low + width / 2), search, solve_tangent)


def split(a: Array, b: Array) -> Array:
    """A point between: in the middle of their magnitudes if those differ much, and never round."""
    lopsided = (jnp.sign(a) == jnp.sign(b)) & (jnp.maximum(a / b, b / a) > _LOPSIDED)
    sizes = jnp.where(lopsided, jnp.abs(jnp.array([a, b])), 1)
    return jnp.where(lopsided, jnp.sign(a) * jnp.sqrt(sizes).prod(), a + _OFF_CENTRE * (b - a))


class _Bracket(NamedTuple):
    x: Array
    remaining: Array  # of the integral, from x on
    slope: Array
    short: Array  # the furthest point that is known to fall short
    beyond: Array  # the nearest that overshoots, or cannot be reached
    steps: Array


def reach(
    integral: Callable[[Array, Array], Array], integrand: Function, start: Array, target: Array
) -> Array:
    """The x at which integral(start, x) comes to `target`, or as far as it got towards it.

    The integrand is positive. Both functions are NaN where they fail. Newton's method is kept
    within a bracket, and each step integrates only over the stretch that it adds.
    """

    def search(_: Function, start: Array) -> Array:
        forward = jnp.sign(target)

        def going(state: _Bracket) -> Array:
            resolution = 2 * EPS * jnp.abs(state.x)
            unmet = jnp.abs(state.remaining) > _REACHED * jnp.abs(target)
            movable = ~(jnp.abs(state.remaining) <= resolution * state.slope) | jnp.isinf(
                state.slope
            )
            room = jnp.abs(state.beyond - state.short) > resolution
            return unmet & movable & room & (state.steps < _MOST_STEPS)

        def step(state: _Bracket) -> _Bracket:
            longest = _GROWTH * jnp.maximum(jnp.abs(state.x), 1)
            trial = state.x + jnp.clip(state.remaining / state.slope, -longest, longest)
            within = (forward * (trial - state.short) > 0) & (forward * (state.beyond - trial) > 0)
            far = jnp.where(jnp.isinf(state.beyond), state.short + forward * longest, state.beyond)
            trial = jnp.where(within, trial, split(state.short, far))
            slope = integrand(trial)
            due = going(state) & (slope >= 0)  # a row of a batch that is done must cost nothing
            remaining = state.remaining - integral(state.x, jnp.where(due, trial, jnp.nan))
            falls_short = forward * remaining > 0
            # Coming back from a wide overshoot would cancel digits.
            useful = jnp.abs(remaining) <= jnp.abs(target)
            here = state._replace(x=trial, remaining=remaining, slope=slope)
            return select(useful, here, state)._replace(
                short=jnp.where(falls_short, trial, state.short),
                beyond=jnp.where(falls_short, state.beyond, trial),
                steps=state.steps + 1,
            )

        first = _Bracket(start, target, integrand(start), start, forward * jnp.inf, jnp.array(0))
        return lax.while_loop(going, step, first).x

    def excess(x: Array) -> Array:
        return integral(start, x) - target

    return lax.custom_root(
        excess, lax.stop_gradient(start), search, lambda f, b: b / f(jnp.ones(()))
    )
