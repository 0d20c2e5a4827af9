"""Jaynes' problem: the distribution of greatest entropy with given expected values."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import as_numbers, is_traced, show
from igeom.core.calls import call
from igeom.core.duality import check_solver
from igeom.core.errors import UsageError, first_failure
from igeom.core.member import locate
from igeom.core.points import Lagrange, Mean
from igeom.families.table import Table, build_table, read_features
from igeom.families.tall import solve_tall
from igeom.numerics.tables import WIDE, fold_rows


class MaxEnt(eqx.Module):
    """probabilities = prior exp(-features @ multipliers - log_z)."""

    probabilities: Array
    multipliers: Any  # a Series by column name, if the features were a DataFrame
    entropy: Array  # -sum p log(p / prior)
    log_z: Array
    residual: Array  # the largest error of an expected value, in its standard deviations

    def __repr__(self) -> str:
        named = hasattr(self.multipliers, "index")
        multipliers = self.multipliers.to_dict() if named else self.multipliers
        return (
            f"Maximum entropy {show(self.entropy)}, residual {show(self.residual, 2)}\n"
            f"  probabilities {show(self.probabilities)}\n  multipliers   {show(multipliers)}"
        )


def maxent(features: Any, targets: Any, prior: Any = None, *, solver: Any = None) -> MaxEnt:
    """The distribution over rows that is nearest the prior and has these expected values.

    Args:
        features: an array or a DataFrame, with a row for each state and a column for each
            constraint. Redundant columns are allowed, and get the multiplier 0.
        targets: each column's expected value. For a DataFrame they may be a dict or a Series by
            name, and then only those columns are used.
        prior: a weight for each row, 1 by default. Zeros are allowed.
        solver: an optax optimizer. The default is Newton's method, or L-BFGS past 1,000 columns.
    """
    check_solver(solver)
    if hasattr(features, "columns") and hasattr(targets, "keys"):
        targets = dict(targets.items())
        if unknown := [name for name in targets if name not in features.columns]:
            raise UsageError(f"No column is named {unknown[0]!r}. Found {list(features.columns)}.")
        chosen = [name for name in features.columns if name in targets]
        features, targets = features[chosen], [targets[name] for name in chosen]
    elif isinstance(targets, Mapping):
        raise UsageError("Targets by name need features in a DataFrame.")
    target, (numbers, names) = Mean(targets), read_features(features)
    if target.value.shape[-1] != numbers.shape[1]:
        raise UsageError(
            f"There are {numbers.shape[1]} columns but {target.value.shape[-1]} targets."
        )
    result = None if solver else _by_shortcut(numbers, target.value, prior)
    result = result or call(_maxent, build_table(numbers, prior, names), target, solver=solver)
    if names is None or is_traced(result) or result.multipliers.ndim > 1:
        return result
    import pandas as pd

    named = pd.Series(np.asarray(result.multipliers), index=features.columns, name="multiplier")
    return eqx.tree_at(lambda result: result.multipliers, result, named)


def _by_shortcut(table: Any, target: Array, prior: Any) -> MaxEnt | None:
    on_host = isinstance(table, np.ndarray) and jax.default_backend() == "cpu"
    if not (on_host and target.ndim == 1 and 0 < len(target) <= WIDE) or is_traced((target, prior)):
        return None
    prior = None if prior is None else np.asarray(as_numbers(prior, "prior"))
    fits = prior is None or prior.shape == table.shape[:1]
    if not (found := fits and solve_tall(table, np.asarray(target), prior)):
        return None
    log_z = found.entropy + found.theta @ np.asarray(target)
    fields = found.probabilities, -found.theta, found.entropy, log_z, found.residual
    return MaxEnt(*map(jax.device_put, fields))


def _maxent(table: Table, target: Mean, solver: Any) -> tuple[MaxEnt, Array]:
    member = locate(table, target, solver)
    p, _ = table.probabilities(member.x)
    entropy, status = member.entropy()
    multipliers, log_z = member.point(Lagrange)[0].value, member.log_partition()[0]
    result = MaxEnt(p, multipliers, entropy, log_z, _residual(table, p, member.y))
    return result, first_failure(member.status, status)


def _residual(table: Table, p: Array, y: Array) -> Array:
    def add(total: Array, rows: Array, p: Array) -> Array:
        return total + jnp.stack([p @ (rows - y), p @ (rows - y) ** 2])

    error, variance = fold_rows(add, jnp.zeros((2, len(y))), table.features, p, table.shards)
    return jnp.max(table.active * jnp.abs(error) / jnp.sqrt(jnp.where(variance > 0, variance, 1)))
