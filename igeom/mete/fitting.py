"""METE fitted to the state variables S, N and E."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import aligned_together, as_numbers, common_shape, is_traced
from igeom.core.batches import Kernel, Rows, WithReport, over_rows, raise_for
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.legendre import invert
from igeom.core.member import Member
from igeom.core.rules import Rule, all_hold, enforce, quote
from igeom.mete import models
from igeom.mete.closed_forms import entropy_of, lambert_depth
from igeom.mete.results import NEED_ENERGY, Fit
from igeom.numerics.convex import Derivatives

MODELS = ("mete", "mete-truncated", "mete-logseries", "mete-lambert")
_SHORT_NAMES = dict(zip(("exact", "truncated", "logseries", "lambert"), MODELS, strict=True))

Fields = dict[str, Array]


def fit(S: Any, N: Any, E: Any = None, model: str | None = None) -> Fit:
    """Fit METE to S species with N individuals and a total metabolic rate E.

    E is in units of the smallest individual's rate, and 1 < S < N < E. Arrays broadcast.
    `model` is "mete" (the default), "mete-truncated" (the default without E), "mete-logseries"
    or "mete-lambert".
    """
    return _run(_by_autodiff, choose_model(model, E), S, N, E)


def choose_model(model: str | None, E: Any) -> str:
    if model is None:
        model = "mete-truncated" if E is None else "mete"
    model = _SHORT_NAMES.get(model, model)
    if model not in MODELS:
        raise UsageError(f"No METE model is named {model!r}. Choose from {', '.join(MODELS)}.")
    if model == "mete" and E is None:
        raise UsageError("The exact model needs E. Without body sizes, use 'mete-truncated'.")
    return model


def closed_form(S: Any, N: Any, E: Any = None) -> Fit:
    """The paper's equations (13)-(15), (19) and (20), from Lambert's W with no solver.

    They solve the approximate model "mete-lambert", and exist only for N/S > e.
    """
    return _run(_by_lambert_w, "mete-lambert", S, N, E)


def state_rules(model: str, S: Any, N: Any, E: Any) -> list[Rule]:
    """What a state must satisfy for `model` to have a solution."""
    need = "METE needs 1 < S < N" + ("" if E is None else " < E")
    rules = [
        ((abs(S) < np.inf) & (abs(N) < np.inf), "S and N must be finite numbers."),
        (S > 1, f"{need}, and here S <= 1: one species would hold every individual."),
        (S <= N, f"{need}, and here S > N: there cannot be more species than individuals."),
        (S != N, f"{need}, and here S = N: with only singletons, beta is infinite."),
    ]
    if E is not None:
        rules += [
            (abs(E) < np.inf, "E must be a finite number, or None."),
            (N <= E, f"{need}, and here E < N. Give E in units of the smallest metabolic rate."),
            (N != E, f"{need}, and here E = N: with all sizes equal, lambda2 is infinite."),
        ]
    if model == "mete-lambert":
        rules.append((np.e * S < N, "the Lambert-W forms exist only for N/S > e = 2.718..."))
    elif model != "mete-logseries":
        rules += models.support_rules(N, None)
    return rules


def _run(method: Kernel, model: str, S: Any, N: Any, E: Any) -> Fit:
    given = {"S": S, "N": N} | ({} if E is None else {"E": E})
    given = aligned_together(given)
    state = {name: as_numbers(value, name) for name, value in given.items()}
    shape = common_shape("S, N and E", *(value.shape for value in state.values()))
    if not is_traced(state):
        plain = {"E": None} | {name: np.asarray(value)[()] for name, value in state.items()}
        enforce(state_rules(model, **plain), **state)
    fields, status = over_rows(_fit, Rows(state, 0), row_size=256, method=method, model=model)
    if not is_traced((state, status)):
        raise_for(status, partial(quote, state, shape))
    return Fit(model, **({"E": None} | fields.report | fields.result))


def _fit(state: Fields, method: Kernel, model: str) -> tuple[WithReport, Array]:
    S, N, E = state["S"], state["N"], state.get("E")
    valid = all_hold(state_rules(model, S, N, E))
    # Without an upper limit on eps, beta does not depend on E, and any excess will do.
    excess = jnp.where(valid, 1.0 if E is None else (E - N) / S, jnp.nan)
    fields, status = method(model, S, N, E, excess)
    fields = {k: v for k, v in fields.items() if E is not None or k not in NEED_ENERGY}
    return WithReport(fields, state), first_failure(require(valid, Status.UNREACHABLE), status)


def _by_autodiff(model: str, S: Array, N: Array, E: Array, excess: Array) -> tuple[Fields, Array]:
    # n is measured from the nearer end of its range, where N/S - origin keeps all its digits.
    origin = jax.lax.stop_gradient(jnp.where(S < 2, N, 1))
    family: models.Mete
    if model in ("mete", "mete-truncated"):
        family = models.Exact(N, origin, E) if model == "mete" else models.Truncated(N, origin)
        abundance = jnp.where(S < 2, (N - origin) + N * (1 - S) / S, (N - S) / S)
    elif model == "mete-logseries":
        family, abundance = models.LogSeries(), (N - S) / S
    else:
        family, abundance = models.Lambert(), N / S

    return _solve(family, jnp.array([abundance, excess]))


class _Summed(models.Mete):
    """A family at one point, so that all the results there share one sum."""

    there: Derivatives

    def potential(self, x: Array) -> Array:
        return self.there[0]

    def derivatives(self, x: Array) -> Derivatives:
        return self.there


def _solve(family: models.Mete, y: Array) -> tuple[Fields, Array]:
    x, residual, steps, status = invert(family, y, None, None, None, None)
    # These sums have no terms that cancel, so their rounding is not measured.
    member = Member(
        family, _Summed(family.derivatives(x)), x, y, status, residual, steps, None, True
    )
    beta, lambda2 = -member.x
    log_z, _ = member.log_partition()
    entropy, entropy_status = member.entropy()
    covariance, _ = member.covariance()
    metric, metric_status = member.precision()
    fields = _fields(beta, lambda2, log_z, entropy, covariance, metric)
    fields["beta_precision"] = member.working_metric(of_means=True)[0][0, 0]
    return fields, first_failure(entropy_status, metric_status)


def _by_lambert_w(model: str, S: Array, N: Array, E: Array, excess: Array) -> tuple[Fields, Array]:
    abundance = N / S
    depth = lambert_depth(abundance)
    beta, lambda2 = 1 / (abundance * depth), 1 / excess  # (13), (14)
    variance = abundance**2 * (depth - 1)  # -1 / (d beta / d N')
    g = lambda2**2
    metric = jnp.array([[1 / variance + g, -g], [-g, g]])  # (19)
    covariance = jnp.array([[variance, variance], [variance, variance + excess**2]])  # (20)
    log_z, entropy = jnp.log(depth * excess), entropy_of(depth, excess)
    # Near N/S = e, the rounding of N/S is magnified in the variance by 1 / (L - 1)^2.
    status = require(depth - 1 > 2e-5, Status.IMPRECISE)
    fields = _fields(beta, lambda2, log_z, entropy, covariance, metric)
    return fields | {"beta_precision": 1 / variance}, status


def _fields(
    beta: Array, lambda2: Array, log_z: Array, entropy: Array, covariance: Array, metric: Array
) -> Fields:
    multipliers = {"beta": beta, "lambda1": beta - lambda2, "lambda2": lambda2}
    moments = {"abundance_variance": covariance[0, 0], "covariance": covariance, "metric": metric}
    return {"log_z": log_z, "entropy": entropy} | multipliers | moments
