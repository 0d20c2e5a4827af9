"""Everything is float64: the switch that turns it on, and the promotion of users' input."""

import math
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import get_opaque_trace_state

from igeom.core.errors import IgeomError, UsageError

if "JAX_ENABLE_X64" not in os.environ:
    jax.config.update("jax_enable_x64", True)

_UNTRANSFORMED = get_opaque_trace_state()

_MOST_FILLED = 4 * 10**8  # entries of a sparse array


def require_float64() -> None:
    if not jax.config.read("jax_enable_x64"):
        raise IgeomError(
            "igeom needs float64, and JAX has it turned off. Unset JAX_ENABLE_X64, or call "
            "jax.config.update('jax_enable_x64', True)."
        )


def as_float64(value: Any, name: str) -> Array:
    """`value` as a float64 array of its own. `name` says what it is, should it be refused."""
    array = as_numbers(value, name)
    # jnp.asarray would compile a copy for each new shape.
    return (
        jax.device_put(array)
        if isinstance(array, np.ndarray) and is_eager()
        else jnp.asarray(array)
    )


def as_numbers(value: Any, name: str, copy: bool = True) -> Any:
    """As `as_float64`, but what is not yet on a device stays in NumPy.

    JAX may share a NumPy array's memory, or read it only after a call has returned. So only a
    caller that is done with the numbers before it returns may do without the copy.
    """
    require_float64()
    if isinstance(value, Array) and value.dtype == np.float64 and not value.weak_type:
        return value
    refuse_masked(value, name)
    listed = isinstance(value, list | tuple) and len(value) > 0
    parts = value if listed else [value]
    if all(hasattr(part, "toarray") for part in parts):  # SciPy's sparse arrays
        if sum(math.prod(part.shape) for part in parts) > _MOST_FILLED:
            raise UsageError(
                f"{name} is sparse, and too large to fill in: the limit is {_MOST_FILLED:.0e} "
                "entries. Solve for its mean statistics, such as a graph's degrees, as a Mean."
            )
        value = [part.toarray() for part in parts] if listed else value.toarray()
    try:
        array = (
            jnp.asarray(value)
            if isinstance(value, Array) or is_traced(value)
            else np.asarray(value)
        )
        if value is not None and array.dtype.kind in "biufOV":
            return array.astype(np.float64, copy=copy and isinstance(array, np.ndarray))
    except (TypeError, ValueError, OverflowError):
        pass
    raise UsageError(f"{name} must be real numbers in a regular array, not {value!r:.80}.")


def host_array(shape: tuple[int, ...]) -> np.ndarray:
    """An empty array of floats that a CPU device reads in place, as it does those aligned to 64."""
    room = np.empty(math.prod(shape) + 8)
    return room[-room.ctypes.data % 64 // 8 :][: math.prod(shape)].reshape(shape)


def refuse_masked(value: Any, name: str) -> None:
    """Converting a masked array, or a list of them, would bring back what the mask hides."""
    if _has_masked_entries(value):
        raise UsageError(
            f"{name} cannot have masked entries. Leave them out, as .compressed() does, or give "
            "them a value with .filled(value)."
        )


def split_mask(value: Any, name: str) -> tuple[Array, np.ndarray | None]:
    """For a caller that leaves masked entries out: the array with 0 there, and the mask if any.

    An array with no mask is not copied; see `as_numbers`.
    """
    if not _has_masked_entries(value):
        return as_numbers(value, name, copy=False), None
    if isinstance(value, np.ndarray):
        return as_float64(np.ma.filled(value, 0), name), np.ma.getmaskarray(value)
    filled = as_float64(jax.tree.map(lambda leaf: np.ma.filled(leaf, 0), value), name)
    return filled, np.array(jax.tree.map(np.ma.getmaskarray, value))


def _has_masked_entries(value: Any) -> bool:
    leaves = jax.tree.leaves(value)
    return any(isinstance(leaf, np.ndarray) and np.ma.is_masked(leaf) for leaf in leaves)


def row_labels(value: Any) -> Any:
    """The index of a pandas Series or DataFrame, and None for anything else."""
    return value.index if hasattr(value, "iloc") else None


def aligned(value: Any, rows: Any, name: str) -> Any:
    """`value`, which has an entry for each of `rows`, in their order if it is a pandas Series.

    Rows without labels leave only the position to go by. That is trusted if the Series is sorted
    by its index, or if the rows are that index, as with the result of `value_counts`.
    """
    own, wanted = row_labels(value), row_labels(rows)
    if own is None or value.ndim != 1:
        return value
    if wanted is None:
        if own.is_monotonic_increasing or (not is_traced(rows) and np.array_equal(own, rows)):
            return value
        problem = "is not sorted, and the rows have no labels to match it with"
    elif own.equals(wanted):
        return value
    elif own.is_unique and wanted.is_unique and set(own) == set(wanted):
        return value.reindex(wanted)
    else:
        problem = "does not hold the rows' own labels, once each"
    raise UsageError(
        f"The index of {name} {problem}. Put it in the order of the rows, and pass its .to_numpy()."
    )


def aligned_together(values: dict[str, Any]) -> dict[str, Any]:
    """Arguments that broadcast together, with each Series in the order of the first."""
    series = [v for v in values.values() if row_labels(v) is not None and v.ndim == 1]
    return {name: aligned(v, series[0], name) for name, v in values.items()} if series else values


def epsilon_of(value: Any) -> float:
    """The relative spacing of the coarsest type of float in `value`, before it is promoted."""
    types = [getattr(leaf, "dtype", np.dtype(float)) for leaf in jax.tree.leaves(value)]
    types = [getattr(kind, "numpy_dtype", kind) for kind in types]  # pandas has types of its own
    floats: list[Any] = [kind for kind in types if isinstance(kind, np.dtype) and kind.kind == "f"]
    return max((float(np.finfo(kind).eps) for kind in floats), default=math.ulp(1))


def is_traced(tree: Any) -> bool:
    """True if `tree` holds a value that jit, vmap or a derivative is tracing."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def is_eager() -> bool:
    """False inside jit, vmap or a derivative."""
    return bool(get_opaque_trace_state() == _UNTRANSFORMED)


def common_shape(name: str, *shapes: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to which `shapes` broadcast."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = ", ".join(map(str, shapes))
        raise UsageError(f"The shapes of {name} do not broadcast together: {listed}.") from None


def with_shape(array: Array, shape: tuple[int, ...], name: str) -> Array:
    """`array`, which must be a batch of things of this `shape`."""
    axes = array.ndim - len(shape)
    if axes < 0 or array.shape[axes:] != shape:
        wanted = ", ".join(map(str, ("...", *shape)))
        raise UsageError(f"{name} must have shape ({wanted}), but it has shape {array.shape}.")
    return array


def show(value: Any, digits: int = 10) -> str:
    """An array as text for a message or the prompt."""
    if isinstance(value, Array | np.ndarray) and not is_traced(value):
        style: Any = {"float_kind": lambda number: f"{number:.{digits}g}"}
        return np.array2string(np.asarray(value), separator=", ", threshold=24, formatter=style)
    return repr(value)
