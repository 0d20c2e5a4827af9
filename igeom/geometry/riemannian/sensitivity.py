"""The numbers of a manifold in which a derivative is being taken."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree

from igeom.core.manifold import Manifold


class Moving(NamedTuple):
    values: Array  # in one vector
    change: Array
    rebuild: Callable[[Manifold, Array], Manifold]  # the manifold with other values


def moving_numbers(manifold: Manifold, manifold_change: Any) -> Moving | None:
    """From the tangent that a `custom_jvp` rule with symbolic zeros is given. None if all rest."""
    changes = jax.tree.leaves(manifold_change)
    places = [i for i, change in enumerate(changes) if not isinstance(change, SymbolicZero)]
    if not places:
        return None
    values, unravel = ravel_pytree([jax.tree.leaves(manifold)[i] for i in places])

    def rebuild(manifold: Manifold, values: Array) -> Manifold:
        leaves, structure = jax.tree.flatten(manifold)
        moved = dict(zip(places, unravel(values), strict=True))
        return jax.tree.unflatten(structure, [moved.get(i, old) for i, old in enumerate(leaves)])

    return Moving(values, ravel_pytree([changes[i] for i in places])[0], rebuild)
