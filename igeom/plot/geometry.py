"""Pictures of a family or a model of two parameters.

The axes follow the coordinates of the points that are passed, unless `coordinates` is Natural,
Lagrange, Mean or "parameters". Keywords beyond those named go to matplotlib. What cannot be
computed is left blank.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes

from igeom.core import duality
from igeom.core.arrays import as_numbers
from igeom.core.calls import check_family_points
from igeom.core.errors import UsageError
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.geometry.geodesics import exp, geodesic
from igeom.geometry.metric import metric
from igeom.geometry.tensors import scalar_curvature
from igeom.plot.plane import Plane

Limits = tuple[float, float] | None


def geodesics(
    family: Manifold,
    p: Point,
    q: Point,
    alpha: float = 0,
    *,
    coordinates: Any = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The geodesic from p to q, or one for each pair of a batch, with dots at the ends."""
    plane, times = Plane(family, coordinates, ax, p), (1 - np.cos(np.linspace(0, np.pi, 120))) / 2
    curves = plane.positions(geodesic(family, p, q, alpha)(times))
    return _lines(plane, ax, curves, {"marker": "o", "markevery": [0, -1], "ms": 3} | style)


def ball(
    family: Manifold,
    centre: Point,
    radius: Any,
    *,
    coordinates: Any = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The ends of the geodesics of length `radius` from `centre`. Either may be a batch."""
    plane, radius = Plane(family, coordinates, ax, centre), np.asarray(as_numbers(radius, "radius"))
    centre = type(centre)(np.broadcast_arrays(centre.value, radius[..., None])[0])
    rim = jax.jit(exp)(family, centre, radius[..., None] * _unit_circle(family, centre, 360))
    return _lines(plane, ax, plane.positions(rim), style)


def ellipses(
    family: Manifold,
    points: Point,
    radius: float = 0.2,
    *,
    coordinates: Any = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """At each point, the tangent vectors whose length in the Fisher metric is `radius`."""
    plane = Plane(family, coordinates, ax, points)
    circle = _unit_circle(family, points, 64)
    repeated = type(points)(np.broadcast_to(points.value, circle.shape))
    centres, offsets = jax.jvp(plane.positions, (repeated,), (type(points)(circle),))
    return _lines(plane, ax, centres + radius * offsets, {"linewidth": 0.8} | style)


def curvature(
    family: Manifold,
    xlim: Limits = None,
    ylim: Limits = None,
    *,
    coordinates: Any = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A map of the scalar curvature, by default over what the axes show and on their scales."""
    plane = Plane(family, coordinates, ax)
    return _map(plane, scalar_curvature, "scalar curvature", xlim, ylim, ax, style)


def entropy(
    family: Manifold,
    xlim: Limits = None,
    ylim: Limits = None,
    *,
    coordinates: Any = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A map of the entropy, by default over what the axes show and on their scales."""
    check_family_points(family)
    return _map(Plane(family, coordinates, ax), duality.entropy, "entropy", xlim, ylim, ax, style)


def _unit_circle(family: Manifold, points: Point, count: int) -> np.ndarray:
    """Tangent vectors of length 1, of shape (count, *batch, 2)."""
    angles = np.linspace(0, 2 * np.pi, count)
    whitener = np.linalg.inv(np.linalg.cholesky(np.asarray(metric(family, points))))
    return np.einsum("na,...ai->n...i", np.c_[np.cos(angles), np.sin(angles)], whitener)


def _lines(plane: Plane, ax: Axes | None, curves: Any, style: dict[str, Any]) -> Axes:
    ax, curves = plane.axes(ax), np.asarray(curves).reshape(len(curves), -1, 2)
    if not {"color", "c"} & style.keys():
        style = {"color": "C0"} | style
    for repeated in ax.plot(curves[..., 0], curves[..., 1], **style)[1:]:
        repeated.set_label("_")
    return ax


def _map(
    plane: Plane,
    function: Callable[..., jax.Array],
    label: str,
    xlim: Limits,
    ylim: Limits,
    ax: Axes | None,
    style: dict[str, Any],
) -> Axes:
    if ax is None and (xlim is None or ylim is None):
        raise UsageError("Give xlim and ylim, or axes that already show the region.")
    ax = plane.axes(ax)
    x, y = (
        (np.geomspace if scale == "log" else np.linspace)(*(shown if given is None else given), 90)
        for given, shown, scale in (
            (xlim, ax.get_xlim(), ax.get_xscale()),
            (ylim, ax.get_ylim(), ax.get_yscale()),
        )
    )
    points = plane.points(np.stack(np.meshgrid(x, y), axis=-1))
    # Rounded, so that the noise on a constant curvature is not drawn as a pattern.
    values = np.round(np.asarray(jax.jit(function)(plane.manifold, points)), 6)
    style = {"shading": "gouraud", "zorder": 0, **style}
    mesh = ax.pcolormesh(x, y, values, **style)
    ax.figure.colorbar(mesh, ax=ax, label=label)
    return ax
