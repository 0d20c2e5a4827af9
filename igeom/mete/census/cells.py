"""A table's cells and columns, whatever kind of file they came from."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from igeom.mete.census.errors import CensusError, quoted
from igeom.mete.census.names import MISSING, tidy

NO_VALUE = "#FORMULA!"  # stands for a workbook's formula that has never been calculated
_ERRORS = "#REF! #VALUE! #DIV/0! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR!".split()
SPREADSHEET_ERROR = "which is a spreadsheet's error. Correct it, or name it with --missing"
FLAWS = {
    NO_VALUE: "a formula with no stored value. Recalculate and save the workbook in a spreadsheet",
    **dict.fromkeys(_ERRORS, SPREADSHEET_ERROR),
    **dict.fromkeys(['"', "''", "〃", "”", "„"], "which is a ditto mark. Write the value out"),
}


class Merged(NamedTuple):
    """A workbook's cell that is merged with the one above: a label again, but no second number."""

    text: str


Cell = str | float | Merged  # a float arrived typed, and is never read from its text


def cell_of(value: Any) -> Cell:
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    if is_number and not (isinstance(value, Integral) and abs(int(value)) > 2**53):  # a long code
        return float(value)
    return "" if value is None else str(value)


def text_of(cell: Cell) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.text if isinstance(cell, Merged) else tidy(cell)


def key_of(text: str) -> str:
    """What two labels share if they differ only in letter case, or as 2 does from 2.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text.casefold())


class Column(NamedTuple):
    """Row i holds `cells[codes[i]]`, so each distinct cell is stored and parsed once."""

    heading: str
    role: str
    cells: Sequence[Cell]
    texts: Sequence[str]  # of the cells
    codes: np.ndarray

    def where(self, test: Callable[[str], Any]) -> np.ndarray:
        """The rows whose text passes `test`."""
        return np.array([bool(test(text)) for text in self.texts], dtype=bool)[self.codes]

    def filled(self) -> np.ndarray:
        return self.where(lambda text: text.casefold() not in MISSING)

    def keys(self) -> np.ndarray:
        """For each row a whole number, the same for rows with the same label."""
        seen: dict[str, int] = {}
        return np.array([seen.setdefault(key_of(t), len(seen)) for t in self.texts])[self.codes]


def column_of(heading: str, role: str, cells: Sequence[Cell], codes: np.ndarray) -> Column:
    return Column(heading, role, cells, list(map(text_of, cells)), codes)


class Table(NamedTuple):
    """The recognised columns of a table, and what is known of how to read them."""

    headings: list[str]
    columns: list[Column]
    rows: Any  # what a user calls each row: its number in a spreadsheet, or its label
    separator: str | None = None
    decimal: str | None = None
    missing: frozenset[str] = frozenset()  # the keys of the user's own codes for no value
    flaws: dict[str, str] = FLAWS  # texts that are no value and no blank, with the reason
    notes: tuple[str, ...] = ()
    matrix: bool = False  # its rows were made from the cells of a matrix
    written_by_r: bool = False  # text is in quotes, so a bare NA is a missing value

    def find(self, *roles: str) -> list[Column]:
        return [column for role in roles for column in self.columns if column.role == role]

    def error(self, column: Column, row: int, why: str) -> CensusError:
        label, text = self.rows[row], quoted(column.texts[column.codes[row]])
        name = label if isinstance(label, int | np.integer) else quoted(label)
        return CensusError(f"In row {name}, column {quoted(column.heading)} holds {text}, {why}.")

    def refuse(self, column: Column, rows: np.ndarray, why: str) -> None:
        if rows.any():
            raise self.error(column, int(rows.argmax()), why)

    def refuse_flaws(self, column: Column, used: np.ndarray) -> None:
        for flaw in sorted(self.flaws.keys() & column.texts):
            if key_of(flaw) not in self.missing:
                self.refuse(column, used & column.where(flaw.__eq__), self.flaws[flaw])


def combine(*keys: np.ndarray) -> np.ndarray:
    """For each row a whole number, the same for rows that agree in every one of `keys`."""
    joint = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        joint = np.unique(joint * (key.max(initial=0) + 1) + key, return_inverse=True)[1]
    return joint
