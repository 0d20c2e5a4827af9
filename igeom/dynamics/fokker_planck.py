"""The density of an ensemble over time, in one or two parameters. It is not traceable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.batches import Rows
from igeom.core.calls import attempt, check_family_points
from igeom.core.duality import to_mean
from igeom.core.errors import DomainError, Status, UsageError
from igeom.core.family import Family
from igeom.core.member import locate
from igeom.core.points import Mean, Point
from igeom.dynamics.driving import Drive, Potential, check_times, make_drive
from igeom.geometry.dual.bases import basis_at
from igeom.numerics.lattice import implicit_step, jump_generator

MAX_CELLS = 250_000
_STEPS = 48  # between two saved times; twice as many are taken as well, and the two extrapolated
_MAX_AT_WALL = 1e-3


@dataclass(frozen=True, eq=False)
class Density:
    """The result of `fokker_planck`. Arrays over the grid have its axes in order."""

    times: np.ndarray
    grid: tuple[np.ndarray, ...]  # the centres of the cells
    probability: np.ndarray  # (times, *grid): of each cell
    points: Mean  # (*grid, dim): each cell's average; NaN outside the family

    @property
    def density(self) -> np.ndarray:
        """Per unit of the grid's variables."""
        return self.probability / np.prod([axis[1] - axis[0] for axis in self.grid])

    def expect(self, function: Callable[[Array], Any] = lambda means: means) -> np.ndarray:
        """At each time, the expectation of a function of the means, of shape (cells, dim)."""
        means = self.points.value.reshape(-1, len(self.grid))
        inside = np.isfinite(means[:, 0])
        shares = self.probability.reshape(len(self.times), -1)[:, inside]
        return np.tensordot(shares, np.asarray(function(means[inside])), 1)

    def __repr__(self) -> str:
        cells = " x ".join(str(len(axis)) for axis in self.grid)
        return f"Density on {cells} cells at {len(self.times)} times"


def fokker_planck(
    family: Family,
    start: Point,
    times: Any,
    grid: Any,
    to_point: Callable[[Array], Point] | None = None,
    *,
    potential: Potential = "entropy",
    strength: float = 1.0,
    noise: float = 1.0,
    walls: bool = False,
) -> Density:
    """The law of `simulate` with reflecting edges, by finite volumes. Mass and sign are kept.

    Args:
        grid: the evenly spaced centres of the cells: an array, or a pair of them.
        to_point: from a vector of the grid's variables to a point. By default those variables
            are the coordinates that `start` is in.
        walls: let the ends of the grid reflect. Otherwise mass that gets there is an error.
    """
    check_family_points(family, start)
    if family.dim > 2 or family.batch_shape or start.value.ndim != 1:
        raise UsageError("fokker_planck takes one start, in a family of one or two parameters.")
    times, drive = check_times(times), make_drive(family, potential, strength, noise)
    if not noise > 0:
        raise DomainError("A density needs noise > 0. Without noise, use relax.")
    cells = _Cells(family, _check_grid(grid, family.dim), to_point or type(start))
    probability, stepper = cells.around(start), _stepper(cells, drive)

    saved, wall = [], cells.wall() & (not walls)
    for begin, end in zip(np.r_[0, times], times, strict=False):
        coarse, fine = probability, probability
        dt = float(f"{(end - begin) / _STEPS:.13g}")  # so that equal intervals share their work
        for time in begin + dt * np.arange(_STEPS if dt else 0):
            coarse = stepper(time + dt, dt)(coarse)
            fine = stepper(time + dt, dt / 2)(stepper(time + dt / 2, dt / 2)(fine))
            if fine[wall].sum() > _MAX_AT_WALL:
                raise DomainError(
                    f"By time {time + dt:.3g} the density reaches an end of the grid, where the "
                    "family goes on. Widen the grid, or pass walls=True to reflect there."
                )
        probability = np.maximum(2 * fine - coarse, 0)
        probability /= probability.sum()
        saved.append(probability.reshape(cells.shape))
    return Density(times, cells.axes, np.array(saved), cells.averages(drive))


def _check_grid(grid: Any, dim: int) -> tuple[np.ndarray, ...]:
    axes = tuple(np.asarray(a, dtype=float) for a in ([grid] if np.ndim(grid[0]) == 0 else grid))
    even = all(
        a.ndim == 1 and len(a) > 2 and np.ptp(np.diff(a)) < 1e-6 * (a[1] - a[0]) for a in axes
    )
    if len(axes) != dim or not even or np.prod([len(axis) for axis in axes]) > MAX_CELLS:
        raise UsageError(
            f"grid must be {dim} increasing, evenly spaced arrays, of at most {MAX_CELLS:,} cells."
        )
    return axes


