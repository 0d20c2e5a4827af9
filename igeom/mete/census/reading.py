"""From a table of individuals, species or sites to a census."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from igeom.mete.census import forests, occurrences
from igeom.mete.census.cells import Column, Table, cell_of, combine, key_of, text_of
from igeom.mete.census.census import Census, Records
from igeom.mete.census.errors import CensusError, listed, quoted
from igeom.mete.census.grouping import read_groups, read_places, rows_with
from igeom.mete.census.layouts import LAYOUTS
from igeom.mete.census.melting import melt
from igeom.mete.census.names import SIZE_ROLES, is_among, is_total
from igeom.mete.census.numbers import read_numbers
from igeom.mete.census.quadrats import Extent
from igeom.mete.census.samples import Wanted
from igeom.mete.census.species import identify, unnamed, with_genus
from igeom.mete.census.tables import read_table


def read_census(
    source: Any,
    *,
    species: str | None = None,
    count: str | None = None,
    mass: str | None = None,
    dbh: str | None = None,
    rate: str | None = None,
    x: str | None = None,
    y: str | None = None,
    by: str | Sequence[str] = (),
    only: Mapping[str, Any] | None = None,
    ignore: str | Sequence[str] = (),
    include: str | Sequence[str] = (),
    layout: str | None = None,
    stems: str | None = None,
    exponent: float = 0.75,
    counts: bool = True,
    sizes: bool = True,
    extent: Extent | None = None,
    missing: Any = (),
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Census:
    """Read a list of individuals or species, or a matrix of counts by site and species.

    Args:
        source: the path of a CSV, TSV or xlsx file, or a DataFrame.
        species, count, mass, dbh, rate, x, y: headings, where they are not the usual ones.
        by: headings whose values divide it into communities; "site" for the sites of a matrix.
        only: for each of some headings, the value or values of the rows to read.
        ignore: headings of columns, or labels of a matrix's rows, to pass over.
        include: columns or rows of a matrix that hold counts, whatever they are called.
        layout: "list", "species-in-rows" or "species-in-columns", where the file leaves doubt.
        stems: where a tree has several, "sum" their rates, take the "largest", or count "each".
        exponent: an individual's metabolic rate is mass ** exponent, or dbh ** 2.
        counts: False makes every row one individual.
        sizes: False ignores mass, dbh and rate.
        extent: (x0, x1, y0, y1) of a mapped plot. By default, the box around its individuals.
        missing: codes for no species or no size, such as "unknown" or -999.
        decimal: "." or ",", for a file that does not show which it uses.
        sheet: the name of a workbook's sheet, if several hold a census.
        encoding: that of a text file which is not in UTF-8, UTF-16 or Windows-1252.
    """
    if not 0 < exponent < np.inf:
        raise CensusError(f"The exponent must be a positive number, not {exponent}.")
    _check_choice("decimal", decimal, (".", ","))
    _check_choice("layout", layout, LAYOUTS)
    _check_choice("stems", stems, forests.STEMS)
    if not isinstance(only := only or {}, Mapping):
        raise CensusError("only must map headings to values, as {'year': 2020} does.")
    options = {"species": species, "count": count, "mass": mass, "dbh": dbh, "rate": rate}
    options |= {"x": x, "y": y}
    named = {role: str(name) for role, name in options.items() if name is not None}
    by, selections = _texts(by), {f"only {i + 1}": str(name) for i, name in enumerate(only)}
    labelled = {f"group {i + 1}": name for i, name in enumerate(by)} | selections
    layout = layout if counts and count is None else "list"

    wanted = Wanted(named, labelled, layout, _texts(ignore), _texts(include))
    table = read_table(source, wanted, sheet, encoding)
    table = table._replace(decimal=decimal, missing=frozenset(map(key_of, _texts(missing))))
    consulted = table.find("cell", "site", *labelled)
    table = melt(with_genus(table), wanted)
    _check_columns(table, wanted)
    labels = _only(table, "species") or table.find("species")[0]

    # Which rows were surveyed, and which of those hold something to count.
    sites = table.find("site")
    naming = [labels, *sites, *table.find(*labelled)]
    reasons = {"a total": np.any([column.where(is_total) for column in naming], axis=0)}
    if table.matrix:
        ignored = [c.where(lambda t: is_among(t, wanted.ignore)) for c in (labels, *sites)]
        reasons["an ignored label"] = np.any(ignored, axis=0)
    for role, values in zip(selections, only.values(), strict=True):
        column = table.find(role)[0]
        reasons[f"another {quoted(column.heading)}"] = ~rows_with(column, _texts(values))
    surveyed, _ = _leave_out(reasons)
    forest, marked = forests.is_forest(table), occurrences.absences(table)
    if forest:
        marked |= forests.not_standing(table, surveyed, [c.heading for c in table.find(*labelled)])
    consulted += [column for column, _ in marked.values()]
    reasons |= {reason: rows for reason, (_, rows) in marked.items()}
    present, _ = _leave_out(reasons)
    for column in naming:
        table.refuse_flaws(column, surveyed)

    count_column = _count_column(table, present, "count" in named) if counts else None
    size_column = _size_column(table) if sizes else None
    number_columns = [column for column in (count_column, size_column) if column]
    numbers = read_numbers(_sparing_species(table, labels), number_columns, present)
    individuals = numbers[0] if count_column else np.ones(len(table.rows))
    size = numbers[-1] if size_column else np.ones(len(table.rows))
    reasons |= {
        "no species": unnamed(table, labels, number_columns),
        "zero count": individuals == 0,
        "no count": np.isnan(individuals),
        "no size": np.isnan(size),
        "zero size": size == 0,
    }
    kept, _ = _leave_out(reasons)
    power = {"mass": exponent, "dbh": 2, "rate": 1}[size_column.role] if size_column else 1
    with np.errstate(over="ignore"):
        rates = (np.where(kept, size, np.nan) / size[kept].min()) ** power

    headings, groups, membership = read_groups(table, len(by), surveyed)
    if forest:
        forests.refuse_pooled_censuses(table, kept, membership)
    if (forest and not count_column) or stems:
        lesser, rates = forests.main_stems(table, labels, kept, membership, rates, stems)
        reasons["a larger stem on the same tree"] = lesser
        consulted += table.find("tree", "tag")[:1] + table.find("stem", "census")
    kept, left_out = _leave_out(reasons)
    if table.matrix:  # most of its cells are zeros, which are no news
        left_out.pop("zero count", None)

    names, index, notes = identify(labels, kept)
    individuals, rates = individuals[kept], rates[kept] / rates[kept].min()
    if individuals.sum() > 2**53:
        raise CensusError("The counts add up to more than 9e15, which float64 cannot count.")
    grid, places, place_notes = read_places(table, kept, surveyed, extent)
    consulted += [labels, *number_columns, *places]
    if count_column and table.find("quantity"):
        consulted += table.find("quantity type")
    used = {name for column in consulted for name in (column.heading, *column.heading.split(" + "))}
    return Census(
        S=len(names),
        N=int(individuals.sum()),
        E=float(individuals @ rates) if size_column else None,
        species=names,
        abundances=np.bincount(index, individuals).astype(int),
        columns={column.role: column.heading for column in (labels, *number_columns)},
        passed_over=[heading for heading in table.headings if heading and heading not in used],
        left_out=left_out,
        notes=[*table.notes, *notes, *occurrences.rank_notes(table, kept), *place_notes],
        by=headings,
        groups=groups,
        records=Records(index, individuals, rates if size_column else None, membership[kept]),
        grid=grid,
    )


def _texts(given: Any) -> list[str]:
    """An option's one value, or each of its several."""
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return list(dict.fromkeys(text_of(cell_of(value)) for value in values))


