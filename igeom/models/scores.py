"""Moments of a density's score s = d log p / du, and the checks that they give a metric.

The score of a density that is not normalised differs by a constant, so its central moments serve.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.tree_util import Partial

from igeom.core.batches import nan_unless_ok
from igeom.core.connections import with_slopes
from igeom.core.errors import Status, first_failure, require
from igeom.core.model import Model
from igeom.core.rounding import PRECISION, reruns, scatter, within
from igeom.numerics.expectations import Moments, Quadrature, audit, moments, survey
from igeom.numerics.knots import displacements
from igeom.numerics.linalg import EPS, dot, factor, irregular, not_negative

MOST_ERROR = 1e-7  # of a survey's estimate, which overstates an error a hundredfold or more
_STEP = 1e-4  # in standard deviations: over this, derivatives are held against differences
_AGREEMENT = 1e-5
_JUMP = 3e-3  # a relative change over that step which a smooth derivative does not make
_SUM_ROUNDING = 1e-11
_FLAT = 1e-10  # the error allowed in an Efron's curvature that is near 0

Density = Any  # see density.py


def _formula(model: Density, u: Array, x: Array) -> Array:
    return model.formula(u, x)


def weight_alone(model: Density, u: Array, x: Array) -> Array:
    return jnp.array([0, model.log_density(u, x)])


def _score(model: Density, u: Array, x: Array) -> Array:
    level, score = with_slopes(lambda u: model.log_density(u, x), u)
    return jnp.append(score, level)


def _score_and_square(model: Density, u: Array, x: Array) -> Array:
    """Resolving the variance of s^2 resolves the third moments of s."""
    score, level = jnp.split(_score(model, u, x), [len(u)])
    return jnp.concatenate([score, score**2, level])


def _score_and_hessian(model: Density, u: Array, x: Array) -> Array:
    both, slopes = with_slopes(lambda u: _score(model, u, x), u)
    return jnp.concatenate([both[:-1], slopes[:-1].ravel(), both[-1:]])


def _survey(channels: Callable[..., Array], model: Density, u: Array) -> tuple[Quadrature, Array]:
    found = survey(Partial(channels, model, u), Partial(_formula, model, u), model.axes)
    return found, first_failure(
        require(model.contains(u), Status.OUTSIDE_DOMAIN),
        require(~found.divergent, Status.DIVERGENT),
        require(found.error <= MOST_ERROR, Status.UNRESOLVED),
    )


def _moments(
    channels: Callable[..., Array], model: Density, u: Array, found: Quadrature, skewed: int = 0
) -> Moments:
    return moments(found, Partial(channels, model, u), Partial(_formula, model, u), skewed)


def survey_mass(model: Density, u: Array) -> tuple[Quadrature, Array, Array]:
    """With the rounding of the log-density where its mass is, and a Status."""
    found, status = _survey(weight_alone, model, u)
    whole, rounding = audit(found, Partial(weight_alone, model, u))
    return found, rounding, first_failure(status, require(whole, Status.UNRESOLVED))


def mass(model: Density, u: Array, found: Quadrature) -> Moments:
    return _moments(weight_alone, model, u, found)


def _level_twice(model: Density, u: Array, x: Array) -> Array:
    return jnp.full(2, model.log_density(u, x))


def entropy(model: Density, u: Array) -> Array:
    found, status = _survey(_level_twice, model, u)
    sums = _moments(_level_twice, model, u, found)
    return (sums.log_mass - sums.mean[0]) * nan_unless_ok(status)


class Surveyed(Model):
    """A density near one point, where the nodes that were found there serve."""

    density: Density
    found: Quadrature

    @property
    def start(self) -> Array:
        return self.density.start

    @property
    def error(self) -> Array:
        return self.found.error / 3

    def moments(self, u: Array) -> Moments:
        return _moments(_score, self.density, u, self.found)

    def metric(self, x: Array) -> Array:
        return self.moments(x).covariance

    def skewness(self, u: Array) -> Array:
        return skewness(self.density, u)


def surveyed(model: Density, u: Array) -> tuple[Surveyed, Array]:
    found, status = _survey(_score, model, u)
    return Surveyed(model, found), status


def skewness(model: Density, u: Array) -> Array:
    found, status = _survey(_score_and_square, model, u)
    found = found._replace(mean=found.mean[: len(u)], spread=found.spread[: len(u)])
    return _moments(_score, model, u, found, len(u)).third * nan_unless_ok(status)


class _Look(NamedTuple):
    u: Array
    found: Quadrature
    status: Array
    moments: Moments
    derivatives: Array  # of the metric along the step, from order 0 up


def examined(model: Density, u: Array, order: int) -> tuple[Surveyed, Array]:
    """As `surveyed`, with a second look a short step away.

    The normalizer must change by the mean score, or mass has crossed an edge that moves. And each
    derivative of the metric must change by the next, or the nodes have not followed a kink.
    """
    fixed, u = lax.stop_gradient((model, u))

    def look(step: Array, is_second: Array) -> tuple[Array, _Look]:
        at = u + step
        local, status = surveyed(fixed, at)
        step = jnp.where(is_second, step, _step_from(fixed, u, local.found))
        found, derivatives = _derivatives(local, at, step, order)
        return step, _Look(at, local.found, status, found, derivatives)

    step, looks = lax.scan(look, jnp.zeros_like(u), jnp.array([False, True]))
    here = jax.tree.map(lambda a: a[0], looks)
    comparable = jnp.all(looks.status == int(Status.OK))
    length = jnp.sum(jnp.abs(step) * here.found.spread)
    whole, rounding = audit(here.found, Partial(_score, fixed, u))
    slack = _SUM_ROUNDING + jnp.sum(looks.found.error) + 2 * rounding

    def follows(values: Array, slopes: Array, unit: Array, rounding: Array) -> Array:
        """Whether the change of the two values lies about between the two slopes."""
        miss = jnp.abs(values[1] - values[0] - slopes.mean(axis=0))
        allowed = jnp.abs(slopes[1] - slopes[0]) + _AGREEMENT * unit + rounding
        return ~(comparable & jnp.any(miss > allowed))

    log_masses = looks.moments.log_mass
    last_digits = 16 * EPS * jnp.abs(log_masses[0])
    is_fixed = follows(log_masses, looks.moments.mean @ step, length, slack + last_digits)
    is_followed, g = jnp.array(True), jnp.outer(here.found.spread, here.found.spread)
    # Two kinks that part over the step were followed as one, and the metric may kink there.
    kinks = sum(jnp.sum(k.sharp & jnp.isfinite(k.x), axis=1) for k in looks.found.knots)
    parted = comparable & (kinks[1] > kinks[0])  # type: ignore[index]
    for k in range(order):
        values, slopes = looks.derivatives[:, k], looks.derivatives[:, k + 1]
        size = jnp.maximum(g * length**k, jnp.abs(values[0]))
        is_followed &= follows(values, slopes, size * length + jnp.abs(slopes[0]), slack * size)
        jump = jnp.abs(slopes[1] - slopes[0])
        is_followed &= ~parted | jnp.all(jump <= _JUMP * (size * length + jnp.abs(slopes[0])))

    has_edge, has_jump = _moving_edges(fixed, u, here.found)
    has_edge &= (here.status != int(Status.OK)) | ~whole
    status = first_failure(
        require(fixed.contains(u), Status.OUTSIDE_DOMAIN),
        require(is_fixed & ~has_jump & ~has_edge, Status.MOVING_SUPPORT),
        here.status,
        require(whole, Status.UNRESOLVED),
        require(is_followed, Status.HIDDEN_KINK),
    )
    return Surveyed(model, here.found), status


def _step_from(model: Density, u: Array, found: Quadrature) -> Array:
    """Short in standard deviations, and against u itself. It is exact in float64."""
    size = jnp.minimum(
        1 / (found.spread + jnp.abs(found.mean)), jnp.where(u == 0, 1, 1 + jnp.abs(u))
    )
    step = _STEP * jnp.nan_to_num(size) * irregular(len(u))
    return lax.optimization_barrier(u + jnp.where(model.contains(u + step), step, -step)) - u


def _derivatives(local: Surveyed, u: Array, step: Array, order: int) -> tuple[Moments, Array]:
    """The moments at u, and the metric's derivatives along `step`."""

    def lowest(u: Array) -> tuple[Moments, list[Array]]:
        found = local.moments(u)
        return found, [found.covariance]

    def with_next(tower: Callable[[Array], Any]) -> Callable[[Array], Any]:
        def higher(u: Array) -> tuple[Moments, list[Array]]:
            (found, derivatives), (_, changes) = jax.jvp(tower, (u,), (step,))
            return found, [*derivatives, changes[-1]]

        return higher

    tower: Callable[[Array], Any] = lowest
    for _ in range(order):
        tower = with_next(tower)
    found, derivatives = tower(u)
    return found, jnp.stack(derivatives)


