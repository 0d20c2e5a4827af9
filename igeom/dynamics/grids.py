"""A user's grid, and the manifold as its variables show it."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.batches import Rows, WithReport
from igeom.core.calls import attempt, call, check_points
from igeom.core.connections import with_slopes
from igeom.core.errors import DomainError, UsageError
from igeom.core.functions import capture
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.dynamics.cells import mesh
from igeom.dynamics.coefficients import kernels
from igeom.dynamics.driving import Drive

MAX_CELLS = 250_000


def check_grid(grid: Any, dim: int) -> tuple[np.ndarray, ...]:
    axes = tuple(np.asarray(a, dtype=float) for a in ([grid] if np.ndim(grid[0]) == 0 else grid))
    even = all(
        a.ndim == 1 and len(a) > 2 and np.ptp(np.diff(a)) < 1e-6 * (a[1] - a[0]) for a in axes
    )
    if len(axes) != dim or not even or np.prod([len(axis) for axis in axes]) > MAX_CELLS:
        raise UsageError(
            f"grid must be {dim} increasing, evenly spaced arrays, of at most {MAX_CELLS:,} cells."
        )
    return axes


class View:
    def __init__(
        self, manifold: Manifold, drive: Drive, axes: tuple[np.ndarray, ...], to_point: Any
    ) -> None:
        self.manifold, self.drive, self.axes = manifold, drive, axes
        self.shape, self.spacing = (
            np.array([len(a) for a in axes]),
            np.array([a[1] - a[0] for a in axes]),
        )
        self.limits = np.array([a[[0, -1]] for a in axes]).T + np.outer([-0.5, 0.5], self.spacing)
        example = to_point(jnp.asarray(self.limits.mean(axis=0)))
        check_points(manifold, example)
        self.kind, self.is_plain = type(example), to_point is type(example)
        self.to_values = capture(lambda place: to_point(place).value, "to_point", example.value)[0]

    def survey(self, places: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """As `Cells` needs it. A short list is padded, so that all share their compiled code."""
        flat = places.reshape(-1, len(self.axes))
        count = len(flat)
        if count > 4 and not self.manifold.searches:
            flat = np.resize(flat, (max(count, 400), flat.shape[1]))
        found, status = attempt(
            _survey, self.manifold, Rows(flat, 1), self.to_values, self.drive, kind=self.kind
        )
        shown, into, heights, statuses = (
            np.asarray(a)[:count].reshape(places.shape[:-1] + a.shape[1:])
            for a in (*found.result, found.report, status)
        )
        return (shown, heights, into), statuses

    def probe(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (*_, into), statuses = self.survey(places)
        with np.errstate(invalid="ignore"):
            return np.linalg.slogdet(into)[1], statuses

    def place_of(self, start: Point) -> np.ndarray:
        """The grid's variables at `start`, by Newton's method from the nearest cell."""
        wanted = np.asarray(call(_shown, self.manifold, start, self.drive))
        place = np.asarray(start.value)
        if not (self.is_plain and self.kind is type(start)):
            centres = mesh([axis[:: 1 + len(axis) // 60] for axis in self.axes])
            shown = self.survey(centres)[0][0]
            gaps = np.abs(shown - wanted) / (np.abs(shown) + np.abs(wanted) + 1e-300)
            place = centres[np.argmin(np.nan_to_num(gaps.sum(axis=1), nan=np.inf))]
            place = self._polished(place, wanted)
        if not np.all(
            (self.limits[0] - self.spacing <= place) & (place <= self.limits[1] + self.spacing)
        ):
            raise DomainError(f"The start, {start}, is not on the grid.")
        return place

    def _polished(self, place: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        nudges, last, most = np.diag(1e-5 * self.spacing), place, np.ptp(self.limits, axis=0) / 20
        for _ in range(100):
            here, *beside = self.survey(np.vstack([place, place + nudges]))[0][0]
            if np.isnan([here, *beside]).any():
                place = (place + last) / 2
                continue
            step = nudges @ np.linalg.lstsq(np.subtract(beside, here).T, wanted - here)[0]
            if np.all(np.abs(step) < 1e-6 * self.spacing):
                return place + step
            last, place = place, place + step / max(1, np.max(np.abs(step) / most))
        return place * np.nan


def _survey(
    manifold: Manifold, place: Array, to_values: Any, drive: Drive, kind: type[Point]
) -> tuple[Any, Array]:
    values, jacobian = with_slopes(to_values, place)
    (shown, height, into), status = kernels(manifold).survey(manifold, kind(values), drive)
    return WithReport((shown, into @ jacobian), height), status


def _shown(manifold: Manifold, p: Point, drive: Drive) -> tuple[Array, Array]:
    (shown, *_), status = kernels(manifold).survey(manifold, p, drive)
    return shown, status
