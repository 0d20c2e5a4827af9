"""The solve behind `maxent`: inside what the rows can average to, or on a face of it."""

from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import is_traced, show
from igeom.core.batches import any_failed
from igeom.core.calls import attempt
from igeom.core.errors import DomainError, IgeomError, Status, first_failure
from igeom.core.member import locate
from igeom.core.points import Lagrange, Mean
from igeom.families.faces import ends_reached, exposed_face
from igeom.families.infeasible import listed
from igeom.families.measured import Measured, with_errors
from igeom.families.table import Labels, Table, build_table
from igeom.numerics.linalg import EPS
from igeom.numerics.tables import fold_rows

_UNCERTAIN = " If the targets are uncertain, give their standard errors as errors=."
_STALLED = (
    "the solve stalled, which does not show that they cannot be met. If you chose a solver, use "
    "the default one; otherwise drop columns that nearly repeat others."
)
_UNRESOLVED = (
    "float64 cannot resolve the weights: nearly all would fall on a few rows, or columns nearly "
    "repeat others. Drop such columns, or move the targets nearer to the prior's means."
)


class MaxEnt(eqx.Module):
    """probabilities = prior exp(-features @ multipliers - log_z), wherever they are not 0."""

    probabilities: Array
    multipliers: Any  # a Series by column name, if the features were a DataFrame
    entropy: Array  # -sum p log(p / prior)
    log_z: Array
    residual: Array  # the largest error of an expected value, in its standard deviations
    effective_sample_size: Array  # Kish's: 1 / sum p^2
    chi_squared: Array  # sum ((expected value - target) / error)^2, over targets with errors
    on_edge: Array  # the targets rule some rows out; the multipliers are those of the rest

    def __repr__(self) -> str:
        named = hasattr(self.multipliers, "index")
        multipliers = self.multipliers.to_dict() if named else self.multipliers
        return (
            f"Maximum entropy {show(self.entropy)}, residual {show(self.residual, 2)}, "
            f"effective sample size {show(self.effective_sample_size, 6)}\n"
            f"  probabilities {show(self.probabilities)}\n  multipliers   {show(multipliers)}"
        )


class Problem(NamedTuple):
    """All but the targets."""

    features: Any
    log_prior: Array
    errors: Array | None
    labels: Labels
    epsilon: float  # of the type in which the targets came
    anneals: bool
    solver: Any

    def table(self, target: Array) -> Table:
        centre: Any = 0.0
        single = target.ndim == 1 and target.size and not is_traced((target, self.errors))
        if single and self.errors is not None:
            # A multiplier is a miss over an error squared, so the miss must keep its digits.
            centre = np.where(np.asarray(self.errors) > 0, np.nan_to_num(np.asarray(target)), 0)
        table = build_table(
            self.features, self.log_prior, self.labels, self.errors, self.anneals, centre
        )
        if (relations := table.frame.relations) is not None and self.epsilon > EPS:
            sizes = jnp.abs(jnp.nan_to_num(jax.lax.stop_gradient(target))).reshape(-1, table.dim)
            rounding = 2 * self.epsilon * jnp.abs(relations) @ sizes.max(axis=0, initial=0)
            table = eqx.tree_at(
                lambda t: t.columns.relations, table, relations / (1 + rounding[:, None])
            )
        return with_errors(table, self.errors)

    def among(self, rows: Any) -> "Problem":
        return self._replace(log_prior=jnp.where(rows, self.log_prior, -jnp.inf))

    def exact_part(self, table: Table, target: Array) -> tuple["Problem", Table, Array]:
        """What decides faces and reach: the exact targets, and the rows that the prior allows."""
        if self.errors is None and not self.anneals:
            return self, table, target
        exact = 1 if self.errors is None else np.asarray(self.errors) == 0
        flat = jnp.where(self.log_prior > -jnp.inf, 0.0, -jnp.inf)
        plain = self._replace(
            features=self.features * exact, log_prior=flat, errors=None, anneals=False
        )
        return plain, plain.table(target * exact), target * exact

    def attempt(self, table: Table, target: Array) -> tuple[MaxEnt, Array]:
        result, status = attempt(_maxent, table, Mean(target), solver=self.solver)
        return _marked(result, np.zeros(status.shape, bool)), status


