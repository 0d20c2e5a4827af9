"""The data of a table: its working columns, their ranges and their names."""

from typing import Any

import equinox as eqx
from jax import Array

from igeom.core.family import Family
from igeom.core.frames import Frame


class Columns(Family):
    """The working features are the user's, shifted and rescaled.

    Those that are not `active` are redundant: they are kept only for their places, and a unit
    parabola stands in for each.
    """

    features: Array
    log_prior: Array  # less its greatest entry, the `peak`, which would cost digits
    peak: Array
    active: Array
    columns: Frame
    low: Array
    high: Array
    names: tuple[Any, ...] | None = eqx.field(static=True)

    @property
    def frame(self) -> Frame:
        return self.columns

    @property
    def dim(self) -> int:
        return len(self.low)

    def label(self, column: int) -> str:
        return column_label(self.names, column)


def column_label(names: tuple[Any, ...] | None, column: int) -> str:
    return f"column {column if names is None else repr(names[column])}"
