"""The three coordinates, the solve that links them, and the potentials."""

from numbers import Integral
from typing import Any

import equinox as eqx
import numpy as np
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import is_traced, show
from igeom.core.batches import WithReport, first_row
from igeom.core.calls import attempt, call, check_family_points
from igeom.core.centring import centred
from igeom.core.errors import Status, UsageError
from igeom.core.family import Family
from igeom.core.member import locate
from igeom.core.optimizers import read_solver
from igeom.core.points import Lagrange, Mean, Natural, Point


class Solution(eqx.Module):
    """The result of `solve`, row by row."""

    point: Natural  # NaN in failed rows
    status: Array  # values of Status
    residual: Array  # the distance from the target, in standard deviations
    steps: Array

    @property
    def ok(self) -> Array:
        return self.status == int(Status.OK)

    @property
    def message(self) -> str:
        """The cause and remedy of the first failure, if there is one."""
        codes = np.asarray(self.status)
        if not codes.any():
            return Status.OK.message
        index, where = first_row(codes != 0)
        return where + Status(codes[index]).message

    def __repr__(self) -> str:
        verdict = "traced" if is_traced(self) else self.message
        fields = f"residual={show(self.residual)}, steps={show(self.steps)}"
        return f"Solution(point={self.point}, {fields}, message={verdict!r})"


def solve(
    family: Family, p: Point, solver: Any = None, *, max_steps: int | None = None
) -> Solution:
    """Find the natural parameters of `p`, usually a Mean. A bad row gets a status, not an error.

    The default is Newton's method, safeguarded. `solver` may instead be any optax optimizer, and
    then no Hessian is formed. Both face the same test, and both differentiate implicitly.
    """
    check_family_points(family, p)
    solver = read_solver(solver)
    if max_steps is not None and not (isinstance(max_steps, Integral) and max_steps > 0):
        raise UsageError(f"max_steps must be a positive integer, not {max_steps!r}.")
    (point, (residual, steps)), status = attempt(_solve, family, p, solver=solver, limit=max_steps)
    return Solution(point, status, residual, steps)


def to_natural(family: Family, p: Point, *, solver: Any = None) -> Natural:
    """`p` in natural coordinates, theta."""
    return _convert(family, p, Natural, solver)


def to_lagrange(family: Family, p: Point, *, solver: Any = None) -> Lagrange:
    """`p` as Lagrange multipliers, lambda = -theta."""
    return _convert(family, p, Lagrange, solver)


def to_mean(family: Family, p: Point, *, solver: Any = None) -> Mean:
    """`p` as the expected statistics, A = grad psi(theta) = grad F(lambda)."""
    return _convert(family, p, Mean, solver)


def log_partition(family: Family, p: Point) -> Float[Array, "*batch"]:
    """psi = log Z."""
    check_family_points(family, p)
    return call(_log_partition, family, p)


def free_energy(family: Family, p: Point) -> Float[Array, "*batch"]:
    """F = -log Z."""
    return -log_partition(family, p)


def entropy(family: Family, p: Point) -> Float[Array, "*batch"]:
    """H = lambda . A + log Z, in nats, relative to the family's base measure."""
    check_family_points(family, p)
    return call(_entropy, family, p)


def _convert(family: Family, p: Point, kind: type[Point], solver: Any) -> Any:
    check_family_points(family, p)
    solver = read_solver(solver)
    return call(_in_coordinates, family, p, kind=kind, solver=solver)


def _solve(family: Family, p: Point, solver: Any, limit: int | None) -> tuple[WithReport, Array]:
    member = locate(family, p, solver, limit)
    point, status = member.point(Natural)
    return WithReport(point, (member.residual, member.steps)), status


def _in_coordinates(
    family: Family, p: Point, kind: type[Point], solver: Any
) -> tuple[Point, Array]:
    point, status = locate(family, p, solver).point(kind)
    return (p if type(p) is kind else point), status


def _log_partition(family: Family, p: Point) -> tuple[Array, Array]:
    return locate(family, p, order=0).log_partition(p)


def _entropy(family: Family, p: Point) -> tuple[Array, Array]:
    return locate(centred(family, p), p).entropy()
