"""Naming the constraints that no distribution over a table can meet."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.errors import Status
from igeom.core.member import locate
from igeom.core.points import Mean, Natural
from igeom.families.table import Table, build_table

_SUSPECTS = 8  # the most constraints that are tested together


def explain(table: Table, target: Mean) -> str | None:
    """The constraints at fault, or None if the target may be feasible after all."""
    mean, low, high = map(np.asarray, (target.value, table.low, table.high))
    broken = np.asarray(table.frame.violations(target.value)) != 0
    outside = np.where(low < high, (mean <= low) | (mean >= high), broken if len(broken) else False)
    if outside.any():
        return (
            "; ".join(_out_of_range(table, j, mean[j]) for j in np.flatnonzero(outside)[:8]) + "."
        )
    if broken.any():
        weights = np.abs(np.asarray(table.frame.relations)[np.argmax(broken)]) * (high - low)
        return (
            f"{_listed(table, np.flatnonzero(weights > 1e-9 * weights.max()))} are tied by a "
            "linear relation in every row, as a set of indicators is, and their targets break it."
        )
    return _conflict(table, target)


def _out_of_range(table: Table, column: int, target: float) -> str:
    low, high = float(table.low[column]), float(table.high[column])
    opening = f"{table.label(column)} has the target {target:.15g}"
    if low == high:
        return f"{opening}, but is always {low:.15g}"
    remedy = " (to put all weight on that end, drop the other rows)" * (target in (low, high))
    return f"{opening}, which is not strictly between its ends {low:.15g} and {high:.15g}{remedy}"


def _conflict(table: Table, target: Mean) -> str | None:
    """The multipliers that run away point to the suspects; each is cleared if the rest fail."""
    theta, hopeless = _runaway(table, target)
    if not hopeless:
        return None
    suspects = np.argsort(-np.abs(np.nan_to_num(theta * (table.high - table.low))))[:_SUSPECTS]
    matrix, _, offset, _ = table.frame.dense(table.dim)
    columns = table.features @ matrix[suspects].T
    prior, wanted = jnp.exp(table.log_prior), (target.value - offset)[suspects]

    guilty = np.ones(len(suspects), dtype=bool)
    if _feasible(columns, prior, wanted, guilty):
        who = f"the targets, above all those of {_listed(table, suspects)},"
    else:
        for i in reversed(range(len(suspects))):
            guilty[i] = False
            guilty[i] = _feasible(columns, prior, wanted, guilty.copy())
        who = f"the targets of {_listed(table, np.sort(suspects[guilty]))}"
    return (
        f"{who} cannot be met together with a positive weight on every row: they lie outside what "
        "the rows can average to, on its edge, or within rounding of the edge."
    )


@jax.jit
def _runaway(table: Table, target: Mean) -> tuple[Array, Array]:
    member = locate(table, target)
    return member.point(Natural)[0].value, member.status == int(Status.UNREACHABLE)


@jax.jit
def _feasible(columns: Array, prior: Array, wanted: Array, chosen: Array) -> Array:
    table = build_table(columns * chosen, prior)
    return locate(table, Mean(wanted * chosen)).status == int(Status.OK)


def _listed(table: Table, columns: np.ndarray) -> str:
    labels = [table.label(int(column)) for column in columns[:20]]
    return ", ".join(labels) + (f" and {len(columns) - 20} more" if len(columns) > 20 else "")
