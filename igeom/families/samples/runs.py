"""From runs of draws to a family: joining them, and refusing runs that disagree."""

from dataclasses import fields
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from igeom.core.arrays import is_eager
from igeom.core.compiling import run_compiled
from igeom.core.errors import ConvergenceError, DomainError, UsageError
from igeom.core.family import Family
from igeom.core.points import Point
from igeom.families.samples import mbar
from igeom.families.samples.family import Runs, Sampled, slowness
from igeom.families.samples.reading import read_runs, theta_of
from igeom.families.table import from_table
from igeom.numerics.chains import correlation

_LEAST_SHARED = 5  # independent draws' worth of overlap, across any division of the runs
_DISAGREEMENT = 8  # standard errors between a run's own mean and that which all runs give it


def from_samples(statistics: Any, points: Any) -> Family:
    """The family that draws of its statistics reveal, by MBAR. psi is 0 at the first point.

    Args:
        statistics: a list with an array of shape (draws, dim) for each run, in the order in which
            they were drawn. Leave out the burn-in, but do not thin. A dict or a groupby will do.
        points: where each run was drawn, of shape (runs, dim): Natural, Lagrange, or plain theta.
    """
    if not is_eager():
        raise UsageError(
            "Call from_samples outside jit, vmap and grad. The family works inside them."
        )
    draws, shown = read_runs(statistics, points)
    lengths = np.array([len(run) for run in draws])
    distinct, rows, counts = _merged(np.concatenate(draws))
    table = from_table(distinct, counts)
    if not table.active.all():
        raise DomainError("All the draws are equal, so they show nothing of the family.")
    features, thetas = (
        np.asarray(table.features),
        np.asarray(jax.vmap(table.frame.to_working)(shown)),
    )
    runs = _Summary.of(np.split(features[rows], np.cumsum(lengths)[:-1]), thetas, shown)

    guess = np.log(lengths / lengths[0]) - runs.integrated_psi()
    origins = mbar.Origins(table.features, counts / len(rows), jnp.asarray(thetas), guess[1:])
    solved = jax.device_get(
        run_compiled(mbar.solve, None, origins, lengths / len(rows), long_batch=True)
    )
    runs.check_overlap(len(rows) * solved.overlaps)
    if solved.status:
        raise ConvergenceError(
            "The runs' normalizers did not converge. Add runs between those that overlap least."
        )
    runs.check_agreement(solved.sums * (len(rows) / lengths)[:, None])

    with np.errstate(divide="ignore"):
        log_weights = np.log(counts / lengths[0]) - solved.log_denominators
    top, at_first = log_weights.max(), theta_of(shown)[0] @ np.asarray(table.frame.offset)
    slow = np.asarray(slowness(runs.inefficiencies))
    shot_noise = (
        np.bincount(rows, np.repeat(slow, lengths), len(counts)) / np.maximum(counts, 1) ** 2
    )
    of_runs = thetas, solved.b, runs.means, solved.overlaps, lengths
    parts = {field.name: getattr(table, field.name) for field in fields(table)}
    parts |= jax.device_put({
        "log_prior": log_weights - top,
        "peak": top - at_first,
        "runs": Runs._make((*of_runs, runs.inefficiencies, runs.memories, rows, counts)),
        "shot_noise": shot_noise,
        "checks_cover": np.True_,
    })  # fmt: skip
    return Sampled(**parts)


