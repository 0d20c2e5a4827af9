"""METE with the number of species free, so that its means are (S, N, E). The construction is ours.

The number of species is Poisson, and each is drawn from the log-series model:
psi = exp(theta_0) Z(lambda1, lambda2). The working statistics are (S, N - S, E - N).
"""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.domains import Box
from igeom.core.family import Family
from igeom.core.frames import Frame
from igeom.core.parameters import POSITIVE
from igeom.mete.closed_forms import log_series_beta
from igeom.numerics.special import log_log_series


class Grand(Family):
    """Here x = (log(S / Z), -beta, -lambda2), with Z measured from n = 1."""

    everyday: ClassVar = {"species": POSITIVE, "beta": POSITIVE, "lambda2": POSITIVE}
    guess_is_exact = True

    def potential(self, x: Array) -> Array:
        return jnp.exp(x[0] + _log_z(-x[1], -x[2]))

    @property
    def frame(self) -> Frame:
        return Frame(jnp.tri(3), jnp.asarray(np.eye(3) - np.eye(3, k=-1)))

    @property
    def start(self) -> Array:
        return jnp.array([0, -0.1, -1.0])

    @property
    def domain(self) -> Box:
        return Box(upper=[None, 0, 0])

    def reaches(self, y: Array) -> Array:
        return jnp.all(y > 0)

    def guess(self, y: Array) -> Array:
        return self.from_everyday(y[0], log_series_beta(y[1] / y[0]), y[0] / y[2])

    def from_everyday(self, species: Array, beta: Array, lambda2: Array) -> Array:
        return jnp.array([jnp.log(species) - _log_z(beta, lambda2), -beta, -lambda2])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"species": self.potential(theta), "beta": -theta[1], "lambda2": -theta[2]}

    def __repr__(self) -> str:
        return "<METE family Grand, whose means are (S, N, E)>"


def _log_z(beta: Array, lambda2: Array) -> Array:
    return log_log_series(beta) - jnp.log(lambda2)
