"""Rows and columns of a matrix that may be no species and no site: margins, and metadata.

Each test takes the rows, or the columns, in their order.
"""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np

from igeom.mete.census.errors import CensusError, listed
from igeom.mete.census.names import is_among, is_total, mentions_metadata, names_metadata

_NUMBERED = r".*\d.*|.*[ _.-][A-Z]"  # as Plot 3 or Plot C
_OF_SPECIES = (r"[^\W\d_]+\.?[ ._-][^\W\d_]{2,}.*", r"[A-Z]{2,}\d*", _NUMBERED)
_ODDS = 4  # against any subtotal in the matrix arising by chance
_OUT_OF_SCALE = 10_000  # as an identifier is, beside counts


def unlike_the_rest(labels: Sequence[str], of_species: bool) -> np.ndarray:
    """Labels that name metadata, lie outside the run of those of one form, or follow the total."""
    bare, at = [re.sub(r" ?[(\[].*", "", label) for label in labels], np.arange(len(labels))
    forms = _OF_SPECIES if of_species else (_NUMBERED,)
    usual = max((np.array([bool(re.fullmatch(f, b)) for b in bare]) for f in forms), key=np.sum)
    if of_species:  # "Trap nights" has the form of a binomial
        usual &= [not mentions_metadata(label) for label in labels]
    odd = np.array([names_metadata(label) for label in labels]) & ~usual
    odd &= not odd.all()
    if len(run := at[usual]) > 1 and usual[run[0] : run[-1] + 1].mean() > 1 / 2:
        odd |= (at < run[0]) | (at > run[-1])
    total = max((i for i, label in enumerate(labels) if is_total(label)), default=0)
    return odd | ((at > total) & (2 * total >= len(at)) & (of_species | ~usual))


def sums_of_others(counts: np.ndarray) -> np.ndarray:
    """Rows that are the sum of all the others, or of a run beside them and hardly by chance."""
    of_all = (2 * counts == counts.sum(axis=0)).all(axis=1) & (counts.any(axis=1).sum() > 2)
    # A count n matches by chance about once in n + 1 times.
    telling = np.log1p(counts).sum(axis=1) > np.log(_ODDS * len(counts))
    return of_all | (telling & (_ends_a_run(counts) | _ends_a_run(counts[::-1])[::-1]))


def _ends_a_run(counts: np.ndarray) -> np.ndarray:
    above, filled = np.cumsum(counts, axis=0) - counts, counts.any(axis=1)
    start = np.searchsorted(above.sum(axis=1), (above - counts).sum(axis=1))
    parts: np.ndarray = np.cumsum(filled) - filled
    return (above - above[start] == counts).all(axis=1) & (parts - parts[start] > 1)


def out_of_scale(counts: np.ndarray) -> np.ndarray:
    """Rows whose every number dwarfs the matrix's typical count, and varies too little for one."""
    least, most = counts.min(axis=1, initial=np.inf), counts.max(axis=1, initial=0)
    typical = np.quantile(counts[counts > 0], 1 / 4) if counts.any() else 1
    return (least > _OUT_OF_SCALE * typical) & (least <= most) & (most < 10 * least)


def ask_about(labels: Sequence[str], doubted: np.ndarray, include: Sequence[str], why: str) -> None:
    names = dict.fromkeys(compress(labels, doubted))
    if asked := [name for name in names if name and not is_among(name, include)]:
        raise CensusError(
            f"In this matrix, {listed(asked)} may be no species or site: {why}. Name each row or "
            "column that holds counts with --include, and each that does not with --ignore."
        )
