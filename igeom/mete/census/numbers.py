"""Counts and sizes from cells, with the decimal mark that the whole table agrees on."""

import re
from contextlib import suppress

import numpy as np

from igeom.mete.census.cells import Cell, Column, Merged, Table, key_of
from igeom.mete.census.names import MISSING, PLACE_ROLES, SIZE_ROLES

_UNREADABLE = np.inf
_COUNTS = ("count", "cell")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+)"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_PLAIN = {mark: str.maketrans(mark, ".", other + " '\u2019") for mark, other in (".,", ",.")}


def read_numbers(table: Table, columns: list[Column], used: np.ndarray) -> list[np.ndarray]:
    """Each column's values by row, NaN where missing. Only `used` rows need be valid."""
    if not columns:
        return []
    for column in columns:
        table.refuse_flaws(column, used)
    readings = {mark: [_parse(table, c, mark) for c in columns] for mark in table.decimal or ".,"}
    # Only spelling tells the mark. That 1.333 is no count does not make it 1333.
    unreadable = {mark: np.sum(used & np.isinf(values)) for mark, values in readings.items()}
    fewest = min(unreadable.values())
    marks = [mark for mark in readings if unreadable[mark] == fewest]
    numbers = readings[marks[0]]
    if len(readings) == 2 and not fewest:
        numbers = [
            _choose(table, column, used, marks, by_point, by_comma)
            for column, by_point, by_comma in zip(columns, *readings.values(), strict=True)
        ]
    faults = [used & _invalid(c, values) for c, values in zip(columns, numbers, strict=True)]
    if np.any(faults):
        row, i = map(int, np.argwhere(np.transpose(faults))[0])
        raise table.error(columns[i], row, _fault(columns[i], row, numbers[i][row]))
    return numbers


def number_in(cell: Cell, text: str, mark: str) -> float:
    """NaN for a blank, and infinity for anything else that is not a number."""
    if isinstance(cell, float):
        return cell
    if _NUMBER[mark].fullmatch(text) and not isinstance(cell, Merged):
        return float(text.translate(_PLAIN[mark]))
    return np.nan if text.casefold() in MISSING else _UNREADABLE


def _parse(table: Table, column: Column, mark: str) -> np.ndarray:
    values = np.array(
        [number_in(*pair, mark) for pair in zip(column.cells, column.texts, strict=True)]
    )
    if table.missing:
        coded = np.array([key_of(text) in table.missing for text in column.texts], dtype=bool)
        for code in table.missing:
            with suppress(ValueError):
                coded |= values == float(code)
        # A code such as 999 is for sizes: it does not blank a count or a position that is valid.
        values[coded & (_invalid(column, values) | (column.role in SIZE_ROLES))] = np.nan
    return values[column.codes]


def _invalid(column: Column, values: np.ndarray) -> np.ndarray:
    fractional = (column.role in _COUNTS) & (np.floor(values) < values)
    return np.isinf(values) | ((values < 0) & (column.role not in PLACE_ROLES)) | fractional


def _fault(column: Column, row: int, value: float) -> str:
    cell = column.cells[column.codes[row]]
    if isinstance(cell, Merged):
        return "in a cell merged with the one above. Unmerge them, and give each row its number"
    if value == _UNREADABLE or value < 0:
        fault = "negative" if value < 0 else "not a number"
        why = f"which is {fault}. Correct it, or if it means no value name it with --missing"
    else:
        why = "but a count must be a whole number"
        if isinstance(cell, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell):
            why += ". If the point marks thousands, pass --decimal ,"
    return why + ". If the column holds no counts, name it with --ignore" * (column.role == "cell")


def _choose(
    table: Table,
    column: Column,
    used: np.ndarray,
    marks: list[str],
    by_point: np.ndarray,
    by_comma: np.ndarray,
) -> np.ndarray:
    """Settle a column with cells, such as 1,250, that are a number with either decimal mark."""
    doubtful = used & np.isfinite(by_point) & (by_point != by_comma)
    pointed = doubtful & column.where(lambda text: "." in text)
    point_is_usual = table.separator == "," or (table.separator != ";" and pointed.any())
    if marks == [","]:
        # But a spreadsheet's own 1.125 may stand beside a 3,5 that was entered as text.
        if table.separator not in (",", None) or not pointed.any():
            return by_comma
        doubtful = pointed
    elif marks == ["."] or point_is_usual or not doubtful.any():
        return by_point
    elif column.role not in _COUNTS:
        only_the_unit_changes = np.array_equal(doubtful, used & ~np.isnan(by_point))
        if only_the_unit_changes or (table.separator == ";" and not pointed.any()):
            return by_point if pointed.any() else by_comma
    row = int(np.argmax(doubtful))
    why = f"which could be {by_point[row]:g} or {by_comma[row]:g}"
    raise table.error(column, row, f"{why}. Give the decimal mark with --decimal")
