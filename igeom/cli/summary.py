"""What `igeom mete` reports of one community: a record for JSON, and the same as text."""

from typing import Any

import numpy as np

from igeom.core.errors import DomainError
from igeom.mete import Census, Fit, closed_form, cross_check, fit

Record = dict[str, Any]

_SCALARS = ("lambda1", "lambda2", "beta", "log_z", "entropy")
_MATRICES = {"metric": "metric g", "covariance": "covariance C"}
_TITLES = {
    "mete": "exact",
    "mete-truncated": "exact, truncated",
    "mete-logseries": "log-series",
    "mete-lambert": "paper's, autodiff",
}


def summarise(
    S: float, N: float, E: float | None, model: str | None, census: Census | None
) -> Record:
    """The fit, the closed forms where they exist, and how the census was read."""
    found = fit(S, N, E, model)
    state = {"S": _whole(S), "N": _whole(N), "E": E, "model": found.model}
    closed, gaps, notes = None, None, list(census.notes) if census else []
    if np.e >= N / S:
        notes.append(f"The Lambert-W closed forms do not exist here: N/S = {N / S:.4g} <= e.")
    else:
        try:
            closed, gaps = _results(closed_form(S, N, E)), cross_check(S, N, E)
        except DomainError as error:
            notes.append(f"The Lambert-W closed forms are not shown. {error}")
    reading = {"columns": census and census.columns, "rows_left_out": census and census.left_out}
    return (
        state
        | _results(found)
        | {"closed_form": closed, "autodiff_gap": gaps}
        | reading
        | {"notes": notes}
    )


def as_text(record: Record, source: str) -> str:
    state = ", ".join(f"{k} = {record[k]:.12g}" for k in "SNE" if record[k] is not None)
    lines = [f"METE for {source}: {state}"]
    if record["columns"]:
        used = ", ".join(f"{role} from {heading!r}" for role, heading in record["columns"].items())
        lines.append(
            f"Columns: {used}"
            + ("." if "count" in record["columns"] else "; each row is one individual.")
        )
        why = ", ".join(
            f"{number} with {reason}" for reason, number in record["rows_left_out"].items()
        )
        lines.append(
            f"Rows left out: {sum(record['rows_left_out'].values())}"
            + (f" ({why})." if why else ".")
        )
    if record["E"] is None:
        lines.append("There are no sizes, so there are no energy results.")
    lines += ["", f"Model: {record['model']}", *_table(record), ""]
    if gaps := record["autodiff_gap"]:
        verdict = "reproduces" if max(gaps.values()) < 1e-6 else "DOES NOT reproduce"
        lines += [
            "The closed forms solve the paper's approximate model, hence the differences.",
            f"On that model autodiff {verdict} them: to {gaps['from_F']:.0e} from F, "
            f"and to {gaps['from_H']:.0e} from H.",
        ]
    return "\n".join(lines + record["notes"]).rstrip()


def _whole(number: float) -> float:
    return int(number) if float(number).is_integer() else number


def _results(found: Fit) -> Record:
    values = {name: getattr(found, name) for name in (*_SCALARS, *_MATRICES, "abundance_variance")}
    return {name: None if v is None else np.asarray(v).tolist() for name, v in values.items()}


def _entries(results: Record) -> dict[str, float]:
    if results["covariance"] is None:
        return {"beta": results["beta"], "variance of n": results["abundance_variance"]}
    return {name: results[name] for name in _SCALARS} | {
        f"{label}{i + 1}{j + 1}": results[name][i][j]
        for name, label in _MATRICES.items()
        for i, j in ((0, 0), (0, 1), (1, 1))
    }


def _table(record: Record) -> list[str]:
    closed = record["closed_form"] and _entries(record["closed_form"])
    heading = f"{'':<15}{_TITLES[record['model']]:>20}"
    lines = [heading + (f"{'Lambert W':>20}{'difference':>16}" if closed else "")]
    for name, value in _entries(record).items():
        line = f"{name:<15}{value:>20.12g}"
        if closed:
            gap = closed[name] - value
            absolute = name in ("entropy", "log_z") or value == 0
            difference = f"{gap:+.3g}  " if absolute else f"{100 * gap / abs(value):+.3g} %"
            line += f"{closed[name]:>20.12g}{difference:>16}"
        lines.append(line.rstrip())
    return lines
