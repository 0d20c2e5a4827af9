"""The best of several runs of EM.

All runs climb together, roughly, on a sample of long data. The best is then taken to convergence on
all the data, and if it collapses there, the next best is.
"""

import math
from numbers import Integral, Real
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import is_eager, show
from igeom.core.calls import signed
from igeom.core.compiling import run_compiled
from igeom.core.draws import split_key
from igeom.core.errors import ConvergenceError, DomainError, Status, UsageError, first_failure
from igeom.core.family import Family
from igeom.core.points import Natural
from igeom.inference.distribution import log_prob, observed
from igeom.inference.estimate import BAD_WEIGHTS
from igeom.inference.matching import bad_observations
from igeom.inference.mixtures.climbing import Climb, Runs, climb
from igeom.inference.mixtures.rows import take
from igeom.inference.mixtures.seeding import first_runs, thinned
from igeom.inference.mixtures.steps import (
    Components,
    Sample,
    from_anchor,
    in_blocks,
    maximise,
    responsibilities,
)
from igeom.inference.observations import one_sample

_MOST_COMPONENTS, _MOST_RESTARTS, _MOST_ENTRIES = 1000, 1000, 2 * 10**9
_SAMPLE, _PER_PARAMETER = 2**13, 30  # the observations on which runs are compared
_ROUGH_TOLERANCE, _ROUGH_STEPS = 1e-7, 150
_PLAIN_STEPS = 8  # of EM, with which a run opens: long steps so early lead to worse maxima


class Mixture(eqx.Module):
    """The result of `fit_mixture`. The heaviest component comes first."""

    family: Family
    weights: Array
    points: Natural
    log_likelihood: Array
    responsibilities: Array  # (observations, k): the chance that each came from each component
    bic: Array  # less is better
    history: Array  # the log-likelihood after each step of the best run, on all the data

    def log_prob(self, x: Any) -> Array:
        """The log of the mixture's density at observations `x`."""
        each = [log_prob(self.family, self.points[j], x) for j in range(len(self.weights))]
        return jax.nn.logsumexp(jnp.stack(each, axis=-1) + jnp.log(self.weights), axis=-1)

    def __repr__(self) -> str:
        family = self.family
        values = family.parameters(self.points) if family.naming else {"theta": self.points.value}
        lines = [
            f"  {name} = {show(value, 6)}"
            for name, value in {"weights": self.weights, **values}.items()
        ]
        last = f"  log-likelihood {show(self.log_likelihood)}, BIC {show(self.bic)}"
        return "\n".join([f"Mixture of {len(self.weights)} components", *lines, last])


def fit_mixture(
    key: Array,
    family: Family,
    data: Any,
    k: int,
    weights: Any = None,
    *,
    restarts: int = 10,
    tolerance: float = 1e-10,
    max_steps: int = 10_000,
) -> Mixture:
    """The mixture of `k` members with the highest likelihood that EM finds. Call it outside jit.

    Args:
        data: of shape (observations, *event).
        weights: as in `fit`, a weight counts an observation that many times.
        restarts: runs from different starts. One in which a component collapses is dropped.
        tolerance: a run ends when three steps in a row gain less, in nats an observation.
        max_steps: past so many, the best run raises `ConvergenceError`.
    """
    if not is_eager():
        raise UsageError(
            "fit_mixture makes choices as it goes, so call it outside jit, vmap and grad."
        )
    random = np.random.default_rng(np.asarray(split_key(key, ())[0]))
    _check_options(k, restarts, tolerance, max_steps)
    data, weights = map(np.asarray, one_sample(family, data, weights, "fit_mixture"))
    used, dim = weights > 0, len(family.start)
    if len(data) * k > _MOST_ENTRIES:
        raise DomainError(f"Observations times components are limited to {_MOST_ENTRIES:.0e}.")
    if not (np.all(weights >= 0) and 0 < weights.sum() < np.inf):
        raise DomainError(BAD_WEIGHTS)
    if used.sum() < k:
        raise DomainError(f"{k} components need more than {used.sum()} observations.")
    kept = (data, weights) if used.all() else (data[used], weights[used])
    sample = in_blocks(*kept, k * dim)
    log_base = _log_base(family, sample, data, weights)

    few = thinned(random, *kept, max(_SAMPLE, _PER_PARAMETER * k * dim))
    rough_sample = sample if len(few[0]) == len(kept[0]) else in_blocks(*few, k * dim)
    with np.errstate(all="ignore"):  # a run that has ended holds NaN
        runs = first_runs(random, family, rough_sample, k, restarts if k > 1 else 1)
        rough = max(tolerance, _ROUGH_TOLERANCE), min(max_steps, _ROUGH_STEPS), _PLAIN_STEPS
        runs, _, opening = climb(family, rough_sample, runs, *rough)
        least = _least_count(family, runs, data[0].size) * min(1, kept[1].min()) / sample.size
        index, best = _best(family, sample, runs, least, tolerance, max_steps)
    if rough_sample is sample:
        best = best._replace(history=np.r_[opening[:-1, index, None], best.history])
    if not best.converged[0]:
        raise ConvergenceError(
            f"EM has not converged in {max_steps} steps: the log-likelihood, "
            f"{best.history[-1, 0] + log_base:.10g}, may still rise. Raise max_steps or tolerance, "
            "or fit fewer components."
        )
    return _result(family, sample, used, best, log_base)


