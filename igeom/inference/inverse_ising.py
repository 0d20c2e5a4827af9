"""The Ising model's maximum likelihood, by Monte Carlo, from the pseudolikelihood's.

Each round draws from the present model, and climbs the likelihood that reweighting those draws
gives nearby (Geyer and Thompson 1992).
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.arrays import is_eager
from igeom.core.compiling import run_compiled
from igeom.core.draws import split_key
from igeom.core.errors import ConvergenceError, DomainError, Status, UsageError
from igeom.core.points import Mean, Natural
from igeom.core.progress import progress
from igeom.families.catalogue.ising import LargeIsing
from igeom.inference.estimate import BAD_WEIGHTS, Estimate, without_covariance
from igeom.inference.observations import one_sample
from igeom.numerics.linalg import dot
from igeom.numerics.operators import Operator

_DRAWS_EACH = 16  # for an observation. Their noise is then a quarter of the data's.
_BLOCK = 2**16  # draws
_MOST_OBSERVATIONS = 10**6
_TYPICAL, _WORST = 0.5, 2.0  # misses of the moments, in the data's standard errors
_ROUNDS = 40
_DAMPING = 0.1  # more in each round, so that steps add ever less noise
_TRUSTED = 6.0  # the variance of a step's log weights


def fit(key: Array | None, family: LargeIsing, data: Any, weights: Any, penalty: Any) -> Estimate:
    opening = f"{family.n} spins are fitted by Monte Carlo"
    if key is None:
        raise UsageError(f"{opening}, so pass a key, such as key=jax.random.key(0).")
    if not is_eager() or np.ndim(penalty):
        raise UsageError(f"{opening}, one penalty at a time, and outside jit, vmap and grad.")
    keys, generator = split_key(key, (_ROUNDS,))
    spins, shares, size = _read(family, data, weights)
    target, ridge = family.mean_statistics(spins, shares), float(penalty) / size
    if not penalty and (reason := family.why_unreachable(Mean(target))):
        raise DomainError(f"The estimate does not exist: {reason}")

    theta = _pseudolikelihood_estimate(family, spins, shares, ridge)
    blocks = math.ceil(_DRAWS_EACH * size / _BLOCK)
    with progress("Matching moments", None, after=2):
        for done, data_of_key in enumerate(keys):
            key, other = jax.random.split(jax.random.wrap_key_data(data_of_key, impl=generator))
            mean, draws = _simulated(key, family, theta, blocks)
            gradient = target - mean - ridge * theta
            variances = 1 - jnp.minimum(mean**2, target**2) + ridge + 4 / size
            misses = jnp.abs(gradient) * jnp.sqrt(size / variances)
            if jnp.mean(misses**2) <= _TYPICAL**2 and misses.max() <= _WORST:
                errors = run_compiled(
                    _variances, None, family, theta, draws, ridge, long_batch=True
                )
                return _estimate(family, theta, jnp.sqrt(errors / size), size)
            # A step would fit the noise of the draws that gave its gradient, so it takes others.
            given = family, _simulated(other, family, theta, 1)[1], gradient, ridge, _DAMPING * done
            theta += run_compiled(_step, None, *given, long_batch=True)
    raise ConvergenceError(
        f"After {_ROUNDS} rounds a moment still misses the data's by {misses.max():.1f} standard "
        "errors. Fit with a larger penalty=, or with fewer spins."
    )


def _read(family: LargeIsing, data: Any, weights: Any) -> tuple[Array, Array, float]:
    """The observations that count, their shares, and their number."""
    data, weights = map(np.asarray, one_sample(family, data, weights, "A fit by Monte Carlo"))
    if not (np.all(weights >= 0) and 0 < (size := float(weights.sum())) < np.inf):
        raise DomainError(BAD_WEIGHTS)
    if size > _MOST_OBSERVATIONS:
        raise DomainError(f"A fit by Monte Carlo takes up to {_MOST_OBSERVATIONS} observations.")
    if (outside := (weights > 0) & (abs(data) != 1).any(axis=1)).any():
        raise DomainError(
            f"Observation {np.argmax(outside)} is outside the family's support: "
            f"{family.support_words}."
        )
    return jnp.asarray(data[weights > 0], float), jnp.asarray(weights[weights > 0] / size), size


def _local_fields(family: LargeIsing, theta: Array, spins: Array) -> Array:
    fields, couplings = family.to_everyday(theta).values()
    return fields + spins @ couplings


def _pseudolikelihood_estimate(
    family: LargeIsing, spins: Array, shares: Array, ridge: float
) -> Array:
    """Where it is finite, so is the maximum likelihood."""
    theta = family.start
    with progress("Pseudolikelihood", None, after=2):
        for _ in range(_ROUNDS):
            given = family, theta, spins, shares, ridge
            theta += (step := run_compiled(_pseudo_step, None, *given, long_batch=True))
            if jnp.abs(step).max() < 1e-3:
                return theta
            if not ridge and jnp.abs(theta).max() > 8:
                break
    raise DomainError(
        "The observations are too few, or too alike, for this many couplings: the other spins "
        "predict one of them without error. Add observations, or fit with a larger penalty=."
    )


def _pseudo_step(
    _: None, family: LargeIsing, theta: Array, spins: Array, shares: Array, ridge: Array
) -> Array:
    def loss(theta: Array) -> Array:
        surprise = jax.nn.softplus(-2 * spins * _local_fields(family, theta, spins))
        return shares @ surprise.sum(axis=1) + ridge * dot(theta, theta)  # a coupling counts twice

    gradient, times = jax.linearize(jax.grad(loss), theta)
    bends = 1 - jnp.tanh(_local_fields(family, theta, spins)) ** 2
    own = shares @ bends + ridge + 1e-12
    step = Operator(times, jnp.sqrt(family.from_everyday(own, own[:, None] + own))).roughly(
        -gradient, 0.03
    )
    ceiling = loss(theta)
    return lax.while_loop(
        lambda step: (loss(theta + step) > ceiling) & (jnp.abs(step).max() > 1e-9),
        lambda step: step / 2,
        step,
    )


def _simulated(key: Array, family: LargeIsing, theta: Array, blocks: int) -> tuple[Array, Array]:
    """The model's mean statistics, from that many blocks of draws; and the last block."""
    mean = 0 * theta
    for each in jax.random.split(key, blocks):
        part, draws, status = run_compiled(_block, None, family, theta, each, long_batch=True)
        if status:
            raise Status.NOT_MIXED.error(f"The fit failed: {Status.NOT_MIXED.message}")
        mean += part / blocks
    return mean, draws


