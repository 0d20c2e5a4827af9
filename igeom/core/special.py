"""Special functions as users call them: on any array, with igeom's errors."""

from typing import Any

import jax
import numpy as np
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import as_float64, is_traced
from igeom.core.batches import first_row
from igeom.core.errors import DomainError, UsageError
from igeom.numerics.lambert import lambert_w

_compiled = jax.jit(lambert_w, static_argnums=1)


def lambertw(x: Any, branch: int = 0) -> Float[Array, "*batch"]:
    """Lambert's W: the real w with w exp(w) = x. It differentiates to any order.

    Branch 0 has w >= -1, for x >= -1/e. Branch -1 has w <= -1, for -1/e <= x <= 0.
    """
    if branch not in (0, -1):
        raise UsageError(f"The real branches of Lambert's W are 0 and -1, not {branch!r}.")
    x = as_float64(x, "x")
    w = _compiled(x, int(branch))
    if not is_traced(w) and (failed := np.isnan(w)).any():
        index, where = first_row(failed)
        needed = "x >= -1/e" if branch == 0 else "-1/e <= x <= 0"
        raise DomainError(f"{where}x = {x[index]}: branch {branch} of Lambert's W needs {needed}.")
    return w
