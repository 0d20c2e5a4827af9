"""`igeom mete`: its options, and the analysis that they ask for."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from igeom.cli.groups import as_csv, groups_as_text, summarise_groups
from igeom.cli.summary import as_text, summarise
from igeom.core.errors import IgeomError, UsageError
from igeom.mete import Census, read_census

# Gruner (2007), Biological Journal of the Linnean Society 90: 551.
_BUILT_IN = "Hawaiian arthropods (Gruner 2007)", (76.0, 547.0, 15868.26)


def _state(flag: str, meaning: str) -> Any:
    return typer.Option(flag, help=meaning, rich_help_panel="State variables, in place of a file")


def _census(meaning: str, *flags: str) -> Any:
    return typer.Option(*flags, help=meaning, rich_help_panel="Reading a census")


def mete(
    file: Annotated[Path | None, typer.Argument(help="A census: CSV, TSV or xlsx.")] = None,
    species_count: Annotated[float | None, _state("--S", "Number of species.")] = None,
    individuals: Annotated[float | None, _state("--N", "Number of individuals.")] = None,
    energy: Annotated[
        float | None, _state("--E", "Total metabolic rate over the smallest.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="mete, mete-truncated, mete-logseries or mete-lambert.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(help="Fit each group of this column; repeatable.")
    ] = None,
    distances: Annotated[
        bool, typer.Option("--distances", help="Add Fisher-Rao distances between the groups.")
    ] = False,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report to this file.")] = None,
    to_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
    to_csv: Annotated[bool, typer.Option("--csv", help="Print only CSV.")] = False,
    species: Annotated[str | None, _census("The column of species.")] = None,
    count: Annotated[str | None, _census("The column of counts.")] = None,
    mass: Annotated[str | None, _census("The column of individuals' masses.")] = None,
    dbh: Annotated[str | None, _census("The column of stem diameters.")] = None,
    rate: Annotated[str | None, _census("The column of metabolic rates.")] = None,
    x: Annotated[str | None, _census("The column of x positions.", "--x")] = None,
    y: Annotated[str | None, _census("The column of y positions.", "--y")] = None,
    extent: Annotated[
        tuple[float, float, float, float] | None, _census("The plot: x0 x1 y0 y1.")
    ] = None,
    only: Annotated[
        list[str] | None, _census("COLUMN=VALUE: read only such rows; repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None, _census("A column, or a row of a matrix, to pass over; repeatable.")
    ] = None,
    include: Annotated[
        list[str] | None, _census("A column or row of a matrix that holds counts; repeatable.")
    ] = None,
    stems: Annotated[str | None, _census("For a tree with several: sum, largest or each.")] = None,
    layout: Annotated[str | None, _census("list, species-in-rows or species-in-columns.")] = None,
    exponent: Annotated[float | None, _census("Rate = mass ^ exponent; 0.75 by default.")] = None,
    no_counts: Annotated[bool, _census("Each row is one individual.", "--no-counts")] = False,
    no_sizes: Annotated[bool, _census("Ignore mass, dbh and rate.", "--no-sizes")] = False,
    missing: Annotated[
        list[str] | None, _census("A code for no species or no size; repeatable.")
    ] = None,
    decimal: Annotated[
        str | None, _census("The decimal mark, where the file leaves doubt.")
    ] = None,
    sheet: Annotated[str | None, _census("The workbook's sheet.")] = None,
    encoding: Annotated[
        str | None, _census("The text's encoding, unless UTF-8, UTF-16 or Windows-1252.")
    ] = None,
) -> None:
    """Fit METE to a community, beside the Lambert-W closed forms.

    With no arguments, the community is a published one of Hawaiian arthropods.
    """
    state: Any = species_count, individuals, energy
    given = {
        "species": species, "count": count, "mass": mass, "dbh": dbh, "rate": rate, "x": x, "y": y,
        "by": [name.strip() for names in by or () for name in names.split(",")] or None,
        "layout": layout, "exponent": exponent, "missing": missing, "decimal": decimal,
        "sheet": sheet, "extent": extent, "encoding": encoding,
        "only": only, "ignore": ignore, "include": include, "stems": stems,
        "counts": False if no_counts else None, "sizes": False if no_sizes else None,
    }  # fmt: skip
    options: Any = {name: value for name, value in given.items() if value is not None}
    try:
        if to_json and to_csv:
            raise UsageError("Choose one of --json and --csv.")
        if distances and not by:
            raise UsageError("--distances are between groups, so they need --by.")
        if file is None and (options or report):
            raise UsageError("The options for reading a census, and --report, need a file.")
        if file is not None and state != (None, None, None):
            raise UsageError("Give either a census file or --S, --N and --E, not both.")
        options |= {"only": _selections(only)} if only else {}
        census = None if file is None else read_census(file, **options)
        if file and report and report.exists() and (report.samefile(file) or not report.is_file()):
            raise UsageError("The report would replace the census, or something that is no file.")
        source, (S, N, E) = _community(file, census, state)
        groups = summarise_groups(census, model, distances) if census and by else []
        records = groups if groups and not report else [summarise(S, N, E, model, census)]
        if census and report:
            from igeom.cli.report import build_report, write_whole  # which loads matplotlib

            write_whole(report, build_report(census, records[0], groups, source))
    except IgeomError as error:
        _write(f"Error: {error}", sys.stderr)
        raise typer.Exit(1) from None

    if to_json:
        text = json.dumps(groups or records, indent=2, allow_nan=False)
    elif to_csv:
        text = as_csv(groups or records, census)
    else:
        text = (
            groups_as_text(census, groups, source)
            if census and groups
            else as_text(records[0], census, source)
        )
    _write(text, sys.stdout)


def _selections(pairs: list[str]) -> dict[str, list[str]]:
    """The values that --only gives for each column."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        column, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"--only takes COLUMN=VALUE, such as year=2020, not {pair!r}.")
        values.setdefault(column.strip().casefold(), []).append(value)
    return values


def _community(file: Path | None, census: Census | None, state: Any) -> tuple[str, Any]:
    """What to call the community, and its S, N and E."""
    if file and census:
        return repr(file.name), (census.S, census.N, census.E)
    if state == (None, None, None):
        return _BUILT_IN
    if None in state[:2]:
        raise UsageError("Give both --S and --N; --E is optional.")
    return "the given state", state


def _write(text: str, stream: Any) -> None:
    encoding = stream.encoding or "ascii"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
