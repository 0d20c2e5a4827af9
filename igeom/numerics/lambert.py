"""The real branches of Lambert's W."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.numerics.special import polynomial

BRANCH_POINT = -float(np.exp(-1.0))  # the float64 nearest to -1/e; it lies just below
_BRANCH_POINT_ERROR = 1.2428753672788363e-17  # -1/e minus that

# 1 + W as a series in p = +-sqrt(2 (1 + e x)).
_SERIES = [
    0, 1, -1 / 3, 11 / 72, -43 / 540, 769 / 17280, -221 / 8505, 680863 / 43545600, -1963 / 204120,
    226287557 / 37623398400,
]  # fmt: skip
_SERIES_REACH = 0.04


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def lambert_w(x: Array, branch: int) -> Array:
    """The w with w exp(w) = x: w >= -1 on branch 0, and w <= -1 on branch -1. NaN where none is."""
    p = _branch_distance(x, branch)
    near = polynomial(_SERIES, jnp.clip(p, -1, 1)) - 1
    if branch == 0:
        log = jnp.log1p(x)
        far = log * (1 - jnp.log1p(log) / (2 + log))
    else:
        log = jnp.log(-x)
        far = log - jnp.log(-log) * (1 - 1 / log)

    def refine(_: int, w: Array) -> Array:
        # Halley's method on w + log(w / x), which cannot overflow as w exp(w) would.
        ratio = jnp.log(x / w) if branch == 0 else jnp.log(-x) - jnp.log(-w)
        error = ratio - w
        return w + w * error / (1 + w - error / (2 * (1 + w)))

    w = lax.fori_loop(0, 3, refine, jnp.where(jnp.abs(p) < 1, near, far), unroll=True)
    w = jnp.where(jnp.abs(p) < _SERIES_REACH, near, w)
    if branch == 0:
        w = jnp.where((jnp.abs(x) < 1e-20) | (x == jnp.inf), x, w)
    else:
        w = jnp.where(x == 0, -jnp.inf, w)
    return jnp.where(x >= BRANCH_POINT, w, jnp.nan)


@lambert_w.defjvp
def _lambert_w_jvp(
    branch: int, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    (x,), (dx,) = primals, tangents
    w = lambert_w(x, branch)
    # w / x and exp(-w) are equal; the first is the more accurate, but is 0 / 0 at the origin.
    small = jnp.abs(w) < 0.5
    ratio = jnp.where(small, jnp.exp(-jnp.where(small, w, 0)), w / jnp.where(small, 1, x))
    return w, ratio / (1 + w) * dx


def _branch_distance(x: Array, branch: int) -> Array:
    # The barrier keeps the compiler from adding the two constants first, which would lose one.
    above = lax.optimization_barrier(x - BRANCH_POINT) - _BRANCH_POINT_ERROR
    p = jnp.sqrt(2 * np.e * jnp.maximum(above, 0))
    return p if branch == 0 else -p