def _check_choice(option: str, given: str | None, choices: Sequence[str]) -> None:
    if given not in (None, *choices):
        raise CensusError(f"--{option} is one of {listed(choices)}, not {quoted(given)}.")


def _check_columns(table: Table, wanted: Wanted) -> None:
    rows = [text for c in table.find("species", "site") if table.matrix for text in c.texts]
    absent = [n for role, n in {**wanted.named, **wanted.labels}.items() if not table.find(role)]
    absent += [
        n for n in (*wanted.ignore, *wanted.include) if not is_among(n, table.headings + rows)
    ]
    if absent:
        raise CensusError(
            f"No column is named {quoted(absent[0])}. Found {listed(table.headings)}."
        )
    if not len(table.rows):
        raise CensusError("The census has a header but no rows.")


def _count_column(table: Table, used: np.ndarray, is_named: bool) -> Column | None:
    count = _only(table, "count")
    count = count if is_named else occurrences.with_quantities(table, count, used)
    if count is None:
        otherwise = "if each row is one individual, pass --no-counts"
        _ask(table, ["doubtful count"], f"counts. If it does, name it with --count; {otherwise}")
        if empty := table.find("count"):
            raise CensusError(f"Column {quoted(empty[0].heading)} gives no count; {otherwise}.")
    return count


def _size_column(table: Table) -> Column | None:
    size = _only(table, *SIZE_ROLES)
    if size is None and not table.find(*SIZE_ROLES):
        remedy = "If it does, name it with --dbh, --mass or --rate; if not, pass --no-sizes"
        _ask(table, ["doubtful dbh", "doubtful mass"], f"the sizes of individuals. {remedy}")
    return size


def _ask(table: Table, roles: list[str], question: str) -> None:
    for column in table.find(*roles):
        if any(text[:1].isdigit() for text in column.texts):
            raise CensusError(f"Column {quoted(column.heading)} may hold {question}.")


def _only(table: Table, *roles: str) -> Column | None:
    """The one column with any of these roles that is not empty."""
    filled = [column for column in table.find(*roles) if column.filled().any()]
    if not all(_agree(filled[0], other) for other in filled[1:]):
        options = " or ".join(f"--{role}" for role in roles)
        headings = listed([column.heading.split(" + ")[-1] for column in filled])
        raise CensusError(f"Several columns could be meant: {headings}. Choose one with {options}.")
    return next(iter(filled), None)


def _agree(a: Column, b: Column) -> bool:
    """True if the two give the same census: the same values, or the same grouping of species."""
    rows = np.unique(combine(a.codes, b.codes), return_index=True)[1]
    texts = {(key_of(a.texts[a.codes[i]]), key_of(b.texts[b.codes[i]])) for i in rows}
    if a.role == "species":
        one_to_one = len(texts) == len({x for x, _ in texts}) == len({y for _, y in texts})
        return one_to_one and all(bool(x) == bool(y) for x, y in texts)
    return a.role == b.role and all(x == y for x, y in texts)


def _sparing_species(table: Table, labels: Column) -> Table:
    """Where a code such as 99 labels an unknown species, a size of 99 is still a size."""
    if not table.missing:
        return table
    codes = {key_of(text) for text in labels.texts if text[:1].isdigit()}
    return table._replace(missing=table.missing - codes)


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
