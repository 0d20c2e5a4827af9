"""Selecting along the first axes of every NumPy array in a pytree."""

from typing import Any

import jax
import numpy as np


def choose(rows: np.ndarray, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(lambda a, b: np.where(rows, a.T, b.T).T, chosen, otherwise)


def take(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda a: a[rows], tree)


def put(tree: Any, rows: Any, values: Any) -> Any:
    """A copy of `tree` with `values` in these rows."""

    def with_values(array: np.ndarray, values: np.ndarray) -> np.ndarray:
        array = array.copy()
        array[rows] = values
        return array

    return jax.tree.map(with_values, tree, values)
