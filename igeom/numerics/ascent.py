"""The maximum of a log-likelihood, by Fisher's scoring. It may have kinks, as Laplace's has.

Far from the top the information serves as the Hessian, damped as by Levenberg and Marquardt. Near
it, BFGS's secants correct that, and they close in on a kink too (Lewis and Overton, Math. Program.
141, 135, 2013). A look far along each axis then confirms the top, or finds a higher place to climb
from. Lengths are in standard errors.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.batching import select
from igeom.numerics.linalg import EPS, dot, factor

_ARRIVED = 1e-10  # a step this short ends a climb
_LOCAL = 2.0  # over a shorter one, the change of the slope tells of the curvature at the top
_FIRST_RADIUS, _GROWTH = 10.0, 4.0
_VALUE_ROUNDING = 1e-13  # against the sizes of the terms
_LEVEL = 1e-5  # a slope at the top that shows it to be no kink
_MOST_STEPS, _MOST_CLIMBS = 1000, 12
_RUNGS = 4.0 ** np.arange(-5, 21)  # how far to look
_MOST_AXES = 8


class Hill(NamedTuple):
    terms: Callable[[Array], Array]  # of the log-likelihood; not finite outside the domain
    information: Callable[[Array], Array]


class _Spot(NamedTuple):
    u: Array
    value: Array  # -inf where it has none
    rounding: Array
    slope: Array
    information: Array


class _Climb(NamedTuple):
    at: _Spot
    hessian: Array  # of minus the log-likelihood, as far as it is known
    radius: Array
    steps: Array
    arrived: Array


class _Search(NamedTuple):
    top: _Spot
    start: Array  # of the next climb
    climbs: Array
    arrived: Array
    ended: Array


def maximise(hill: Hill, start: Array, wanted: Array) -> tuple[Array, Array]:
    """The top, and whether it was reached. It differentiates implicitly, or gives NaN at a kink."""

    def slope(u: Array) -> Array:
        return jax.jacfwd(lambda u: hill.terms(u).sum())(u)

    def solve(_: Any, start: Array) -> tuple[Array, Array]:
        no = jnp.array(False)
        first = _Search(_nowhere(start), start, jnp.array(0), no, ~wanted)
        end = lax.while_loop(lambda search: ~search.ended, partial(_climb_and_look, hill), first)
        tilt = jnp.linalg.norm(factor(end.top.information).whitener @ end.top.slope)
        return end.top.u, jnp.array([end.arrived, tilt < _LEVEL], float)

    def solve_tangent(times: Callable[[Array], Array], vector: Array) -> Array:
        return jnp.linalg.solve(jax.vmap(times)(jnp.eye(len(start))).T, vector)

    u, report = lax.custom_root(slope, lax.stop_gradient(start), solve, solve_tangent, has_aux=True)
    arrived, is_smooth = lax.stop_gradient(report)
    return _with_derivative_if(is_smooth, u), arrived > 0


@jax.custom_jvp
def _with_derivative_if(allowed: Array, u: Array) -> Array:
    return u


@_with_derivative_if.defjvp
def _derivative_if(primals: tuple[Array, Array], tangents: Any) -> tuple[Array, Array]:
    return _with_derivative_if(*primals), tangents[1] * jnp.where(primals[0] > 0, 1, jnp.nan)


def _nowhere(u: Array) -> _Spot:
    return _Spot(u, jnp.array(-np.inf), jnp.zeros(()), jnp.zeros_like(u), jnp.eye(len(u)))


def _climb_and_look(hill: Hill, search: _Search) -> _Search:
    start = _nowhere(search.start)
    end = lax.while_loop(
        lambda climb: ~climb.arrived & (climb.steps < _MOST_STEPS),
        partial(_step, hill),
        _Climb(start, start.information, jnp.array(_FIRST_RADIUS), jnp.array(0), jnp.array(False)),
    )
    higher, gain = _look_around(hill, end.at)
    confirmed = ~(gain > 2 * end.at.rounding)
    ended = confirmed | (search.climbs + 1 >= _MOST_CLIMBS)
    return _Search(end.at, higher, search.climbs + 1, end.arrived & confirmed, ended)


def _spot(hill: Hill, u: Array) -> _Spot:
    def total(u: Array) -> tuple[Array, Array]:
        terms = hill.terms(u)
        return terms.sum(), terms

    slope, terms = jax.jacfwd(total, has_aux=True)(u)
    information, value = hill.information(u), terms.sum()
    sound = jnp.isfinite(value + slope.sum() + information.sum())
    rounding = _VALUE_ROUNDING * (jnp.abs(terms).sum() + len(terms))
    nowhere = _nowhere(u)._replace(information=information)
    return select(sound, _Spot(u, value, rounding, slope, information), nowhere)


def _step(hill: Hill, climb: _Climb) -> _Climb:
    """The first step has no length, and only measures the start."""
    old, is_first = climb.at, climb.steps == 0
    scale = factor(old.information).scale
    damping = jnp.max(jnp.abs(old.slope) / scale) / climb.radius
    step = factor(climb.hessian + jnp.diag(damping * scale**2)).solve(old.slope)
    new = _spot(hill, old.u + step)
    step, change = new.u - old.u, old.slope - new.slope
    length = jnp.sqrt(dot(step, old.information @ step))
    better = is_first | (new.value >= old.value - old.rounding) & (new.value > -jnp.inf)

    learns = ~is_first & (length < _LOCAL) & (new.value > -jnp.inf) & (dot(step, change) > 0)
    pushed = climb.hessian @ step
    secant = jnp.outer(change, change) / dot(step, change) - jnp.outer(pushed, pushed) / dot(
        step, pushed
    )
    unlearnt = jnp.where(better & (is_first | (length >= _LOCAL)), new.information, climb.hessian)
    # A step that failed is tried shorter, unless the secant has taught that already.
    shorter = jnp.max(jnp.abs(step) * scale) / _GROWTH
    taught = learns & (dot(step, change) > 1.5 * dot(step, pushed))
    radius = jnp.where(better, _GROWTH * climb.radius, jnp.where(taught, climb.radius, shorter))
    at = select(better, new, old)
    still = ~(length > _ARRIVED) | jnp.all(jnp.abs(step) <= EPS * jnp.abs(old.u))
    return _Climb(
        at=at,
        hessian=jnp.where(learns, climb.hessian + secant, unlearnt),
        radius=jnp.minimum(radius, 1e100),
        steps=climb.steps + 1,
        arrived=(still & ~is_first) | (at.value == -jnp.inf),
    )


def _look_around(hill: Hill, top: _Spot) -> tuple[Array, Array]:
    """The highest of the places near and far along some axes, and its gain over `top`."""
    dim = len(top.u)
    axes = (
        np.eye(dim)
        if dim <= _MOST_AXES
        else np.random.default_rng(0).normal(size=(_MOST_AXES, dim))
    )
    moves = (np.r_[_RUNGS, -_RUNGS][:, None, None] * axes).reshape(-1, dim)
    places = top.u + moves / factor(top.information).scale
    values = jnp.nan_to_num(
        lax.map(lambda u: hill.terms(u).sum(), places), nan=-np.inf, posinf=-np.inf, neginf=-np.inf
    )
    return places[jnp.argmax(values)], values.max() - top.value
