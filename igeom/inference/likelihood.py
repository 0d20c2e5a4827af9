"""Maximum likelihood in a model: the climb of numerics/ascent.py, and a verdict on its end."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.arrays import show
from igeom.core.batches import WithReport
from igeom.core.errors import Status, first_failure, require
from igeom.core.model import StatisticalModel
from igeom.core.points import Parameters, Point
from igeom.core.rounding import PRECISION, blurs, within
from igeom.inference.estimate import BAD_WEIGHTS, with_errors
from igeom.numerics.ascent import Hill, maximise
from igeom.numerics.linalg import MAX_INFLATION, factor, irregular

_NUDGE = 1e-5  # in standard errors
_STEADY = 0.1  # the relative change of the information over that nudge, at a true maximum


def fit(
    model: StatisticalModel, data: Array, weights: Array, start: Point
) -> tuple[WithReport, Array]:
    """The estimate, with a report of whether its log-likelihood keeps its digits."""
    used, counts = weights > 0, weights.sum(axis=0)
    valid = jnp.all(weights >= 0) & (weights.sum() > 0) & (weights.sum() < jnp.inf)
    terms = partial(_terms, model, _without_unused(data, used), weights)
    hill = Hill(lambda u: terms(u)[0], lambda u: model.information(u, counts))
    u, arrived = maximise(hill, start.value, valid)
    log_likelihoods, precise = terms(u)

    # On the way to an edge the slope fades, but the information never holds still.
    information = factor(hill.information(u))
    nudge = _NUDGE * irregular(len(u)) @ information.whitener
    beside = lax.stop_gradient(jnp.stack([u + nudge, u - nudge]))
    drifts = lax.map(lambda u: information.drift(factor(hill.information(u))), beside)
    inside = jnp.all(jax.vmap(model.contains)(beside))
    is_peak = inside & jnp.all(drifts < _STEADY) & (information.inflation <= MAX_INFLATION)

    _, (_, error), (at_start, at_end) = blurs(model, jnp.stack([start.value, u]))
    verdict = first_failure(
        require(valid, Status.BAD_WEIGHTS),
        require(jnp.isfinite(log_likelihoods).all(), Status.NOT_FINITE),
        require(is_peak, Status.NO_ESTIMATE),
        require(arrived, Status.STALLED),
    )
    status = first_failure(
        jnp.where(valid & (verdict != int(Status.OK)), at_start, verdict),
        verdict,
        at_end,
        within(model, error, PRECISION),
    )

    def results(u: Array) -> tuple[Point, dict[str, Array]]:
        return Parameters(u), naming.to_everyday(u) if (naming := model.naming) else {}

    estimate = with_errors(results, u, information.whitener, log_likelihoods.sum(), weights.sum())
    return WithReport(estimate, {"log_likelihood": precise}), status


def _without_unused(data: Array, used: Array) -> Array:
    """What is left out may be NaN. The first value that counts takes its place."""
    rows = data.reshape(used.size, -1)
    return jnp.where(used.reshape(-1, 1), rows, rows[jnp.argmax(used)]).reshape(data.shape)


def _terms(model: StatisticalModel, data: Array, weights: Array, u: Array) -> tuple[Array, Array]:
    """Each observation's weighted log-likelihood, and whether they all keep their digits."""
    normalised, _ = model.normalised(u)
    (values, limits), statuses = jax.vmap(partial(model.log_prob, normalised))(data)
    terms = jnp.where(weights > 0, weights * (values + limits), 0)
    precise = jnp.all((statuses == int(Status.OK)) | (weights == 0))
    return jnp.where(model.contains(u), terms, jnp.nan).ravel(), precise


def explain(model: StatisticalModel, data: Array, weights: Array, failure: Status) -> str:
    if failure is Status.BAD_WEIGHTS:
        return BAD_WEIGHTS
    if failure is not Status.NOT_FINITE:
        return f"The fit failed: {model.explain(failure)}"
    terms = jax.jit(_terms)(model, data, weights, model.start)[0]
    index = int(jnp.argmax(~jnp.isfinite(terms)))
    value = data.reshape(terms.size, -1)[index].squeeze()
    return (
        f"Observation {index}, {show(value)}, has no finite log-density at any point that was "
        "tried. If it is outside the support or on its edge, leave it out; otherwise pass a start= "
        "nearer the data."
    )
