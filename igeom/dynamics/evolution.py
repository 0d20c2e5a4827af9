"""The mass on one lattice through time: Euler's backward steps, with Richardson's extrapolation."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from igeom.core.errors import DomainError
from igeom.dynamics.cells import Cells
from igeom.numerics.lattice import Jumps, implicit_step

_LEAK = 1e-3
_NO_SPREAD = 1e-12  # relative to a mean


class Evolution(NamedTuple):
    """Each array has the saved times along its first axis."""

    cells: Cells
    masses: np.ndarray
    currents: np.ndarray  # mass times velocity, in the grid's variables
    entropy_production: np.ndarray
    at_walls: np.ndarray  # the most mass so far that an end of the grid has held back

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of the shown coordinates, of what has survived."""
        shown = np.nan_to_num(self.cells.averages())
        shares = self.masses / np.maximum(self.masses.sum(axis=1, keepdims=True), 1e-300)
        means = shares @ shown
        variances = [each @ (shown - mean) ** 2 for each, mean in zip(shares, means, strict=True)]
        return means, np.sqrt(variances) + _NO_SPREAD * np.abs(means) + 1e-300

    def differences(self, coarser: "Evolution", times: np.ndarray) -> np.ndarray:
        """At each time, the largest change from a lattice with half as many cells along each axis.

        It is of any cumulative probability; of a mean or a standard deviation, against the latter;
        or of the entropy production, against twice its own size.
        """
        shape = coarser.cells.shape
        pairs = self.masses.reshape(len(times), *(n for size in shape for n in (size, 2)))
        gaps = pairs.sum(axis=tuple(range(2, pairs.ndim, 2))) - coarser.masses.reshape(-1, *shape)
        for axis in range(1, gaps.ndim):
            gaps = gaps.cumsum(axis)
        (means, sds), (other_means, other_sds) = self.moments(), coarser.moments()
        of_moments = np.maximum(abs(means - other_means), abs(sds - other_sds)) / sds
        with np.errstate(divide="ignore", invalid="ignore"):
            rate, other = self.entropy_production, coarser.entropy_production
            of_rate = np.nan_to_num(abs(rate - other) / (2 * rate + 0.02 / times))
        parts = (
            abs(gaps).reshape(len(times), -1).max(1),
            of_moments.max(1) * self.masses.sum(1),
            of_rate,
        )
        return np.where(times > 0, np.max(parts, axis=0), 0)


def evolve(
    cells: Cells, place: np.ndarray, times: np.ndarray, steps: int, absorbing: bool, walls: bool
) -> Evolution:
    """From `place`, with `steps` steps to the first time, and fewer between times that are near.

    Where edges absorb, a wall of the grid may stand for one, so it drains too, unless `walls`.
    """

    def is_open(jumps: Jumps) -> np.ndarray:
        return absorbing & (cells.is_edge(jumps.exits) | (not walls))

    masses, by_walls = cells.around(place, absorbing), cells.by_walls()
    (jumps_at, stepper), saved, at_walls, leaked = _motion(cells, is_open), [], 0.0, 0.0
    for begin, end in zip(np.r_[0, times], times, strict=False):
        count = (
            2 ** int(np.ceil(np.log2(max(1, steps * (end - begin) / end)))) if end > begin else 0
        )
        dt = float(f"{(end - begin) / max(count, 1):.13g}")  # so that equal intervals share work
        coarse = fine = masses
        for time in begin + dt * np.arange(count):
            coarse = stepper(time + dt, dt)(coarse)
            fine = stepper(time + dt, dt / 2)(stepper(time + dt / 2, dt / 2)(fine))
            jumps = jumps_at(time + dt)
            draining = is_open(jumps) & ~cells.is_edge(jumps.exits)
            leaked += dt * jumps.exit_rates[draining] @ fine[jumps.leavers[draining]]
            at_walls = max(at_walls, fine[by_walls].sum(), leaked)
        masses = np.maximum(2 * fine - coarse, 0)
        left = max((2 * fine - coarse).sum(), 0)
        if left > 1 + _LEAK or (left < 1 - _LEAK and not absorbing):
            raise DomainError(
                f"By time {end:g} the jumps between cells are too many for float64, and the mass "
                "is not kept. Use a shorter time, or stationary_log_density."
            )
        masses *= (left if absorbing else 1) / max(masses.sum(), 1e-300)
        jumps = jumps_at(end)
        currents = np.einsum("cij,cj->ic", cells.strides, jumps.currents(masses, is_open(jumps)))
        is_draining = absorbing and cells.is_edge(jumps.exits).any()
        production = np.inf if is_draining or not end else jumps.entropy_production(masses)
        saved.append((masses, currents, production, at_walls))
    return Evolution(cells, *map(np.array, zip(*saved, strict=True)))


def _motion(
    cells: Cells, is_open: Callable[[Jumps], np.ndarray]
) -> tuple[Callable[[float], Jumps], Callable[..., Any]]:
    """The jumps at a time, and a step that ends then. Both are kept while the potential stays."""

    @lru_cache(maxsize=2)
    def heights(time: float) -> bytes:
        return cells.heights(time).tobytes()

    @lru_cache(maxsize=2)
    def jumps_for(heights: bytes) -> Jumps:
        return cells.jumps(np.frombuffer(heights).reshape(cells.used.shape))

    @lru_cache(maxsize=2)
    def step_for(heights: bytes, dt: float) -> Callable[[np.ndarray], np.ndarray]:
        jumps = jumps_for(heights)
        return implicit_step(jumps.generator(is_open(jumps)), dt)

    moves = cells.drive.function is not None
    return lambda t: jumps_for(heights(t * moves)), lambda t, dt: step_for(heights(t * moves), dt)