def _moving_edges(model: Density, u: Array, found: Quadrature) -> tuple[Array, Array]:
    """Whether the density ends at a knot that moves: on a continuous range, and on the integers."""
    edges = {False: jnp.array(False), True: jnp.array(False)}
    for k, (axis, knots) in enumerate(zip(found.axes, found.knots, strict=True)):

        def places(u: Array, k: int = k) -> Array:
            return displacements(Partial(_formula, model, u), found.base, k, found.knots[k])

        speeds = jax.jvp(places, (u,), (jnp.asarray(irregular(len(u))),))[1]
        x = jnp.where(jnp.isfinite(knots.x), knots.x, found.base[k])[:, None]
        offsets = np.array([-1, 0, 1]) if axis.discrete else np.array([-1e-6, 1e-6]) * (1 + abs(x))
        x = jnp.clip((jnp.round(x) if axis.discrete else x) + offsets, axis.lower, axis.upper)
        levels = jax.vmap(lambda x, k=k: model.formula(u, found.base.at[k].set(x)))(x.ravel())
        alive = jnp.isfinite(levels).reshape(x.shape)
        ends = knots.sharp & (speeds != 0) & alive.any(axis=1) & ~alive.all(axis=1)
        edges[axis.discrete] |= ends.any()
    return edges[False], edges[True]


