"""The rows of a workbook's sheet, with what openpyxl leaves out when it streams them."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from igeom.mete.census.cells import NO_VALUE, Cell, Merged, cell_of, text_of


def was_calculated(archive: zipfile.ZipFile) -> bool:
    """False if the program that wrote it left the formulas to the next one, as libraries do."""
    parts = [name for name in archive.namelist() if name.endswith("workbook.xml")]
    return not any(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(name)) for name in parts)


class Sheet:
    """Can be read many times. Merged cells are filled down, in rows with something of their own."""

    def __init__(self, page: Any, calculated: bool) -> None:
        from openpyxl.utils import coordinate_to_tuple, range_boundaries
        from openpyxl.xml.functions import iterparse

        page.reset_dimensions()  # some programs record a wrong size, which would cut the table
        self.page = page
        self.formulas: dict[int, list[int]] = defaultdict(list)  # columns with no value, by row
        self.merges: dict[int, dict[int, int]] = defaultdict(dict)  # [first row][column]: last row
        with page._get_source() as source:
            for _, element in iterparse(source):
                tag = element.tag.rpartition("}")[2]
                if tag == "c" and len(element) and element[0].tag.endswith("}f"):
                    value = element.findtext("{*}v")
                    empty = value is None or (value == "" and element.get("t") != "str")
                    if empty or (value == "0" and not calculated):  # XlsxWriter's placeholder
                        row, column = coordinate_to_tuple(element.get("r"))
                        self.formulas[row].append(column - 1)
                elif tag == "mergeCell":
                    column, first, _, last = range_boundaries(element.get("ref"))
                    self.merges[first][column - 1] = last
                elif tag == "row":
                    element.clear()

    def __iter__(self) -> Iterator[list[Cell]]:
        above: dict[int, tuple[Merged, int]] = {}  # by column: the cell, and its last row
        for number, values in enumerate(self.page.iter_rows(values_only=True), 1):
            above = {i: (cell, last) for i, (cell, last) in above.items() if number <= last}
            row = ["" if i in above else cell_of(value) for i, value in enumerate(values)]
            merges = self.merges.get(number, {})
            row += [""] * (max([*above, *merges], default=-1) + 1 - len(row))
            for i in self.formulas.get(number, ()):
                row[i] = NO_VALUE
            if any(map(text_of, row)):
                for i, (cell, _) in above.items():
                    row[i] = cell if cell.text else ""
            above |= {i: (Merged(text_of(row[i])), last) for i, last in merges.items()}
            yield row
