"""The Ising model: summed exactly while that is quick, and past that known by its chains."""

from numbers import Integral
from typing import NoReturn

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.errors import DomainError, Status, require
from igeom.core.parameters import REAL
from igeom.core.parts import Parameter
from igeom.core.points import Mean, Point
from igeom.families.catalogue.entry import Entry, size, supported
from igeom.numerics import gibbs, sampling
from igeom.numerics.special import log_sum_exp

_EXACT, _MOST = 16, 200  # spins
_NEVER = 1e-12  # a share of the observations


def ising(n: int) -> "Ising":
    return LargeIsing(n) if isinstance(n, Integral) and n > _EXACT else Ising(n)


class Ising(Entry):
    """n spins of -1 or +1, summed over all 2^n states. t = (s_i, s_i s_j for i < j)."""

    n: int = size(1, _MOST)
    keeps_digits = True
    support_words = "each spin is -1 or +1, so for data of 0 and 1 pass 2 * data - 1"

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

    def mean_statistics(self, data: Array, shares: Array) -> Array:
        first = self.statistics(data[0])  # measured from this, a constant statistic stays exact
        flips = (data != data[0]).astype(float)
        both = flips.T * shares @ flips
        either = jnp.diagonal(both)
        return first * (1 - 2 * self.from_everyday(either, either[:, None] + either - 2 * both))

    def log_base(self, observation: Array) -> Array:
        return supported(jnp.abs(observation) == 1)

    def from_everyday(self, fields: Array, couplings: Array) -> Array:
        return jnp.append(fields, couplings[np.triu_indices(self.n, 1)])

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        upper = jnp.zeros((self.n, self.n)).at[np.triu_indices(self.n, 1)].set(theta[self.n :])
        return {"fields": theta[: self.n], "couplings": upper + upper.T}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        return self._spins(sampling.choose(key, self._log_weights(x), count))

    def why_unreachable(self, mean: Mean) -> str | None:
        """Each spin needs both its values, and each pair all four."""
        m, products = map(np.asarray, self.to_everyday(mean.value).values())
        if max(abs(m).max(), abs(products).max()) > 1 + _NEVER:
            return "the mean of a spin, or of a product of two, lies between -1 and 1."
        signs = (1, 1), (-1, -1), (1, -1), (-1, 1)
        never = {
            (a, b): np.triu(1 + a * m[:, None] + b * m + a * b * products <= _NEVER, 1)
            for a, b in signs
        }
        faults = [
            (abs(m) >= 1 - _NEVER, "spin {} never changes"),
            (never[1, 1] & never[-1, -1], "spins {} and {} never agree"),
            (never[1, -1] & never[-1, 1], "spins {} and {} always agree"),
            *((never[a, b], f"spins {{}} and {{}} are never {a:+} and {b:+}") for a, b in signs),
        ]
        for found, words in faults:
            if found.any():
                return (
                    f"{words.format(*np.argwhere(found)[0])}, which needs an infinite parameter. "
                    "Add observations, leave out a spin, or fit with penalty=."
                )
        return None

    def _log_weights(self, theta: Array) -> Array:
        # The barrier keeps the compiler from building the table of states, which it does slowly.
        return self.statistics(self._spins(lax.optimization_barrier(jnp.arange(2**self.n)))) @ theta

    def _spins(self, states: Array) -> Array:
        return 2.0 * ((states[:, None] >> jnp.arange(self.n)) & 1) - 1


class LargeIsing(Ising):
    """Too many states to sum, so there is no psi. `sample` and `fit` run Gibbs chains."""

    def potential(self, x: Array) -> NoReturn:
        raise DomainError(
            f"This needs the sum over all 2^{self.n} states, which is taken for up to {_EXACT} "
            "spins. At this size ig.sample and ig.fit work, by Monte Carlo; for log Z and the "
            "geometry along a few statistics, pass their draws to ig.from_samples."
        )

    def simulate(self, key: Array, theta: Array, count: int) -> tuple[Array, Array]:
        spins, mixed = gibbs.draw(key, count=count, **self.to_everyday(theta))
        return spins, require(mixed, Status.NOT_MIXED)

    def place(self, working: Point) -> tuple[Array, Array]:
        if isinstance(working, Mean):
            self.potential(working.value)
        return working.value, require(self.contains(working.value), Status.NOT_FINITE)

    def row_size(self) -> int:
        return gibbs.CHAINS * self.n
