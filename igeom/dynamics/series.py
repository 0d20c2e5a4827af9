"""The steps of observed series of macrostates, and which of them begin clear of the edges."""

from itertools import combinations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.arrays import as_float64, common_shape, is_traced
from igeom.core.batches import Rows
from igeom.core.calls import attempt, call, check_points, raise_for_points
from igeom.core.errors import Status, UsageError, first_failure
from igeom.core.frames import working_point
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.core.rules import enforce
from igeom.dynamics.coefficients import kernels
from igeom.dynamics.driving import Potential, make_drive
from igeom.dynamics.sites import Local
from igeom.geometry.distances import distance
from igeom.geometry.geodesics import stays_inside


class Steps(NamedTuple):
    """The steps lie along the last batch axis."""

    ends: Point  # the first points and the last, along a first axis
    local: Local  # at those, with the potential of strength 1 at the middle of the step's time
    dt: Array
    length: Array
    on_edge: Array  # at both ends: the point lay there, and an earlier one stands in for it

    @property
    def rank(self) -> int:
        return self.local.force.shape[-1]


def steps_of(family: Manifold, series: Point, times: Any, potential: Potential) -> Steps:
    check_points(family, series)
    times, shape = as_float64(times, "times"), series.value.shape
    if len(shape) < 2 or times.shape[-1:] != shape[-2:-1] or times.shape[-1] < 2:
        raise UsageError(
            "A series has shape (..., times, dim), with at least two points and a time for each; "
            f"these have shapes {shape} and {times.shape}."
        )
    batch = common_shape("the series and the times", shape[:-1], times.shape, family.batch_shape)
    dt, values = jnp.diff(times), jnp.broadcast_to(series.value, (*batch, shape[-1]))
    enforce([((dt > 0) & (dt < jnp.inf), "times must be finite and strictly increasing.")], step=dt)
    values, on_edge = _inside(family, type(series)(values))
    ends = type(series)(jnp.stack([values[..., :-1, :], values[..., 1:, :]]))
    on_edge = jnp.stack([on_edge[..., :-1], on_edge[..., 1:]])
    length = distance(family, ends[0], ends[1])
    middle, drive = Rows(times[..., :-1] + dt / 2, 0), make_drive(family, potential, 1, 1)
    local = call(kernels(family).local, family, ends, middle, drive)
    return Steps(ends, local, jnp.broadcast_to(dt, length.shape), length, on_edge)


def _inside(family: Manifold, series: Point) -> tuple[Array, Array]:
    """The series with each point on an edge, such as a count of 0, replaced; and which."""
    _, status = attempt(_located, family, series)
    on_edge = (status == int(Status.ON_EDGE)) | (status == int(Status.ILL_CONDITIONED))
    on_edge &= ~on_edge.all()
    if not is_traced(status):
        raise_for_points(jnp.where(on_edge, 0, status), family, (series,))
    places, lost = jnp.arange(on_edge.size), on_edge.ravel()
    earlier = lax.cummax(jnp.where(lost, 0, places))
    flat = series.value.reshape(-1, family.dim)[jnp.maximum(earlier, jnp.argmin(lost))]
    return flat.reshape(series.value.shape), on_edge


def _located(family: Manifold, p: Point) -> tuple[Array, Array]:
    working, given = working_point(family.frame, p)
    return jnp.zeros(()), first_failure(given, family.place(working)[1])


def are_clear(family: Manifold, steps: Steps, end: int, radius: Array) -> Array:
    """Whether no edge lies within `radius` of that end of each step, as far as a few shots show."""
    family, steps, radius = lax.stop_gradient((family, steps, radius))
    inward, out = steps.local.inward[end], steps.local.out[end]
    shots = _shots(inward, out, radius)
    return stays_inside(family, steps.ends[end], shots).all(axis=0) & ~steps.on_edge.any(axis=0)


@jax.jit
def _shots(inward: Array, out: Array, radius: Array) -> Array:
    """Both ways along the axes, between them if they are few, and towards a singular edge."""
    axes = np.eye(rank := inward.shape[-1])
    pairs = combinations(axes, 2) if rank <= 3 else ()
    fixed = np.array([*axes, *((a + sign * b) / 2**0.5 for a, b in pairs for sign in (1, -1))])
    ways = [jnp.broadcast_to(way, inward.shape) for way in fixed]
    if rank > 1:
        ways.append(jnp.nan_to_num(inward / jnp.linalg.norm(inward, axis=-1, keepdims=True)))
    shots = jnp.einsum("...ia,w...a->w...i", out, jnp.stack(ways)) * radius[..., None]
    return jnp.concatenate([shots, -shots])
