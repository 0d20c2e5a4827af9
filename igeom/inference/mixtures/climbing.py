"""EM for a batch of runs, hastened as in Jamshidian and Jennrich's QN2 (1997), with limited memory.

EM's step is nearly the likelihood's gradient over the Fisher metric of the complete data. It crawls
where components overlap, so it serves as the preconditioner of L-BFGS. Where that method's step
does not raise the likelihood, EM's own is taken. The variables are each component's theta and the
log of its weight.
"""

from typing import NamedTuple

import numpy as np

from igeom.core.family import Family
from igeom.core.progress import progress
from igeom.inference.mixtures.rows import choose, put, take
from igeom.inference.mixtures.steps import Components, Members, Sample, expect, maximise, members_at

_CALM = 3  # steps in a row that must gain less than the tolerance
_MEMORY = 30
_TRIES, _SHRINK = 3, 4  # a step that fails is tried again, so much shorter
_STEEP, _GROWTH = 0.8, 3  # if a step ends with this share of its slope, the next is so much longer


class Runs(NamedTuple):
    """Each array has a first axis for the runs, and then one for the components if it needs one."""

    anchors: np.ndarray
    weights: np.ndarray
    members: Members
    log_likelihood: np.ndarray  # less the log of the base measure
    next_weights: np.ndarray  # what the E step gives
    next_means: np.ndarray
    status: np.ndarray  # of a component that found no member, and so stayed where it was
    collapsed: np.ndarray

    @property
    def components(self) -> Components:
        return Components(self.anchors, self.members.theta, np.log(self.weights) - self.members.psi)

    @property
    def variables(self) -> np.ndarray:
        return _joined(np.log(self.weights), self.members.theta)

    @property
    def gradient(self) -> np.ndarray:
        """Of the mean log-likelihood."""
        by_theta = self.next_weights[..., None] * (self.next_means - self.members.mean)
        return _joined(self.next_weights - self.weights, by_theta)


class Climb(NamedTuple):
    runs: Runs
    converged: np.ndarray
    history: np.ndarray  # (steps, runs)


class _Secant(NamedTuple):
    """One step of each run; and over it, the fall of the gradient and of EM's step."""

    step: np.ndarray
    gradient: np.ndarray
    em_step: np.ndarray


def climb(
    family: Family, sample: Sample, runs: Runs, tolerance: float, steps: int, plain_steps: int = 0
) -> Climb:
    """Until each run has collapsed, or gains less than `tolerance` nats an observation in a step.

    It opens with so many `plain_steps` of EM.
    """
    runs = _expected(family, sample, runs, ~runs.collapsed)
    calm, length = np.zeros(len(runs.weights), int), np.ones(len(runs.weights))
    history, last, memory = [runs.log_likelihood], None, list[_Secant]()
    with progress("Fitting", None, after=2):
        while len(history) <= steps and (active := (calm < _CALM) & ~runs.collapsed).any():
            by_em = _maximised(family, runs, active)
            runs = runs._replace(status=by_em.status, collapsed=by_em.collapsed)
            active &= ~runs.collapsed
            here = _Secant(-runs.variables, runs.gradient, by_em.variables - runs.variables)
            if last is not None and len(history) > plain_steps:
                memory = [*memory, _Secant(*np.subtract(last, here))][-_MEMORY:]
            last, direction = here, _quasi_newton(here.gradient, here.em_step, memory)
            slope = _dot(direction, here.gradient)
            hastened = active & (slope > 0) & bool(memory) & ~runs.status.any(axis=1)

            new, length, risen = _search(family, sample, runs, direction, length, hastened)
            if (plain := active & ~risen).any():
                new = choose(plain, _expected(family, sample, by_em, plain), new)
                memory = [choose(plain & hastened, _Secant(*np.zeros_like(s)), s) for s in memory]
            steep = risen & (_dot(direction, new.gradient) > _STEEP * slope)
            length = np.where(steep, _GROWTH * length, 1)

            gain = new.log_likelihood - runs.log_likelihood
            runs = choose(active & ((gain >= 0) | new.collapsed), new, runs)
            calm = np.where(active & (gain > tolerance * sample.size), 0, calm + 1)
            history.append(runs.log_likelihood)
    return Climb(runs, calm >= _CALM, np.array(history))


def _quasi_newton(gradient: np.ndarray, em_step: np.ndarray, memory: list[_Secant]) -> np.ndarray:
    """L-BFGS's two loops. The preconditioner is linear, so its products follow from EM's steps."""
    shares = []
    for secant in reversed(memory):
        bend = _dot(secant.step, secant.gradient)
        inverse = np.where(bend > 0, 1 / bend, 0)
        shares.append((inverse, share := (inverse * _dot(secant.step, gradient))[:, None]))
        gradient, em_step = gradient - share * secant.gradient, em_step - share * secant.em_step
    for secant, (inverse, share) in zip(memory, reversed(shares), strict=True):
        em_step = (
            em_step + (share - (inverse * _dot(secant.gradient, em_step))[:, None]) * secant.step
        )
    return em_step


def _search(
    family: Family,
    sample: Sample,
    runs: Runs,
    direction: np.ndarray,
    length: np.ndarray,
    trying: np.ndarray,
) -> tuple[Runs, np.ndarray, np.ndarray]:
    """The runs after a step along `direction`; its length; and which runs it has raised."""
    best, risen = runs, np.zeros_like(trying)
    for _ in range(_TRIES):
        if not (rows := trying & ~risen).any():
            break
        variables = (runs.variables + length[:, None] * direction).reshape(*runs.weights.shape, -1)
        weights = np.exp(variables[..., 0] - variables[..., 0].max(axis=1, keepdims=True))
        members, status = members_at(family, variables[rows, :, 1:])
        moved = runs._replace(
            weights=weights / weights.sum(axis=1, keepdims=True),
            members=put(runs.members, rows, members),
        )
        moved = _expected(family, sample, moved, put(rows, rows, ~status.any(axis=1)))
        better = rows & (moved.log_likelihood >= runs.log_likelihood)
        best, risen = choose(better, moved, best), risen | better
        length = np.where(risen, length, length / _SHRINK)
    return best, length, risen


def _maximised(family: Family, runs: Runs, active: np.ndarray) -> Runs:
    """After an M step."""
    rows = np.broadcast_to(active[:, None], runs.weights.shape)
    found = maximise(family, runs.next_means[rows], runs.members.x[rows])
    members = choose(found.status == 0, found.members, take(runs.members, rows))
    collapses = put(np.zeros(rows.shape, bool), rows, found.collapses).any(axis=1)
    return runs._replace(
        weights=runs.next_weights,
        members=put(runs.members, rows, members),
        status=put(runs.status, rows, found.status),
        collapsed=runs.collapsed | collapses,
    )


def _expected(family: Family, sample: Sample, runs: Runs, active: np.ndarray) -> Runs:
    """After an E step. A run that is not active gets the log-likelihood -inf."""
    log_likelihood, counts, sums = expect(family, runs.components, sample, active)
    emptied = active & ~(np.all(counts > 0, axis=1) & np.isfinite(log_likelihood))
    return runs._replace(
        log_likelihood=np.where(active & ~emptied, log_likelihood, -np.inf),
        next_weights=counts / counts.sum(axis=1, keepdims=True),
        next_means=sums / counts[..., None],
        collapsed=runs.collapsed | emptied,
    )


def _joined(of_weights: np.ndarray, of_theta: np.ndarray) -> np.ndarray:
    return np.concatenate([of_weights[..., None], of_theta], axis=2).reshape(len(of_weights), -1)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.sum(a * b, axis=1)
