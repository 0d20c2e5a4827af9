"""The normalizers of several runs, by Shirts and Chodera's MBAR (2008).

A draw x came from run k with the chance P_k(x), proportional to exp(theta_k . t(x) + b_k), where
b_k = log n_k - psi_k. The b make those chances add up to each run's length. That is a Legendre
inversion, so the usual solver does it. No array has a row for each draw and a column for each run.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status
from igeom.core.family import Family
from igeom.core.member import at_gradient
from igeom.numerics.convex import Derivatives

_BLOCK = 2**16  # chances


class Origins(Family):
    """Its argument is b, less that of the first run. Its gradient is each other run's share."""

    statistics: Array  # (rows, dim)
    shares: Array  # of the rows, among all the draws
    thetas: Array  # (runs, dim)
    first_guess: Array
    keeps_digits = True

    @property
    def start(self) -> Array:
        return self.first_guess

    def chances(self, b: Array, statistics: Array) -> tuple[Array, Array]:
        """P, as (runs, rows); and the log of each row's denominator."""
        products = (
            sum(map(jnp.outer, self.thetas.T, statistics.T))
            if statistics.shape[1] <= 4
            else self.thetas @ statistics.T
        )
        exponents = products + jnp.append(0, b)[:, None]
        top = lax.stop_gradient(exponents.max(axis=0))
        terms = lax.optimization_barrier(jnp.exp(exponents - top))
        total = terms.sum(axis=0)
        return terms / total, top + jnp.log(total)

    def blocks(self, values: Array) -> Array:
        """`values`, which has a first axis for the rows, in blocks that divide them evenly."""
        rows = len(self.shares)
        size = min(rows & -rows, 2 ** max(6, (_BLOCK // len(self.thetas)).bit_length() - 1))
        return values.reshape(-1, size, *values.shape[1:])

    def summed(self, term: Callable[..., Any], b: Array, *others: Array) -> Any:
        """The sum over blocks of term(P, log denominator, shares, *others)."""

        def of_block(block: tuple[Array, ...]) -> Any:
            return term(*self.chances(b, block[0]), *block[1:])

        blocks = tuple(map(self.blocks, (self.statistics, self.shares, *others)))
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_block, tuple(a[0] for a in blocks)))
        return lax.scan(
            lambda total, block: (jax.tree.map(jnp.add, total, of_block(block)), None),
            zeros,
            blocks,
        )[0]

    def potential(self, x: Array) -> Array:
        return self.summed(lambda _, logs, shares: shares @ logs, x)

    def overlaps(self, b: Array) -> tuple[Array, Array]:
        """The potential, and the mean of P_j P_k."""
        return self.summed(lambda P, logs, shares: (shares @ logs, (P * shares) @ P.T), b)

    def derivatives(self, x: Array) -> Derivatives:
        value, overlaps = self.overlaps(x)
        return value, overlaps.sum(axis=1)[1:], laplacian(overlaps)[1:, 1:]


def laplacian(overlaps: Array) -> Array:
    """The covariance of a draw's origin. Each variance is a sum of positive terms."""
    apart = (overlaps + overlaps.T) / 2 * (1 - jnp.eye(len(overlaps)))
    return jnp.diag(apart.sum(axis=1)) - apart


class Solved(NamedTuple):
    b: Array
    status: Array
    overlaps: Array
    log_denominators: Array
    sums: Array  # the mean of P_k t


def solve(_: None, origins: Origins, run_shares: Array) -> Solved:
    """If the solve fails, the rest belongs to the first guess."""
    b, status = origins.start, jnp.array(int(Status.OK))
    if len(b):
        member = at_gradient(origins, run_shares[1:], fallback=b, measure=False)
        b, status = member.x, member.status
    logs = lax.map(lambda rows: origins.chances(b, rows)[1], origins.blocks(origins.statistics))
    overlaps, sums = origins.summed(
        lambda P, _, shares, t: ((P * shares) @ P.T, (P * shares) @ t), b, origins.statistics
    )
    return Solved(b, status, overlaps, logs.ravel(), sums)
