"""The Fisher-Rao distance between multivariate normals, by a minimisation over d x d matrices.

Move the first to N(0, I), and let the second have the mean m and the precision C C^T. Normals are
a quotient of a symmetric space (Eriksen 1987; Kobayashi 2023), so the distance is the least, over
a skew-symmetric *twist* K, of a distance in that space. Its matrices lie in SO(d + 1, d), and one
block of them holds all that is needed:

    X = [ (C - C^-T - m m^T C / 2) / 2 + K C ]      distance^2 = 2 min sum of asinh^2(sigma),
        [            m^T C / sqrt 2          ]

over the singular values sigma of X. Derivatives of the third order and above are NaN.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve, solve_triangular

from igeom.numerics.linalg import EPS, TINY, dot, root

Linear = Callable[[Array], Array]

_MOST_STEPS, _MOST_CG_STEPS = 50, 500
# What Newton's step still promises, as a share of the energy: to stop, and to trust the distance.
_SETTLED, _NEAR_ENOUGH = 1e-14, 1e-9
_ROUNDING = 2e-9  # the largest relative error that rounding may leave in the energy


def normal_distance(first: tuple[Array, Array], second: tuple[Array, Array]) -> Array:
    """Each is (precision @ mean, precision). NaN where rounding would spoil the eighth digit."""
    block, C, inflation = _relative(first, second)
    energy, twist = _least_energy(block, C)
    # Seen from the second normal the sum is the same, but its rounding is another.
    back, inverse, other_inflation = lax.stop_gradient(_relative(second, first))
    again = _energy(_twisted(back, inverse, lax.stop_gradient(-C.T @ twist @ C)))
    kept = jnp.abs(again - energy) <= _ROUNDING * energy + TINY
    kept &= EPS * jnp.maximum(inflation, other_inflation) <= 10 * _ROUNDING
    return root(2 * energy) * jnp.where(kept, 1, jnp.nan)


def _relative(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, ...]:
    """X with no twist; C; and the factor by which whitening magnifies rounding.

    Both gaps come from differences of the natural parameters, so near normals keep their digits.
    """
    (h, precision), (other_h, other_precision) = first, second
    lower, other_lower = jnp.linalg.cholesky(precision), jnp.linalg.cholesky(other_precision)
    whitener = solve_triangular(lower, jnp.eye(len(h)), lower=True)
    change, mean = other_precision - precision, cho_solve((lower, True), h)
    shift = cho_solve((other_lower, True), (other_h - h) - change @ mean)
    m, pulled = shift @ lower, shift @ other_lower  # the second is m^T C
    stretch = whitener @ solve_triangular(other_lower, change, lower=True).T  # C - C^-T
    block = jnp.vstack([stretch / 2 - jnp.outer(m, pulled) / 4, pulled / 2**0.5])
    inflation = jnp.max(jnp.diagonal(precision) * jnp.sum(whitener**2, axis=0))
    return block, whitener @ other_lower, inflation


def _twisted(block: Array, C: Array, twist: Array) -> Array:
    return block.at[:-1].add((twist - twist.T) / 2 @ C)


@jax.custom_jvp
def _least_energy(block: Array, C: Array) -> tuple[Array, Array]:
    """With the twist that gives it, which has no derivative here."""
    twist, promise = _best_twist(block, C)
    energy = _energy(_twisted(block, C, twist))
    return jnp.where(promise <= _NEAR_ENOUGH, energy, jnp.nan), twist


@_least_energy.defjvp
def _least_energy_jvp(primals: Any, tangents: Any) -> Any:
    """At a minimum, a change of the twist changes nothing."""
    twist, promise = _best_twist(*primals)
    X, change = jax.jvp(lambda block, C: _twisted(block, C, twist), primals, tangents)
    slope = dot(_gradient(X), change) * jnp.where(promise <= 10 * _SETTLED, 1, jnp.nan)
    return _least_energy(*primals), (slope, jnp.zeros_like(twist))


class _Newton(NamedTuple):
    twist: Array
    promise: Array
    steps: Array


def _best_twist(block: Array, C: Array) -> tuple[Array, Array]:
    """By Newton's method, which takes about 3 steps. Also what the last one promised."""

    def energy(twist: Array) -> Array:
        return _energy(_twisted(block, C, twist))

    def slope(twist: Array) -> Array:
        half = _gradient(_twisted(block, C, twist))[:-1] @ C.T / 2
        return half - half.T

    def preconditioner(twist: Array) -> Linear:
        return _inverse_of_bound(*lax.stop_gradient((_twisted(block, C, twist), C)))

    def advance(state: _Newton) -> _Newton:
        twist, here = state.twist, energy(state.twist)
        gradient, times = jax.linearize(slope, twist)
        step = -_conjugate_gradients(times, preconditioner(twist), gradient, 1e-3)
        share = lax.while_loop(
            lambda share: (energy(twist + share * step) > here * (1 + _ROUNDING)) & (share > EPS),
            lambda share: share / 3,
            jnp.ones(()),
        )
        promise = -dot(gradient, step) / jnp.maximum(2 * here, TINY)
        return _Newton(twist + share * step, promise, state.steps + 1)

    end = lax.while_loop(
        lambda state: (state.promise > _SETTLED) & (state.steps < _MOST_STEPS),
        lambda state: lax.stop_gradient(advance(state)),
        _Newton(jnp.zeros(C.shape), jnp.array(jnp.inf), jnp.array(0)),
    )

    def solve_tangent(times: Linear, matrix: Array) -> Array:
        def solve(times: Linear, matrix: Array) -> Array:
            return (
                _conjugate_gradients(times, preconditioner(end.twist), matrix - matrix.T, 1e-11) / 2
            )

        return lax.custom_linear_solve(times, matrix, solve, symmetric=True)

    return lax.custom_root(slope, end.twist, lambda _, found: found, solve_tangent), end.promise


