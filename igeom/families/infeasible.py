"""Naming the constraints that no distribution over a table can meet."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.errors import NO_MEMBER
from igeom.core.member import locate
from igeom.core.points import Mean, Natural
from igeom.families.columns import Columns

Build = Callable[[Array, Array], Columns]  # from features and the log of a prior

_SUSPECTS = 8  # the most constraints that are tested together
_OUTSIDE = 1e-12  # the least distance beyond every row, in working features, that is no rounding


def explain(table: Columns, target: Mean, build: Build) -> str | None:
    """The constraints at fault, or None if there is no evidence against the target."""
    mean, low, high = map(np.asarray, (target.value, table.low, table.high))
    broken = np.asarray(table.frame.violations(target.value)) != 0
    outside = np.where(low < high, (mean <= low) | (mean >= high), broken if len(broken) else False)
    if outside.any():
        columns = np.flatnonzero(outside)[:_SUSPECTS]
        return "; ".join(_out_of_range(table, j, mean[j]) for j in columns) + "."
    if broken.any():
        return _broken_relation(table, int(np.argmax(broken)), mean)
    return _conflict(table, target, build)


def _out_of_range(table: Columns, column: int, target: float) -> str:
    low, high = float(table.low[column]), float(table.high[column])
    opening = f"{table.label(column)} has the target {target:.15g}"
    if low == high:
        return f"{opening}, but is always {low:.15g}"
    remedy = " (to put all weight on that end, drop the other rows)" * (target in (low, high))
    return f"{opening}, which is not strictly between its ends {low:.15g} and {high:.15g}{remedy}"


def _broken_relation(table: Columns, column: int, mean: np.ndarray) -> str:
    """Relation number `column` gives that column from the independent ones."""
    _, _, offset, relations = map(np.asarray, table.frame.dense(table.dim))
    gap = relations[column] @ (mean - offset) / relations[column, column]
    weights = np.abs(relations[column]) * np.asarray(table.high - table.low)
    return (
        f"{listed(table, np.flatnonzero(weights > 1e-9 * weights.max()))} are tied by a linear "
        f"relation in every row, as a set of indicators is, and their targets break it by "
        f"{abs(gap):.3g}: the others imply {mean[column] - gap:.12g} for {table.label(column)}. "
        "Make them agree, as by dividing shares by their sum, or leave one of these columns out."
    )


def _conflict(table: Columns, target: Mean, build: Build) -> str | None:
    """The multipliers that run away point to the suspects; each is cleared if the rest fail."""
    theta, refuted, outside = _runaway(table, target)
    if not refuted:
        return None
    suspects = np.argsort(-np.abs(np.nan_to_num(theta * (table.high - table.low))))[:_SUSPECTS]
    matrix, _, offset, _ = table.frame.dense(table.dim)
    columns, wanted = table.features @ matrix[suspects].T, (target.value - offset)[suspects]
    flat = jnp.where(table.log_prior > -jnp.inf, 0.0, -jnp.inf)

    def conflict(chosen: np.ndarray) -> bool:
        part = _part(build, columns * chosen, flat)
        _, refuted, beyond = _runaway(part, Mean(wanted * chosen))
        return bool(refuted and (beyond or not outside))

    guilty = np.ones(len(suspects), dtype=bool)
    if conflict(guilty):
        for i in reversed(range(len(suspects))):
            guilty[i] = False
            guilty[i] = not conflict(guilty.copy())
        who = f"the targets of {listed(table, np.sort(suspects[guilty]))}"
    else:
        who = f"the targets, above all those of {listed(table, suspects)},"
    if outside:
        return f"{who} cannot be met together: they lie outside what the rows can average to."
    return (
        f"{who} cannot be met together with a positive weight on every row: they lie on the edge "
        "of what the rows can average to, or within rounding of it."
    )


@partial(jax.jit, static_argnums=0)
def _part(build: Build, columns: Array, log_prior: Array) -> Columns:
    """Built under jit, every such table has the same structure, and shares compiled code."""
    return build(columns, log_prior)


@jax.jit
def _runaway(table: Columns, target: Mean) -> tuple[Array, Array, Array]:
    """Where the solve ends; whether it found no member; whether every row falls short that way."""
    member = locate(table, target)
    direction = member.x * table.active / jnp.linalg.norm(member.x)
    reach = jnp.max(jnp.where(table.log_prior > -jnp.inf, table.features @ direction, -jnp.inf))
    outside = direction @ member.y > reach + _OUTSIDE
    return (
        member.point(Natural)[0].value,
        outside | jnp.any(member.status == np.array(NO_MEMBER)),
        outside,
    )


def listed(table: Columns, columns: np.ndarray) -> str:
    labels = [table.label(int(column)) for column in columns[:20]]
    return ", ".join(labels) + (f" and {len(columns) - 20} more" if len(columns) > 20 else "")
