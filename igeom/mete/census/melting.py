"""A matrix of counts, rewritten as a list with one row for each cell."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from igeom.mete.census.errors import CensusError, quoted
from igeom.mete.census.names import MISSING, is_total
from igeom.mete.census.numbers import read_numbers
from igeom.mete.census.tables import Column, Table


def melt(table: Table, named: Mapping[str, str], decimal: str | None) -> Table:
    """A list is returned as it is. An empty cell is a zero."""
    cells = [column for column in table.columns if column.role == "cell"]
    if not cells:
        return table
    others = [column for column in table.columns if column.role != "cell"]
    if table.columns[0].role == "cell" and not any(column.role == "species" for column in others):
        others.insert(
            0, Column("row", "site", list(map(str, table.rows)), np.arange(len(table.rows)))
        )
    species = next((column for column in others if column.role == "species"), None)
    labels, headings = species or others[0], [column.heading for column in cells]
    _refuse_repeats(headings if species is None else [species.texts[c] for c in species.codes])

    counted = ~labels.where([is_total(text) for text in labels.texts])
    counts = np.column_stack(read_numbers(table, cells, counted, decimal))[counted]
    values, codes = np.unique(np.nan_to_num(counts).ravel(), return_inverse=True)
    span = f"{headings[0]} to {headings[-1]} ({len(cells)} columns)"
    down = np.repeat(np.flatnonzero(counted), len(cells))
    across = np.tile(np.arange(len(cells)), len(counts))
    columns = [
        Column(span, "count", [f"{value:.0f}" for value in values], codes),
        Column(
            "the header" if species is None else "site",
            "site" if species else "species",
            headings,
            across,
        ),
        *(column._replace(codes=column.codes[down]) for column in others),
    ]

    # The sites need no heading of their own to be grouped by.
    taken = {column.role for column in columns}
    sites = columns[1] if species else columns[2]
    for role, name in named.items():
        if role.startswith("group") and role not in taken and name.casefold() in ("site", "plot"):
            columns.append(sites._replace(heading=name, role=role))
    return table._replace(columns=columns, rows=np.asarray(table.rows)[down], matrix=True)


def _refuse_repeats(species: list[str]) -> None:
    seen = Counter(
        name.casefold() for name in species if name.casefold() not in MISSING and not is_total(name)
    )
    if repeated := next((name for name in species if seen[name.casefold()] > 1), None):
        raise CensusError(
            f"This matrix lists {quoted(repeated)} more than once. Merge those entries, or name a "
            "column that tells them apart with --species; if it is no matrix, pass --layout list."
        )
