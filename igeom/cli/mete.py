"""`igeom mete`: its options, and the analysis that they ask for."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from igeom.cli.summary import as_text, summarise
from igeom.core.errors import IgeomError, UsageError
from igeom.mete import read_census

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
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
    species: Annotated[str | None, _census("The column of species.")] = None,
    count: Annotated[str | None, _census("The column of counts.")] = None,
    mass: Annotated[str | None, _census("The column of individuals' masses.")] = None,
    dbh: Annotated[str | None, _census("The column of stem diameters.")] = None,
    rate: Annotated[str | None, _census("The column of metabolic rates.")] = None,
    exponent: Annotated[float, _census("Rate = mass ^ exponent.")] = 0.75,
    no_counts: Annotated[bool, _census("Each row is one individual.", "--no-counts")] = False,
    no_sizes: Annotated[bool, _census("Ignore mass, dbh and rate.", "--no-sizes")] = False,
    missing: Annotated[
        list[str] | None, _census("A label that means no species; repeatable.")
    ] = None,
    decimal: Annotated[
        str | None, _census("The decimal mark, where the file leaves doubt.")
    ] = None,
    sheet: Annotated[str | None, _census("The workbook's sheet.")] = None,
) -> None:
    """Fit METE to a community, beside the Lambert-W closed forms.

    With no arguments, the community is a published one of Hawaiian arthropods.
    """
    state: Any = species_count, individuals, energy
    columns: Any = {"species": species, "count": count, "mass": mass, "dbh": dbh, "rate": rate}
    census = None
    try:
        if file is not None:
            if state != (None, None, None):
                raise UsageError("Give either a census file or --S, --N and --E, not both.")
            census = read_census(
                file,
                **columns,
                exponent=exponent,
                counts=not no_counts,
                sizes=not no_sizes,
                missing=missing or (),
                decimal=decimal,
                sheet=sheet,
            )
            source, state = repr(file.name), (census.S, census.N, census.E)
        elif any(
            [*columns.values(), exponent != 0.75, no_counts, no_sizes, missing, decimal, sheet]
        ):
            raise UsageError("The options for reading a census need a file.")
        elif state == (None, None, None):
            source, state = _BUILT_IN
        elif None in state[:2]:
            raise UsageError("Give both --S and --N; --E is optional.")
        else:
            source = "the given state"
        S, N, E = state
        record = summarise(S, N, E, model, census)
    except IgeomError as error:
        _write(f"Error: {error}", sys.stderr)
        raise typer.Exit(1) from None
    _write(
        json.dumps([record], indent=2, allow_nan=False) if as_json else as_text(record, source),
        sys.stdout,
    )


def _write(text: str, stream: Any) -> None:
    encoding = stream.encoding or "ascii"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
