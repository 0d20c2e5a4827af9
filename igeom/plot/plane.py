"""The plane of a picture: some coordinates of a family or a model, or its everyday parameters."""

from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes

from igeom.core.calls import check_points
from igeom.core.duality import to_lagrange, to_mean, to_natural
from igeom.core.errors import UsageError
from igeom.core.manifold import Manifold
from igeom.core.points import Lagrange, Mean, Natural, Parameters, Point

_EVERYDAY = "parameters"
_KINDS = {"natural": Natural, "lagrange": Lagrange, "mean": Mean}
_CONVERSIONS: dict[Any, Any] = {Natural: to_natural, Lagrange: to_lagrange, Mean: to_mean}
_SYMBOLS = {Natural: r"\theta", Lagrange: r"\lambda", Mean: "A", Parameters: "u"}
_DRAWN_IN: WeakKeyDictionary[Axes, Any] = WeakKeyDictionary()  # the coordinates of earlier plots


def plain(text: object) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def symbol(kind: type[Point], index: int) -> str:
    return f"${_SYMBOLS[kind]}_{{{index + 1}}}$" if index > 8 else f"${_SYMBOLS[kind]}_{index + 1}$"


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    return ax


class Plane:
    """Without `coordinates`: those of an earlier plot on `ax`, or else those of `points`.

    A point that a family made from its everyday parameters is shown in them. With no points they
    are the default too, if there are two; otherwise the means are.
    """

    def __init__(
        self, manifold: Manifold, coordinates: Any, ax: Axes | None, points: Point | None = None
    ) -> None:
        check_points(manifold, *([] if points is None else [points]))
        if manifold.dim != 2 or manifold.batch_shape:
            raise UsageError(
                f"Plots need one {manifold.noun} with two parameters, not {manifold.dim}."
            )
        rules = manifold.naming.everyday if manifold.naming else {}
        usable = len(rules) == 2 and all(rule.shape == () for rule in rules.values())
        self.manifold, self.names = manifold, list(rules) if usable else []
        choices = [*manifold.kinds, *[_EVERYDAY] * usable]
        if coordinates is None and ax is not None and ax.has_data():
            coordinates = _DRAWN_IN.get(ax) if _DRAWN_IN.get(ax) in choices else None
        if coordinates is None and points is not None and not (usable and points.maker):
            coordinates = type(points)
        if coordinates is None:
            coordinates = choices[-1]
        self.kind: Any = _KINDS.get(str(coordinates).lower(), coordinates)
        if self.kind == _EVERYDAY and Parameters in choices:
            self.kind = Parameters
        if self.kind not in choices:
            *others, last = (getattr(choice, "__name__", f'"{choice}"') for choice in choices)
            raise UsageError(
                f"coordinates must be {', '.join(others)}{' or ' * bool(others)}{last}."
            )

    def positions(self, points: Point) -> jax.Array:
        """NaN for a point that is not in the family."""
        if self.kind is Parameters:
            return points.value
        if self.kind == _EVERYDAY:
            found = jax.jit(_parameters)(self.manifold, points)
            return jnp.stack([found[name] for name in self.names], axis=-1)
        return jax.jit(_CONVERSIONS[self.kind])(self.manifold, points).value

    def points(self, positions: np.ndarray) -> Point:
        """NaN where the family has no member."""
        if self.kind == _EVERYDAY:
            given = dict(zip(self.names, np.moveaxis(positions, -1, 0), strict=True))
            return jax.jit(_point)(self.manifold, given)
        return self.kind(positions)

    def axes(self, ax: Axes | None) -> Axes:
        ax = axes_or_new(ax)
        _DRAWN_IN[ax] = self.kind
        if self.names and self.kind in (_EVERYDAY, Parameters):
            first, second = map(plain, self.names)
        elif names := getattr(self.manifold, "names", None):
            first, second = (f"${_SYMBOLS[self.kind]}$ of {plain(name)}" for name in names)
        else:
            first, second = (symbol(self.kind, index) for index in (0, 1))
        ax.set(xlabel=ax.get_xlabel() or first, ylabel=ax.get_ylabel() or second)
        return ax


def _parameters(family: Any, points: Point) -> dict[str, jax.Array]:
    return family.parameters(points)


def _point(family: Any, given: dict[str, jax.Array]) -> Point:
    return family.point(**given)