def reweight(problem: Problem, target: Array) -> MaxEnt:
    """Finding a face takes Python's control flow, so under a transformation its row is NaN."""
    table = problem.table(target)
    if target.ndim == 1 and not is_traced((table, target)):
        return _one_target(problem, table, target, show(target))
    result, status = problem.attempt(table, target)
    if is_traced((result, status)) or not any_failed(status):
        return result
    for index in map(tuple, np.argwhere(np.asarray(status) != 0)):
        name = f"{show(target[index])} in row {', '.join(map(str, index))}"
        own = table if problem.errors is None else problem.table(target[index])
        found = _one_target(problem, own, target[index], name)
        result = jax.tree.map(lambda rows, row, at=index: rows.at[at].set(row), result, found)
    return result


def _one_target(problem: Problem, table: Table, target: Array, name: str) -> MaxEnt:
    ends = ends_reached(table, np.asarray(target), problem.epsilon)
    if problem.errors is not None:
        ends[np.asarray(problem.errors) > 0] = np.nan
    if len(columns := np.flatnonzero(~np.isnan(ends))):
        rows = (problem.features[:, columns] == ends[columns]).all(axis=1)
        if not jnp.any(rows & (problem.log_prior > -jnp.inf)):
            raise DomainError(
                f"The targets {name} are out of reach: those of {listed(table, columns)} are at "
                f"their ends, and no row is at all of those.{_UNCERTAIN}"
            )
        name += f", among the rows at the ends that are set for {listed(table, columns)},"
        return _on_face(problem.among(rows), jnp.where(np.isnan(ends), target, ends), name)

    result, status = problem.attempt(table, target)
    if not any_failed(status):
        return result

    plain, table, exact = problem.exact_part(table, target)

    def solve(inside: Array) -> Array | None:
        result, status = plain.attempt(table, inside)
        return None if any_failed(status) else table.frame.to_working(Lagrange(result.multipliers))

    if (rows := exposed_face(table, exact, solve)) is not None:
        try:
            return _on_face(problem.among(rows), target, name)
        except IgeomError:
            pass  # the target is near that face, but not in it
    raise _refusal(problem, table, exact, Status(int(status)), name)


def _on_face(problem: Problem, target: Array, name: str) -> MaxEnt:
    return _marked(_one_target(problem, problem.table(target), target, name), np.True_)


def _marked(result: MaxEnt, on_edge: Any) -> MaxEnt:
    return replace(result, on_edge=jnp.asarray(on_edge))


def _refusal(
    problem: Problem, table: Table, target: Array, status: Status, name: str
) -> IgeomError:
    if status is Status.NOT_FINITE:
        return DomainError(f"The targets {name} must be finite.")
    if reason := table.why_unreachable(Mean(target)):
        return DomainError(f"The targets {name} are out of reach: {reason}{_UNCERTAIN}")
    why = _STALLED if status is Status.STALLED else _UNRESOLVED
    measured = problem.errors is not None and bool(problem.errors.any())
    larger = " Errors far smaller than the targets' misses do this too." * measured
    return status.error(f"For the targets {name}, {why}{larger}")


def _maxent(table: Table, target: Mean, solver: Any) -> tuple[MaxEnt, Array]:
    member = locate(table, target, solver)
    p, log_sum = table.probabilities(member.x)
    entropy, status = member.entropy()
    multipliers, log_z = member.point(Lagrange)[0].value, member.log_partition()[0]
    misfit, missed, blur = jnp.zeros(3)
    if isinstance(table, Measured):
        (misfit, missed), blur = table.misfit(member.x), table.error_variances
        entropy, log_z = table.row_entropy(member.x), log_sum - multipliers @ table.frame.offset
    residual = _residual(table, p, member.y - missed, blur)
    result = MaxEnt(
        p,
        multipliers,
        entropy,
        log_z,
        residual,
        1 / (p @ p),
        2 * misfit,
        jnp.zeros(()),
    )
    return result, first_failure(member.status, status)


def _residual(table: Table, p: Array, y: Array, error_variances: Any) -> Array:
    def add(total: Array, rows: Array, p: Array) -> Array:
        return total + jnp.stack([p @ (rows - y), p @ (rows - y) ** 2])

    error, variance = fold_rows(add, jnp.zeros((2, len(y))), table.features, p, table.shards)
    variance += error_variances
    return jnp.max(table.active * jnp.abs(error) / jnp.sqrt(jnp.where(variance > 0, variance, 1)))
