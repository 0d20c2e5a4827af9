"""A matrix of counts, rewritten as a list with one row for each cell."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from igeom.mete.census.cells import Table, column_of
from igeom.mete.census.errors import CensusError, quoted
from igeom.mete.census.margins import ask_about, out_of_scale, sums_of_others, unlike_the_rest
from igeom.mete.census.names import MISSING, is_among, is_total
from igeom.mete.census.numbers import read_numbers
from igeom.mete.census.samples import Wanted


def melt(table: Table, wanted: Wanted) -> Table:
    """A list is returned as it is. An empty cell is a zero; a row to leave out stays one row."""
    if not (cells := table.find("cell")):
        return table
    others = [column for column in table.columns if column.role != "cell"]
    if not table.find("species", "site"):
        numbered = list(map(str, table.rows))
        others.append(column_of("the rows", "site", numbered, np.arange(len(numbered))))
    side = next(column for column in others if column.role in ("species", "site"))
    headings, in_rows = [column.heading for column in cells], side.role == "species"
    counted = ~side.where(lambda text: is_total(text) or is_among(text, wanted.ignore))
    names = [side.texts[code] for code in side.codes]
    filled = np.column_stack([column.filled() for column in cells]) & counted[:, None]
    for labels, of_species, used in (names, in_rows, filled), (headings, not in_rows, filled.T):
        odd = unlike_the_rest(labels, of_species) & used.any(axis=1)
        ask_about(labels, odd, wanted.include, "the label is unlike the rest")
    _refuse_repeats(list(compress(names, counted)) if in_rows else headings)

    counts = np.nan_to_num(np.column_stack(read_numbers(table, cells, counted)), posinf=0)
    counts[~counted] = 0
    sums = sums_of_others(counts)
    unlabelled = sums & ~side.filled() & (not in_rows)
    table.refuse(side, unlabelled, "beside the sums of the rows above. Label that row Total if so")
    for labels, doubted, why in (
        (names, sums, "the row is the sum of others"),
        (headings, sums_of_others(counts.T), "the column is the sum of others"),
        (names, out_of_scale(counts), "the row's numbers dwarf the rest"),
        (headings, out_of_scale(counts[counted].T), "the column's numbers dwarf the rest"),
    ):
        ask_about(labels, doubted, wanted.include, why)
    down, across = np.nonzero(counted[:, None] | (np.arange(len(cells)) == 0))
    values, codes = np.unique(counts[down, across], return_inverse=True)
    span = f"{headings[0]} to {headings[-1]} ({len(cells)} columns)"
    top = column_of("the header", "site" if in_rows else "species", headings, across)
    columns = [column_of(span, "count", values.tolist(), codes), top]
    columns += [c._replace(codes=c.codes[down]) for c in others]

    # The sites need no heading of their own to be grouped by.
    taken = {column.role for column in columns}
    sites = next(column for column in columns if column.role == "site")
    for role, name in wanted.labels.items():
        if role not in taken and name.casefold() in ("site", "plot"):
            columns.append(sites._replace(heading=name, role=role))
    return table._replace(columns=columns, rows=np.asarray(table.rows)[down], matrix=True)


def _refuse_repeats(species: Sequence[str]) -> None:
    seen = Counter(name.casefold() for name in species if name.casefold() not in MISSING)
    if repeated := next((name for name in species if seen[name.casefold()] > 1), None):
        raise CensusError(
            f"This matrix lists {quoted(repeated)} more than once. Merge those entries, or name a "
            "column that tells them apart with --species; if it is no matrix, pass --layout list."
        )
