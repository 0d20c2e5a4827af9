"""The dear steps of a geodesic between two places, each as a call of its own.

They take one pair or a batch. Called outside any kernel, they are compiled once for a formula, and
that code then serves distances and their gradients, geodesics, logarithms, transport and means.
"""

from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from igeom.core.arrays import is_eager, is_traced
from igeom.core.batches import Rows, nan_unless_ok, rows_of
from igeom.core.calls import stage
from igeom.core.errors import Status
from igeom.core.manifold import Manifold
from igeom.core.rounding import Blur, blurs
from igeom.geometry.riemannian.connecting import Solved, connect, pairs_at_once
from igeom.geometry.riemannian.sensitivity import moving_numbers
from igeom.numerics.forward import by_forward_mode


class Bridge(NamedTuple):
    ends: Array
    located: Array  # their Status
    found: Solved
    noise: Blur | None


def build_bridge(
    manifold: Manifold, alpha: float, ends: Array, located: Array, with_velocities: bool
) -> Bridge:
    """Without velocities, only the energy of Levi-Civita's geodesic has a derivative."""
    if with_velocities or alpha or is_eager():
        found = join(manifold, alpha, ends, located, with_velocities)
    else:
        found = _shortest(manifold, ends, located)
    return Bridge(ends, located, found, noise_along(manifold, found))


def join(
    manifold: Manifold, alpha: float, ends: Array, located: Array, with_velocities: bool
) -> Solved:
    """The geodesic between each pair of ends whose Status is OK."""
    rows = Rows(ends, 2), Rows(located, 0), np.float64(with_velocities)
    return stage(_join, manifold, *rows, alpha=alpha, chunk_size=pairs_at_once(ends.shape[-1]))


def _join(
    manifold: Manifold, ends: Array, located: Array, with_velocities: Array, alpha: float
) -> Solved:
    wanted = (located == int(Status.OK)).astype(float)
    return by_forward_mode(connect, manifold.connection(alpha), ends, wanted, with_velocities)


def noise_along(manifold: Manifold, found: Solved) -> Blur | None:
    """At both ends, at three inner places, and where the metric changes fastest."""
    if manifold.keeps_digits and not manifold.is_patchy:
        return None
    places = found.end_places, found.inner_places, found.contact
    if not is_eager():
        manifold, places = lax.stop_gradient((manifold, places))
    with _sharing_code(manifold, places):
        chunk_size = pairs_at_once(found.contact.shape[-1])
        return stage(_noise, manifold, rows_of(places, found.energy.ndim), chunk_size=chunk_size)


def _noise(manifold: Manifold, places: tuple[Array, ...]) -> Blur:
    return blurs(manifold, jnp.vstack(places))


def _sharing_code(*arguments: Any) -> Any:
    """Under a derivative JAX compiles a call anew, even if none of its arguments moves."""
    return nullcontext() if is_traced(arguments) else jax.core.eval_context()


@jax.custom_jvp
def _shortest(manifold: Manifold, ends: Array, located: Array) -> Solved:
    return join(manifold, 0.0, ends, located, with_velocities=False)


@partial(_shortest.defjvp, symbolic_zeros=True)
def _shortest_jvp(primals: tuple[Manifold, Array, Array], tangents: tuple[Any, ...]) -> Any:
    (manifold, ends, located), (manifold_change, change, _) = primals, tangents

    def solve(manifold: Manifold) -> Solved:
        with _sharing_code(manifold, ends, located):
            return join(manifold, 0.0, ends, located, with_velocities=True)

    if (moving := moving_numbers(manifold, manifold_change)) is None:
        found, slope = solve(manifold), 0.0
    else:
        found, changed = jax.jvp(
            lambda values: solve(moving.rebuild(manifold, values)),
            (moving.values,),
            (moving.change,),
        )
        slope = changed.energy
    still = jax.tree.map(lambda a: SymbolicZero(jax.typeof(a).to_tangent_aval()), found)
    change = jnp.zeros_like(ends) if isinstance(change, SymbolicZero) else change
    return found, still._replace(energy=_with_first_variation(slope, found, change))


@jax.jit
def _with_first_variation(slope: Array, found: Solved, change: Array) -> Array:
    """The energy's slope, with what a change of the ends adds to it."""
    by_ends = jnp.sum(found.momenta * np.array([[-2], [2]]) * change, axis=(-2, -1))
    return (slope + by_ends) * nan_unless_ok(found.status(with_velocities=True))
