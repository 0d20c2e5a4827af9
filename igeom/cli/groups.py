"""What `igeom mete` reports of many communities, and any records as CSV."""

import csv
import io
from typing import Any

import numpy as np

from igeom.cli.summary import Record, reading_lines, results_of
from igeom.mete import Census, group_distances
from igeom.mete.communities import RESULTS, fit_batch, group_names


def summarise_groups(census: Census, model: str | None, distances: bool) -> list[Record]:
    found, problems = fit_batch(census, model)
    results = results_of(found)
    S, N, E = (None if v is None else np.asarray(v) for v in (found.S, found.N, found.E))
    apart = group_distances(census).to_numpy() if distances else None
    records = []
    for i, (group, problem) in enumerate(zip(census.groups, problems, strict=True)):
        record = dict(zip(group_names(census), group, strict=True))
        record |= {"S": int(S[i]), "N": int(N[i]), "E": None if E is None else float(E[i])}  # type: ignore[index]
        record |= {"model": found.model}
        record |= {k: None if problem or v is None else v[i] for k, v in results.items()}
        record |= {"problem": problem}
        if apart is not None:
            record["distances"] = [None if np.isnan(d) else d for d in apart[i].tolist()]
        records.append(record)
    return records


def group_table(census: Census, records: list[Record]) -> list[list[str]]:
    """A heading and a row for each group. A problem stands in place of its results."""
    shown = [k for k in ("S", "N", "E", *RESULTS) if any(r[k] is not None for r in records)]
    names, rows = group_names(census), []
    for record in records:
        numbers = [
            f"{record[k]:.{12 if k in 'SN' else 7}g}" for k in shown if record[k] is not None
        ]
        problem = [f"No solution: {record['problem']}"] if record["problem"] else []
        rows.append([str(record[name]) for name in names] + numbers + problem)
    return [names + shown, *rows]


def distance_table(census: Census, records: list[Record]) -> list[list[str]]:
    labels = [_label(group) for group in census.groups]
    rows = [["" if d is None else f"{d:.4f}" for d in record["distances"]] for record in records]
    return [["", *labels], *([label, *row] for label, row in zip(labels, rows, strict=True))]


def groups_as_text(census: Census, records: list[Record], source: str) -> str:
    lines = [f"METE for {source}: {len(records)} groups, model {records[0]['model']}"]
    lines += [
        *reading_lines(census),
        "",
        *_aligned(group_table(census, records)),
    ]
    if "distances" in records[0]:
        lines += ["", "Fisher-Rao distances, in the log-series model:"]
        lines += _aligned(distance_table(census, records))
    return "\n".join(lines + census.notes)


def as_csv(records: list[Record], census: Census | None) -> str:
    """One row for each community. Text that a spreadsheet would run is marked as text."""

    def flat(record: Record) -> Record:
        row = {k: v for k, v in record.items() if k in plain}
        for name in "metric", "covariance":
            for i, j in (0, 0), (0, 1), (1, 1):
                row[f"{name}_{i + 1}{j + 1}"] = record[name] and record[name][i][j]
        if census and "distances" in record:
            row |= {
                f"distance to {_label(g)}": d
                for g, d in zip(census.groups, record["distances"], strict=True)
            }
        return row

    def safe(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell

    nested = {
        "metric",
        "covariance",
        "distances",
        "closed_form",
        "autodiff_gap",
        "columns",
        "columns_passed_over",
        "rows_left_out",
        "notes",
    }
    plain = records[0].keys() - nested
    rows, text = [flat(record) for record in records], io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        map(safe, cells) for cells in [rows[0], *(row.values() for row in rows)]
    )
    return text.getvalue().removesuffix("\n")


def _label(group: tuple[Any, ...]) -> str:
    return " / ".join(map(str, group))


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [
        max(len(row[i]) for row in rows if i < len(row) and not row[i].startswith("No solution"))
        for i in range(len(rows[0]))
    ]
    return [
        "  ".join(cell.rjust(width) for cell, width in zip(row, [*widths, 0], strict=False))
        for row in rows
    ]
