"""The numbers of a family in which a derivative is being taken."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.flatten_util import ravel_pytree

from igeom.core.family import Family


class Moving(NamedTuple):
    values: Array  # in one vector
    change: Array
    rebuild: Callable[[Family, Array], Family]  # the family with other values


def moving_numbers(family: Family, family_change: Any) -> Moving | None:
    """From the tangent that a `custom_jvp` rule with symbolic zeros is given. None if all rest."""
    changes = jax.tree.leaves(family_change)
    places = [i for i, change in enumerate(changes) if not isinstance(change, SymbolicZero)]
    if not places:
        return None
    values, unravel = ravel_pytree([jax.tree.leaves(family)[i] for i in places])

    def rebuild(family: Family, values: Array) -> Family:
        leaves, structure = jax.tree.flatten(family)
        moved = dict(zip(places, unravel(values), strict=True))
        return jax.tree.unflatten(structure, [moved.get(i, old) for i, old in enumerate(leaves)])

    return Moving(values, ravel_pytree([changes[i] for i in places])[0], rebuild)
