"""Pictures of the dynamics: paths and densities, in a plane or through time.

With two parameters the picture is of their plane, `over` a map of the "entropy" or the "curvature"
if one is asked for. With `through_time`, or any other number of parameters, time runs along the
horizontal axis. Keywords beyond those named go to matplotlib.
"""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from igeom.core.calls import check_points
from igeom.core.errors import UsageError
from igeom.core.manifold import Manifold
from igeom.dynamics import Density, Ensemble
from igeom.plot import geometry
from igeom.plot.plane import Plane, axes_or_new, symbol

_PALE = LinearSegmentedColormap.from_list("pale", ["white", "0.6"])
_MAPS = {"entropy": geometry.entropy, "curvature": geometry.curvature}


def paths(
    family: Manifold,
    ensemble: Ensemble,
    *,
    most: int = 20,
    over: str | None = None,
    through_time: int | None = None,
    coordinates: Any = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The first `most` paths from each start. `through_time` is the index of a coordinate."""
    check_points(family, ensemble.points)
    points, style = ensemble.points[..., :most, :], {"linewidth": 0.7} | style
    if (index := _index(family, through_time, over)) is not None:
        ax, times = axes_or_new(ax), np.asarray(ensemble.times)
        ax.plot(times, np.asarray(points.value)[..., index].reshape(-1, len(times)).T, **style)
        return _labelled(ax, "time", symbol(type(points), index))
    plane = Plane(family, coordinates, ax, type(points)(points.value))
    ax, curves = plane.axes(ax), np.asarray(plane.positions(points))
    ax.plot(*curves.reshape(-1, *curves.shape[-2:]).T, **style)
    return _underlay(family, over, ax)


def density(
    family: Manifold,
    law: Density,
    time: float | None = None,
    *,
    over: str | None = None,
    through_time: int | None = None,
    coordinates: Any = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The density per unit of the grid's variables, at a saved `time` or else the last.

    Through time it is the marginal density of the grid's variable with that index. One of a
    single parameter is a curve if a `time` is given.
    """
    check_points(family, law.points)
    nearest = -1 if time is None else int(np.argmin(np.abs(law.times - time)))
    if time is not None and not np.isclose(law.times[nearest], time):
        raise UsageError(
            f"No density was saved at time {time}. The nearest is {law.times[nearest]:g}."
        )
    if (index := _index(family, through_time, over)) is not None:
        return _marginal(law, index, None if time is None else nearest, axes_or_new(ax), style)
    plane = Plane(family, coordinates, ax, law.points)
    ax, places = plane.axes(ax), np.asarray(plane.positions(law.points))
    outside = np.isnan(places).any(axis=-1)
    places = np.where(outside[..., None], np.nanmean(places, axis=(0, 1)), places)
    values = np.ma.masked_where(outside, law.density[nearest])
    # Each level has a tenth more of the mass above it, since a density may be infinite at an edge.
    ordered = np.sort(values.compressed())
    shares = np.r_[0.01, np.arange(1, 10) / 10, 1]
    levels = np.unique(np.interp(shares, np.cumsum(ordered) / ordered.sum(), ordered))
    colours: Any = (
        {}
        if {"colors", "cmap"} & style.keys()
        else {"colors": colormaps["Blues"](np.linspace(0.2, 1, len(levels)))}
    )
    draw: Any = ax.contour if over else ax.contourf
    draw(places[..., 0], places[..., 1], values, **({"levels": levels} | colours | style))
    return _underlay(family, over, ax)


def _marginal(law: Density, index: int, when: int | None, ax: Axes, style: dict[str, Any]) -> Axes:
    axis = law.grid[index]
    masses = np.moveaxis(law.probability, 1 + index, 1).reshape(len(law.times), len(axis), -1)
    values, shown = (
        masses.sum(axis=2) / (axis[1] - axis[0]),
        np.asarray(law.points.value)[..., index],
    )
    is_shown = np.allclose(np.nanmedian(np.abs(np.moveaxis(shown, index, -1) - axis)), 0)
    name = symbol(type(law.points), index) if is_shown else f"variable {index + 1} of the grid"
    if when is not None or len(law.times) == 1:
        ax.plot(axis, values[when or 0], **style)
        return _labelled(ax, name, "density")
    style = {"cmap": "Blues", "vmax": np.quantile(values[values > 0], 0.98), "zorder": 0} | style
    ax.figure.colorbar(ax.pcolormesh(law.times, axis, values.T, **style), ax=ax, label="density")
    return _labelled(ax, "time", name)


def _index(family: Manifold, through_time: int | None, over: str | None) -> int | None:
    """Of the coordinate that is shown through time, if any is."""
    index = 0 if through_time is None and family.dim != 2 else through_time
    if index is not None and index not in range(family.dim):
        raise UsageError(f"through_time is the index of a coordinate, from 0 to {family.dim - 1}.")
    if over is not None and (over not in _MAPS or index is not None):
        raise UsageError("over is 'entropy' or 'curvature', for a picture in a plane.")
    return None if index is None else int(index)


def _underlay(family: Manifold, over: str | None, ax: Axes) -> Axes:
    if over is not None:
        limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        _MAPS[over](family, ax=ax, cmap=_PALE).set(**limits)
    return ax


def _labelled(ax: Axes, across: str, up: str) -> Axes:
    ax.set(xlabel=ax.get_xlabel() or across, ylabel=ax.get_ylabel() or up)
    return ax
