"""All the draws as one weighted table, which is trusted only where enough of them carry weight."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.compiling import run_compiled
from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import locate
from igeom.core.points import Mean, Natural, Point
from igeom.families.table import Table
from igeom.numerics.linalg import TINY, dot, matvec
from igeom.numerics.roots import bisect

# The effective draws that a member needs. With fewer, the tail that no draw has reached can matter
# more than the sampling error allows for.
_FOR_MASS, _FOR_SPREAD = 400, 150
_LONG_RUN, _SHORT_RUN = 1500, 150  # between these lengths, a shorter run needs fewer in proportion
_FREE_CORRELATION = 2.5  # draws are counted singly unless more than these are worth one


def slowness(inefficiencies: Any) -> Array:
    return jnp.maximum(inefficiencies / _FREE_CORRELATION, 1)


class Runs(NamedTuple):
    """In working coordinates. The draws of all runs are joined in order."""

    thetas: Array
    b: Array  # see mbar.py
    means: Array
    overlaps: Array
    lengths: Array
    inefficiencies: Array  # the draws that are worth an independent one
    memories: Array  # see chains.py
    rows: Array  # for each draw, its row of the table
    counts: Array  # of the draws in each row

    @property
    def psi(self) -> Array:
        return jnp.log(self.lengths / self.lengths[0]) - jnp.append(0, self.b)

    @property
    def entropies(self) -> Array:
        return self.psi - matvec(self.thetas, self.means)


class Sampled(Table):
    runs: Runs
    shot_noise: Array  # the relative variance of each row's weight
    checks_cover: Array

    @property
    def start(self) -> Array:
        return self.runs.thetas[0]

    @property
    def is_patchy(self) -> bool:
        return True

    def potential(self, x: Array) -> Array:
        """Measured from the mean of the nearest run, so that no cumulant is a small difference."""
        runs, at = lax.stop_gradient((self.runs, x))
        centre = runs.means[jnp.argmax(runs.means @ at + runs.entropies)]
        # Columns are summed side by side, which is several times quicker than one long sum.
        exponents = (matvec(self.features - centre, x) + self.log_prior).reshape(-1, 64)
        top = lax.stop_gradient(exponents.max(axis=0).max())
        total = jnp.exp(exponents - top).sum(axis=0).sum()
        return self.peak + dot(centre, x) + top + jnp.log(total)

    def near(self, x: Array) -> tuple[Family, Array]:
        family, x = lax.stop_gradient((self, x))
        cover = lax.cond(self.checks_cover, Sampled.cover, lambda *_: jnp.ones(()), family, x)
        return self, first_failure(super().near(x)[1], require(cover >= 1, Status.UNCOVERED))

    def cover(self, x: Array) -> Array:
        """The effective draws behind a member, by Kish's count, as a share of those needed.

        One count is of the weights. The other also holds each draw's part in the variances.
        """
        p = self.probabilities(x)[0]
        squares = (self.features - p @ self.features) ** 2
        parts = p * (1 + squares @ (1 / jnp.maximum(p @ squares, TINY)) / len(x))
        of_mass, of_spread = (w.sum() ** 2 / dot(w**2, self.shot_noise) for w in (p, parts))
        of_a_run = jnp.median(self.runs.lengths / slowness(self.runs.inefficiencies))
        share = jnp.clip(of_a_run, _SHORT_RUN, _LONG_RUN) / _LONG_RUN
        return jnp.minimum(of_mass / _FOR_MASS, of_spread / _FOR_SPREAD) / share

    def guess(self, y: Array) -> Array:
        """The run under which these mean statistics are the likeliest."""
        runs = lax.stop_gradient(self.runs)
        return runs.thetas[jnp.argmax(runs.thetas @ y - runs.psi)]

    @property
    def observations(self) -> None:
        return None

    def why_unreachable(self, mean: Mean) -> str:
        nearest = self.frame.to_shown(Natural, self.guess(self.frame.to_working(mean)))
        return (
            "the draws do not cover these means, which lie outside them all. Add runs towards "
            f"them, from the nearest, {nearest}."
        )

    def explain_at(self, status: Status, points: list[Point]) -> str:
        for point in points if status is Status.UNCOVERED else ():
            cover, nearest, last = run_compiled(_advice, None, self, point)
            if cover >= 1:
                continue
            opening = (
                f"the draws do not cover {point}: those that carry its weight are "
                f"{100 * cover:.0f}% of the number needed."
            )
            if np.isnan(last.value).any():
                return f"{opening} Sample for longer at {nearest}, the nearest run."
            return (
                f"{opening} Sample next at {last}, where the cover from the run at {nearest} ends, "
                "and go on from there."
            )
        return status.message

    def __repr__(self) -> str:
        draws = f"{len(self.runs.rows)} draws in {len(self.runs.lengths)} runs"
        return f"<family of {self.dim} statistics, from {draws}>"


def _advice(_: None, family: Sampled, point: Point) -> tuple[Array, Point, Point]:
    """The point's cover; the nearest run; and the last covered point on the way from there."""
    member = locate(family, point)
    x, run = member.x, family.guess(member.y)
    share = bisect(lambda s: 1 - family.cover(run + s * (x - run)), 0.0, 1.0, steps=30)
    last = run + jnp.where(family.cover(run) < 1, jnp.nan, share) * (x - run)
    kind = Natural if isinstance(point, Mean) else type(point)
    return family.cover(x), family.frame.to_shown(kind, run), family.frame.to_shown(kind, last)
