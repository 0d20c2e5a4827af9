"""Runs and their points, as users hold them, turned into arrays."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from igeom.core.arrays import as_numbers, row_labels
from igeom.core.errors import DomainError, UsageError
from igeom.core.points import Lagrange, Natural, Point

_MOST_RUNS, _MOST_STATISTICS, _MOST_NUMBERS = 2000, 1000, 10**9
_ONE_RUN = "For one run, pass [draws]."


def theta_of(points: Point) -> np.ndarray:
    return np.asarray(points.value) * (-1 if isinstance(points, Lagrange) else 1)


def read_runs(statistics: Any, points: Any) -> tuple[list[np.ndarray], Point]:
    runs, keys = _listed(statistics)
    runs, names = _by_name(runs)
    points = _in_order(points, keys, names)
    if (
        isinstance(points, list | tuple)
        and points
        and all(isinstance(p, Natural | Lagrange) for p in points)
    ):
        points = [theta_of(p) for p in points]
    if isinstance(points, Point) and not isinstance(points, Natural | Lagrange):
        raise UsageError(
            "points must be Natural or Lagrange: the parameters at which the runs were drawn."
        )
    kind, values = (type(points), points.value) if isinstance(points, Point) else (Natural, points)
    values = np.asarray(as_numbers(values, "points"))
    if not 1 <= len(runs) <= _MOST_RUNS:
        raise UsageError(f"statistics must list from 1 to {_MOST_RUNS} runs. {_ONE_RUN}")
    draws = [np.asarray(as_numbers(run, "The draws of a run", copy=False)) for run in runs]
    draws = [run[:, None] if run.ndim == 1 else run for run in draws]
    dim = draws[0].shape[-1] if draws[0].ndim else 0
    for k, run in enumerate(draws):
        if run.ndim != 2 or run.shape[1] != dim or len(run) < 2:
            raise UsageError(
                f"Each run must have the shape (draws, dim), with at least 2 draws and the same "
                f"dim, but run {k} has {run.shape}. {_ONE_RUN}"
            )
        if not (finite := np.isfinite(run).all(axis=1)).all():
            raise DomainError(f"Draw {np.argmin(finite)} of run {k} is not finite. Leave it out.")
    if not 1 <= dim <= _MOST_STATISTICS or sum(run.size for run in draws) > _MOST_NUMBERS:
        raise DomainError(
            f"from_samples takes up to {_MOST_STATISTICS} statistics, and {_MOST_NUMBERS:.0e} "
            "numbers in all."
        )
    shape = len(draws), dim
    if values.shape != shape and not (values.ndim < 2 and 1 in shape and values.size == max(shape)):
        raise UsageError(
            f"There are {shape[0]} runs of {dim} statistics, so points must have the shape "
            f"{shape}, not {values.shape}."
        )
    if not np.isfinite(values).all():
        raise DomainError("The points must be finite.")
    return draws, kind(values.reshape(shape))


def _listed(statistics: Any) -> tuple[list[Any], list[Any]]:
    """The runs, and their keys if they come from a dict or a groupby."""
    if hasattr(statistics, "ngroups"):
        statistics = dict(islice(statistics, _MOST_RUNS + 1))
    if isinstance(statistics, Mapping):
        return list(statistics.values()), list(statistics)
    if hasattr(statistics, "columns"):
        raise UsageError(
            "statistics must list the runs, and one DataFrame does not say how. Pass [frame] for "
            "one run, list(frame.T.values) for a run in each column, or frame.groupby(run)[names]."
        )
    is_flat = getattr(statistics, "ndim", 2) < 2 and statistics.dtype != object
    if is_flat or not isinstance(statistics, Iterable):
        raise UsageError(f"statistics must be a list with an array for each run. {_ONE_RUN}")
    return list(islice(statistics, _MOST_RUNS + 1)), []


def _by_name(runs: list[Any]) -> tuple[list[Any], list[Any]]:
    """With the columns of each DataFrame in the order of the first's; and their names."""
    names = [list(run.columns) for run in runs if hasattr(run, "columns")] or [[]]
    if all(own == names[0] for own in names):
        return runs, names[0]
    if other := next((own for own in names if Counter(own) != Counter(set(names[0]))), None):
        raise UsageError(f"The runs have different columns: {names[0]!r:.80} and {other!r:.80}.")
    return [run[names[0]] if hasattr(run, "columns") else run for run in runs], names[0]


def _in_order(points: Any, keys: list[Any], names: list[Any]) -> Any:
    """pandas' labels are followed where they are the runs' keys, or the statistics' names."""
    if isinstance(points, list | tuple):
        return [_in_order(point, [], names) for point in points]
    if row_labels(points) is None:
        return points
    if points.ndim == 1 and set(points.index) == set(names):
        keys = []
    for axis, wanted in (0, keys), (points.ndim - 1, names):
        if wanted and Counter(points.axes[axis]) == Counter(set(wanted)):
            points = points.reindex(wanted, axis=axis)
    return points
