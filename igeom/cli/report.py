"""One self-contained HTML page on a census."""

import base64
import io
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

from igeom import plot
from igeom.cli.groups import distance_table, group_table
from igeom.cli.summary import Record, comparison, cross_check_lines, reading_lines, state_line
from igeom.core.errors import DomainError, UsageError
from igeom.mete import Census, Fit, compare_sads, goodness_of_fit, rates_goodness_of_fit

_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>
body {{ font: 16px/1.5 sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }}
.table {{ overflow-x: auto }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
td, th {{ padding: .15rem .7rem; text-align: right; border-bottom: 1px solid #ddd }}
td:first-child, th:first-child {{ text-align: left }} img {{ width: 30rem; max-width: 100% }}
</style></head><body><h1>{title}</h1>
{body}
</body></html>
"""


def build_report(census: Census, record: Record, groups: list[Record], source: str) -> str:
    """`record` is of the pooled census."""
    fit = census.fit(None if record["model"] == "mete-lambert" else record["model"])
    parts = [
        _section(
            "The community",
            state_line(record),
            *reading_lines(census),
            *record["notes"],
        ),
        _section(
            "The fit, and the Lambert-W closed forms",
            f"Model: {record['model']}.",
            *cross_check_lines(record),
        ),
        _table(comparison(record)),
        _section(
            "Which patterns fit",
            "The tests compare the census with exact samples from METE that share its state "
            "variables. A p-value under 0.05 by likelihood rejects. The other patterns have no "
            "test; their error is the typical factor between observed and predicted.",
        ),
        _table([["pattern", "evidence", "verdict"], *_verdicts(census, fit)]),
        _section("Observed and predicted"),
        *(_image(draw) for draw in _plots(census, fit)),
    ]
    if census.S >= 4:
        rivals = compare_sads(census.abundances).round(2).reset_index()
        parts += [
            _section("Rival abundance distributions"),
            _table([list(rivals), *rivals.to_numpy().tolist()]),
        ]
    if groups:
        parts += [
            _section("Groups", "Everything above is of the groups pooled."),
            _table(group_table(census, groups)),
        ]
    if groups and "distances" in groups[0]:
        parts += [_section("Fisher-Rao distances"), _table(distance_table(census, groups))]
    commonest = np.argsort(-census.abundances, kind="stable")[:10]
    parts += [
        _section("The commonest species"),
        _table(
            [
                ["species", "individuals"],
                *([census.species[i], census.abundances[i]] for i in commonest),
            ]
        ),
    ]
    return _PAGE.format(title=escape(f"METE for {source}"), body="\n".join(parts))


def write_whole(path: Path, text: str) -> None:
    """The file is replaced in one step, so a failure leaves any old one as it was."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".igeom-") as folder:
            draft = Path(folder) / "report"
            draft.write_text(text, encoding="utf-8", errors="xmlcharrefreplace")
            if target.exists():
                draft.chmod(target.stat().st_mode)
            os.replace(draft, target)
    except OSError as error:
        raise UsageError(f"Cannot write {str(path)!r}: {error.strerror}.") from None


def _verdicts(census: Census, fit: Fit) -> list[list[str]]:
    def tested(name: str, test: Callable[[], Any]) -> list[str]:
        try:
            found = test()
        except DomainError as error:
            return [name, str(error), "not tested"]
        evidence = (
            f"p = {found.p_value:.3g} by likelihood, {found.rank_p_value:.3g} by rank error "
            f"({found.replicates} replicates)"
        )
        return [name, evidence, "rejected" if found.p_value < 0.05 else "not rejected"]

    def measured(name: str, observed: Any, predicted: Any) -> list[str]:
        ratios = np.asarray(observed) / np.asarray(predicted)
        return [
            name,
            f"off by a factor of {np.exp(np.sqrt(np.mean(np.log(ratios[ratios > 0]) ** 2))):.3g}",
            "no test",
        ]

    key = jax.random.key(0)
    rows = [tested("Species abundance", lambda: goodness_of_fit(key, census.abundances))]
    if census.E is not None:
        replicates = 9999 if census.N <= 2000 else 999 if census.N <= 200_000 else 99
        rows += [
            tested(
                "Metabolic rates",
                lambda: rates_goodness_of_fit(key, *census.individuals(), replicates),
            ),
            measured(
                "Abundance and metabolism", census.mean_rates(), fit.mean_rate(census.abundances)
            ),
        ]
    if census.grid and len(table := census.species_area()[:-1]):
        rows.append(measured("Species and area", table["species"], fit.sar(table["fraction"])))
        if table["endemics"].any():
            rows.append(
                measured("Endemics and area", table["endemics"], fit.ear(table["fraction"]))
            )
    return rows


def _plots(census: Census, fit: Fit) -> list[Callable[..., Any]]:
    draws: list[Callable[..., Any]] = [plot.abundances]
    if census.E is not None:
        draws += [plot.metabolic_rates] * (census.N <= 10**8) + [
            plot.species_rates,
            plot.abundance_metabolism,
        ]
    draws = [partial(draw, census, fit) for draw in draws]
    if census.grid and census.grid.shape != (1, 1):
        draws += [partial(plot.species_area, census, fit, endemics=flag) for flag in (False, True)]
        draws.append(
            partial(plot.spatial_abundance, census, census.species[census.abundances.argmax()])
        )
    return draws


def _image(draw: Callable[..., Any]) -> str:
    figure, data = Figure(figsize=(4.8, 3.6), layout="constrained"), io.BytesIO()
    title = draw(ax=figure.subplots()).get_title()
    with warnings.catch_warnings(action="ignore"):  # about letters that the font lacks
        figure.savefig(data, format="png", dpi=160)
    encoded = base64.b64encode(data.getvalue()).decode()
    return f'<img alt="{escape(title)}" src="data:image/png;base64,{encoded}">'


def _section(heading: str, *paragraphs: str) -> str:
    return f"<h2>{escape(heading)}</h2>" + "".join(f"<p>{escape(text)}</p>" for text in paragraphs)


def _table(rows: Sequence[Sequence[Any]]) -> str:
    def line(cells: Sequence[Any], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    lines = [line(rows[0], "th"), *(line(row, "td") for row in rows[1:])]
    return '<div class="table"><table>\n' + "\n".join(lines) + "\n</table></div>"
