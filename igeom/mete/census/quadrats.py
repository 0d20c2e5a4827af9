"""A mapped census on a grid of cells, and the complete quadrats that those cells make."""

from typing import NamedTuple

import numpy as np

from igeom.mete.census.errors import CensusError

_MAX_SIDE = 4096
_MAX_LATTICE = 64  # x and y with no more distinct, evenly spaced values than this are cells
_MAPPED_CELLS = 256  # otherwise the plot is halved until it has this many

Extent = tuple[float, float, float, float]


class Grid(NamedTuple):
    cells: np.ndarray  # of each record
    shape: tuple[int, int]

    def quadrats(self, height: int, width: int) -> tuple[np.ndarray, int]:
        """Each record's quadrat of this many cells, or -1 past the complete ones; and how many."""
        down, across = self.shape[0] // height, self.shape[1] // width
        row, column = (self.cells // [height, width]).T
        return np.where((row < down) & (column < across), row * across + column, -1), down * across

    def sizes(self) -> dict[int, list[tuple[int, int]]]:
        """By area, the squarest quadrats with sides of 1, 2, 4, ... cells; and the whole plot."""
        sides = [[2**k for k in range(side.bit_length())] for side in self.shape]
        shapes = [(height, width) for height in sides[0] for width in sides[1]]
        sizes: dict[int, list[tuple[int, int]]] = {}
        for shape in sorted(shapes, key=lambda shape: (shape[0] * shape[1], sum(shape))):
            same = sizes.setdefault(shape[0] * shape[1], [])
            same += [shape] * (not same or sum(shape) == sum(same[0]))
        return sizes | {self.shape[0] * self.shape[1]: [self.shape]}


def lay_grid(
    positions: np.ndarray, surveyed: np.ndarray, are_cells: bool, extent: Extent | None
) -> Grid:
    """`surveyed` holds the positions of all rows, even those that were left out."""
    distinct = [np.unique(values) for values in surveyed.T]
    steps = [np.diff(values).min() if len(values) > 1 else 1.0 for values in distinct]
    if are_cells and all(np.all(values % 1 == 0) for values in distinct):
        steps = [float(np.gcd.reduce(np.diff(v).astype(int))) or 1.0 for v in distinct]
    offsets = [(values - values[0]) / step for values, step in zip(distinct, steps, strict=True)]
    even = all(
        np.abs(a - a.round()).max() < 1e-6 and a[-1] < (_MAX_SIDE if are_cells else _MAX_LATTICE)
        for a in offsets
    )
    if even and (are_cells or extent is None):
        cells = (positions - [values[0] for values in distinct]) / steps
        return Grid(
            cells.round().astype(int), (round(offsets[0][-1]) + 1, round(offsets[1][-1]) + 1)
        )
    if are_cells:
        raise CensusError(
            f"Rows and columns must be evenly spaced, and at most {_MAX_SIDE} of each."
        )

    low, high = np.reshape(extent or [(v[0], v[-1]) for v in distinct], (2, 2)).T
    if not (np.all(low < high) and np.all((low <= positions) & (positions <= high))):
        raise CensusError(
            "The extent (x0, x1, y0, y1) must have an area, and hold every individual."
        )
    shape = np.ones(2, dtype=int)
    while shape.prod() < _MAPPED_CELLS:
        shape[np.argmax((high - low) / shape)] *= 2
    cells = np.minimum((positions - low) / (high - low) * shape, shape - 1)
    return Grid(cells.astype(int), (int(shape[0]), int(shape[1])))