def efron(model: Density, u: Array) -> tuple[Array, Array]:
    """gamma^2, and a Status. A kink that moves puts a delta function into the Hessian of log p."""
    dim = len(u)
    found, status = _survey(_score_and_square, model, u)
    unwatched = jnp.full(dim * dim, jnp.inf)
    found = found._replace(
        mean=jnp.append(found.mean[:dim], jnp.zeros(dim * dim)),
        spread=jnp.append(found.spread[:dim], unwatched),
    )

    def all_moments(u: Array) -> Moments:
        return _moments(_score_and_hessian, model, u, found)

    def curvature(both: Moments) -> Array:
        whitener = factor(both.covariance[:dim, :dim]).whitener
        white = jnp.kron(whitener, whitener)
        explained = whitener @ both.covariance[:dim, dim:] @ white.T
        return dot(white @ both.covariance[dim:, dim:], white) - dot(explained, explained)

    both, slopes = with_slopes(all_moments, u)
    g, value = both.covariance[:dim, :dim], curvature(both)
    # Bartlett's identity, which holds unless the score jumps at a place that moves.
    miss = slopes.mean[:dim] - (both.mean[dim:].reshape(dim, dim) + g)
    scale = jnp.sqrt(jnp.diagonal(g))
    smooth = require(jnp.all(jnp.abs(miss) <= _AGREEMENT * jnp.outer(scale, scale)), Status.KINK)
    error = scatter(value, reruns(model, lambda u: curvature(all_moments(u)), u))
    kept = within(model, error, PRECISION * jnp.abs(value) + _FLAT)
    return not_negative(value), first_failure(status, smooth, kept)