def _merged(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct rows, the row of each draw, and their counts.

    Rows of no count bring the table to a round length, so that similar tables share their code.
    There is always one, for tails.py.
    """
    order = np.lexsort(draws.T) if draws.shape[1] > 1 else np.argsort(draws[:, 0])
    ordered, rows = draws[order], np.empty(len(draws), np.int32)
    is_new = np.append(True, np.any(ordered[1:] != ordered[:-1], axis=1))
    rows[order], count = np.cumsum(is_new) - 1, int(is_new.sum())
    unit = max(64, 2 ** (count.bit_length() - 4) if count > 16 else 0)
    spare = unit - count % unit
    distinct = np.pad(ordered[is_new], ((0, spare), (0, 0)), "edge")
    return distinct, rows, np.bincount(rows, minlength=count + spare).astype(float)


class _Summary(NamedTuple):
    """Of each run, in working coordinates."""

    thetas: np.ndarray
    means: np.ndarray
    errors: np.ndarray  # of the means
    inefficiencies: np.ndarray
    memories: np.ndarray
    shown: Point
    links: list[tuple[int, int]]  # each run after the first, with the earlier one nearest to it

    @classmethod
    def of(cls, runs: list[np.ndarray], thetas: np.ndarray, shown: Point) -> "_Summary":
        means = np.array([run.mean(axis=0) for run in runs])
        variances = np.array([run.var(axis=0) for run in runs])
        # Jeffreys' divergence, with a second term for runs whose means happen to tie.
        gaps = np.array([
            np.abs(np.sum((thetas - theta) * (means - mean), axis=1)) + (thetas - theta) ** 2 @ var
            for theta, mean, var in zip(thetas, means, variances, strict=True)
        ])  # fmt: skip
        links = _spanning_tree(gaps + gaps.T)
        # Many statistics can hide a slow combination, so the one that joins two runs is added.
        steps = {run: thetas[k] - thetas[j] for j, k in links for run in (j, k)}
        joins = links and thetas.shape[1] > 1
        series = (np.c_[run, run @ steps[k]] if joins else run for k, run in enumerate(runs))
        slow, memories = np.array([correlation(each, len(runs)) for each in series]).T
        errors = np.sqrt(variances * (slow / [len(run) for run in runs])[:, None])
        return cls(thetas, means, errors, slow, memories, shown, links)

    def integrated_psi(self) -> np.ndarray:
        """By the trapezoid rule along the links."""
        psi = np.zeros(len(self.thetas))
        for j, k in self.links:
            psi[k] = (
                psi[j] + (self.thetas[k] - self.thetas[j]) @ (self.means[k] + self.means[j]) / 2
            )
        return psi

    def name(self, k: int) -> str:
        return f"run {k}, at {self.shown[k]}"

    def check_overlap(self, shared: np.ndarray) -> None:
        """Cutting a link divides the runs in two, and the two sides must share some draws."""
        shared = shared / np.maximum.outer(self.inefficiencies, self.inefficiencies)
        beyond = np.eye(len(shared), dtype=bool)
        for j, k in reversed(self.links):
            beyond[j] |= beyond[k]
            if (across := shared[beyond[k]][:, ~beyond[k]].sum()) >= _LEAST_SHARED:
                continue
            if (self.thetas[k] - self.thetas[j]) @ (
                self.means[k] - self.means[j]
            ) < -_DISAGREEMENT * (
                np.abs(self.thetas[k] - self.thetas[j]) @ (self.errors[k] + self.errors[j])
            ):
                raise DomainError(
                    f"The means of runs {j} and {k} move against their points. {_SIGNS}"
                )
            between = type(self.shown)((self.shown.value[j] + self.shown.value[k]) / 2)
            raise DomainError(
                f"The runs do not overlap: across the gap between {self.name(j)}, and "
                f"{self.name(k)}, they share {across:.2g} independent draws, and need "
                f"{_LEAST_SHARED}. Sample next at {between}, or for longer."
            )

    def check_agreement(self, reweighted: np.ndarray) -> None:
        """`reweighted` are the means that all the draws together give to each run's point."""
        rough = np.max(self.errors, axis=0) / _DISAGREEMENT  # a run may have missed a rare value
        scores = np.max(
            np.abs(reweighted - self.means) / np.hypot(self.errors, rough + 1e-12), axis=1
        )
        if scores.max() > _DISAGREEMENT:
            raise DomainError(
                f"The runs are not of one family: the mean of {self.name(int(scores.argmax()))}, "
                f"is {scores.max():.0f} standard errors from where the runs together put it. Check "
                f"the order of the points, and that each run had reached equilibrium. {_SIGNS}"
            )


_SIGNS = "The density is exp(theta . t), so for energies pass Lagrange(beta), or Natural(-beta)."


def _spanning_tree(gaps: np.ndarray) -> list[tuple[int, int]]:
    """The shortest, as links from an earlier node to a new one, beginning at node 0."""
    from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

    order, parents = breadth_first_order(
        minimum_spanning_tree(1 + np.sqrt(gaps)), 0, directed=False
    )
    return [(int(parents[k]), int(k)) for k in order[1:]]
