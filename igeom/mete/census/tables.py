"""Finding the table in a text file, a workbook or a DataFrame."""

import io
import re
import warnings
import zipfile
from array import array
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from igeom.core.progress import progress
from igeom.mete.census import text
from igeom.mete.census.cells import (
    FLAWS,
    SPREADSHEET_ERROR,
    Cell,
    Merged,
    Table,
    cell_of,
    column_of,
    text_of,
)
from igeom.mete.census.errors import CensusError, listed, quoted
from igeom.mete.census.layouts import assign_roles, matrix_header
from igeom.mete.census.names import header_score, role_of
from igeom.mete.census.samples import Wanted
from igeom.mete.census.workbooks import Sheet, was_calculated

MAX_BYTES = 10**9  # of a text file, or of a workbook once unpacked
_PREAMBLE = 100  # the header must be among this many rows

Rows = Sequence[Sequence[Cell]]


def read_table(source: Any, wanted: Wanted, sheet: str | None, encoding: str | None) -> Table:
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
    content, notes = text.decode(data, encoding)
    try:
        table = _from_text(content, wanted)
    except CensusError as error:
        raise CensusError(" ".join([str(error), *notes])) from None
    return table._replace(notes=notes + table.notes)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise CensusError(
            f"The census is larger than the limit of {MAX_BYTES / 1e9:g} GB. "
            "Drop unused columns, or sum the counts by species."
        )


def _from_text(content: str, wanted: Wanted) -> Table:
    data = content.encode(errors="replace")
    openings = {mark: list(islice(text.records(data, mark, False), _PREAMBLE)) for mark in "\t;,|"}
    separator = max(openings, key=lambda mark: _find_header(openings[mark], wanted)[0])
    quotes_text, has_quoted_na = data[:100_000], b'"NA"' in data
    data = text.escape_stray_quotes(content, separator).encode(errors="replace")
    score, at = _find_header(list(islice(text.records(data, separator, False), _PREAMBLE)), wanted)
    if score == (0, 0):
        raise _no_header(max(openings.values(), key=lambda rows: sum(map(len, rows))), wanted)
    table = _collect(text.records(data, separator, True), at, wanted, separator, data.count(b"\n"))
    by_r = f'"{table.headings[-1]}"'.encode() in quotes_text and not has_quoted_na
    return table._replace(written_by_r=by_r)


def _from_workbook(data: bytes, wanted: Wanted, sheet: str | None) -> Table:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
        try:
            archive = zipfile.ZipFile(io.BytesIO(data))
            _check_size(sum(part.file_size for part in archive.infolist()))
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            chosen = [page for page in book.worksheets if sheet in (None, page.title)]
            pages = {page.title: Sheet(page, was_calculated(archive)) for page in chosen}
            if not pages:
                raise CensusError(
                    f"No sheet is named {quoted(sheet)}. Found {listed(book.sheetnames)}."
                )
            openings = {title: list(islice(page, _PREAMBLE)) for title, page in pages.items()}
            headers = {title: _find_header(opening, wanted) for title, opening in openings.items()}
            found = [title for title, (score, _) in headers.items() if score != (0, 0)]
            found = [title for title in found if headers[title][0][0]] or found
            if not found:
                raise _no_header(next(iter(openings.values())), wanted)
            if len(found) > 1:
                raise CensusError(f"Censuses are on sheets {listed(found)}. Name one with --sheet.")
            table = _collect(pages[found[0]], headers[found[0]][1], wanted)
        except CensusError:
            raise
        except Exception as error:  # a damaged workbook can fail in any layer of the library
            raise CensusError(
                f"This is not a readable .xlsx workbook: {quoted(error)}. "
                "If it is an archive, unpack it first."
            ) from None
    return table._replace(flaws=FLAWS | {"#N/A": SPREADSHEET_ERROR})


def _from_frame(frame: Any, wanted: Wanted) -> Table:
    labels = frame.index
    named_index = any(name is not None and name not in frame.columns for name in labels.names)
    has_species = header_score(list(map(str, frame.columns)), wanted.named) != (0, 0)
    if named_index or not (has_species or labels.dtype.kind in "iu"):
        names = [f"Unnamed: {i}" if name is None else name for i, name in enumerate(labels.names)]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    headings = [re.sub(r"^Unnamed: \d+$", "", str(heading)) for heading in frame.columns]
    opening = frame.head(_PREAMBLE).to_numpy(dtype=object, na_value=None)
    headings, roles = assign_roles(headings, [list(map(cell_of, row)) for row in opening], wanted)
    if not any(role in ("species", "cell") for _, role in roles):
        raise _no_header([headings], wanted)
    columns = []
    for i, role in roles:
        codes, values = frame.iloc[:, i].factorize()  # missing values get the code -1
        columns.append(column_of(headings[i], role, ["", *map(cell_of, values)], codes + 1))
    return Table(headings, columns, labels)


def _find_header(opening: Rows, wanted: Wanted) -> tuple[tuple[int, int], int]:
    """The best score among the opening rows, and the first row to have it."""
    texts = [list(map(text_of, row)) for row in opening]
    scores = [header_score(row, wanted.named) for row in texts] or [(0, 0)]
    if max(scores) == (0, 0) and "species" not in wanted.named and wanted.layout != "list":
        width, at = matrix_header(texts)
        return (0, width), at
    at = scores.index(max(scores))
    for row in opening[at + 1 :]:  # of a header that is merged over several rows, take the last
        merged = [cell.text for cell in row if isinstance(cell, Merged)]
        if not any(role_of(heading, wanted.named) == "species" for heading in merged):
            break
        at += 1
    return max(scores), at


def _no_header(opening: Rows, wanted: Wanted) -> CensusError:
    widest = max((list(filter(None, map(text_of, row))) for row in opening), key=len, default=[])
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
    rows: Iterable[Sequence[Any]],
    header_at: int,
    wanted: Wanted,
    separator: str | None = None,
    expected: int = 0,
) -> Table:
    """The table below the header, without empty rows or repeats of the header."""
    numbered = islice(enumerate(rows, 1), header_at, None)
    (_, first), *opening = islice(numbered, _PREAMBLE)
    header = list(map(text_of, first))
    body = [row for _, row in opening if any(map(text_of, row)) and row != first]
    if body and all(len(row) == len(header) + 1 and text_of(row[-1]) for row in body):
        header = ["", *header] if header_score(header, wanted.named) == (0, 0) else header  # from R
    width = max(i + 1 for i, heading in enumerate(header) if heading)
    if not separator:
        header += [""] * (max(map(len, body), default=0) - len(header))
    headings, roles = assign_roles(header, body, wanted)
    if not any(role in ("species", "cell") for _, role in roles):
        raise _no_header([header], wanted)

    stores: dict[int, tuple[dict[Cell, int], array]] = {i: ({}, array("i")) for i, _ in roles}
    numbers = array("i")
    with progress("Reading", expected) as report:
        for number, row in chain(opening, numbered):
            if row == first or not any(map(text_of, row)):
                continue
            if separator and len(row) > len(header) and "".join(row[width:]).strip():
                raise CensusError(
                    f"Row {number} has more cells than the header has names: {listed(list(row))}. "
                    "Name every column, and put quotes round a value that holds the separator."
                )
            numbers.append(number)
            for i, (seen, codes) in stores.items():
                codes.append(seen.setdefault(row[i] if i < len(row) else "", len(seen)))
            if not number % 2**16:
                report(number)
    columns = [
        column_of(headings[i], role, list(stores[i][0]), np.asarray(stores[i][1]))
        for i, role in roles
    ]
    return Table(list(filter(None, headings)), columns, numbers, separator)
