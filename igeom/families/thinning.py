"""A start for Newton's method on a tall table, each of whose Hessians is dear.

The problem is first solved on a sample of the rows. Steps with that sample's Hessian and the whole
table's mean then cut the error about twentyfold each, for a third of the cost of Newton's.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status
from igeom.core.family import Family
from igeom.core.member import at_gradient
from igeom.numerics.linalg import matvec

_STEPS = 30  # of Newton's method on the sample
_NEAR = 1e-6  # in standard deviations: after a step from here, one of Newton's confirms the answer


class _Approach(NamedTuple):
    best: Array
    residual: Array  # there
    trial: Array
    going: Array


def from_sample(sample: Family, mean: Callable[[Array], Array], y: Array) -> Array:
    """Nearly the x at which the whole table has this `mean`; or 0, if the sample cannot tell."""
    member = at_gradient(sample, y, max_steps=_STEPS, start=jnp.zeros_like(y))
    hessian = member.hessian()

    def improve(state: _Approach) -> _Approach:
        white = matvec(hessian.whitener, y - mean(state.trial))
        residual = jnp.linalg.norm(white)
        better, trial = residual < state.residual, state.trial + matvec(hessian.whitener.T, white)
        best = jnp.where(residual < _NEAR, trial, jnp.where(better, state.trial, state.best))
        return _Approach(
            best, residual, trial, (_NEAR <= residual) & (residual < state.residual / 2)
        )

    first = _Approach(jnp.zeros_like(y), jnp.ones(()), member.x, member.status == int(Status.OK))
    return lax.while_loop(lambda state: state.going, improve, first).best
