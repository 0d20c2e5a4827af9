"""The plane of a two-parameter family: one of its coordinates, or its everyday parameters."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes

from igeom.core.calls import check_points
from igeom.core.duality import to_lagrange, to_mean, to_natural
from igeom.core.errors import UsageError
from igeom.core.family import Family
from igeom.core.points import Lagrange, Mean, Natural, Point

_KINDS = {"natural": Natural, "lagrange": Lagrange, "mean": Mean}
_CONVERSIONS: dict[Any, Any] = {Natural: to_natural, Lagrange: to_lagrange, Mean: to_mean}
_SYMBOLS = {Natural: r"\theta", Lagrange: r"\lambda", Mean: "A"}


def plain(text: object) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    return ax


class Plane:
    """By default the everyday parameters where there are two numbers, and else the means."""

    def __init__(self, family: Family, coordinates: Any) -> None:
        check_points(family)
        if family.dim != 2 or family.batch_shape:
            raise UsageError(f"Plots need one family with two parameters, not {family.dim}.")
        self.family, rules = family, family.everyday
        usable = len(rules) == 2 and all(rule.shape == () for rule in rules.values())
        if coordinates is None:
            coordinates = "parameters" if usable else Mean
        self.kind: Any = _KINDS.get(str(coordinates).lower(), coordinates)
        if self.kind not in (*_SYMBOLS, *["parameters"] * usable):
            also = ', or "parameters"' * usable
            raise UsageError(f"coordinates must be Natural, Lagrange or Mean{also}.")

    def positions(self, points: Point) -> jax.Array:
        """NaN for a point that is not in the family."""
        if self.kind == "parameters":
            return jax.jit(_parameters)(self.family, points)
        return jax.jit(_CONVERSIONS[self.kind])(self.family, points).value

    def points(self, positions: np.ndarray) -> Point:
        """NaN where the family has no member."""
        if self.kind == "parameters":
            return jax.jit(_point)(self.family, jnp.asarray(positions))
        return self.kind(positions)

    def axes(self, ax: Axes | None) -> Axes:
        ax = axes_or_new(ax)
        if self.kind == "parameters":
            first, second = map(plain, self.family.everyday)
        elif names := getattr(self.family, "names", None):
            first, second = (f"${_SYMBOLS[self.kind]}$ of {plain(name)}" for name in names)
        else:
            first, second = (f"${_SYMBOLS[self.kind]}_{i}$" for i in (1, 2))
        ax.set(xlabel=ax.get_xlabel() or first, ylabel=ax.get_ylabel() or second)
        return ax


def _parameters(family: Family, points: Point) -> jax.Array:
    return jnp.stack(list(family.parameters(points).values()), axis=-1)


def _point(family: Family, positions: jax.Array) -> Point:
    return family.point(**{name: positions[..., i] for i, name in enumerate(family.everyday)})
