"""Which community each row belongs to, and where in the plot it lies."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from igeom.mete.census.cells import Column, Table, key_of
from igeom.mete.census.errors import CensusError, listed, quoted
from igeom.mete.census.numbers import read_numbers
from igeom.mete.census.quadrats import Extent, Grid, lay_grid


def rows_with(column: Column, values: Sequence[str]) -> np.ndarray:
    """The rows that hold one of `values`, each of which must occur."""
    present = {key_of(text) for text in column.texts}
    for value in values:
        if key_of(value) not in present:
            found = listed(list(filter(None, column.texts)))
            raise CensusError(f"{quoted(column.heading)} is never {quoted(value)}. Found {found}.")
    keys = set(map(key_of, values))
    return column.where(lambda text: key_of(text) in keys)


def read_groups(
    table: Table, count: int, used: np.ndarray
) -> tuple[list[str], list[tuple], np.ndarray]:
    """The headings, the groups in order, and each row's group. Case and a final .0 are ignored."""
    by_role = {column.role: column for column in table.columns}
    columns = [by_role[f"group {i + 1}"] for i in range(count)]
    groups: list[tuple] = [()]
    membership = np.zeros(len(table.rows), dtype=np.int64)
    for column in columns:
        values, index = _values(column)
        pairs, membership[used] = np.unique(
            (membership * len(values) + index)[used], return_inverse=True
        )
        groups = [(*groups[pair // len(values)], values[pair % len(values)]) for pair in pairs]
    return [column.heading for column in columns], groups, membership


def read_places(
    table: Table, kept: np.ndarray, used: np.ndarray, extent: Extent | None
) -> tuple[Grid | None, list[Column], list[str]]:
    """A mapped census's grid and its columns. A fault costs only the map, and a note says why."""
    by_role = {column.role: column for column in table.columns}
    roles = next(
        (pair for pair in ("x y", "row column") if by_role.keys() >= set(pair.split())), None
    )
    if roles is None:
        return None, [], []
    columns = [by_role[role] for role in roles.split()]
    try:
        places = np.column_stack(read_numbers(table, columns, used))
        known = used & ~np.isnan(places).any(axis=1)
        if not known[kept].all():
            raise CensusError(f"Row {table.rows[int(np.argmax(kept & ~known))]} has no position.")
        grid = lay_grid(places[kept], places[known], roles == "row column", extent)
    except CensusError as error:
        if extent is not None:
            raise
        return None, [], [f"There are no spatial patterns. {error}"]
    empty = (
        np.prod(grid.shape) - len(np.unique(places[known], axis=0)) if roles == "row column" else 0
    )
    note = f"Cells of the grid that have no rows, and are taken as empty: {empty}."
    return grid, columns, [note] * bool(empty)


def _values(column: Column) -> tuple[list[Any], np.ndarray]:
    def value(text: str) -> Any:
        return (
            int(text.split(".")[0]) if re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0+)?", text) else text
        )

    def order(text: str) -> tuple:
        parts = re.split(r"(\d{1,15})", str(value(text)).casefold())
        return tuple(part.zfill(15) if i % 2 else part for i, part in enumerate(parts)), parts[1::2]

    keys = [(natural, *digits) for natural, digits in map(order, column.texts)]
    first = dict(zip(keys[::-1], column.texts[::-1], strict=True))
    place = {key: i for i, key in enumerate(sorted(first))}
    return [value(first[key]) for key in place], np.array([place[key] for key in keys])[
        column.codes
    ]
