"""Site-by-species matrices: telling them from lists, and which way round they are."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from igeom.mete.census.errors import CensusError, quoted
from igeom.mete.census.names import MISSING, describes_a_site, is_total, role_of, tidy

LAYOUTS = ("list", "species-in-rows", "species-in-columns")

_COUNT = re.compile(r"-?\d+([ ,.']\d{3})*([.,]0+)?( ?[a-z%]{1,8}\.?)?")  # perhaps with a unit
_NUMBERED = re.compile(r"(?P<stem>.*?)[ _.-]*\d+[a-z]?", re.IGNORECASE)
_BINOMIAL = re.compile(r"[A-Z][a-z]*\.?[ ._][a-z]{2,}.*")

Rows = Sequence[Sequence[str]]


class Wanted(NamedTuple):
    """What the user has said about the table."""

    named: Mapping[str, str]  # headings, by role
    layout: str | None


def matrix_header(opening: Rows) -> tuple[int, int]:
    """Where no column is named for species: the width of the likely header, and its row."""
    widths = [
        max((i + 1 for i, cell in enumerate(row) if cell.strip()), default=0) for row in opening
    ]
    width = max(widths, default=0)
    wide = [
        i
        for i, row in enumerate(opening)
        if widths[i] >= max(width - 1, 3) and sum(map(bool, row)) >= width / 2
    ]
    if not wide:
        return 0, 0
    below = [i for i in range(wide[0] + 1, len(opening)) if widths[i]]
    second_header = (
        below and below[0] in wide and not _holds_counts(opening[below[0]][width // 2 :])
    )
    at = below[0] if second_header else wide[0]
    body = [cell for row in opening[at + 1 :] for cell in row[width // 2 :]]
    return (width, at) if any(body) and _holds_counts(body) else (0, 0)


def assign_roles(header: Sequence[str], body: Rows, wanted: Wanted) -> dict[int, str]:
    """The role of each column that is needed. In a matrix, a column of counts is a "cell"."""
    roles = {
        i: role for i, heading in enumerate(header) if (role := role_of(heading, wanted.named))
    }
    species = next((i for i, role in roles.items() if role == "species"), None)
    listed = species is not None and "count" in roles.values()
    if wanted.layout == "list" or (wanted.layout is None and listed):
        return roles
    body = [row for row in body if "".join(row).strip()]
    columns = [[tidy(row[i]) if i < len(row) else "" for row in body] for i in range(len(header))]
    runs = _runs_of_counts(header, columns, roles)
    cells = max(runs, key=len, default=[])
    labels = [label.casefold() for label in columns[species or 0] if label]

    layout = wanted.layout
    if layout is None and species is not None:
        empty = [
            text.casefold() in MISSING or not text.strip("0.,")
            for i in cells
            for text in columns[i]
        ]
        distinct = len(set(labels)) / max(len(labels), 1)
        if len(cells) < 2 or distinct < 0.75 or (distinct < 1 and sum(empty) < len(empty) / 5):
            return roles
        layout = "species-in-rows"
    elif layout is None and len(cells) >= 2:
        across = _species_likeness([tidy(header[i]) for i in cells])
        unlabelled = _is_first_species(header[0], columns[0])
        down = -1 if unlabelled or describes_a_site(header[0]) else _species_likeness(columns[0])
        if across == down:
            raise CensusError(
                "No column is named for species. In a list, name that column with --species. "
                "If it is a matrix, pass --layout species-in-rows or --layout species-in-columns."
            )
        layout = "species-in-columns" if across > down else "species-in-rows"
    if not cells or layout is None:
        return roles
    if len(runs) > 1:
        before, after = (quoted(tidy(header[i])) for i in (runs[0][-1], runs[1][0]))
        raise CensusError(
            f"Other columns part the counts under {before} from those under {after}. Remove any "
            "that are not counts, or name the one that identifies species with --species."
        )
    kept = {i: role for i, role in roles.items() if role not in ("doubtful count", "count")}
    if layout == "species-in-columns":
        if cells[0] == 1 and 0 not in kept and _is_first_species(header[0], columns[0]):
            return kept | dict.fromkeys([0, *cells], "cell")
        return (
            {0: "site"}
            | {i: r for i, r in kept.items() if r != "species"}
            | dict.fromkeys(cells, "cell")
        )
    return kept | {species or 0: "species"} | dict.fromkeys(cells, "cell")


def _is_first_species(heading: str, texts: Sequence[str]) -> bool:
    """True if the first column holds counts as well, so that the sites have no labels."""
    if not heading.strip() or describes_a_site(heading) or not _holds_counts(texts):
        return False
    return _species_likeness([tidy(heading)]) > 0 or len(set(texts)) < len(texts) or "0" in texts


def _holds_counts(cells: Sequence[str]) -> bool:
    """True if most are counts, so that one mistake does not hide a column from the reader."""
    filled = [cell.strip() for cell in cells if cell.strip().casefold() not in MISSING]
    return 2 * sum(bool(_COUNT.fullmatch(cell)) for cell in filled) >= len(filled)


def _runs_of_counts(
    header: Sequence[str], columns: Rows, roles: Mapping[int, str]
) -> list[list[int]]:
    """The columns of counts. Totals and columns without a heading are passed over."""

    def is_cell(i: int) -> bool:
        described = roles.get(i, "doubtful count") != "doubtful count" or describes_a_site(
            header[i]
        )
        return not described and _holds_counts(columns[i])

    candidates = [i for i in range(1, len(header)) if header[i].strip() and not is_total(header[i])]
    return [list(run) for counts, run in groupby(candidates, is_cell) if counts]


def _species_likeness(labels: Sequence[str]) -> int:
    """1 for labels that look like species, -1 for those that look like sites, and else 0."""
    labels = [label for label in labels if label and not is_total(label)]
    stems = [m["stem"].casefold() for label in labels if (m := _NUMBERED.fullmatch(label))]
    if len(stems) >= 0.9 * len(labels):
        if set(stems) <= {"s", "sp", "spp", "species", "otu", "asv", "taxon"}:
            return int(set(stems) != {"s"})
        return -int(all(len(stem) < 2 or describes_a_site(stem) for stem in stems))
    if all(describes_a_site(re.split(r"[ _.-]", label)[0]) for label in labels):
        return -1
    return int(sum(bool(_BINOMIAL.fullmatch(label)) for label in labels) >= 0.8 * len(labels))
