"""A model from its metric alone."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from igeom.core.domains import read_domain, read_start
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.functions import capture
from igeom.core.manifold import Predicate
from igeom.core.mending import mended
from igeom.core.model import Model

_ASYMMETRY = 1e-9  # that rounding could leave, against the diagonal


class Given(Model):
    """What the models that users make share."""

    given_start: Array
    given_domain: Predicate | None

    @property
    def start(self) -> Array:
        return self.given_start

    @property
    def domain(self) -> Predicate | None:
        return self.given_domain

    @property
    def written_by_user(self) -> bool:
        return True


class FromMetric(Given):
    function: Callable[[Array], Array]

    def _matrix(self, u: Array) -> Array:
        return mended(self.function, u).reshape(len(u), len(u)).astype(float)

    def metric(self, x: Array) -> Array:
        g = self._matrix(x)
        return (g + g.T) / 2

    def examine(self, u: Array, order: int) -> tuple[Model, Array]:
        g = self._matrix(u)
        scale = jnp.sqrt(jnp.abs(jnp.diagonal(g)))
        lopsided = jnp.any(jnp.abs(g - g.T) > _ASYMMETRY * jnp.outer(scale, scale))
        return self, first_failure(
            super().examine(u, order)[1], require(~lopsided, Status.NOT_CONVEX)
        )

    def __repr__(self) -> str:
        return f"<model of dimension {self.dim}, given by its metric>"


def from_metric(g: Callable[[Array], Any], start: Any, domain: Predicate | None = None) -> Model:
    """The Riemannian manifold with the metric g, such as a thermodynamic friction tensor.

    Args:
        g: a JAX function from one vector u to a symmetric, positive definite matrix. In one
            dimension it may give a number.
        start: a u inside the domain.
        domain: a `Box`, or a predicate on u. Without one, it is wherever g is positive definite.
    """
    start = read_start(start)
    function, shape = capture(g, "g", start)
    if shape != start.shape * 2 and not (len(start) == 1 == math.prod(shape)):
        raise UsageError(
            f"g must return a {len(start)} x {len(start)} matrix, but it returns shape {shape}."
        )
    return FromMetric(start, read_domain(domain, start), function)
