"""Finding the table in a text file, a workbook or a DataFrame."""

import csv
import io
import re
import warnings
import zipfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from igeom.core.progress import progress
from igeom.mete.census.errors import CensusError, listed, quoted
from igeom.mete.census.matrices import Wanted, assign_roles, matrix_header
from igeom.mete.census.names import header_score, tidy

MAX_BYTES = 10**9  # of a text file, or of a workbook once unpacked
_PREAMBLE = 100  # the header must be among this many rows
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "cp1251", "latin_1"]


class Column(NamedTuple):
    """Row i holds `texts[codes[i]]`, so each distinct text is stored and parsed once."""

    heading: str
    role: str
    texts: list[str]
    codes: np.ndarray

    def where(self, flags: Sequence[bool] | np.ndarray) -> np.ndarray:
        """Flags on the texts, as flags on the rows."""
        return np.asarray(flags, dtype=bool)[self.codes]


class Table(NamedTuple):
    """The recognised columns of a table, as text."""

    headings: list[str]
    columns: list[Column]
    rows: Any  # what a user calls each row: its number in a spreadsheet, or its label
    separator: str | None = None
    matrix: bool = False  # its rows were made from the cells of a matrix
    written_by_r: bool = False  # text is in quotes, so a bare NA is a missing value


def read_table(source: Any, wanted: Wanted, sheet: str | None) -> Table:
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        return _from_frame(source, wanted)
    try:
        path = Path(source).expanduser()
    except TypeError:
        raise CensusError(
            f"A census is a path or a DataFrame, not {type(source).__name__}."
        ) from None
    try:
        _check_size(path.stat().st_size)
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CensusError(f"Cannot read {quoted(path)}: {error.strerror}.") from None
    _check_size(len(data))
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise CensusError("This is an .xls or a protected workbook. Save it as .xlsx or CSV.")
    if data.startswith(b"PK\x03\x04"):
        return _from_workbook(data, wanted, sheet)
    return _from_text(data, wanted)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise CensusError(
            f"The census is larger than the limit of {MAX_BYTES / 1e9:g} GB. "
            "Drop unused columns, or sum the counts by species."
        )


def _from_text(data: bytes, wanted: Wanted) -> Table:
    from charset_normalizer import from_bytes

    data = str(from_bytes(data, cp_isolation=_ENCODINGS, threshold=10).best()).encode()

    def rows(separator: str, strict: bool) -> Iterator[list[str]]:
        lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        number = 0
        try:
            for number, row in enumerate(reader, 1):  # noqa: B007
                yield row
        except csv.Error as error:
            if strict:
                raise CensusError(
                    f"Row {number + 1} has a stray quotation mark ({error})."
                ) from None

    openings = {mark: list(islice(rows(mark, strict=False), _PREAMBLE)) for mark in "\t;,|"}
    separator = max(openings, key=lambda mark: _find_header(openings[mark], wanted)[0])
    score, at = _find_header(openings[separator], wanted)
    if score == (0, 0):
        raise _no_header(max(openings.values(), key=lambda rows: sum(map(len, rows))), wanted)
    table = _collect(
        rows(separator, strict=True), at, wanted, delimited=True, expected=data.count(b"\n")
    )
    quotes_text = f'"{table.headings[-1]}"'.encode() in data[:100_000]
    return table._replace(separator=separator, written_by_r=quotes_text and b'"NA"' not in data)


def _from_workbook(data: bytes, wanted: Wanted, sheet: str | None) -> Table:
    import openpyxl

    def rows(page: Any) -> Iterator[list[str]]:
        page.reset_dimensions()  # some programs record a wrong size, which would cut the table
        for row in page.iter_rows(values_only=True):
            yield ["" if cell is None else str(cell) for cell in row]

    with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
        try:
            _check_size(
                sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
            )
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            pages = {page.title: page for page in book.worksheets if sheet in (None, page.title)}
            if not pages:
                raise CensusError(
                    f"No sheet is named {quoted(sheet)}. Found {listed(book.sheetnames)}."
                )
            openings = {title: list(islice(rows(page), _PREAMBLE)) for title, page in pages.items()}
            headers = {title: _find_header(opening, wanted) for title, opening in openings.items()}
            found = [title for title, (score, _) in headers.items() if score != (0, 0)]
            found = [title for title in found if headers[title][0][0]] or found
            if not found:
                raise _no_header(next(iter(openings.values())), wanted)
            if len(found) > 1:
                raise CensusError(f"Censuses are on sheets {listed(found)}. Name one with --sheet.")
            return _collect(rows(pages[found[0]]), headers[found[0]][1], wanted, delimited=False)
        except CensusError:
            raise
        except Exception as error:  # a damaged workbook can fail in any layer of the library
            raise CensusError(f"This is not a readable .xlsx workbook: {quoted(error)}.") from None


