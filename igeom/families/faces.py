"""Targets on the edge of what a table's rows can average to.

Such a target lies in a face of the rows' convex hull. Every distribution that meets it is confined
to the rows of that face, so the answer is the usual one among them.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.points import Mean
from igeom.families.table import Table

_APPROACH = (1e-4, 1e-6, 1e-8, 1e-10)  # shares of the way from a target to the rows' centre
_FADES = 1.0  # in nats; over one step of that approach, a row off the face loses about 4.6
_FLAT = 1e-13  # a variance of the working features, whose scale is 1, that is only rounding
_LEVEL = 1e-9  # how far a row may lie from a face's plane, for the length of its normal


def ends_reached(table: Table, target: np.ndarray, epsilon: float) -> np.ndarray:
    """For each column, the end of its range that its target is at, to rounding; or else NaN."""
    low, high = np.asarray(table.low), np.asarray(table.high)
    beyond = 2 * epsilon * np.maximum(-low, high)  # as for 1 - 0.9 - 0.1
    at_low = (low - beyond <= target) & (target <= low + epsilon / 4 * np.abs(low))
    at_high = (high - epsilon / 4 * np.abs(high) <= target) & (target <= high + beyond)
    return np.where(low == high, np.nan, np.where(at_low, low, np.where(at_high, high, np.nan)))


def exposed_face(
    table: Table, target: Array, solve: Callable[[Array], Array | None]
) -> Array | None:
    """The rows of a face that `target` may lie in, or None. `solve` takes a target to its x.

    The rows off the face are those that fade as the target is approached from inside.
    """
    centre = _centre(table)

    def approach() -> Iterator[Array]:
        for share in _APPROACH:
            if (x := solve(target + share * (centre - target))) is None:
                return
            yield x

    for farther, nearer in pairwise(approach()):
        face, proven = _face_between(table, farther, nearer)
        if proven:
            return face
    return None


@jax.jit
def _centre(table: Table) -> Array:
    used = table.log_prior > -jnp.inf
    return table.frame.to_shown(Mean, (used / used.sum()) @ table.features * table.active).value


@jax.jit
def _face_between(table: Table, farther: Array, nearer: Array) -> tuple[Array, Array]:
    """The rows that do not fade, and whether they lie in a plane with all others on one side."""
    used, step = table.log_prior > -jnp.inf, (nearer - farther) * table.active
    growth = (
        table.features @ step - table.probabilities(nearer)[1] + table.probabilities(farther)[1]
    )
    face = used & (growth > -_FADES)

    uniform = eqx.tree_at(lambda t: t.log_prior, table, jnp.where(face, 0, -jnp.inf))
    _, centre, covariance = uniform.derivatives(table.start)
    variances, axes = jnp.linalg.eigh(covariance)
    normal = axes @ jnp.where(variances < _FLAT, step @ axes, 0)
    height, level = table.features @ normal - centre @ normal, _LEVEL * jnp.linalg.norm(normal)
    sound = jnp.where(face, jnp.abs(height) <= level, ~used | (height < -level))
    return face, sound.all() & jnp.any(used & ~face)
