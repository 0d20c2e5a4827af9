"""A chart cut into cells, between which mass jumps; and sums of that mass over a user's grid."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.compiling import run_compiled
from igeom.core.errors import DomainError
from igeom.dynamics.charts import Chart, refuse_holes
from igeom.dynamics.driving import Drive
from igeom.numerics.lattice import Jumps, jumps_of

Survey = Callable[[np.ndarray], tuple[tuple[np.ndarray, ...], np.ndarray]]

_WALL_BAND = 0.02  # the share of a range, at a wall, in which mass counts as having reached it


def mesh(axes: Any) -> np.ndarray:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


class Cells:
    """Each is sampled at Gauss's nodes.

    `survey` gives, for places in the grid's variables: their shown coordinates, the potential at
    time 0, and the map from those variables into an orthonormal basis; and their statuses.
    """

    def __init__(self, chart: Chart, survey: Survey, drive: Drive) -> None:
        self.chart, self.drive, self.shape = chart, drive, chart.shape
        self.index = mesh([np.arange(size) for size in self.shape])
        offsets = mesh([0.5 + np.array([-1, 1]) / 12**0.5] * len(self.shape))
        places, jacobians = chart.place((self.index[:, None] + offsets) / self.shape)
        (self.shown, self.first_heights, into), statuses = survey(places)
        refuse_holes(statuses)
        self.used = statuses == 0
        # The metric's volume and its inverse, in units of cells.
        tangents = np.where(
            self.used[..., None, None], into @ jacobians / self.shape, np.eye(len(self.shape))
        )
        back = np.linalg.inv(tangents)
        self.log_volume = np.where(self.used, np.linalg.slogdet(tangents)[1], -np.inf)
        self.inverse, self.inside = back @ back.mT, self.used.any(axis=1)
        self.strides = jacobians.mean(axis=1) / self.shape  # from cells to the grid's variables

    def heights(self, time: float) -> np.ndarray:
        """2 strength V / noise^2 at each node."""
        values = self.first_heights
        if self.drive.function is not None and time:
            values = np.asarray(run_compiled(_potential, None, self.drive, self.shown, float(time)))
        if not np.isfinite(values)[self.used].all():
            raise DomainError("The potential is not finite everywhere on the grid.")
        return np.where(self.used, 2 * values / float(self.drive.noise) ** 2, 0)

    def shares(self, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Under sqrt(g) exp(heights): the log mass of each cell, and its nodes' shares of that."""
        logs = self.log_volume + heights
        top = np.where(self.inside, logs.max(axis=1), 0)
        masses = np.exp(logs - top[:, None])
        total = np.where(self.inside, masses.sum(axis=1), 1)
        return np.where(self.inside, top + np.log(total), -np.inf), masses / total[:, None]

    def averages(self) -> np.ndarray:
        """Of the shown coordinates, by volume. They are NaN outside."""
        shares = self.shares(np.zeros(()))[1]
        means = np.einsum("cn,cni->ci", shares, np.nan_to_num(self.shown))
        return np.where(self.inside[:, None], means, np.nan)

    def jumps(self, heights: np.ndarray) -> Jumps:
        log_masses, shares = self.shares(heights)
        tensors = np.einsum("cn,cnij->cij", shares, self.inverse) * float(self.drive.noise) ** 2 / 2
        try:
            return jumps_of(tensors, log_masses.reshape(self.shape))
        except ArithmeticError as error:
            raise DomainError(f"In these variables {error}. Choose others with to_point.") from None

    def is_edge(self, index: np.ndarray) -> np.ndarray:
        """For indices beyond the lattice: whether it ends there at an edge, and not at a wall."""
        found, held = np.zeros(len(index), bool), np.clip(index, 0, np.subtract(self.shape, 1))
        for axis, edges in enumerate(self.chart.edges):
            along = held[:, 1 - axis] if len(self.shape) == 2 else 0 * held[:, 0]
            beyond = index[:, axis] != held[:, axis]
            found |= beyond & edges[(index[:, axis] > 0).astype(int), along]
        return found

    def by_walls(self) -> np.ndarray:
        """Whether each cell lies by an end of the grid where the manifold goes on."""
        found = np.zeros(len(self.index), bool)
        for step in np.eye(len(self.shape), dtype=int) * np.ceil(
            _WALL_BAND * np.array(self.shape)
        ).astype(int):
            for index in self.index - step, self.index + step:
                found |= np.any((index < 0) | (index >= self.shape), axis=1) & ~self.is_edge(index)
        return found

    def around(self, place: np.ndarray, absorbing: bool) -> np.ndarray:
        """All the mass at `place`, shared among the nearest cells so that its mean is kept."""
        unit = [self.chart.across(place[0]), *[self.chart.along(*place) for _ in place[1:]]]
        position = np.array(unit) * self.shape - 0.5
        corners = np.floor(position).astype(int) + mesh([np.arange(2)] * len(place))
        shares = (1 - np.abs(corners - position)).prod(axis=1)
        held = np.clip(corners, 0, np.subtract(self.shape, 1))
        if absorbing:  # a share beyond an edge comes back as its image, which cancels
            shares *= np.where(self.is_edge(corners), -1, 1)
        found = np.bincount(np.ravel_multi_index(held.T, self.shape), shares, len(self.index))
        found = np.maximum(found, 0) * self.inside
        return found if absorbing else found / found.sum()

    def summed(self, masses: np.ndarray, faces: list[np.ndarray]) -> np.ndarray:
        """From (..., cells) to those between `faces`, of which the outermost take all beyond."""
        faces = [np.r_[-np.inf, each[1:-1], np.inf] for each in faces]
        masses = masses.reshape(*masses.shape[:-1], *self.shape)
        if len(self.shape) == 2:
            middles = self.chart.place(
                np.c_[self.index[:: self.shape[1], 0] + 0.5, np.zeros(self.shape[0])] / self.shape
            )[0][:, 0]
            columns = [
                _between(masses[..., i, :], self.chart.along(x, faces[1]))
                for i, x in enumerate(middles)
            ]
            masses = np.stack(columns, axis=-1)
        found = _between(masses, self.chart.across(faces[0]))
        return found.swapaxes(-1, -2) if len(self.shape) == 2 else found


def _between(masses: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Masses of even cells on 0 to 1, shared among others by a smooth curve through their sums."""
    from scipy.interpolate import PchipInterpolator

    sums = np.cumsum(np.insert(masses, 0, 0, axis=-1), axis=-1)
    with np.errstate(over="ignore"):  # in its slopes, where the masses all but vanish
        curve = PchipInterpolator(np.linspace(0, 1, sums.shape[-1]), sums, axis=-1)
    return np.diff(curve(cuts), axis=-1)


def _potential(_: None, drive: Drive, shown: Array, time: Array) -> Array:
    return jax.vmap(jax.vmap(drive.at_shown, (0, None)), (0, None))(shown, jnp.asarray(time, float))
