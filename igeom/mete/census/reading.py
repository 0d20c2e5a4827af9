"""From a table of individuals, species or sites to a census."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from igeom.mete.census.census import Census, Records
from igeom.mete.census.errors import CensusError, listed, quoted
from igeom.mete.census.grouping import read_groups, read_places
from igeom.mete.census.matrices import LAYOUTS, Wanted
from igeom.mete.census.melting import melt
from igeom.mete.census.names import MISSING, SIZE_ROLES, is_total, tidy
from igeom.mete.census.numbers import read_numbers
from igeom.mete.census.quadrats import Extent
from igeom.mete.census.tables import Column, Table, read_table


def read_census(
    source: Any,
    *,
    species: str | None = None,
    count: str | None = None,
    mass: str | None = None,
    dbh: str | None = None,
    rate: str | None = None,
    x: str | None = None,
    y: str | None = None,
    by: str | Sequence[str] = (),
    layout: str | None = None,
    exponent: float = 0.75,
    counts: bool = True,
    sizes: bool = True,
    extent: Extent | None = None,
    missing: Collection[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
) -> Census:
    """Read a list of individuals or species, or a matrix of counts by site and species.

    Args:
        source: the path of a CSV, TSV or xlsx file, or a DataFrame.
        species, count, mass, dbh, rate, x, y: headings, where they are not the usual ones.
        by: headings whose values divide it into communities; "site" for the sites of a matrix.
        layout: "list", "species-in-rows" or "species-in-columns", where the file leaves doubt.
        exponent: an individual's metabolic rate is mass ** exponent, or dbh ** 2.
        counts: False makes every row one individual.
        sizes: False ignores mass, dbh and rate.
        extent: (x0, x1, y0, y1) of a mapped plot. By default, the box around its individuals.
        missing: labels that mean "no species", such as "unknown".
        decimal: "." or ",", for a file that does not show which it uses.
        sheet: the name of a workbook's sheet, if several hold a census.
    """
    by = [by] if isinstance(by, str) else list(dict.fromkeys(by))
    options = {
        "species": species,
        "count": count,
        "mass": mass,
        "dbh": dbh,
        "rate": rate,
        "x": x,
        "y": y,
    }
    options |= {f"group {i + 1}": name for i, name in enumerate(by)}
    named = {role: str(name) for role, name in options.items() if name is not None}
    if not 0 < exponent < np.inf:
        raise CensusError(f"The exponent must be a positive number, not {exponent}.")
    if decimal not in (None, ".", ","):
        raise CensusError(f"The decimal mark is '.' or ',', not {quoted(decimal)}.")
    if layout not in (None, *LAYOUTS):
        raise CensusError(f"The layout is one of {', '.join(LAYOUTS)}, not {quoted(layout)}.")

    wanted = Wanted(named, layout if counts and count is None else "list")
    table = melt(read_table(source, wanted, sheet), named, decimal)
    labels, count_column, size_column = _choose_columns(table, named, counts, sizes)
    number_columns = [column for column in (count_column, size_column) if column]
    keys = [text.casefold() for text in labels.texts]
    totals = np.any([
        column.where([is_total(text) for text in column.texts])
        for column in table.columns
        if column is labels or column.role.startswith(("group", "site"))
    ], axis=0)  # fmt: skip
    numbers = read_numbers(table, number_columns, ~totals, decimal)
    individuals = numbers[0] if count_column else np.ones(len(table.rows))

    blank = _blank_labels(table, number_columns, missing)
    reasons = {
        "a total": totals,
        "no species": labels.where([key in blank for key in keys]),
        "zero count": individuals == 0,
        "no count": np.isnan(individuals),
    }
    if size_column:
        reasons |= {"no size": np.isnan(numbers[-1]), "zero size": numbers[-1] == 0}
    kept, left_out = _leave_out(reasons)
    if table.matrix:  # most of its cells are zeros, which are no news
        left_out.pop("zero count", None)

    names, index, notes = _identify(labels, keys, kept)
    individuals, rates, energy = individuals[kept], None, None
    if individuals.sum() > 2**53:
        raise CensusError("The counts add up to more than 9e15, which float64 cannot count.")
    if size_column:
        size, power = numbers[-1][kept], {"mass": exponent, "dbh": 2, "rate": 1}[size_column.role]
        with np.errstate(over="ignore"):
            rates = (size / size.min()) ** power
            energy = float(np.sum(individuals * rates))
    headings, groups, membership = read_groups(table, len(by), ~totals)
    grid, place_notes = read_places(table, kept, ~totals, decimal, extent)
    return Census(
        len(names),
        int(individuals.sum()),
        energy,
        names,
        np.bincount(index, individuals).astype(int),
        {column.role: column.heading for column in (labels, *number_columns)},
        left_out,
        notes + place_notes,
        headings,
        groups,
        Records(index, individuals, rates, membership[kept]),
        grid,
    )


def _choose_columns(
    table: Table, named: Mapping[str, str], counts: bool, sizes: bool
) -> tuple[Column, Column | None, Column | None]:
    """The columns of species, counts and sizes."""
    for role, name in named.items():
        if not any(column.role == role for column in table.columns):
            raise CensusError(
                f"No {role.split()[0]} column is named {quoted(name)}. "
                f"Found {listed(table.headings)}."
            )
    if not len(table.rows):
        raise CensusError("The census has a header but no rows.")

    def only(*roles: str) -> Column | None:
        found = [column for column in table.columns if column.role in roles]
        filled = [c for c in found if any(text.casefold() not in MISSING for text in c.texts)]
        if not all(_agree(filled[0], other) for other in filled[1:]):
            options = " or ".join(f"--{role}" for role in roles)
            headings = listed([column.heading for column in filled])
            raise CensusError(
                f"Several columns could be meant: {headings}. Choose one with {options}."
            )
        return next(iter(filled if roles == SIZE_ROLES else filled + found), None)

    count = only("count") if counts else None
    doubtful = [column.heading for column in table.columns if column.role == "doubtful count"]
    if counts and doubtful and not count:
        raise CensusError(
            f"Column {quoted(doubtful[0])} may hold counts. If it does, name it with --count; "
            "if each row is one individual, pass --no-counts."
        )
    species = only("species")
    assert species  # the header was found by this column
    return species, count, only(*SIZE_ROLES) if sizes else None


def _agree(a: Column, b: Column) -> bool:
    """True if the two give the same census: the same values, or the same grouping of species."""
    pairs = np.unique(a.codes.astype(np.int64) * len(b.texts) + b.codes)
    texts = {(a.texts[pair // len(b.texts)], b.texts[pair % len(b.texts)]) for pair in pairs}
    if a.role == "species":
        one_to_one = len(texts) == len({x for x, _ in texts}) == len({y for _, y in texts})
        return one_to_one and all(bool(x) == bool(y) for x, y in texts)
    return a.role == b.role and all(x == y for x, y in texts)


def _blank_labels(table: Table, number_columns: list[Column], missing: Collection[str]) -> set[str]:
    """The labels that mean "no species". NA is a real code unless the file uses it for blanks."""
    in_numbers = {text.casefold() for column in number_columns for text in column.texts} & MISSING
    given = {
        tidy(label).casefold() for label in ([missing] if isinstance(missing, str) else missing)
    }
    return {"", "n/a", "#n/a"} | in_numbers | given | ({"na"} if table.written_by_r else set())


def _leave_out(reasons: dict[str, np.ndarray]) -> tuple[np.ndarray, dict[str, int]]:
    """The rows to keep, and how many each reason removes. A row counts under its first reason."""
    kept, left_out = np.array(True), {}
    for reason, applies in reasons.items():
        if number := int(np.sum(kept & applies)):
            left_out[reason] = number
        kept = kept & ~applies
    if not kept.any():
        why = ", ".join(f"{number} with {reason}" for reason, number in left_out.items())
        raise CensusError(f"Every row was left out: {why}.")
    return kept, left_out


def _identify(
    labels: Column, keys: list[str], kept: np.ndarray
) -> tuple[list[str], np.ndarray, list[str]]:
    """The species, each kept row's index among them, and notes on labels that took judgement."""
    names: dict[str, str] = {}
    respelled = []
    for code in np.flatnonzero(np.bincount(labels.codes[kept])):
        if names.setdefault(keys[code], labels.texts[code]) != labels.texts[code]:
            respelled.append(labels.texts[code])
    notes = [
        f"{quoted(names[key])} is counted as a species. If it means none, name it with --missing."
        for key in sorted(MISSING & names.keys())
    ]
    if respelled:
        notes.append(
            f"Labels that differ only in letter case are one species: {listed(respelled)}."
        )
    order = {key: i for i, key in enumerate(names)}
    index = np.array([order.get(key, -1) for key in keys], dtype=np.int32)[labels.codes[kept]]
    return list(names.values()), index, notes