def _check_options(k: Any, restarts: Any, tolerance: Any, max_steps: Any) -> None:
    counts = (
        ("k", k, _MOST_COMPONENTS),
        ("restarts", restarts, _MOST_RESTARTS),
        ("max_steps", max_steps, 10**9),
    )
    for name, value, most in counts:
        if not (isinstance(value, Integral) and 1 <= int(value) <= most):
            raise UsageError(f"{name} must be an integer from 1 to {most}, not {value!r:.60}.")
    if not (isinstance(tolerance, Real) and 0 < float(tolerance) < math.inf):
        raise UsageError(f"tolerance must be a positive number, not {tolerance!r:.60}.")


def _log_base(family: Family, sample: Sample, data: np.ndarray, weights: np.ndarray) -> float:
    """The sum of log q over the data, which must all be inside the support."""
    total, status = run_compiled(_sum_log_base, None, family, sample.data, sample.weights)
    if failure := Status(int(status)):
        raise failure.error(f"The fit failed: {failure.message}")
    if not np.isfinite(total):
        raise DomainError(
            bad_observations(family, jnp.asarray(data), jnp.asarray(weights))
            or Status.IMPRECISE.message
        )
    return float(total)


def _sum_log_base(_: None, family: Family, data: Array, weights: Array) -> tuple[Array, Array]:
    part = observed(family)

    def log_base(x: Array) -> Array:
        finite = jnp.isfinite(x).all() & jnp.isfinite(part.statistics(x)).all()
        return jnp.where(finite, part.log_base(x), jnp.nan)

    total = jax.lax.map(
        lambda block: block[1] @ jax.vmap(log_base)(block[0]), (data, weights)
    ).sum()
    return total, first_failure(family.health(), part.density_status(None))


def _least_count(family: Family, runs: Runs, numbers: int) -> float:
    """The observations, of so many `numbers` each, below which a component counts as collapsed.

    Where one observation has an unbounded likelihood, any few that lie close have a high one.
    """
    alone = np.asarray(run_compiled(_statistics_of_anchor, None, family, runs.anchors[0, 0]))[None]
    found = maximise(family, alone, np.full(alone.shape, np.nan))
    unbounded = found.collapses[0] or found.status[0] != 0
    return (
        max(2.5, 2 * len(family.start) / numbers - 1.5)
        if unbounded and runs.weights.shape[1] > 1
        else 0
    )


def _statistics_of_anchor(_: None, family: Family, anchor: Array) -> Array:
    return observed(family).statistics(from_anchor(family, anchor, anchor[None])[0][0])


def _best(
    family: Family, sample: Sample, runs: Runs, least: float, tolerance: float, steps: int
) -> tuple[int, Climb]:
    """The best run that ends with every weight above `least`, and with a member for each mean."""
    runs = climb(family, sample, runs, tolerance, 0).runs
    statuses = [*runs.status.ravel()]
    for i in np.argsort(-runs.log_likelihood):
        if runs.collapsed[i]:
            break
        found = climb(family, sample, take(runs, [i]), tolerance, steps)
        statuses += [*found.runs.status[0]]
        if (
            not (found.runs.collapsed[0] or found.runs.status.any())
            and found.runs.weights.min() > least
        ):
            return i, found
    k, failures = runs.weights.shape[1], [Status(s) for s in statuses if s and s != Status.ON_EDGE]
    if failures:
        raise DomainError(
            f"No run found {k} components that each have an estimate. For the mean statistics of "
            f"one, {failures[0].message} A larger or smaller k may also serve."
        )
    raise DomainError(
        "In every run a component collapsed onto a few observations, or onto tied ones, where the "
        "likelihood has no bound. Fit fewer components, remove outliers, or raise restarts. In a "
        "family of your own, data far from 0 for their spread also look so: centre them."
    )


def _result(
    family: Family, sample: Sample, used: np.ndarray, best: Climb, log_base: float
) -> Mixture:
    run: Runs = take(best.runs, 0)
    order = np.argsort(-run.weights)
    parts, k = take(run.components, order), len(order)
    shares = np.asarray(
        run_compiled(responsibilities, None, family, parts, sample.data, long_batch=True)
    )
    shares = shares.reshape(-1, k)[: used.sum()]
    if not used.all():  # an observation that was left out says nothing of its component
        shares, known = np.tile(run.weights[order], (len(used), 1)), shares
        shares[used] = known
    log_likelihood = run.log_likelihood + log_base
    bic = (k * (len(family.start) + 1) - 1) * np.log(sample.size) - 2 * log_likelihood
    weights, *others = jax.device_put(
        [run.weights[order], log_likelihood, shares, bic, best.history[:, 0] + log_base]
    )
    return Mixture(
        family, weights, signed(family, run_compiled(_points, None, family, parts)), *others
    )


def _points(_: None, family: Family, parts: Components) -> Natural:
    def shown(anchor: Array, theta: Array) -> Any:
        return family.frame.to_shown(Natural, from_anchor(family, anchor, anchor[None])[1](theta))

    return jax.vmap(shown)(parts.anchors, parts.theta)
