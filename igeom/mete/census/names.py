"""Recognising columns and species by their names."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

SIZE_ROLES = ("mass", "dbh", "rate")
PLACE_ROLES = ("row", "column", "x", "y")
MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}

_USUAL = {
    "species": "species spp sp speciesid taxon speciesname speciescode spcode sppcode taxonname "
    "taxonid scientificname",
    "count": "count counts abundance abund individuals nindividuals numberofindividuals "
    "individualcount",
    "mass": "mass weight bodymass bodyweight",
    "dbh": "dbh",
    "rate": "rate metabolicrate",
    "row": "row",
    "column": "column col",
    "x": "x gx",
    "y": "y gy",
    "doubtful count": "n number num freq frequency quantity qty total",
}
_ROLES = {name: role for role, names in _USUAL.items() for name in names.split()}
_TOTALS = {"total", "totals", "sum", "subtotal", "grand total", "all species"}
_OF_SITES = """site sites plot plots quadrat transect sample station trap stand cell subplot block
    replicate rep id record recordid year month day date week time visit area lat latitude lon long
    longitude elevation altitude depth treatment habitat age sex stage length height notes
    richness"""
_UNITS = {"g", "mg", "ug", "μg", "kg", "grams", "mm", "cm", "m", "in", "w", "mw"}


def tidy(text: str) -> str:
    """`text` without stray spaces or invisible characters, and with one spelling of each accent."""
    if not (text.isascii() and text.isprintable()):
        letters = unicodedata.normalize("NFKC", text)
        text = "".join(
            c for c in letters if c.isspace() or unicodedata.category(c) not in ("Cc", "Cf")
        )
    return " ".join(text.split())


def is_total(label: str) -> bool:
    return tidy(label).casefold().rstrip(":") in _TOTALS


def describes_a_site(heading: str) -> bool:
    """True for a heading, such as "plot_id" or "Year", under which numbers are not counts."""
    words = re.findall(r"[^\W_]+", re.sub(r"[(\[].*[)\]]", "", heading.casefold()))
    name = re.sub(r"(?<=...)(id|no|number|name|code)$", "", "".join(words))
    return name in _OF_SITES.split()


def role_of(heading: str, named: Mapping[str, str]) -> str | None:
    """What a column holds. `named` gives the user's own choices, by role, which come first."""
    heading = tidy(heading).casefold()
    for role, name in named.items():
        if tidy(name).casefold() == heading:
            return role
    words = re.findall(r"[^\W_]+", re.sub(r"[(\[].*[)\]]", "", heading))
    if len(words) > 1 and words[-1] in _UNITS:
        words.pop()
    usual = _ROLES.get("".join(words))
    size_is_named = usual in SIZE_ROLES and not named.keys().isdisjoint(SIZE_ROLES)
    return None if usual in named or size_is_named else usual


def header_score(row: Sequence[str], named: Mapping[str, str]) -> tuple[int, int]:
    """How much `row` looks like a census's header: (0, 0) unless it names the species."""
    roles = {role_of(cell, named) for cell in row if len(cell) < 200} - {None, "doubtful count"}
    roles -= set(PLACE_ROLES)
    return (len(roles), len(row)) if "species" in roles else (0, 0)
