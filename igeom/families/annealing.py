"""A start for Newton's method on a table that is too cold for it.

A prior that spans thousands of nats, or a target many errors out of range, puts all the weight on
a row or two, where the Hessian shows no way forward. So the problem is first solved with the log
prior and chi^2 multiplied by a small beta, and the solution is followed as beta grows to 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status
from igeom.core.family import Family
from igeom.core.member import at_gradient

_COOLING = 4.0  # the growth of beta in one stage
_STEPS = 40  # of Newton's method in one stage


class _Path(NamedTuple):
    beta: Array  # of the last stage that was solved, or 0
    x: Array  # its solution
    slope: Array  # dx / dbeta, on which x comes to lie as the table cools
    trial: Array  # the beta to try next
    running: Array


def anneal(tempered: Callable[[Array], Family], y: Array, stiffness: Array) -> Array:
    """The x for y at beta = 1, which is tried first; or the best guess, if a stage fails.

    `stiffness` is about the range of the log weights at beta = 1.
    """

    def stage(path: _Path) -> _Path:
        start = path.x + (path.trial - path.beta) * path.slope
        member = at_gradient(tempered(path.trial), y, max_steps=_STEPS, start=start)
        solved, first = member.status == int(Status.OK), (path.beta == 0) & (path.trial == 1)
        slope = (member.x - path.x) / (path.trial - path.beta)
        onward = path.trial, member.x, slope, jnp.minimum(1, _COOLING * path.trial), path.trial < 1
        retry = path.beta, path.x, path.slope, 1 / stiffness, first & (stiffness > 1)
        return _Path(*(jnp.where(solved, a, b) for a, b in zip(onward, retry, strict=True)))

    origin = _Path(
        jnp.zeros(()), jnp.zeros_like(y), jnp.zeros_like(y), jnp.ones(()), jnp.array(True)
    )
    path = lax.while_loop(lambda path: path.running, stage, origin)
    return path.x + (1 - path.beta) * path.slope
