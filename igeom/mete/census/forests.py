"""Forest plots, as ForestGEO keeps them: a row for each stem in each census, dead or alive."""

import numpy as np

from igeom.mete.census.cells import Column, Table, combine
from igeom.mete.census.errors import CensusError, quoted
from igeom.mete.census.names import name_of

STEMS = ("sum", "largest", "each")

# The tree and stem tables have the letters, and ViewFullTable the words. A stem that is "broken
# below" the height of measurement lives, but has no dbh. P is for one that had yet to recruit.
_LIVING = {"a", "alive", "live", "living", "brokenbelow"}
_NOT_LIVING = {"d", "dead", "stemdead", "g", "gone", "stemgone", "m", "missing", "p", "prior"}


def is_forest(table: Table) -> bool:
    """Elsewhere a status, a tag or even a tree can mean something else."""
    followed = table.find("tree") and table.find("census", "status", "stem status")
    return bool(followed or table.find("dbh", "doubtful dbh", "stem")) and not table.matrix


def not_standing(
    table: Table, used: np.ndarray, chosen_by: list[str]
) -> dict[str, tuple[Column, np.ndarray]]:
    """The rows of no living stem, and of a stem that was also measured higher up, by reason."""
    reasons = {}
    statuses = table.find("status", "stem status")[:1] or table.find("doubtful status")
    for status in [] if any(c.heading in chosen_by for c in statuses) else statuses:
        gone = status.where(lambda text: name_of(text) in _NOT_LIVING)
        unknown = ~gone & ~status.where(lambda text: name_of(text) in _LIVING) & status.filled()
        remedy = f"Choose the living with --only {quoted(status.heading + '=...')}"
        why = f"which may mean alive or dead. {remedy}, or name the column with --ignore"
        if status.role == "doubtful status":  # such as status1 beside status2
            table.refuse(status, used & gone, why)
        else:
            table.refuse(status, used & unknown, why)
            reasons["no living stem"] = status, gone
    for highest in table.find("highest"):
        reasons["a lower measurement"] = highest, highest.where("0".__eq__)
    return reasons


def refuse_pooled_censuses(table: Table, kept: np.ndarray, groups: np.ndarray) -> None:
    for census in table.find("census")[::-1]:  # PlotCensusNumber follows CensusID
        rows = kept & census.filled()
        places = combine(groups, *(plot.keys() for plot in table.find("plot")))[rows]
        if len(np.unique(combine(places, census.keys()[rows]))) > len(np.unique(places)):
            name = census.heading
            raise CensusError(
                f"{quoted(name)} tells several censuses apart, and pooling them would count a tree "
                f"once in each. Fit each with --by {quoted(name)}, choose one with --only "
                f"{quoted(name + '=...')}, or pool them with --ignore {quoted(name)}."
            )


def main_stems(
    table: Table,
    labels: Column,
    kept: np.ndarray,
    groups: np.ndarray,
    rates: np.ndarray,
    stems: str | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each tree's lesser stems, and the rates with a tree's own at its largest stem."""
    lesser, rows = np.zeros_like(kept), np.flatnonzero(kept)
    tree = next((c for c in table.find("tree", "tag") if c.filled()[kept].any()), None)
    if stems == "each" or (tree is None and stems is None):
        return lesser, rates
    if tree is None:
        raise CensusError("--stems needs a column that identifies trees, such as treeID or tag.")
    untagged = np.where(tree.filled(), 0, np.arange(len(kept)) + 1)
    keys = [groups, untagged, tree.keys(), *(c.keys() for c in table.find("plot", "census"))]
    trees = combine(*(key[rows] for key in keys))

    def repeats(*others: np.ndarray) -> np.ndarray:
        """The rows that agree with an earlier one in their tree and in all `others`."""
        found = kept.copy()
        found[rows[np.unique(combine(trees, *(key[rows] for key in others)), True)[1]]] = False
        return found

    again, apart = "as an earlier row does", "If they are of different dates or places, pass --by"
    each = "to count every row as an individual, pass --stems each"
    why = f"{again} for another species. {apart}; {each}"
    table.refuse(tree, repeats() & ~repeats(labels.keys()), why)
    if stem_columns := [column for column in table.find("stem") if column.filled()[kept].any()]:
        why = f"{again} for the same stem. {apart}; {each}"
        table.refuse(tree, repeats(*(column.keys() for column in stem_columns)), why)
    if stems is None:
        choice = "For stems of one tree, pass --stems sum or --stems largest"
        table.refuse(tree, repeats(), f"{again}. {choice}. {apart}; {each}")

    order = np.argsort(-rates[rows], kind="stable")
    largest = rows[order[np.unique(trees[order], return_index=True)[1]]]
    lesser[np.setdiff1d(rows, largest)] = True
    if stems == "sum":
        totals, rates = np.bincount(trees, rates[rows]), rates.copy()
        rates[largest] = totals
    return lesser, rates