def _block(_: None, family: LargeIsing, theta: Array, key: Array) -> tuple[Array, Array, Array]:
    draws, status = family.simulate(key, theta, _BLOCK)
    spins = draws.astype(float)
    return family.from_everyday(spins.mean(axis=0), spins.T @ spins / _BLOCK), draws, status


def _step(
    _: None, family: LargeIsing, draws: Array, gradient: Array, ridge: Array, caution: Array
) -> Array:
    spins = draws.astype(jnp.float32)  # the draws' own noise is far larger than this rounding

    def log_weights(step: Array) -> Array:
        fields, couplings = (a.astype(spins.dtype) for a in family.to_everyday(step).values())
        energies = jnp.sum(spins * (fields + spins @ couplings / 2), axis=1).astype(float)
        return energies - energies.mean()

    # Draws that are few beside the parameters understate some variances, which damping makes up.
    local = _local_variance(family, spins)
    damping = ridge + (len(gradient) / len(spins) + caution) * local

    def loss(step: Array) -> Array:
        rise = jax.nn.logsumexp(log_weights(step)) - dot(step, gradient)
        return rise + dot(damping * step, step) / 2

    def improve(_: Array, step: Array) -> Array:
        slope, times = jax.linearize(jax.grad(loss), step)
        change = Operator(times, jnp.sqrt(local + ridge)).roughly(-slope, 0.05)
        trials = step + 0.5 ** jnp.arange(10)[:, None] * change
        losses = lax.map(
            lambda t: jnp.where(log_weights(t).var() < _TRUSTED, loss(t), jnp.inf), trials
        )
        return jnp.where(losses.min() < jnp.inf, trials[jnp.argmin(losses)], step)

    return lax.fori_loop(0, 3, improve, jnp.zeros_like(gradient))


def _local_variance(family: LargeIsing, spins: Array) -> Array:
    """Roughly each statistic's variance given the others, from a linear fit of each spin."""
    covariance = jnp.cov(spins.astype(float).T) + 1e-4 * jnp.eye(family.n)
    own = 1 / jnp.diagonal(jnp.linalg.inv(covariance))
    return family.from_everyday(own, own[:, None] * own) + 1e-4


def _variances(_: None, family: LargeIsing, theta: Array, draws: Array, ridge: Array) -> Array:
    """For one observation: those of each spin's regression on the rest, and the lesser of two.

    A regression uses a part of the likelihood, so they bound the estimate's own from above.
    """
    spins = draws[: _BLOCK // 4].astype(float)
    bends = 1 - jnp.tanh(_local_fields(family, theta, spins)) ** 2

    def of_spin(i: Array) -> Array:
        design = spins.at[:, i].set(1)
        information = design.T * bends[:, i] @ design / len(spins) + ridge * jnp.eye(family.n)
        return jnp.diagonal(jnp.linalg.inv(information))

    variances = lax.map(of_spin, jnp.arange(family.n))
    return family.from_everyday(jnp.diagonal(variances), jnp.minimum(variances, variances.T))


def _estimate(family: LargeIsing, theta: Array, errors: Array, size: float) -> Estimate:
    results, spreads = ((Natural(v), family.to_everyday(v)) for v in (theta, errors))
    return without_covariance(results, spreads, jnp.array(jnp.nan), jnp.array(size))
