"""Many communities at once."""

from typing import Any

import jax
import numpy as np

from igeom.core.errors import UsageError
from igeom.core.points import Mean
from igeom.families import get
from igeom.geometry.distances import pairwise_distances
from igeom.mete.census import Census
from igeom.mete.fitting import fit, state_rules
from igeom.mete.results import Fit

RESULTS = ("lambda1", "lambda2", "beta", "log_z", "entropy")
_OWN = {
    "S",
    "N",
    "E",
    "model",
    "problem",
    "metric",
    "covariance",
    "distances",
    "notes",
    "columns",
    "abundance_variance",
    *RESULTS,
}


def fit_groups(census: Census, model: str | None = None) -> Any:
    """A DataFrame with a row for each group of a census read with `by`, fitted in one batch.

    A group with no solution has NaN results, and its reason under "problem".
    """
    import pandas as pd

    found, problems = fit_batch(census, model)
    errors = {f"{name}_se": error for name, error in found.standard_errors.items()}
    numbers = {name: getattr(found, name) for name in ("E", *RESULTS)} | errors
    table = pd.DataFrame(census.groups, columns=group_names(census))
    table = table.assign(S=np.asarray(found.S, int), N=np.asarray(found.N, int))
    table = table.assign(**{k: np.nan if v is None else np.asarray(v) for k, v in numbers.items()})
    return table.assign(model=found.model, problem=np.array(problems, dtype=object))


def group_distances(census: Census) -> Any:
    """A DataFrame of Fisher-Rao distances between the groups, NaN for one with no solution.

    The exact model's support depends on each community's N and E, so these are in the log-series
    model, which all share. Without sizes they are in its abundances alone.
    """
    import pandas as pd

    S, N, E = _states(census)
    valid = (S > 1) & (N > S) & (True if E is None else E > N)
    family = get("log-series" if E is None else "mete-logseries")
    means = np.column_stack([N] if E is None else [N, E])[valid] / S[valid, None]
    distances = np.full((len(S),) * 2, np.nan)
    distances[np.ix_(valid, valid)] = pairwise_distances(family, Mean(means))
    labels = (
        pd.DataFrame(census.groups, columns=group_names(census))
        .set_index(group_names(census))
        .index
    )
    return pd.DataFrame(distances, labels, labels)


def group_names(census: Census) -> list[str]:
    """The headings of the grouping columns, marked where one is also the name of a result."""
    return [
        f"{name} (group)" if name in _OWN or name.endswith("_se") else name for name in census.by
    ]


def fit_batch(census: Census, model: str | None) -> tuple[Fit, list[str | None]]:
    """Every group's fit, NaN where there is none, and the reasons."""
    S, N, E = _states(census)
    found = jax.jit(fit, static_argnums=3)(S, N, E, model)
    rules = [(S > 0, "no individuals are left in this group."), *state_rules(found.model, S, N, E)]
    rules.append((np.isfinite(found.beta), "the solution is beyond the precision of float64."))
    return found, [next((why for holds, why in rules if not holds[i]), None) for i in range(len(S))]


def _states(census: Census) -> tuple[np.ndarray, np.ndarray, Any]:
    if not census.by:
        raise UsageError("This census has no groups. Read it with by='year', say.")
    rows, size = census.records, len(census.groups)
    present = np.unique(rows.groups.astype(np.int64) * census.S + rows.species) // census.S
    S, N = np.bincount(present, minlength=size), np.bincount(rows.groups, rows.counts, size)
    E = None if rows.rates is None else np.bincount(rows.groups, rows.counts * rows.rates, size)
    return S.astype(float), N, E
