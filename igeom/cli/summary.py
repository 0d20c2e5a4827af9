"""What `igeom mete` reports of one community: a record for JSON, and the same as text."""

from typing import Any

import jax
import numpy as np
from jax import Array

from igeom.core.compiling import run_compiled
from igeom.core.rules import enforce
from igeom.mete import Census, Fit, closed_form, cross_check, fit
from igeom.mete.fitting import choose_model, state_rules

Record = dict[str, Any]

_SCALARS = ("lambda1", "lambda2", "beta", "log_z", "entropy")
_MATRICES = {"metric": "metric g", "covariance": "covariance C"}
_FIELDS = (*_SCALARS, *_MATRICES, "abundance_variance", "lambda1_se", "lambda2_se", "beta_se")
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
    model, given = choose_model(model, E), np.array([S, N] if E is None else [S, N, E], dtype=float)
    enforce(state_rules(model, given[0], given[1], E), S=S, N=N, E=E)
    numbers, closed, gaps = _plain(run_compiled(_numbers, model, given))
    if not np.isfinite(numbers["beta"]):
        fit(S, N, E, model)  # which raises, with the reason
    state = {"S": _whole(S), "N": _whole(N), "E": E, "model": model}
    notes = list(census.notes) if census else []
    if not np.isfinite([closed["beta"], *gaps.values()]).all():
        closed, gaps = None, None
        notes.append(
            f"The Lambert-W closed forms do not exist here: N/S = {N / S:.4g} <= e."
            if np.e >= N / S
            else f"The Lambert-W closed forms are lost in rounding at N/S = {N / S:.10g}."
        )
    reading = {
        "columns": census and census.columns,
        "columns_passed_over": census and census.passed_over,
        "rows_left_out": census and census.left_out,
    }
    return (
        state
        | {name: numbers[name] for name in _FIELDS}
        | {"closed_form": closed, "autodiff_gap": gaps}
        | reading
        | {"notes": notes}
    )


def as_text(record: Record, census: Census | None, source: str) -> str:
    lines = [f"METE for {source}: {state_line(record)}"]
    lines += reading_lines(census) if census else []
    if record["E"] is None:
        lines.append("There are no sizes, so there are no energy results.")
    table = [
        "".join(
            f"{cell:{form}}" for cell, form in zip(row, ("<15", ">20", ">20", ">16"), strict=False)
        ).rstrip()
        for row in comparison(record)
    ]
    errors = [f"{k} {record[k + '_se']:.3g}" for k in _SCALARS[:3] if record[f"{k}_se"] is not None]
    sampling = f"Standard errors, for independent species: {', '.join(errors)}."
    lines += ["", f"Model: {record['model']}", *table, "", sampling, *cross_check_lines(record)]
    return "\n".join(lines + record["notes"])


def state_line(record: Record) -> str:
    return ", ".join(f"{k} = {record[k]:.12g}" for k in "SNE" if record[k] is not None)


def reading_lines(census: Census) -> list[str]:
    columns, left_out = census.columns, census.left_out
    passed_over = ", ".join(map(repr, census.passed_over))
    used = ", ".join(f"{role} from {heading!r}" for role, heading in columns.items())
    why = ", ".join(f"{number} with {reason}" for reason, number in left_out.items())
    return [
        f"Columns: {used}" + ("." if "count" in columns else "; each row is one individual."),
        *([f"Columns passed over: {passed_over}."] if passed_over else []),
        f"Rows left out: {sum(left_out.values())}" + (f" ({why})." if why else "."),
    ]


def cross_check_lines(record: Record) -> list[str]:
    if not (gaps := record["autodiff_gap"]):
        return []
    verdict = "reproduces" if max(gaps.values()) < 1e-6 else "DOES NOT reproduce"
    return [
        "The closed forms solve the paper's approximate model, hence the differences.",
        f"On that model autodiff {verdict} them: to {gaps['from_F']:.0e} from F, "
        f"and to {gaps['from_H']:.0e} from H.",
    ]


def _whole(number: float) -> float:
    return int(number) if float(number).is_integer() else number


def results_of(found: Fit) -> Record:
    return {name: _plain(value) for name, value in _arrays(found).items()}


def _numbers(model: str, state: Array) -> tuple[Record, Record, Record]:
    given: Any = (*state, None)
    S, N, E = given[:3]
    return _arrays(fit(S, N, E, model)), _arrays(closed_form(S, N, E)), cross_check(S, N, E)


def _arrays(found: Fit) -> Record:
    errors = {f"{name}_se": error for name, error in found.standard_errors.items()}
    return {name: getattr(found, name, errors.get(name)) for name in _FIELDS}


def _plain(tree: Any) -> Any:
    return jax.tree.map(lambda array: np.asarray(array).tolist(), tree)


def _entries(results: Record) -> dict[str, float]:
    if results["covariance"] is None:
        return {"beta": results["beta"], "variance of n": results["abundance_variance"]}
    return {name: results[name] for name in _SCALARS} | {
        f"{label}{i + 1}{j + 1}": results[name][i][j]
        for name, label in _MATRICES.items()
        for i, j in ((0, 0), (0, 1), (1, 1))
    }


def comparison(record: Record) -> list[list[str]]:
    """A heading, and a row for each result with its closed form, if there is one."""
    closed = record["closed_form"] and _entries(record["closed_form"])
    rows = [["", _TITLES[record["model"]], *(["Lambert W", "difference"] if closed else [])]]
    for name, value in _entries(record).items():
        rows.append([name, f"{value:.12g}"])
        if closed:
            gap = closed[name] - value
            absolute = name in ("entropy", "log_z") or value == 0
            difference = f"{gap:+.3g}  " if absolute else f"{100 * gap / abs(value):+.3g} %"
            rows[-1] += [f"{closed[name]:.12g}", difference]
    return rows
