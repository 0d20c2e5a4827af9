"""Each column's opening rows, and what they show about which columns of a matrix are counts."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from igeom.mete.census.cells import Cell, text_of
from igeom.mete.census.errors import CensusError, quoted
from igeom.mete.census.names import (
    MISSING,
    OF_SPECIES,
    PLACE_ROLES,
    SIZE_ROLES,
    describes_a_site,
    is_among,
    is_total,
    name_of,
    role_of,
)
from igeom.mete.census.numbers import number_in

_NUMERIC = re.compile(r"-?[.,]?\d[\d ,.']*(e[+-]?\d+)?( ?[a-z%]{1,8}\.?)?|#.*[!?]", re.IGNORECASE)
_YEARS = (1700, 2200)
_CODE_LENGTH = 4  # a heading up to this long, such as AGE, may be the code of a species or a site


class Wanted(NamedTuple):
    """What the user has said about the table."""

    named: Mapping[str, str]  # headings, by role
    labels: Mapping[str, str]  # headings to group or select by, which may have another role too
    layout: str | None
    ignore: Sequence[str]
    include: Sequence[str]


class Sample(NamedTuple):
    """A column's opening rows, from which its role is judged."""

    position: int
    heading: str
    role: str | None
    texts: list[str]
    values: np.ndarray  # NaN for a blank, infinity for text

    @property
    def numeric(self) -> bool:
        return holds_numbers(self.texts)

    @property
    def blank(self) -> bool:
        return bool(np.isnan(self.values).all())

    @property
    def whole(self) -> bool:
        values = self.values[np.isfinite(self.values)]
        return bool(np.all((values >= 0) & (values % 1 == 0)))

    @property
    def numbers_the_rows(self) -> bool:
        values = self.values[np.isfinite(self.values)]
        return len(values) > 1 and values[0] <= 1 and bool(np.all(np.diff(values) == 1))

    @property
    def suggestive(self) -> bool:
        """True if its heading suggests something other than a site's or a species' counts."""
        described = self.role not in (None, "doubtful count") or describes_a_site(self.heading)
        return described or is_total(self.heading) or not self.heading


def sample_of(
    position: int, heading: str, body: Sequence[Sequence[Cell]], wanted: Wanted
) -> Sample:
    cells = [row[position] if position < len(row) else "" for row in body]
    texts = list(map(text_of, cells))
    readings = [
        [number_in(*pair, mark) for pair in zip(cells, texts, strict=True)] for mark in ".,"
    ]
    values = np.array(min(readings, key=lambda values: np.isinf(values).sum()), dtype=float)
    return Sample(position, heading, role_of(heading, wanted.named), texts, values)


def holds_numbers(texts: Sequence[str]) -> bool:
    """True if most are numbers, so that one mistake does not hide a column from the reader."""
    filled = [text for text in texts if text.casefold() not in MISSING and re.search(r"\w", text)]
    return 2 * sum(bool(_NUMERIC.fullmatch(text)) for text in filled) >= len(filled)


def count_columns(columns: list[Sample], wanted: Wanted, species_at: int | None) -> list[int]:
    """The positions of a matrix's counts. A heading alone never rules out a column of numbers.

    `species_at` is the position of the column of species, if they are in the rows.
    """
    included = {s.position for s in columns if is_among(s.heading, wanted.include)}
    columns = [s for s in columns if s.position or s.position in included or not s.numbers_the_rows]
    cells = {
        s.position: s for s in columns if s.position in included or (s.numeric and not s.suggestive)
    }
    if not cells:
        return []
    first, last = cells[min(cells)], cells[max(cells)]
    sums = sum(np.nan_to_num(sample.values, posinf=0) for sample in cells.values())
    for sample in columns:
        at, values = sample.position, np.nan_to_num(sample.values, posinf=0)
        if at in cells:
            is_sum = len(cells) > 2 and np.all(sums == 2 * values)
            if is_sum and sample.role == "doubtful count" and at not in included:
                del cells[at]  # a total under another name, such as N
            elif at < (species_at or 0) < last.position and at not in included:
                raise may_be_counts(sample)  # the species part it from the other counts
        elif not sample.numeric and first.position < at < last.position:
            raise CensusError(
                f"{quoted(sample.heading)} holds text, and parts the counts under "
                f"{quoted(first.heading)} from those under {quoted(last.heading)}. Name what is no "
                "count with --ignore, or the species with --species; or pass --layout list."
            )
        elif not sample.numeric:
            if values.any() and not sample.suggestive:
                raise may_be_counts(sample)
        elif not (np.all(sums == values) or _describes(sample, first, species_at)):
            raise may_be_counts(sample)
    return list(cells)


def _describes(sample: Sample, first: Sample, species_at: int | None) -> bool:
    """True if a column's values, or its place before the `first` counts, bear out its heading."""
    values, name = sample.values[np.isfinite(sample.values)], name_of(sample.heading)
    years = name == "year" and np.all((_YEARS[0] < values) & (values < _YEARS[1]))
    if not len(values) or not sample.whole or years:
        return True
    if species_at is None:
        could_be_a_code = max(len(name), len(first.heading)) <= _CODE_LENGTH
        in_place = sample.role in PLACE_ROLES or sample.numbers_the_rows or not could_be_a_code
    else:  # the other columns are sites, and one of those may well be called Depth
        in_place = sample.position < species_at or sample.role in OF_SPECIES
    return in_place and sample.position < first.position


def may_be_counts(sample: Sample) -> CensusError:
    name = quoted(sample.heading or f"column {sample.position + 1}")
    sizes = f", or with --{sample.role} if they are sizes" * (sample.role in SIZE_ROLES)
    unequal = " It is not the sum of the others." * is_total(sample.heading)
    return CensusError(
        f"The numbers under {name} may be counts of this matrix.{unequal} If they are, name the "
        f"column with --include; if not, with --ignore{sizes}."
    )
