"""A census that has been read, and the patterns that it shows."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from igeom.mete.census.errors import CensusError, quoted
from igeom.mete.census.names import tidy
from igeom.mete.census.quadrats import Grid
from igeom.mete.fitting import fit
from igeom.mete.results import Fit

MAX_INDIVIDUALS = 10**8  # that are listed one by one


class Records(NamedTuple):
    """The rows that were kept. Species and groups are indices into the census's lists."""

    species: np.ndarray
    counts: np.ndarray
    rates: np.ndarray | None  # of one individual, over the smallest in the file
    groups: np.ndarray


@dataclass(frozen=True, eq=False)
class Census:
    """A community's state variables, and how they were read. Any groups are pooled in them."""

    S: int
    N: int
    E: float | None  # in units of the smallest rate; None if there are no sizes
    species: list[str] = field(repr=False)
    abundances: np.ndarray = field(repr=False)  # in the order of `species`
    columns: dict[str, str]  # the heading used for each role
    passed_over: list[str]  # the headings of all the columns that were not used
    left_out: dict[str, int]  # numbers of rows, by reason
    notes: list[str]
    by: list[str] = field(repr=False)  # the headings that make the groups
    groups: list[tuple[Any, ...]] = field(repr=False)
    records: Records = field(repr=False)
    grid: Grid | None = field(repr=False)

    def fit(self, model: str | None = None) -> Fit:
        """METE fitted to this community."""
        return fit(self.S, self.N, self.E, model)

    def ranked_abundances(self) -> np.ndarray:
        """Largest first, as `fit.sad.rank()` predicts them."""
        return np.sort(self.abundances)[::-1]

    def individuals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each individual's metabolic rate, and the index of its species."""
        if self.N > MAX_INDIVIDUALS:
            raise CensusError(f"At most {MAX_INDIVIDUALS:.0e} individuals can be listed.")
        counts = self.records.counts.astype(int)
        return np.repeat(self._rates(), counts), np.repeat(self.records.species, counts)

    def ranked_rates(self, species: str | None = None) -> np.ndarray:
        """Largest first, as `fit.ipd.rank()` predicts them, or for one species `fit.sipd(n)`."""
        rates, index = self.individuals()
        return np.sort(rates if species is None else rates[index == self._find(species)])[::-1]

    def mean_rates(self) -> np.ndarray:
        """In the order of `species`, as `fit.mean_rate(abundances)` and `fit.spd` predict them."""
        return (
            np.bincount(self.records.species, self.records.counts * self._rates()) / self.abundances
        )

    def species_area(self) -> Any:
        """A DataFrame of the mean species and endemics of complete quadrats, by area."""
        import pandas as pd

        grid, rows = self._grid(), []
        for area, shapes in grid.sizes().items():
            quadrats = present = endemic = 0
            for index, count in (grid.quadrats(*shape) for shape in shapes):
                pairs = np.unique((index + 1) * self.S + self.records.species)
                inside, species = pairs >= self.S, pairs % self.S
                quadrats, present = quadrats + count, present + inside.sum()
                endemic += np.sum(inside & (np.bincount(species)[species] == 1))
            rows.append(
                (area, area / np.prod(grid.shape), quadrats, present / quadrats, endemic / quadrats)
            )
        return pd.DataFrame(rows, columns=["cells", "fraction", "quadrats", "species", "endemics"])

    def quadrat_counts(
        self, species: str, shape: tuple[int, int] = (1, 1)
    ) -> tuple[np.ndarray, float]:
        """One species' count in each complete quadrat of `shape` cells, and their area fraction."""
        grid = self._grid()
        if len(shape) != 2 or not all(
            side in range(1, most + 1) for side, most in zip(shape, grid.shape, strict=True)
        ):
            raise CensusError(f"A quadrat is a pair of whole numbers of cells, up to {grid.shape}.")
        index, count = grid.quadrats(*shape)
        chosen = (index >= 0) & (self.records.species == self._find(species))
        counts = np.bincount(index[chosen], self.records.counts[chosen], count)
        return counts.astype(int), float(np.prod(shape) / np.prod(grid.shape))

    def _rates(self) -> np.ndarray:
        if self.records.rates is None:
            raise CensusError("This census has no sizes, so it has no metabolic rates.")
        return self.records.rates

    def _grid(self) -> Grid:
        if self.grid is None:
            raise CensusError(
                "This census is not mapped: it needs a row and column, or an x and y."
            )
        return self.grid

    def _find(self, species: str) -> int:
        keys = [name.casefold() for name in self.species]
        if (key := tidy(str(species)).casefold()) not in keys:
            raise CensusError(f"No species is named {quoted(species)}.")
        return keys.index(key)