class _Cells:
    """Each is sampled at nodes that crowd to its sides, where the density may be singular."""

    def __init__(self, family: Family, axes: tuple[np.ndarray, ...], to_point: Callable) -> None:
        self.family, self.axes, self.to_point = family, axes, to_point
        self.shape = tuple(map(len, axes))
        self.spacing = np.array([axis[1] - axis[0] for axis in axes])
        self.centres = _mesh(axes)
        nodes, weights = np.polynomial.legendre.leggauss(8 if len(axes) == 1 else 4)
        offsets = _mesh([np.sin(np.pi / 2 * nodes) / 2] * len(axes))
        self.weights = _mesh([weights * np.cos(np.pi / 2 * nodes)] * len(axes)).prod(axis=1)
        self.means, self.entropy, self.log_volume, self.inverse = self.survey(
            self.centres[:, None] + offsets * self.spacing
        )
        self.inside = np.isfinite(self.log_volume).any(axis=1)

    def survey(self, places: np.ndarray) -> tuple[np.ndarray, ...]:
        """The mean, the entropy, and the metric's log volume and inverse in units of cells."""
        flat = jnp.asarray(places.reshape(-1, len(self.axes)))
        points = jax.jit(jax.vmap(self.to_point))(flat)
        check_family_points(self.family, points)
        jacobians = jax.jit(jax.vmap(jax.jacfwd(self.to_point)))(flat).value * self.spacing
        found, status = attempt(_survey, self.family, points, Rows(jacobians, 2))
        # A node that fails counts as outside the family, so rounding must not take a whole cell.
        lost = np.asarray(status).reshape(places.shape[:-1]) == Status.LOST_DIGITS
        if lost.all(axis=-1).any():
            raise DomainError(f"On part of the grid {Status.LOST_DIGITS.message}")
        return tuple(np.asarray(a).reshape(places.shape[:-1] + a.shape[1:]) for a in found)

    def shares(self, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Under sqrt(g) exp(heights): the log mass of each cell, and its nodes' shares of that."""
        logs = np.nan_to_num(self.log_volume + heights, nan=-np.inf, neginf=-np.inf)
        top = np.where(self.inside, logs.max(axis=1), 0)
        masses = self.weights * np.exp(logs - top[:, None])
        total = np.where(self.inside, masses.sum(axis=1), 1)
        return np.where(self.inside, top + np.log(total), -np.inf), masses / total[:, None]

    def heights(self, drive: Drive, time: float) -> np.ndarray:
        """2 strength V / noise^2 at each node."""
        values = self.entropy if drive.potential is None else _evaluate(drive, self.means, time)
        if not np.isfinite(values)[np.isfinite(self.log_volume)].all():
            raise DomainError("The potential is not finite everywhere on the grid.")
        return np.asarray(2 * drive.strength * values / drive.noise**2)

    def averages(self, drive: Drive) -> Mean:
        means = np.einsum(
            "cn,cni->ci", self.shares(self.heights(drive, 0))[1], np.nan_to_num(self.means)
        )
        return Mean(jnp.where(self.inside[:, None], means, np.nan).reshape(*self.shape, -1))

    def wall(self) -> np.ndarray:
        """The cells at an end of the grid whose outer neighbour is still in the family."""
        index = _mesh([np.arange(size) for size in self.shape])
        outward = (index == np.array(self.shape) - 1).astype(int) - (index == 0)
        wall = outward.any(axis=1)
        wall[wall] = np.isfinite(
            self.survey((self.centres + 0.999 * outward * self.spacing)[wall])[2]
        )
        return wall

    def around(self, start: Point) -> np.ndarray:
        """All the mass at `start`, shared among the nearest cells so that its mean is kept."""
        wanted = np.asarray(to_mean(self.family, start).value)

        @jax.jit
        def correction(place: Array) -> Array:
            def mean_at(place: Array) -> Array:
                return to_mean(self.family, self.to_point(place)).value

            return jnp.linalg.solve(jax.jacfwd(mean_at)(place), wanted - mean_at(place))

        place = np.asarray(start.value)
        if self.to_point is not type(start):
            gaps = np.abs(self.means[:, 0] - wanted) / (
                np.abs(self.means[:, 0]) + np.abs(wanted) + 1e-300
            )
            place = self.centres[np.argmin(np.nan_to_num(gaps.sum(axis=1), nan=np.inf))]
            for _ in range(30):
                place = place + np.clip(correction(place), -3 * self.spacing, 3 * self.spacing)
            place = np.where(np.abs(correction(place)) < 1e-6 * self.spacing, place, np.nan)
        shares = (
            np.maximum(1 - np.abs(self.centres - place) / self.spacing, 0).prod(axis=1)
            * self.inside
        )
        if not shares.sum() > 0.1:
            raise DomainError(f"The start, {start}, is not on the grid.")
        return shares / shares.sum()


def _stepper(cells: _Cells, drive: Drive) -> Callable[[float, float], Callable]:
    @lru_cache(maxsize=2)
    def with_heights(heights: bytes, dt: float) -> Callable:
        log_masses, shares = cells.shares(np.frombuffer(heights).reshape(cells.entropy.shape))
        tensors = (
            np.einsum("cn,cnij->cij", shares, np.nan_to_num(cells.inverse))
            * float(drive.noise) ** 2
            / 2
        )
        try:
            return implicit_step(jump_generator(tensors, log_masses.reshape(cells.shape)), dt)
        except ArithmeticError as error:
            raise DomainError(f"In these variables {error}. Choose others with to_point.") from None

    fixed = cells.heights(drive, 0).tobytes() if drive.potential is None else None
    return lambda time, dt: with_heights(fixed or cells.heights(drive, time).tobytes(), dt)


@jax.jit
def _evaluate(drive: Drive, means: Array, time: Array) -> Array:
    return jnp.vectorize(drive.potential, signature="(i),()->()")(means, time + 0.0)


def _survey(family: Family, p: Point, jacobian: Array) -> tuple[tuple[Array, ...], Array]:
    member = locate(family, p)
    basis = basis_at(member, type(p))
    tangents = basis.into @ jacobian
    back, log_volume = jnp.linalg.inv(tangents), jnp.linalg.slogdet(tangents)[1]
    return (
        member.point(Mean)[0].value,
        member.entropy()[0],
        log_volume,
        back @ back.T,
    ), basis.status


def _mesh(axes: Any) -> np.ndarray:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
