"""A matrix of counts, rewritten as a list with one row for each cell."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from igeom.mete.census.cells import Table, column_of
from igeom.mete.census.errors import CensusError, quoted
from igeom.mete.census.names import MISSING, is_total
from igeom.mete.census.numbers import read_numbers


def melt(table: Table, labels: Mapping[str, str]) -> Table:
    """A list is returned as it is. An empty cell is a zero, and a row of totals stays one row."""
    if not (cells := table.find("cell")):
        return table
    others = [column for column in table.columns if column.role != "cell"]
    if not table.find("species", "site"):
        numbered = list(map(str, table.rows))
        others.append(column_of("the rows", "site", numbered, np.arange(len(numbered))))
    side = next(column for column in others if column.role in ("species", "site"))
    headings, in_rows = [column.heading for column in cells], side.role == "species"
    _refuse_repeats([side.texts[code] for code in side.codes] if in_rows else headings)

    counted = ~side.where(is_total)
    counts = np.nan_to_num(np.column_stack(read_numbers(table, cells, counted)), posinf=0)
    if len(counts) > 2 and np.array_equal(counts[counted].sum(axis=0), 2 * counts[-1]):
        last = counted & ~side.filled() & (np.arange(len(counts)) == len(counts) - 1)
        table.refuse(
            side, last, "beside the sums of the rows above. Label that row, as Total if so"
        )
    down, across = np.nonzero(counted[:, None] | (np.arange(len(cells)) == 0))
    values, codes = np.unique(counts[down, across], return_inverse=True)
    span = f"{headings[0]} to {headings[-1]} ({len(cells)} columns)"
    top = column_of("the header", "site" if in_rows else "species", headings, across)
    columns = [column_of(span, "count", values.tolist(), codes), top]
    columns += [c._replace(codes=c.codes[down]) for c in others]

    # The sites need no heading of their own to be grouped by.
    taken = {column.role for column in columns}
    sites = next(column for column in columns if column.role == "site")
    for role, name in labels.items():
        if role not in taken and name.casefold() in ("site", "plot"):
            columns.append(sites._replace(heading=name, role=role))
    return table._replace(columns=columns, rows=np.asarray(table.rows)[down], matrix=True)


def _refuse_repeats(species: Sequence[str]) -> None:
    seen = Counter(
        name.casefold() for name in species if name.casefold() not in MISSING and not is_total(name)
    )
    if repeated := next((name for name in species if seen[name.casefold()] > 1), None):
        raise CensusError(
            f"This matrix lists {quoted(repeated)} more than once. Merge those entries, or name a "
            "column that tells them apart with --species; if it is no matrix, pass --layout list."
        )
