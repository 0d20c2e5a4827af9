"""In one dimension a distance is the integral of sqrt g, which may cross a critical point."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from igeom.core.manifold import Manifold
from igeom.geometry.riemannian.sensitivity import moving_numbers
from igeom.numerics import panels
from igeom.numerics.forward import by_forward_mode

SHARES = (np.arange(6) + 0.47) / 6  # where an arc is sampled for its rounding
_AIM = 1e-10  # a hundredth of the promise, since an error is only estimated
_DIFFERENCING_AIM = 1e-12
_DIFFERENCING_STEP = 1e-4  # relative to the number that is changed
_DIFFERENCES_AGREE = 1e-4  # over one step and two; the extrapolation is then far better


class Arc(NamedTuple):
    length: Array  # negative from right to left
    error: Array
    stations: Array  # roughly where it has covered each of SHARES of its length


def speed(manifold: Manifold, x: Array) -> Array:
    return jnp.sqrt(manifold.connection(0).profile(x)[1])


@jax.custom_jvp
def arc(manifold: Manifold, start: Array, end: Array) -> Arc:
    """Between two numbers in the manifold's own coordinate."""
    found = _panels(manifold, start, end, _AIM, jnp.array(True))
    return Arc(jnp.sign(end - start) * found.value, found.error, found.quantiles(SHARES))


@partial(arc.defjvp, symbolic_zeros=True)
def _arc_jvp(primals: tuple[Manifold, Array, Array], tangents: tuple[Any, ...]) -> tuple[Arc, Arc]:
    (manifold, *ends), (manifold_change, *changes) = primals, tangents
    found, slope = arc(*primals), jnp.zeros(())
    for sign, x, change in zip((-1, 1), ends, changes, strict=True):
        if not isinstance(change, SymbolicZero):
            slope += sign * speed(manifold, x) * change
    if (moving := moving_numbers(manifold, manifold_change)) is not None:
        gradient = by_forward_mode(
            partial(_gradient, moving.rebuild), manifold, moving.values, *ends
        )
        slope += jnp.sign(ends[1] - ends[0]) * gradient @ moving.change
    return found, jax.tree.map(jnp.zeros_like, found)._replace(length=slope)


def _gradient(rebuild: Any, manifold: Manifold, numbers: Array, start: Array, end: Array) -> Array:
    """Of the length, in some of the manifold's numbers.

    A singularity may move with them, which a derivative under the integral sign would miss. So an
    arc that crosses one is differenced instead, and is NaN if the differences do not agree.
    """

    def length(numbers: Array) -> tuple[Array, tuple[Array, Array]]:
        found = _panels(rebuild(manifold, numbers), start, end, _AIM, jnp.array(True))
        return found.value, (found.value, found.smooth)

    gradient, (value, smooth) = jax.jacfwd(length, has_aux=True)(numbers)

    def differenced(i: Array) -> Array:
        size = lax.stop_gradient(jnp.abs(numbers[i]))
        size = jnp.where((size > 0) & (size < jnp.inf), size, 1)
        steps = _DIFFERENCING_STEP * size * np.array([1, 2, -1, -2])

        def moved(step: Array) -> Array:
            changed = rebuild(manifold, numbers.at[i].add(step))
            return _panels(changed, start, end, _DIFFERENCING_AIM, ~smooth).value

        up, down = jax.vmap(moved)(steps).reshape(2, 2)
        near, far = (up - down) / (2 * steps[:2])
        agree = jnp.abs(near - far) <= _DIFFERENCES_AGREE * (jnp.abs(near) + 0.01 * value / size)
        return (4 * near - far) / 3 * jnp.where(agree | smooth, 1, jnp.nan)

    return jnp.where(smooth, gradient, lax.map(differenced, jnp.arange(len(numbers))))


def _panels(
    manifold: Manifold, start: Array, end: Array, aim: float, wanted: Array
) -> panels.Panels:
    low, high = jnp.where(start < end, jnp.array([start, end]), jnp.array([end, start]))
    wanted &= jnp.isfinite(high - low)
    connection = manifold.connection(0)
    return panels.integrate(connection.profile, low, high, aim, wanted, connection.least_links // 4)
