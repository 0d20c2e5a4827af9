"""The paper's closed forms against automatic differentiation of its F and of its H."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.cumulants import covariance
from igeom.core.domains import Box
from igeom.core.duality import entropy, to_lagrange
from igeom.core.family import Family
from igeom.core.points import Mean
from igeom.families.constructors import from_entropy
from igeom.geometry.metric import metric
from igeom.mete.closed_forms import entropy_of, lambert_depth
from igeom.mete.fitting import closed_form, fit
from igeom.mete.results import Fit

_COMPARED = ("beta", "lambda2", "entropy", "abundance_variance", "covariance", "metric")


def cross_check(S: float, N: float, E: float | None = None) -> dict[str, Array]:
    """The largest relative gap between `closed_form` and autodiff, "from_F" and "from_H"."""
    closed = closed_form(S, N, E)
    by_free_energy = fit(S, N, E, "mete-lambert")
    excess = 1.0 if E is None else (E - N) / S
    return {
        "from_F": _gap(closed, {name: getattr(by_free_energy, name) for name in _COMPARED}),
        "from_H": _gap(closed, _by_entropy(jnp.array([N / S, excess]))),
    }


def _entropy_family() -> Family:
    """Equation (15) in the means of (n, n (eps - 1)), which are N/S and (E - N)/S."""
    return from_entropy(lambda A: entropy_of(lambert_depth(A[0]), A[1]), [9, 1], Box([np.e, 0]))


@jax.jit
def _by_entropy(working: Array) -> dict[str, Array]:
    family = _entropy_family()
    mean, add_n = Mean(working), jnp.array([[1.0, 0], [1, 1]])
    subtract_n = 2 * jnp.eye(2) - add_n
    beta, lambda2 = to_lagrange(family, mean).value
    spread, g = covariance(family, mean), metric(family, mean)
    shown = add_n @ spread @ add_n.T, subtract_n.T @ g @ subtract_n
    values = beta, lambda2, entropy(family, mean), spread[0, 0], *shown
    return dict(zip(_COMPARED, values, strict=True))


def _gap(closed: Fit, found: dict[str, Array]) -> Array:
    gaps = []
    for name in _COMPARED:
        if (wanted := getattr(closed, name)) is not None:
            size = jnp.abs(wanted) + (name == "entropy")  # an entropy may be zero
            gaps.append(jnp.max(jnp.abs(found[name] - wanted) / size))
    return jnp.max(jnp.array(gaps))
