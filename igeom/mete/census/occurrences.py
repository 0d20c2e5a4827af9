"""Darwin Core occurrences: absences, quantities and ranks (https://dwc.tdwg.org/terms)."""

import re

import numpy as np

from igeom.mete.census.cells import Column, Table
from igeom.mete.census.errors import quoted
from igeom.mete.census.names import MISSING, name_of

_ABSENT = {"absent", "notdetected"}
_INDIVIDUALS = {
    "individuals",
    "individual",
    "individualcount",
    "numberofindividuals",
    "ind",
    "count",
}
_OF_A_SPECIES = {"species", "subspecies", "variety", "varietas", "form", "forma", *MISSING}


def absences(table: Table) -> dict[str, tuple[Column, np.ndarray]]:
    """The rows that record a species as not found, by the reason to leave them out."""
    if not (found := table.find("presence")):
        return {}
    return {"an absence": (found[0], found[0].where(lambda text: name_of(text) in _ABSENT))}


def with_quantities(table: Table, count: Column | None, used: np.ndarray) -> Column | None:
    """The column of counts, completed by each organismQuantity that is a number of individuals."""
    quantity, kind = (next(iter(table.find(role)), None) for role in ("quantity", "quantity type"))
    if quantity is None or not (given := used & quantity.filled()).any():
        return count
    counted = count.filled() if count else np.zeros_like(given)
    of_individuals = given & (kind.where(_names_individuals) if kind else False)
    table.refuse(
        kind or quantity,
        given & ~of_individuals & ~counted,
        "so the quantity is not known to count individuals. If it does, name its column with "
        "--count; otherwise choose the rows that do with --only",
    )
    if count is None:
        return quantity._replace(role="count")
    both = Column(
        f"{count.heading} + {quantity.heading}",
        "count",
        [*count.cells, *quantity.cells],
        [*count.texts, *quantity.texts],
        np.where(of_individuals, len(count.cells) + quantity.codes, count.codes),
    )
    keys = both._replace(codes=np.stack([both.codes, count.codes])).keys()
    why = f"but {quoted(quantity.heading)} differs. Choose one with --count"
    table.refuse(count, counted & (keys[0] != keys[1]), why)
    return both if of_individuals.any() else count


def _names_individuals(kind: str) -> bool:
    return re.sub(r"[\s_.]", "", kind.casefold()) in _INDIVIDUALS


def rank_notes(table: Table, kept: np.ndarray) -> list[str]:
    for rank in table.find("rank"):
        if rows := np.sum(kept & rank.where(lambda text: text.casefold() not in _OF_A_SPECIES)):
            return [
                f"Rows not identified to species: {rows}. Each such name counts as a species. "
                f"To leave them out, pass --only {quoted(rank.heading + '=species')}."
            ]
    return []
