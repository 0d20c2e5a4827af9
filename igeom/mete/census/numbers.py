"""Counts and sizes from text, with the decimal mark that the whole table agrees on."""

import re

import numpy as np

from igeom.mete.census.errors import CensusError, quoted
from igeom.mete.census.names import MISSING, PLACE_ROLES
from igeom.mete.census.tables import Column, Table

_UNREADABLE = np.inf
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+)"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def read_numbers(
    table: Table, columns: list[Column], used: np.ndarray, decimal: str | None
) -> list[np.ndarray]:
    """Each column's values by row, NaN where missing. Only `used` rows need be valid."""
    readings = {mark: [_parse(column, mark) for column in columns] for mark in decimal or ".,"}
    faults = {
        mark: [used & _invalid(c, values) for c, values in zip(columns, reading, strict=True)]
        for mark, reading in readings.items()
    }
    sound = [mark for mark in readings if not np.any(faults[mark])]
    if not sound:
        mark = min(readings, key=lambda mark: np.sum(faults[mark]))
        row, i = map(int, np.argwhere(np.transpose(faults[mark]))[0])
        raise CensusError(f"{_cell(table, columns[i], row)}, {_fault(readings[mark][i][row])}.")
    if len(sound) == 1:
        return readings[sound[0]]
    return [
        _choose(table, column, used, by_point, by_comma)
        for column, by_point, by_comma in zip(columns, *readings.values(), strict=True)
    ]


def _parse(column: Column, mark: str) -> np.ndarray:
    plain = str.maketrans(mark, ".", ".,".replace(mark, "") + " '\u2019")

    def number(text: str) -> float:
        if _NUMBER[mark].fullmatch(text):
            return float(text.translate(plain))
        return np.nan if text.casefold() in MISSING else _UNREADABLE

    return np.fromiter(map(number, column.texts), float, len(column.texts))[column.codes]


def _invalid(column: Column, values: np.ndarray) -> np.ndarray:
    fractional = (column.role in ("count", "cell")) & (np.floor(values) < values)
    return (values == _UNREADABLE) | ((values < 0) & (column.role not in PLACE_ROLES)) | fractional


def _fault(value: float) -> str:
    if value == _UNREADABLE:
        return "which is not a number. Correct it, or leave the cell empty"
    return "which is negative" if value < 0 else "but a count must be a whole number"


def _choose(
    table: Table, column: Column, used: np.ndarray, by_point: np.ndarray, by_comma: np.ndarray
) -> np.ndarray:
    """Settle a column, such as one of 1,250 and 12, that reads well with either decimal mark."""
    given = used & ~np.isnan(by_point)
    doubtful = given & (by_point != by_comma)
    if not doubtful.any():
        return by_point
    row = int(np.argmax(doubtful))
    has_comma = "," in column.texts[column.codes[row]]
    if table.separator == "," or (table.separator != ";" and not has_comma):
        return by_point
    if column.role not in ("count", "cell"):
        if table.separator == ";" and has_comma:
            return by_comma
        if np.array_equal(doubtful, given):  # the mark only changes the unit, which cancels
            return by_comma if has_comma else by_point
    raise CensusError(
        f"{_cell(table, column, row)}, which could be {by_point[row]:g} or {by_comma[row]:g}. "
        "Give the decimal mark with --decimal."
    )


def _cell(table: Table, column: Column, row: int) -> str:
    label = table.rows[row]
    text = quoted(column.texts[column.codes[row]])
    name = label if isinstance(label, int | np.integer) else quoted(label)
    return f"In row {name}, column {quoted(column.heading)} holds {text}"