def _from_frame(frame: Any, wanted: Wanted) -> Table:
    labels = frame.index
    named_index = any(name is not None and name not in frame.columns for name in labels.names)
    has_species = header_score(list(map(str, frame.columns)), wanted.named) != (0, 0)
    if named_index or not (has_species or labels.dtype.kind in "iu"):
        frame = frame.reset_index(allow_duplicates=True)
    headings = [re.sub(r"^Unnamed: \d+$", "", str(heading)) for heading in frame.columns]
    opening = frame.head(_PREAMBLE).astype(object).fillna("").astype(str).to_numpy().tolist()
    columns = []
    for position, role in assign_roles(headings, opening, wanted).items():
        codes, values = frame.iloc[:, position].factorize()  # missing values get the code -1
        texts = ["", *(tidy(str(value)) for value in values)]
        columns.append(Column(headings[position], role, texts, codes + 1))
    if not {"species", "cell"} & {column.role for column in columns}:
        raise _no_header([headings], wanted)
    return Table(headings, columns, labels)


def _find_header(opening: list[list[str]], wanted: Wanted) -> tuple[tuple[int, int], int]:
    """The best score among the opening rows, and the first row to have it."""
    scores = [header_score(row, wanted.named) for row in opening] or [(0, 0)]
    if max(scores) == (0, 0) and "species" not in wanted.named and wanted.layout != "list":
        width, at = matrix_header(opening)
        return (0, width), at
    return max(scores), scores.index(max(scores))


def _no_header(opening: list[list[str]], wanted: Wanted) -> CensusError:
    widest = max(([cell for cell in row if cell.strip()] for row in opening), key=len, default=[])
    if not widest:
        return CensusError("The census is empty.")
    name = (
        quoted(wanted.named["species"])
        if "species" in wanted.named
        else "species, spp, sp, species_id or taxon"
    )
    return CensusError(
        f"No column is named {name}. Found {listed(widest)}. "
        "Name the species column with --species."
    )


def _collect(
    rows: Iterable[list[str]], header_at: int, wanted: Wanted, delimited: bool, expected: int = 0
) -> Table:
    """The table below the header, without empty rows or repeats of the header."""
    numbered = islice(enumerate(rows, 1), header_at, None)
    (_, header), *opening = islice(numbered, _PREAMBLE)
    body = [row for _, row in opening if "".join(row).strip() and row != header]
    if body and all(len(row) == len(header) + 1 and row[-1].strip() for row in body):
        header = ["", *header] if header_score(header, wanted.named) == (0, 0) else header  # from R
    width = max(i + 1 for i, heading in enumerate(header) if heading.strip())
    roles = assign_roles(header, body, wanted)
    if not {"species", "cell"} & set(roles.values()):
        raise _no_header([header], wanted)

    stores: list[tuple[int, dict[str, int], array]] = [(i, {}, array("i")) for i in roles]
    numbers = array("i")
    with progress("Reading", expected) as report:
        for number, row in chain(opening, numbered):
            if row == header or not "".join(row).strip():
                continue
            if delimited and len(row) > len(header) and "".join(row[width:]).strip():
                raise CensusError(
                    f"Row {number} has more cells than the header has names: {listed(row)}. "
                    "Name every column, and put quotes round a value that holds the separator."
                )
            numbers.append(number)
            for i, seen, codes in stores:
                codes.append(seen.setdefault(row[i] if i < len(row) else "", len(seen)))
            if not number % 2**16:
                report(number)
    columns = [
        Column(tidy(header[i]), roles[i], [tidy(text) for text in seen], np.asarray(codes))
        for i, seen, codes in stores
    ]
    return Table([tidy(heading) for heading in header[:width]], columns, numbers)
