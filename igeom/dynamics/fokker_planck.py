"""The density of an ensemble over time, in one or two parameters. It is not traceable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.calls import check_points
from igeom.core.errors import DomainError, UsageError
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.dynamics.cells import Cells, mesh
from igeom.dynamics.charts import Region
from igeom.dynamics.driving import Potential, absorbs, check_times, make_drive, shown_kind
from igeom.dynamics.evolution import Evolution, evolve
from igeom.dynamics.grids import MAX_CELLS, View, check_grid

_FIRST_STEPS, _MOST_STEPS = 16, 2048  # in time; they double with the cells
_FIRST_CELLS = 12, 200  # the least and the most along an axis of the first lattice
_MOST_WORK = 4e7  # cells times steps, which take about ten seconds on a line
_MAX_AT_WALL = 2e-3


@dataclass(frozen=True, eq=False)
class Density:
    """The result of `fokker_planck`. Arrays over the grid have its axes in order."""

    times: np.ndarray
    grid: tuple[np.ndarray, ...]  # the centres of the cells
    probability: np.ndarray  # (times, *grid): of each cell
    points: Point  # (*grid, dim): the means, or parameters, of each cell; NaN outside
    current: (
        np.ndarray
    )  # (times, *grid, dim): the density times its velocity, in the grid's variables
    entropy_production: np.ndarray  # at each time; infinite at time 0, and where edges absorb
    error: np.ndarray  # at each time, the change that the last refinement made
    _refined: tuple[np.ndarray, np.ndarray]  # the masses and the points of the finest lattice

    @property
    def density(self) -> np.ndarray:
        """Per unit of the grid's variables."""
        return self.probability / np.prod([axis[1] - axis[0] for axis in self.grid])

    @property
    def survival(self) -> np.ndarray:
        """At each time, the mass that no edge has absorbed."""
        return self._refined[0].sum(axis=1)

    def expect(self, function: Callable[[Array], Any] = lambda means: means) -> np.ndarray:
        """At each time, the expectation of a function of the means, of shape (cells, dim).

        On a model it is given the parameters. Absorbed mass counts as 0.
        """
        masses, points = self._refined
        return np.tensordot(masses, np.asarray(function(jnp.asarray(points))), 1)

    def __repr__(self) -> str:
        cells = " x ".join(str(len(axis)) for axis in self.grid)
        return f"Density on {cells} cells at {len(self.times)} times, error {self.error.max():.1g}"


def fokker_planck(
    family: Manifold,
    start: Point,
    times: Any,
    grid: Any,
    to_point: Callable[[Array], Point] | None = None,
    *,
    potential: Potential = "entropy",
    strength: float = 1.0,
    noise: float = 1.0,
    edges: str = "reflect",
    walls: bool = False,
    tolerance: float = 0.01,
) -> Density:
    """The law of `simulate`, by finite volumes. It is refined until it meets the `tolerance`.

    Args:
        grid: the evenly spaced centres of the cells on which it is reported: an array, or a pair
            of them. It may reach past the edges.
        to_point: from a vector of the grid's variables to a point. By default those variables
            are the coordinates that `start` is in.
        edges: "reflect" or "absorb".
        walls: let the ends of the grid reflect. Otherwise mass that gets there is an error.
        tolerance: the most that the last refinement may change any cumulative probability, or a
            mean or a standard deviation in standard deviations. The error is about a third of it.
    """
    check_points(family, start)
    if family.dim > 2 or family.batch_shape or start.value.ndim != 1:
        raise UsageError(
            f"fokker_planck takes one start, in a {family.noun} of one or two parameters."
        )
    times, drive, absorbing = (
        check_times(times),
        make_drive(family, potential, strength, noise),
        absorbs(edges),
    )
    if not (noise > 0 and tolerance > 0):
        raise DomainError("A density needs noise > 0 and tolerance > 0. Without noise, use relax.")
    view = View(family, drive, check_grid(grid, family.dim), to_point or type(start))
    place = view.place_of(start)
    region = Region(view.probe, view.limits, view.spacing, place)
    if region.has_holes and absorbing:
        raise DomainError(
            "For edges that absorb, each line of the grid's second variable must cross the domain "
            "once. Swap the variables, or choose others with to_point."
        )

    shape, steps = np.clip(view.shape // 2, *_FIRST_CELLS), _FIRST_STEPS
    coarser, error = None, np.full(len(times), np.inf)
    while coarser is None or (shape.prod() <= MAX_CELLS and shape.prod() * steps <= _MOST_WORK):
        cells = Cells(region.chart(tuple(shape.tolist())), view.survey, drive)
        found = evolve(cells, place, times, steps, absorbing, walls)
        if coarser is not None:
            error = found.differences(coarser, times)
            if not walls:
                _check_walls(found, coarser, times, error.max() <= tolerance)
        if error.max() <= tolerance:
            return _reported(found, view, times, error)
        coarser, shape, steps = found, 2 * shape, min(2 * steps, _MOST_STEPS)
    raise DomainError(
        f"The density at time {times[error.argmax()]:g} is not resolved by the finest lattice: "
        f"the last refinement changed it by {error.max():.2g}. Narrow the grid to the mass, "
        "choose variables in which it is evenly spread with to_point, or raise tolerance."
    )


def _check_walls(found: Evolution, coarser: Evolution, times: np.ndarray, is_last: bool) -> None:
    """A coarse lattice spreads the mass too far, so until the last one two must agree."""
    reached = found.at_walls > _MAX_AT_WALL
    reached &= is_last | (found.at_walls > 0.8 * coarser.at_walls)
    if reached.any():
        raise DomainError(
            f"By time {times[reached.argmax()]:g} the density reaches an end of the grid that is "
            "no edge, or a place where rounding hides the metric. Widen the grid, or pass "
            "walls=True to reflect there. An edge that absorbs must lie on the grid."
        )


def _reported(found: Evolution, view: View, times: np.ndarray, error: np.ndarray) -> Density:
    cells, averages = found.cells, found.cells.averages()
    faces = [
        np.append(axis, axis[-1] + step) - step / 2
        for axis, step in zip(view.axes, view.spacing, strict=True)
    ]
    # A cell's point is that at its centre, unless an edge cuts it.
    centres = view.survey(mesh(view.axes))[0][0].T.reshape(-1, *view.shape)
    counts, *sums = cells.summed(np.vstack([cells.inside, np.nan_to_num(averages.T)]), faces)
    with np.errstate(invalid="ignore", divide="ignore"):
        points = np.where(np.isnan(centres) & (counts > 1e-9), sums / counts, centres)
    return Density(
        times=times,
        grid=view.axes,
        probability=np.maximum(cells.summed(found.masses, faces), 0),
        points=shown_kind(view.manifold)(np.moveaxis(points, 0, -1)),
        current=np.moveaxis(cells.summed(found.currents, faces), 1, -1) / view.spacing.prod(),
        entropy_production=found.entropy_production,
        error=error,
        _refined=(found.masses[:, cells.inside], averages[cells.inside]),
    )
