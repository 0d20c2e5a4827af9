"""A table whose targets were measured, with standard errors s.

The least KL + chi^2 / 2 has the dual psi(theta) - theta . y + sum (s theta)^2 / 2. That is the
usual dual for the table's features with independent normal errors added, so it has the same solver.
"""

from dataclasses import fields

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.points import Mean
from igeom.families.table import Table
from igeom.numerics.convex import Derivatives
from igeom.numerics.linalg import dot
from igeom.numerics.special import log_sum_exp


class Measured(Table):
    errors: Array  # of the targets; 0 for one that is exact
    blur: Array  # the matrix, or the diagonal, that takes x to errors * theta

    def misfit(self, x: Array) -> tuple[Array, Array]:
        """chi^2 / 2, and its gradient: how far the working targets lie from the table's means."""
        misses = self.blur * x if self.blur.ndim == 1 else self.blur @ x
        slope = self.blur * misses if self.blur.ndim == 1 else misses @ self.blur
        return dot(misses, misses) / 2, slope

    def row_entropy(self, x: Array) -> Array:
        """-sum p log(p / prior), term by term: chi^2 would swamp it in the dual's value."""
        log_weights = self.log_weights(x)
        gaps = log_weights - lax.stop_gradient(log_weights.max())
        log_p, used = gaps - log_sum_exp(gaps), self.log_prior > -jnp.inf
        return self.peak + jnp.exp(log_p) @ jnp.where(used, self.log_prior - log_p, 0)

    @property
    def error_variances(self) -> Array:
        """Of the working targets."""
        return self.blur**2 if self.blur.ndim == 1 else jnp.sum(self.blur**2, axis=0)

    def potential(self, x: Array) -> Array:
        return super().potential(x) + self.misfit(x)[0]

    def derivatives(self, x: Array) -> Derivatives:
        (psi, mean, covariance), (misfit, slope) = super().derivatives(x), self.misfit(x)
        curvature = jnp.diag(self.blur**2) if self.blur.ndim == 1 else self.blur.T @ self.blur
        return psi + misfit, mean + slope, covariance + curvature

    def tempered(self, beta: Array) -> Table:
        return eqx.tree_at(lambda t: t.blur, super().tempered(beta), self.blur / jnp.sqrt(beta))

    def stiffness(self, y: Array) -> Array:
        """A multiplier is its target's miss over its error squared."""
        mean, soft = self.frame.to_shown(Mean, y).value, self.errors > 0
        farthest = jnp.maximum(mean - self.low, self.high - mean)
        pulls = farthest * (self.high - self.low) / jnp.where(soft, self.errors, 1) ** 2
        return super().stiffness(y) + jnp.sum(jnp.where(soft, pulls, 0))

    def reaches(self, y: Array) -> Array:
        mean = self.frame.to_shown(Mean, y).value
        inside = (self.low == self.high) | ((self.low < mean) & (mean < self.high))
        return jnp.all(inside | (self.errors > 0))

    def least_entropy(self) -> Array:
        return jnp.array(-jnp.inf)  # chi^2 has no bound


def with_errors(table: Table, errors: Array | None) -> Table:
    """`table` must have been built with these errors."""
    inverse = table.frame.inverse
    if errors is None or inverse is None or not table.dim:
        return table
    blur = errors * inverse if inverse.ndim == 1 else errors[:, None] * inverse.T
    parts = {field.name: getattr(table, field.name) for field in fields(table)}
    return Measured(**parts, errors=errors, blur=blur * table.active)
