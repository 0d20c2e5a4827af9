"""Families from statistical mechanics."""

from math import gamma
from numbers import Real

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.errors import UsageError
from igeom.core.parameters import POSITIVE, PROBABILITY, REAL
from igeom.core.parts import Parameter
from igeom.families.catalogue.entry import Entry, size, supported
from igeom.numerics import sampling
from igeom.numerics.polylog import bose_function, fermi_function
from igeom.numerics.special import log_one_minus_exp, log_sum_exp


class Ising(Entry):
    """n spins of -1 or +1, summed over all 2^n states. t = (s_i, s_i s_j for i < j)."""

    n: int = size(1, 16)
    keeps_digits = True

    @property
    def start(self) -> Array:
        return jnp.zeros(self.n * (self.n + 1) // 2)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.n,)

    @property
    def everyday(self) -> dict[str, Parameter]:
        def holds(J: Array) -> Array:
            return (jnp.abs(J - J.T) <= 1e-12 * jnp.abs(J)) & (jnp.diagonal(J) == 0)

        couplings = Parameter(holds, "finite and symmetric, with a zero diagonal", (self.n,) * 2)
        return {"fields": REAL._replace(shape=(self.n,)), "couplings": couplings}

    def potential(self, x: Array) -> Array:
        return log_sum_exp(self._log_weights(x))

    def statistics(self, observation: Array) -> Array:
        i, j = np.triu_indices(self.n, 1)
        return jnp.concatenate([observation, observation[..., i] * observation[..., j]], axis=-1)

    def log_base(self, observation: Array) -> Array:
        return supported(jnp.abs(observation) == 1)

    def from_everyday(self, fields: Array, couplings: Array) -> Array:
        return jnp.append(fields, couplings[np.triu_indices(self.n, 1)])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        upper = jnp.zeros((self.n, self.n)).at[np.triu_indices(self.n, 1)].set(theta[self.n :])
        return {"fields": theta[: self.n], "couplings": upper + upper.T}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return self._spins(sampling.choose(key, self._log_weights(x), count))

    def _log_weights(self, theta: Array) -> Array:
        # The barrier keeps the compiler from building the table of states, which it does slowly.
        return self.statistics(self._spins(lax.optimization_barrier(jnp.arange(2**self.n)))) @ theta

    def _spins(self, states: Array) -> Array:
        return 2.0 * ((states[:, None] >> jnp.arange(self.n)) & 1) - 1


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
