"""Families from statistical mechanics."""

from math import gamma
from numbers import Real

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import UsageError
from igeom.core.parameters import POSITIVE, PROBABILITY
from igeom.families.catalogue.entry import Entry
from igeom.numerics.polylog import bose_function, fermi_function
from igeom.numerics.special import log_one_minus_exp


class Gas(Entry):
    """An ideal gas with the density of states energy^eta: 1/2 in a box, 2 in a harmonic trap.

    t = (energy, particles) and theta = (-beta, log fugacity).
    """

    eta: float = eqx.field(static=True, default=0.5)
    interior = (-1, -1)

    def __check_init__(self) -> None:
        if not (isinstance(self.eta, Real) and -0.9 <= self.eta <= 10):
            raise UsageError(f"eta must be a number from -0.9 to 10, not {self.eta!r}.")

    @property
    def event_shape(self) -> None:
        return None

    def classical(self, beta: Array) -> Array:
        """The partition function of one particle."""
        return gamma(self.eta + 1) * beta ** -(self.eta + 1)

    def reaches(self, y: Array) -> Array:
        return jnp.all(y > 0)

    def guess(self, y: Array) -> Array:
        beta = (self.eta + 1) * y[1] / y[0]
        return jnp.array([-beta, -jnp.log1p(self.classical(beta) / y[1])])

    def from_everyday(self, beta: Array, fugacity: Array) -> Array:
        return jnp.array([-beta, jnp.log(fugacity)])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"beta": -theta[0], "fugacity": jnp.exp(theta[1])}


class FermiGas(Gas):
    bounds = (None, [0, None])
    everyday = {"beta": POSITIVE, "fugacity": POSITIVE}

    def potential(self, x: Array) -> Array:
        return self.classical(-x[0]) * fermi_function(self.eta + 2, x[1])


class BoseGas(Gas):
    ground_state: bool = eqx.field(static=True, default=False)
    bounds = (None, [0, -1e-25])
    everyday = {"beta": POSITIVE, "fugacity": PROBABILITY}

    def potential(self, x: Array) -> Array:
        excited = self.classical(-x[0]) * bose_function(self.eta + 2, x[1])
        return excited - log_one_minus_exp(x[1]) if self.ground_state else excited
