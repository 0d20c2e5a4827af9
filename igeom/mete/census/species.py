"""Which species each row belongs to."""

import re
from collections import Counter

import numpy as np

from igeom.mete.census.cells import Column, Table, column_of, combine, key_of
from igeom.mete.census.errors import listed, quoted
from igeom.mete.census.names import MISSING, is_total, name_of

_MAY_BE_NO_SPECIES = MISSING | {"-", "?", "none", "unknown", "unidentified", "indet"}


def with_genus(table: Table) -> Table:
    """The table with the genus put before each label that is only an epithet."""
    genus = next((column for column in table.find("genus") if column.filled().any()), None)
    if genus is None:
        return table
    columns = [_binomials(table, genus, c) if c.role == "species" else c for c in table.columns]
    return table._replace(columns=columns)


def _binomials(table: Table, genus: Column, species: Column) -> Column:
    def is_bare(genus: str, label: str) -> bool:
        no_name = (
            key_of(label) in MISSING | table.missing or label in table.flaws or is_total(label)
        )
        return not (no_name or re.match(rf"{re.escape(genus)}[ _.]", label, re.IGNORECASE))

    joint = combine(genus.codes, species.codes)
    rows = np.sort(np.unique(joint, return_index=True)[1])  # the first of each pair
    codes = np.argsort(joint[rows])[joint]
    pairs = [(genus.texts[genus.codes[i]], species.texts[species.codes[i]]) for i in rows]
    pairs = [("" if g.casefold() in MISSING else g, label) for g, label in pairs]
    bare = {(g.casefold(), label.casefold()) for g, label in pairs if is_bare(g, label)}
    genera = Counter(label for g, label in bare if g)
    epithets = re.fullmatch("species(name)?|.*epithet", name_of(species.heading)) and any(
        label.islower() and is_bare(g, label) and g for g, label in pairs
    )
    if not (epithets or max(genera.values(), default=0) > 1):
        return species  # its labels are codes or whole names
    orphans = np.array([not g and label.casefold() in genera for g, label in pairs])[codes]
    table.refuse(species, orphans, "with no genus. Fill that in, or pass --ignore for its column")
    table.refuse_flaws(genus, species.filled())
    names = [f"{g} {label}" if is_bare(g, label) else label for g, label in pairs]
    return column_of(f"{genus.heading} + {species.heading}", "species", names, codes)


def unnamed(table: Table, labels: Column, number_columns: list[Column]) -> np.ndarray:
    """The rows with no species. NA is a real code unless the file uses it for blanks."""
    in_numbers = {text.casefold() for column in number_columns for text in column.texts} & MISSING
    blank = {"", "n/a", "#n/a", *in_numbers, *table.missing, *["na"] * table.written_by_r}
    return labels.where(lambda text: key_of(text) in blank)


def identify(labels: Column, kept: np.ndarray) -> tuple[list[str], np.ndarray, list[str]]:
    """The species, each kept row's index among them, and notes on labels that took judgement."""
    keys = [text.casefold() for text in labels.texts]
    names: dict[str, str] = {}
    respelled = []
    for code in np.flatnonzero(np.bincount(labels.codes[kept])).tolist():
        if names.setdefault(keys[code], labels.texts[code]) != labels.texts[code]:
            respelled.append(labels.texts[code])
    notes = [
        f"{quoted(names[key])} is counted as a species. If it means none, name it with --missing."
        for key in sorted(_MAY_BE_NO_SPECIES & names.keys())
    ]
    if respelled:
        notes.append(
            f"Labels that differ only in letter case are one species: {listed(respelled)}."
        )
    if name_of(labels.heading) == "scientificname":
        heads = {
            name: re.match(r"\w+ (?!spp?\b|cf\b|aff\b)[a-z-]+", name) for name in names.values()
        }
        seen = Counter(head[0] for head in heads.values() if head)
        if shared := sorted(name for name, head in heads.items() if head and seen[head[0]] > 1):
            notes.append(
                f"Names that share a binomial are counted as different species: {listed(shared)}. "
                "To join them, name a column of binomials with --species."
            )
    order = {key: i for i, key in enumerate(names)}
    index = np.array([order.get(key, -1) for key in keys], dtype=np.int32)[labels.codes[kept]]
    return list(names.values()), index, notes
