"""Everything is float64: the switch that turns it on, and the promotion of users' input."""

import math
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.errors import IgeomError, UsageError

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)


def require_float64() -> None:
    if not jax.config.read("jax_enable_x64"):
        raise IgeomError(
            "igeom needs float64, and JAX has it turned off. Unset JAX_ENABLE_X64, or call "
            "jax.config.update('jax_enable_x64', True)."
        )


def as_float64(value: Any, name: str) -> Array:
    """`value` as a float64 array. `name` says what it is, should it not be real numbers."""
    return jnp.asarray(as_numbers(value, name))


def as_numbers(value: Any, name: str) -> Any:
    """As `as_float64`, but what is not yet on a device stays in NumPy."""
    require_float64()
    if isinstance(value, Array) and value.dtype == np.float64 and not value.weak_type:
        return value
    try:
        array = (
            jnp.asarray(value)
            if isinstance(value, Array) or is_traced(value)
            else np.asarray(value)
        )
        if value is not None and array.dtype.kind in "biufOV":
            return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(f"{name} must be real numbers in a regular array, not {value!r:.80}.")


def is_traced(tree: Any) -> bool:
    """True if `tree` holds a value that jit, vmap or a derivative is tracing."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def common_shape(name: str, *shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to which `shapes` broadcast."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = ", ".join(map(str, shapes))
        raise UsageError(f"The shapes of {name} do not broadcast together: {listed}.") from None


def as_rows(array: Array, shape: tuple[int, ...], name: str) -> Array:
    """A batch of things of this `shape`, with each flattened to one last axis."""
    axes = array.ndim - len(shape)
    if axes < 0 or array.shape[axes:] != shape:
        wanted = ", ".join(map(str, ("...", *shape)))
        raise UsageError(f"{name} must have shape ({wanted}), but it has shape {array.shape}.")
    return array.reshape(*array.shape[:axes], math.prod(shape))


def show(value: Any, digits: int = 10) -> str:
    """An array as text for a message or the prompt."""
    if isinstance(value, Array | np.ndarray) and not is_traced(value):
        style: Any = {"float_kind": lambda number: f"{number:.{digits}g}"}
        return np.array2string(np.asarray(value), separator=", ", threshold=24, formatter=style)
    return repr(value)
