"""What the rounding of a user's formula does to a solve.

The solver allows for the rounding of its target. A formula's gradient may be far noisier than that,
which can misplace the answer, or look like the edge of the family.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.errors import UNSOLVED, Status, first_failure, require
from igeom.core.hessian import HessianManifold
from igeom.core.legendre import hessian_of
from igeom.core.rounding import FLOOR, PRECISION, hessian_operator, scatter, within
from igeom.numerics import noise
from igeom.numerics.linalg import EPS

_SOUND = 8 * EPS  # reruns of a gradient that is as good as its rounded target stay within this
_NOISY = 1e3 * EPS  # and past this, its noise is the likeliest cause of a failure
_BEYOND = 1.05  # how far past a failed solve's last point to look for overflow, from the start


def judge_solve(
    family: HessianManifold, local: HessianManifold, x: Array, y: Array, status: Array, dense: bool
) -> tuple[Array, Array]:
    """How each rerun would move x, and the Status. No Hessian is formed unless it is `dense`."""
    family, local, x, y = lax.stop_gradient((family, local, x, y))
    failed = jnp.any(status == np.array(UNSOLVED))
    beyond = family.start + _BEYOND * (x - family.start)
    places = jnp.tile(x, (noise.RERUNS, 1)).at[-1].set(jnp.where(failed, beyond, x))
    values, gradients = noise.reruns(jax.value_and_grad(local.potential), each=places)

    misses = y - gradients
    excess = misses - jnp.clip(misses, -_SOUND * jnp.abs(y), _SOUND * jnp.abs(y))
    if dense:
        hessian = hessian_of(local, x)
        shifts, spread = jax.vmap(hessian.solve)(excess), jnp.linalg.norm(hessian.whitener, axis=0)
    else:
        operator = hessian_operator(local, x)
        shifts, spread = lax.map(operator.solve, excess), 1 / operator.scale
    regular = require(
        dense | jnp.isfinite(shifts).all() | ~jnp.isfinite(excess).all(), Status.SINGULAR
    )
    kept = within(family, scatter(jnp.zeros(()), shifts), PRECISION * jnp.abs(x) + FLOOR * spread)

    # A rerun holds an overflow at the largest float, so it stays finite where the formula does not.
    overflows = family.contains(beyond) & jnp.isfinite(values[-1])
    overflows &= ~jnp.isfinite(local.potential(beyond))
    jitter, miss = jnp.ptp(misses[:-1], axis=0) / 2, jnp.abs(jnp.mean(misses[:-1], axis=0))
    noisy = jnp.max(jitter) > _NOISY * jnp.max(jnp.abs(y) + miss)
    evidence = (status == int(Status.UNREACHABLE)) & jnp.any(miss > 10 * jitter)
    blamed = failed & jnp.all(jnp.isfinite(y)) & (overflows | (noisy & ~evidence))
    return shifts, jnp.where(blamed, int(Status.LOST_DIGITS), first_failure(status, regular, kept))
