"""Recognising columns and species by their names."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

SIZE_ROLES = ("mass", "dbh", "rate")
OF_SPECIES = ("genus", *SIZE_ROLES, "doubtful dbh", "doubtful mass")
PLACE_ROLES = ("row", "column", "x", "y")
MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}

_USUAL = {
    "species": "species spp sp speciesid taxon speciesname speciescode spcode sppcode taxonname "
    "taxonid scientificname mnemonic",
    "genus": "genus genusname genericname",
    "epithet": "epithet specificepithet speciesepithet",
    "count": "count counts abundance abund individuals nindividuals numberofindividuals "
    "individualcount",
    "mass": "mass weight bodymass bodyweight",
    "dbh": "dbh",
    "rate": "rate metabolicrate",
    "row": "row",
    "column": "column col",
    "x": "x gx px",
    "y": "y gy py",
    "doubtful count": "n number num freq frequency qty total cover density catch",
    "doubtful mass": "size bodysize",
    # Darwin Core
    "occurrence": "occurrenceid basisofrecord gbifid",
    "quantity": "organismquantity",
    "quantity type": "organismquantitytype",
    "presence": "occurrencestatus",
    "rank": "taxonrank",
    # ForestGEO, and tables like its
    "tree": "treeid tree treeno treenumber idtree",
    "tag": "tag treetag",
    "stem": "stemid stemtag stemno stemnumber idstem stem",
    "plot": "plot plotid plotname site siteid",
    "census": "plotcensusnumber censusid censusnumber censusno census",
    "status": "status treestatus vitality alive dead isalive isdead",
    "stem status": "dfstatus stemstatus",
    "highest": "highhom",
}
_ROLES = {name: role for role, names in _USUAL.items() for name in names.split()}
_SUGGESTIVE = {  # a heading with one of these words is asked about, if no column is sure
    "doubtful count": "count counts abundance individuals quantity",
    "doubtful dbh": "dbh diameter diam dap gbh girth circumference",
    "doubtful mass": "mass weight wt wgt biomass",
    "doubtful status": "status",
}
_DESCRIPTORS = """site sites plot plots quadrat transect sample station trap stand cell subplot
    block replicate rep id record recordid year month day date week time visit area lat latitude lon
    long longitude elevation altitude depth treatment habitat age sex stage length height notes
    richness ph temperature""".split()
_METADATA = """all overall mean average median gesamt summe canopy slope aspect soil moisture effort
    nights cover number diversity index shannon simpson evenness tsn aphiaid""".split()
_UNITS = {"g", "mg", "ug", "μg", "kg", "grams", "mm", "cm", "m", "in", "w", "mw"}


def tidy(text: str) -> str:
    """`text` without stray spaces or invisible characters, and with one spelling of each letter."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", "".join(map(_plain, text)))
    return " ".join(text.split())


def _plain(character: str) -> str:
    kind = unicodedata.category(character)
    if kind in ("Cc", "Cf") and not character.isspace():
        return ""
    # Superscripts, fractions and circled numbers must not turn into digits.
    return character if kind == "No" else unicodedata.normalize("NFKC", character)


def is_total(label: str) -> bool:
    pattern = r"((grand |sub-? ?)?totals?([ _].*)?|.*[ _](sub-?)?total|sum|all species):?"
    return bool(re.fullmatch(pattern, tidy(label).casefold()))


def name_of(heading: str) -> str:
    """A heading without its case, punctuation, unit or Darwin Core prefix."""
    words = re.findall(r"[^\W_]+", re.sub(r"[(\[].*[)\]]|^dwc:", "", tidy(heading).casefold()))
    return "".join(words[:-1] if len(words) > 1 and words[-1] in _UNITS else words)


def describes_a_site(heading: str) -> bool:
    """True for a heading, such as "plot_id" or "Year", that does not suggest counts."""
    return re.sub(r"(?<=...)(id|no|number|name|code)$", "", name_of(heading)) in _DESCRIPTORS


def names_metadata(label: str) -> bool:
    """True for a label in a matrix, such as "All" or "Body mass", that is hardly a species'."""
    measure = len(label) > 1 and role_of(label, {}) in ("count", *SIZE_ROLES, *_SUGGESTIVE)
    return measure or describes_a_site(label) or name_of(label) in _METADATA


def mentions_metadata(label: str) -> bool:
    return any(map(names_metadata, re.findall(r"[^\W_]+", label)))


def is_among(heading: str, names: Sequence[str]) -> bool:
    return tidy(heading).casefold() in [tidy(name).casefold() for name in names]


def role_of(heading: str, named: Mapping[str, str]) -> str | None:
    """What a column holds. `named` gives the user's own choices, by role, which come first."""
    for role, name in named.items():
        if is_among(heading, [name]):
            return role
    usual = _ROLES.get(name_of(heading))
    if usual is None:
        words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold()))
        return next((role for role, hints in _SUGGESTIVE.items() if words & {*hints.split()}), None)
    if usual in SIZE_ROLES and not named.keys().isdisjoint(SIZE_ROLES):
        return "doubtful dbh" if usual == "dbh" else "doubtful mass"
    return None if usual in named else usual


def header_score(row: Sequence[str], named: Mapping[str, str]) -> tuple[int, int]:
    """How much `row` looks like a census's header: (0, 0) unless it names the species."""
    roles = {role_of(cell, named) for cell in row if len(cell) < 200}
    roles &= {"species", "epithet", "genus", "count", "quantity", *SIZE_ROLES}
    return (len(roles), len(row)) if roles & {"species", "epithet"} else (0, 0)