def _inverse_of_bound(X: Array, C: Array) -> Linear:
    """The energy is concave in X^T X, so its tangent there is a quadratic in K that bounds it."""
    _, sigma, Vt = jnp.linalg.svd(X, full_matrices=False)
    axes, roots, _ = jnp.linalg.svd(C @ Vt.T * jnp.sqrt(_weights(sigma)))
    return lambda G: axes @ (axes.T @ G @ axes / (roots[:, None] ** 2 + roots**2)) @ axes.T


class _Search(NamedTuple):
    x: Array
    residual: Array
    direction: Array
    size: Array  # of the residual, squared
    steps: Array


def _conjugate_gradients(times: Linear, rough: Linear, target: Array, tolerance: float) -> Array:
    """Steihaug's, which unlike JAX's stops at negative curvature with a step that descends."""

    def advance(state: _Search) -> _Search:
        curvature = dot(state.direction, image := times(state.direction))
        length = state.size / jnp.abs(curvature)
        residual = state.residual - length * image
        size = jnp.where(curvature > 0, dot(residual, eased := rough(residual)), 0)
        direction = eased + size / state.size * state.direction
        x = state.x + length * state.direction
        return _Search(x, residual, direction, size, state.steps + 1)

    first = dot(target, direction := rough(target))
    end = lax.while_loop(
        lambda state: (state.size > tolerance**2 * first) & (state.steps < _MOST_CG_STEPS),
        advance,
        _Search(jnp.zeros_like(target), target, direction, first, jnp.array(0)),
    )
    return (end.x - end.x.T) / 2


# Autodiff of a singular value decomposition fails where two values are equal, as they often are.


def _energy(X: Array) -> Array:
    return jnp.sum(jnp.arcsinh(jnp.linalg.svd(lax.stop_gradient(X), compute_uv=False)) ** 2)


def _weights(sigma: Array) -> Array:
    """The slope of asinh^2 sigma in sigma^2."""
    return jnp.where(sigma > 1e-9, jnp.arcsinh(sigma) / sigma / jnp.hypot(1, sigma), 1)


@jax.custom_jvp
def _gradient(X: Array) -> Array:
    U, sigma, Vt = jnp.linalg.svd(X, full_matrices=False)
    return 2 * (U * sigma * _weights(sigma)) @ Vt


@_gradient.defjvp
def _gradient_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Daleckii and Krein's formula, with divided differences of the weights."""
    U, sigma, Vt = jnp.linalg.svd(lax.stop_gradient(*primals), full_matrices=False)
    w, square = _weights(sigma), sigma**2
    slopes = (1 - w * (1 + 2 * square)) / (2 * square * (1 + square))
    slopes = jnp.where(square < 1e-5, 16 / 15 * square - 2 / 3, slopes)
    gaps = square[:, None] - square
    close = jnp.abs(gaps) < 1e-5 * (1 + square)
    divided = jnp.where(close, (slopes[:, None] + slopes) / 2, (w[:, None] - w) / gaps)
    turned = tangents[0] @ Vt.T
    inner = (U * sigma).T @ turned
    change = 2 * (turned * w + (U * sigma) @ (divided * (inner + inner.T))) @ Vt
    return _gradient(*primals), change * _without_slope(*primals)


@jax.custom_jvp
def _without_slope(X: Array) -> Array:
    return jnp.ones(())


_without_slope.defjvps(lambda change, _, X: jnp.nan * change.sum())
