"""From a table of individuals or species to METE's state variables."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from igeom.mete.census.errors import CensusError, listed, quoted
from igeom.mete.census.names import SIZE_ROLES, tidy
from igeom.mete.census.numbers import MISSING, read_numbers
from igeom.mete.census.tables import Column, Table, read_table
from igeom.mete.fitting import Fit, fit

_TOTALS = {"total", "totals", "sum", "subtotal", "grand total", "all species"}


@dataclass(frozen=True, eq=False)
class Census:
    """A community's state variables, and how they were read."""

    S: int
    N: int
    E: float | None  # in units of the smallest rate; None if there are no sizes
    species: list[str] = field(repr=False)
    abundances: np.ndarray = field(repr=False)  # in the order of `species`
    columns: dict[str, str]  # the heading used for each role
    left_out: dict[str, int]  # numbers of rows, by reason
    notes: list[str]

    def fit(self, model: str | None = None) -> Fit:
        """METE fitted to this community."""
        return fit(self.S, self.N, self.E, model)


def read_census(
    source: Any,
    *,
    species: str | None = None,
    count: str | None = None,
    mass: str | None = None,
    dbh: str | None = None,
    rate: str | None = None,
    exponent: float = 0.75,
    counts: bool = True,
    sizes: bool = True,
    missing: Collection[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
) -> Census:
    """Read a census with one row for each individual or each species.

    Args:
        source: the path of a CSV, TSV or xlsx file, or a DataFrame.
        species, count, mass, dbh, rate: headings, where they are not the usual ones.
        exponent: an individual's metabolic rate is mass ** exponent, or dbh ** 2.
        counts: False makes every row one individual.
        sizes: False ignores mass, dbh and rate.
        missing: labels that mean "no species", such as "unknown".
        decimal: "." or ",", for a file that does not show which it uses.
        sheet: the name of a workbook's sheet, if several hold a census.
    """
    options = {"species": species, "count": count, "mass": mass, "dbh": dbh, "rate": rate}
    named = {role: str(name) for role, name in options.items() if name is not None}
    if not 0 < exponent < np.inf:
        raise CensusError(f"The exponent must be a positive number, not {exponent}.")
    if decimal not in (None, ".", ","):
        raise CensusError(f"The decimal mark is '.' or ',', not {quoted(decimal)}.")

    table = read_table(source, named, sheet)
    labels, count_column, size_column = _choose_columns(table, named, counts, sizes)
    number_columns = [column for column in (count_column, size_column) if column]
    keys = [text.casefold() for text in labels.texts]
    is_total = labels.where([key.rstrip(":") in _TOTALS for key in keys])
    numbers = read_numbers(table, number_columns, ~is_total, decimal)
    individuals = numbers[0] if count_column else np.ones(len(table.rows))

    blank = _blank_labels(table, number_columns, missing)
    reasons = {
        "a total": is_total,
        "no species": labels.where([key in blank for key in keys]),
        "zero count": individuals == 0,
        "no count": np.isnan(individuals),
    }
    if size_column:
        reasons |= {"no size": np.isnan(numbers[-1]), "zero size": numbers[-1] == 0}
    kept, left_out = _leave_out(reasons)

    names, abundances, notes = _tally(labels, keys, kept, individuals)
    energy = None
    if size_column:
        size, power = numbers[-1][kept], {"mass": exponent, "dbh": 2, "rate": 1}[size_column.role]
        with np.errstate(over="ignore"):
            energy = float(np.sum(individuals[kept] * (size / size.min()) ** power))
    columns = {column.role: column.heading for column in (labels, *number_columns)}
    return Census(
        len(names), int(abundances.sum()), energy, names, abundances, columns, left_out, notes
    )


def _choose_columns(
    table: Table, named: Mapping[str, str], counts: bool, sizes: bool
) -> tuple[Column, Column | None, Column | None]:
    """The columns of species, counts and sizes."""
    for role, name in named.items():
        if not any(column.role == role for column in table.columns):
            raise CensusError(
                f"No {role} column is named {quoted(name)}. Found {listed(table.headings)}."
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


def _tally(
    labels: Column, keys: list[str], kept: np.ndarray, individuals: np.ndarray
) -> tuple[list[str], np.ndarray, list[str]]:
    """Species, their abundances, and notes on any label that took some judgement."""
    by_text = np.bincount(labels.codes[kept], individuals[kept], minlength=len(keys))
    if by_text.sum() > 2**53:
        raise CensusError("The counts add up to more than 9e15, which float64 cannot count.")
    names: dict[str, str] = {}
    totals: dict[str, int] = {}
    respelled = []
    for code in np.flatnonzero(by_text):
        key, text = keys[code], labels.texts[code]
        if names.setdefault(key, text) != text:
            respelled.append(text)
        totals[key] = totals.get(key, 0) + int(by_text[code])
    notes = [
        f"{quoted(names[key])} is counted as a species. If it means none, name it with --missing."
        for key in sorted(MISSING & names.keys())
    ]
    if respelled:
        notes.append(
            f"Labels that differ only in letter case are one species: {listed(respelled)}."
        )
    return list(names.values()), np.array(list(totals.values())), notes
