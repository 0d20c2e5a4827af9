"""Jaynes' problem: the distribution of greatest entropy with given expected values."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import aligned, as_float64, epsilon_of, is_traced, show
from igeom.core.errors import DomainError, UsageError
from igeom.core.optimizers import read_solver
from igeom.core.points import Mean
from igeom.families.reweighting import MaxEnt, Problem, reweight
from igeom.families.table import read_features, read_prior
from igeom.numerics.tables import with_automatic_axes


def maxent(
    features: Any,
    targets: Any,
    prior: Any = None,
    *,
    errors: Any = None,
    log_prior: Any = None,
    solver: Any = None,
) -> MaxEnt:
    """The distribution over rows that is nearest the prior and has these expected values.

    Args:
        features: an array or a DataFrame, with a row for each state and a column for each
            constraint. Redundant columns are allowed, and get the multiplier 0.
        targets: each column's expected value. For a DataFrame they may be a dict or a Series by
            name, and then only those columns are used. One on the edge, such as a share of 0,
            gives the rows that it rules out the probability 0.
        prior: a weight for each row, 1 by default. Zeros are allowed. A Series is aligned by its
            index.
        errors: the targets' standard errors: one for all, one for each, or some by name. The
            answer then has the least KL + chi^2 / 2, and such a target may be out of range.
        log_prior: the logarithm of the prior, in its place, for weights beyond float64's range.
        solver: an optax optimizer. The default is Newton's method, or L-BFGS past 1,000 columns.
    """
    solver = read_solver(solver)
    epsilon = epsilon_of(list(targets.values()) if isinstance(targets, Mapping) else targets)
    features, targets, errors = _by_name(features, targets, errors)
    target, (numbers, labels) = Mean(targets).value, read_features(features)
    if target.shape[-1] != numbers.shape[1]:
        raise UsageError(f"There are {numbers.shape[1]} columns but {target.shape[-1]} targets.")

    anneals = solver is None and (log_prior is not None or errors is not None)
    log_prior = read_prior(features, len(numbers), prior, log_prior)
    errors = None if errors is None else _read_errors(errors, target.shape[-1])

    def job(numbers: Any, log_prior: Array, errors: Array | None, target: Array) -> MaxEnt:
        problem = Problem(numbers, log_prior, errors, labels, epsilon, anneals, solver)
        return reweight(problem, target)

    result = with_automatic_axes(job, numbers, log_prior, errors, target)
    if labels.columns is None or is_traced(result) or result.multipliers.ndim > 1:
        return result
    import pandas as pd

    named = pd.Series(np.asarray(result.multipliers), index=features.columns, name="multiplier")
    return eqx.tree_at(lambda result: result.multipliers, result, named)


def _by_name(features: Any, targets: Any, errors: Any) -> tuple[Any, Any, Any]:
    """The columns that have targets, with the targets and their errors in that order."""
    if not hasattr(features, "columns"):
        if isinstance(targets, Mapping) or isinstance(errors, Mapping):
            raise UsageError("Targets and errors by name need features in a DataFrame.")
        return features, targets, aligned(errors, targets, "errors")
    names = list(features.columns)
    if hasattr(targets, "keys"):
        targets = dict(targets.items())
        if unknown := [name for name in targets if name not in features.columns]:
            raise UsageError(f"No column is named {unknown[0]!r}. Found {names}.")
        if errors is not None and not hasattr(errors, "keys"):  # they follow the targets' order
            errors = dict(zip(targets, _read_errors(errors, len(targets)), strict=True))
        names = [name for name in names if name in targets]
        features, targets = features[names], [targets[name] for name in names]
    if hasattr(errors, "keys"):
        errors = dict(errors.items())
        if unknown := [name for name in errors if name not in names]:
            raise UsageError(f"There is an error for {unknown[0]!r}, which has no target.")
        errors = [errors.get(name, 0) for name in names]
    return features, targets, errors


def _read_errors(errors: Any, count: int) -> Array:
    errors = as_float64(errors, "errors")
    if errors.shape not in ((), (count,)):
        raise UsageError(f"There are {count} targets, but errors has shape {errors.shape}.")
    valid = (errors >= 0) & (errors < jnp.inf)
    if not is_traced(valid) and not valid.all():
        raise DomainError(f"errors must be finite and not negative, not {show(errors)}.")
    return jnp.broadcast_to(errors * jnp.where(valid, 1, jnp.nan), (count,))
