"""The likelihood of observed series of macrostates, and the fit of the dynamics to them.

Over an entropic time tau = rate dt, in n dimensions and against the Riemannian volume, a step of
length d has the log-density

    -d^2 / (2 tau) - n log(2 pi tau) / 2 + Ric(d, d) / 12 + strength (V' - V)
        - tau <strength^2 |grad V|^2 / 2 + strength Laplacian V / 2 - R / 12>,

with <> the mean of its two ends. That is the short-time expansion, with an error of order tau^2.
It takes no account of edges, and is exact where space is flat and V rises at a constant rate.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from igeom.core.arrays import as_float64, common_shape, is_traced, show
from igeom.core.batches import Rows
from igeom.core.calls import call, check_family_points
from igeom.core.errors import DomainError, UsageError
from igeom.core.family import Family
from igeom.core.member import locate
from igeom.core.points import Point
from igeom.core.rules import enforce
from igeom.dynamics.driving import Drive, Potential, make_drive
from igeom.dynamics.in_families import orthonormal_force
from igeom.geometry.distances import distance
from igeom.geometry.dual.tensors import judged_skewness, orthonormal_ricci


class DynamicsFit(eqx.Module):
    """The result of `fit`, with standard errors from the observed information."""

    rate: Array  # entropic time per unit of the series' time
    strength: Array  # 0 is pure diffusion, and 1 the entropic dynamics
    rate_error: Array
    strength_error: Array
    log_likelihood: Array
    p_value: Array  # of strength = 0, by the ratio of likelihoods

    def __repr__(self) -> str:
        return (
            f"rate = {show(self.rate, 4)} +- {show(self.rate_error, 2)}, "
            f"strength = {show(self.strength, 4)} +- {show(self.strength_error, 2)}; "
            f"against pure diffusion p = {show(self.p_value, 2)}"
        )


class _Sums(NamedTuple):
    """All that the likelihood needs of a series."""

    squares: Array  # sum of d^2 / dt
    size: Array  # of steps, times the dimension
    rise: Array  # sum of V' - V
    steepness: Array  # the integrals over time of |grad V|^2, of Laplacian V and of R
    laplacian: Array
    curvature: Array
    constant: Array

    def log_likelihood(self, rate: Array, strength: Array) -> Array:
        cost = (
            strength**2 * self.steepness / 2 + strength * self.laplacian / 2 - self.curvature / 12
        )
        spread = self.squares / rate + self.size * jnp.log(rate)
        return self.constant - spread / 2 + strength * self.rise - rate * cost


def log_likelihood(
    family: Family,
    series: Point,
    times: Any,
    rate: Any = 1.0,
    strength: Any = 1.0,
    *,
    potential: Potential = "entropy",
) -> Float[Array, "*batch"]:
    """The log-density of each series (..., times, dim) given its start, in its coordinates."""
    rate, strength = as_float64(rate, "rate"), as_float64(strength, "strength")
    enforce(
        [((rate > 0) & jnp.isfinite(rate + strength), "rate must be positive, and both finite.")],
        rate=rate,
        strength=strength,
    )
    return _summarise(family, series, times, potential).log_likelihood(rate, strength)


def fit(
    family: Family, series: Point, times: Any, *, potential: Potential = "entropy"
) -> DynamicsFit:
    """The most likely rate and strength. Leading axes hold independent series, which are pooled."""
    if potential is None:
        raise UsageError("A strength needs a potential. The p-value already tests pure diffusion.")
    result = _maximise(jax.tree.map(jnp.sum, _summarise(family, series, times, potential)))
    if not is_traced(result) and not jnp.isfinite(result.strength_error + result.rate_error):
        raise DomainError(
            "The likelihood has no maximum: the series is too short, does not move at random, or "
            "moves too far between observations for the short-time expansion."
        )
    return result


@jax.jit
def _maximise(sums: _Sums) -> DynamicsFit:
    def best_rate(squares: Array, slope: Array) -> Array:
        """The local maximum of -squares / (2 r) - size log(r) / 2 + slope r."""
        return 2 * squares / (sums.size + jnp.sqrt(sums.size**2 - 8 * squares * slope))

    squares = sums.squares - sums.rise**2 / sums.steepness
    rate = best_rate(squares, sums.laplacian**2 / (8 * sums.steepness) + sums.curvature / 12)
    rate *= jnp.where(squares > 1e-7 * sums.squares, 1, jnp.nan)
    strength = (sums.rise / rate - sums.laplacian / 2) / sums.steepness
    information = -jnp.array(jax.hessian(sums.log_likelihood, (0, 1))(rate, strength))
    errors = jnp.sqrt(jnp.diagonal(jnp.linalg.inv(information)))
    best = sums.log_likelihood(rate, strength)
    gain = best - sums.log_likelihood(best_rate(sums.squares, sums.curvature / 12), jnp.zeros(()))
    return DynamicsFit(
        rate, strength, errors[0], errors[1], best, jax.lax.erfc(jnp.sqrt(jnp.maximum(gain, 0)))
    )


def _summarise(family: Family, series: Point, times: Any, potential: Potential) -> _Sums:
    check_family_points(family, series)
    times = as_float64(times, "times")
    if (
        series.value.ndim < 2
        or times.shape[-1:] != series.value.shape[-2:-1]
        or times.shape[-1] < 2
    ):
        raise UsageError(
            "A series has shape (..., times, dim), with at least two points and a time for each; "
            f"these have shapes {series.value.shape} and {times.shape}."
        )
    common_shape("the series and the times", series.value.shape[:-1], times.shape)
    dt = jnp.diff(times)
    enforce([((dt > 0) & (dt < jnp.inf), "times must be finite and strictly increasing.")], step=dt)
    before, after = series[..., :-1], series[..., 1:]
    d = distance(family, before, after)

    middle, drive = times[..., :-1] + dt / 2, make_drive(family, potential, 1, 1)
    chord = after.value - before.value
    ends = type(series)(jnp.stack([before.value, after.value]))
    height, steepness, laplacian, curvature, along, log_volume, rank = call(
        _local_terms, family, ends, Rows(chord, 1), Rows(middle, 0), drive
    )
    constant = (
        log_volume[1] + d**2 * along.mean(axis=0) / 12 - rank[1] * jnp.log(2 * jnp.pi * dt) / 2
    )
    integrals = (dt * term.mean(axis=0) for term in (steepness, laplacian, curvature))
    steps = _Sums(d**2 / dt, rank[1], height[1] - height[0], *integrals, constant)  # type: ignore[call-arg]
    return jax.tree.map(lambda term: term.sum(axis=-1), steps)


def _local_terms(
    family: Family, p: Point, chord: Array, time: Array, drive: Drive
) -> tuple[tuple[Array, ...], Array]:
    basis, T, status = judged_skewness(locate(family, p), type(p))
    member, rank = basis.member, len(T)
    force = orthonormal_force(basis, drive.force(member, time))
    if drive.potential is None:
        second = -drive.strength * rank
    else:
        hessian = jax.hessian(drive.at_mean, 1)(family, member.mean, time)
        second = jnp.sum(hessian * member.working_metric(of_means=False)[0])
    laplacian = second + force @ jnp.einsum("abb->a", T) / 2

    ricci, direction = orthonormal_ricci(T, jnp.zeros(())), basis.into @ chord
    along = direction @ ricci @ direction / (direction @ direction + 1e-300)
    log_volume = -jnp.log(jnp.abs(jnp.diagonal(jnp.linalg.qr(basis.out)[1]))).sum()
    terms = drive.height(member, time), force @ force, laplacian, jnp.trace(ricci), along
    return (*terms, log_volume, jnp.asarray(rank, float)), status
