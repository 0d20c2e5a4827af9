"""Telling a matrix from a list, and which way round it is."""

import re
from collections.abc import Sequence

import numpy as np

from igeom.mete.census.cells import Cell
from igeom.mete.census.errors import CensusError, quoted
from igeom.mete.census.names import (
    OF_SPECIES,
    PLACE_ROLES,
    SIZE_ROLES,
    describes_a_site,
    is_among,
    is_total,
    tidy,
)
from igeom.mete.census.samples import (
    Sample,
    Wanted,
    count_columns,
    holds_numbers,
    may_be_counts,
    sample_of,
)

LAYOUTS = ("list", "species-in-rows", "species-in-columns")

_NUMBERED = re.compile(r"(?P<stem>.*?)[ _.-]*\d+[a-z]?", re.IGNORECASE)
_BINOMIAL = re.compile(r"[A-Z][a-z]*\.?[ ._][a-z]{2,}.*")


def matrix_header(opening: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Where no column is named for species: the width of the likely header, and its row."""
    widths = [max((i + 1 for i, cell in enumerate(row) if cell), default=0) for row in opening]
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
        below and below[0] in wide and not holds_numbers(opening[below[0]][width // 2 :])
    )
    at = below[0] if second_header else wide[0]
    body = [cell for row in opening[at + 1 :] for cell in row[width // 2 :]]
    return (width, at) if any(body) and holds_numbers(body) else (0, 0)


def assign_roles(
    header: Sequence[str], body: Sequence[Sequence[Cell]], wanted: Wanted
) -> tuple[list[str], list[tuple[int, str]]]:
    """The headings, and the role of each column that is needed. A matrix's counts are "cell"s."""
    samples = [sample_of(i, tidy(heading), body, wanted) for i, heading in enumerate(header)]
    headings = [s.heading or ("" if s.blank else f"column {s.position + 1}") for s in samples]
    if not any(sample.role == "species" for sample in samples):
        samples = [s._replace(role="species") if s.role == "epithet" else s for s in samples]
    labels = [
        (i, role)
        for role, name in wanted.labels.items()
        for i, heading in enumerate(headings)
        if is_among(heading, [name])
    ]
    for i, heading in enumerate(headings):
        if is_among(heading, wanted.include):
            samples[i] = samples[i]._replace(role=None, heading=heading)
    samples = [s for s in samples if not is_among(headings[s.position], wanted.ignore)]
    roles = {sample.position: sample.role for sample in samples if sample.role}
    if matrix := _matrix_roles(samples, len(body), wanted):
        # A row that is a site has no size of an individual, but it may have a position.
        others = OF_SPECIES if "species" in matrix.values() else PLACE_ROLES
        roles = {i: role for i, role in roles.items() if role in others} | matrix
    return headings, sorted(roles.items()) + labels


def _matrix_roles(samples: list[Sample], rows: int, wanted: Wanted) -> dict[int, str]:
    """The columns of species or sites, and of counts. Nothing, if it is a list."""
    roles = {sample.role for sample in samples}
    is_list = "species" in roles and roles & {"count", "quantity", "occurrence", "presence"}
    if wanted.layout == "list" or (wanted.layout is None and is_list) or not (rows and samples):
        return {}
    named = [*wanted.named.values(), *wanted.labels.values()]
    candidates = [s for s in samples if s.role == "species"]
    species = next((s for s in candidates if not s.numeric), candidates[0] if candidates else None)
    # A position needs both its coordinates: alone, "GY" is the name of a site or a species.
    lone = [role for pair in ({"x", "y"}, {"row", "column"}) if not pair <= roles for role in pair]
    samples = [s._replace(role=None) if s.role in lone else s for s in samples]
    free = [s for s in samples if s is not species and not is_among(s.heading, named)]
    plain = [s for s in free if s.numeric and not s.suggestive]

    layout = wanted.layout or (
        _way_round(samples[0], [s for s in plain if s.position > 0])
        if species is None
        else _list_or_matrix(species, samples, [s for s in plain if not s.blank], wanted)
    )
    if layout in (None, "list"):
        return {}
    if layout == "species-in-rows":
        side = species or samples[0]
        free = [s._replace(role=None) if s.role in PLACE_ROLES and s.whole else s for s in free]
        cells = count_columns([s for s in free if s is not side], wanted, side.position)
        labels = {side.position: "species"}
    else:
        labels = {0: "site"} if _labels_sites(samples[0], wanted) else {}
        free = [s for s in samples if s.position not in labels and not is_among(s.heading, named)]
        cells = count_columns(free, wanted, None)
    return dict.fromkeys(cells, "cell") | labels if cells else {}


def _list_or_matrix(
    species: Sample, samples: list[Sample], plain: list[Sample], wanted: Wanted
) -> str:
    """The layout of a table that has a column for species, and none for counts."""
    genus = next((s.texts for s in samples if s.role == "genus"), species.texts)
    names = [(g.casefold(), s.casefold()) for g, s in zip(genus, species.texts, strict=True) if s]
    distinct = len(set(names)) / max(len(names), 1)
    values = np.array([sample.values for sample in plain])
    sized = any(sample.role in SIZE_ROLES for sample in samples)
    guessed_codes = species.numeric and species is not samples[0] and "species" not in wanted.named
    if len(plain) > 1 and guessed_codes and not sized:
        doubt = f"{quoted(species.heading)} may be the column of species, or one species' counts"
    elif len(plain) > 1:
        sparse = np.mean(np.isnan(values) | (values == 0)) >= 1 / 5
        if distinct == 1 or (distinct >= 3 / 4 and sparse):
            return "species-in-rows"
        if sized or np.mean(values == 0) < 1 / 5 or not all(sample.whole for sample in plain):
            return "list"
        doubt = f"Species repeat, as in a list, but {quoted(plain[0].heading)} may hold counts"
    elif plain and plain[0].whole and (distinct == 1 or not (sized or plain[0].numbers_the_rows)):
        others = any(s.numeric and s.suggestive and s is not species for s in samples)
        matrix = " If it is a matrix, pass --layout species-in-rows." * (others and not sized)
        raise CensusError(
            f"Column {quoted(plain[0].heading)} may hold counts. If it does, name it with --count; "
            f"if each row is one individual, pass --no-counts.{matrix}"
        )
    else:
        return "list"
    raise CensusError(
        f"{doubt}. If each row is one individual, pass --layout list. If it is a matrix, pass "
        "--layout species-in-rows or --layout species-in-columns."
    )


def _way_round(first: Sample, plain: list[Sample]) -> str | None:
    """The layout of a table that has no column named for species."""
    if len(plain) < 2:
        return None
    across = _species_likeness([sample.heading for sample in plain])
    of_sites = describes_a_site(first.heading) or _is_first_species(first)
    down = -1 if of_sites else _species_likeness(first.texts)
    if across == down:
        raise CensusError(
            "No column is named for species. In a list, name that column with --species. "
            "If it is a matrix, pass --layout species-in-rows or --layout species-in-columns."
        )
    return "species-in-columns" if across > down else "species-in-rows"


def _is_first_species(first: Sample) -> bool:
    return first.numeric and not first.suggestive and _species_likeness([first.heading]) > 0


def _labels_sites(first: Sample, wanted: Wanted) -> bool:
    """False if the first column holds counts or positions, so that the sites have no labels."""
    if first.position or is_among(first.heading, wanted.include) or _is_first_species(first):
        return False
    if first.role in (*PLACE_ROLES, *SIZE_ROLES) and not first.numbers_the_rows:
        return not first.numeric
    grouped = is_among(first.heading, list(wanted.labels.values()))
    described = first.suggestive or grouped
    if first.numeric and not (described or first.numbers_the_rows):
        raise may_be_counts(first)
    return True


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
