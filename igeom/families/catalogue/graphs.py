"""Random graphs."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.parameters import POSITIVE
from igeom.core.parts import Parameter
from igeom.core.points import Mean
from igeom.families.catalogue.entry import Entry, size, supported
from igeom.numerics.truncated_newton import TruncatedNewton

_DENSE = 256  # nodes
_ROWS = 16  # that are summed together, by a product, which is twice as quick as one by one


class DegreeGraph(Entry):
    """Simple graphs on n nodes, as adjacency matrices. t is the nodes' degrees.

    Each edge is there independently, with the odds exp(theta_i + theta_j).
    """

    n: int = size(3, 50_000)
    bounds = (-150, 150)  # so that the square of any odds stays in range
    keeps_digits = True
    support_words = "a graph is a symmetric matrix of 0 and 1, with a diagonal of 0"

    @property
    def start(self) -> Array:
        return jnp.zeros(self.n)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.n, self.n)

    @property
    def everyday(self) -> dict[str, Parameter]:
        return {"propensities": POSITIVE._replace(shape=(self.n,))}

    @property
    def solver(self) -> TruncatedNewton | None:
        return TruncatedNewton() if self.n > _DENSE else None

    def potential(self, x: Array) -> Array:
        return _log_partition(x)

    def statistics(self, observation: Array) -> Array:
        return observation.sum(axis=-1)

    def mean_statistics(self, data: Array, shares: Array) -> Array:
        degrees = data.sum(axis=-1)
        return degrees[0] + shares @ (degrees - degrees[0])

    def log_base(self, observation: Array) -> Array:
        edges = (observation == 0) | ((observation == 1) & ~jnp.eye(self.n, dtype=bool))
        return supported(edges & (observation == observation.T))

    def from_everyday(self, propensities: Array) -> Array:
        return jnp.log(propensities)

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        return {"propensities": jnp.exp(theta)}

    def draw(self, key: Array, x: Array, count: int) -> Array:
        chances = jax.nn.sigmoid(x[:, None] + x)
        upper = jnp.triu(jax.random.bernoulli(key, chances, (count, self.n, self.n)), 1)
        return upper | upper.mT

    def guess(self, y: Array) -> Array:
        """Chung and Lu's, for a sparse graph, which an even density makes exact."""
        odds = y / (self.n - 1 - y.mean())
        return jnp.log(odds / jnp.sqrt(odds.mean()))

    def reaches(self, y: Array) -> Array:
        return jnp.all(y > 0) & jnp.all(_room(y) > 0)

    def why_unreachable(self, mean: Mean) -> str | None:
        degrees = np.asarray(mean.value)
        if (extreme := (degrees <= 0) | (degrees >= self.n - 1)).any():
            i = np.argmax(extreme)
            return (
                f"node {i} has the degree {degrees[i]:g}, and each must lie strictly between 0 and "
                f"{self.n - 1}. Leave out the nodes that are joined to none or to all "
                f"({extreme.sum()} here), or fit with penalty=."
            )
        if (full := np.asarray(_room(mean.value)) <= 0).any():
            return (
                f"the {np.argmax(full) + 1} nodes of highest degree need every edge that the "
                "others can give them, or more. Check the degrees, or fit with penalty=."
            )
        return None


def _room(degrees: Array) -> Array:
    """The slack in each of Erdos and Gallai's inequalities, on the k largest degrees."""
    falling, k = jnp.sort(degrees)[::-1], jnp.arange(1, len(degrees) + 1)
    sums = jnp.append(0, jnp.cumsum(falling))
    capped = jnp.maximum(jnp.searchsorted(-falling, -k, side="right"), k)
    return k * (capped - 1) + (sums[-1] - sums[capped]) - sums[1:]


def _over_others(term: Callable[[Array], Array], values: Array) -> Array:
    """For each node, the sum of term(its value times another's). No n x n array is held."""
    nodes = jnp.arange(len(values))

    @jax.checkpoint
    def row(i: Array) -> Array:
        return jnp.where(nodes == i, 0, term(values[i] * values)) @ jnp.ones(len(values))

    return lax.map(row, nodes, batch_size=_ROWS)


@jax.custom_jvp
def _log_partition(theta: Array) -> Array:
    return _over_others(jnp.log1p, jnp.exp(theta)).sum() / 2


def _sum_of_chances(theta: Array) -> Array:
    """Written in the odds against an edge, a chance has a slope that does not cancel."""
    return _over_others(lambda against: 1 / (1 + against), jnp.exp(-theta))


# A first derivative would undo the checkpoint, and the second would keep every edge's chance.
_degrees = jax.custom_jvp(_sum_of_chances)
_degrees.defjvp(lambda x, dx: (_degrees(*x), jax.jvp(_sum_of_chances, x, dx)[1]))
_log_partition.defjvp(lambda x, dx: (_log_partition(*x), _degrees(*x) @ dx[0]))
