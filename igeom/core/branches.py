"""Telling the branch of a formula that holds the start from the others.

Past a pole a formula can be finite and convex again, as -log |det M| is where M is negative
definite. The domain is convex, so the potential is finite and convex from the start to any member.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.hessian import HessianManifold

# Shares of the way from x to the start. They crowd towards both, so that no scale is passed over,
# and are irregular, so that none lands on a removable singularity.
_NEAR_X, _NEAR_START = 0.93 * 8.0 ** np.arange(-13, 0), 1 - 0.9 * 8.0 ** -np.arange(1, 8)
_SHARES = np.r_[0, _NEAR_X, 0.23, 0.37, 0.51, 0.63, 0.77, _NEAR_START, 1]
_BULGE = 1e-2  # in nats. A pole lifts the potential above its chord by about 1, and noise by less.


def in_start_branch(family: HessianManifold, x: Array) -> Array:
    """The Status of x, for a user's family that was given no domain."""
    if family.written_by_user and (factors := family.shortcuts.factors):
        ends = np.cumsum([len(part.start) for part in factors])
        return first_failure(*map(in_start_branch, factors, jnp.split(x, ends[:-1])))
    if not family.written_by_user or family.domain is not None:
        return jnp.array(int(Status.OK))
    family, x = lax.stop_gradient((family, x))
    values = lax.map(lambda share: family.potential(x + share * (family.start - x)), _SHARES)
    before, here, after = values[:-2], values[1:-1], values[2:]
    weight = (_SHARES[1:-1] - _SHARES[:-2]) / (_SHARES[2:] - _SHARES[:-2])
    chord = before + weight * (after - before)
    slack = _BULGE + 1e-6 * (jnp.abs(before) + jnp.abs(after))
    return require(jnp.all(here <= chord + slack), Status.OTHER_BRANCH)
