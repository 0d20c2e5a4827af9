"""What the catalogue's entries share: checked settings, and a short way to state the rest."""

from dataclasses import fields
from numbers import Integral
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from igeom.core.arrays import as_float64, show
from igeom.core.domains import Box
from igeom.core.errors import Status, UsageError, require
from igeom.core.family import Family, Parameter, Predicate
from igeom.core.rules import Rule, all_hold, enforce

SLACK = 5e-7  # how far from 1 a sum of probabilities or a unit length may be, as in float32 data


def setting(rule: Parameter) -> Any:
    """A number that is fixed for the family. Other values of it share the compiled code."""
    return eqx.field(converter=lambda x: as_float64(x, "A setting"), metadata={"rule": rule})


def size(least: int, most: int) -> Any:
    """A whole number that sets the family's dimension."""
    return eqx.field(static=True, metadata={"range": (least, most)})


def supported(inside: ArrayLike, log_base: ArrayLike = 0.0) -> Array:
    return jnp.where(jnp.all(inside), log_base, -jnp.inf)


def is_count(x: Array, least: ArrayLike = 0) -> Array:
    return (x >= least) & (x == jnp.floor(x))


class Entry(Family):
    interior: ClassVar[tuple[float, ...]]  # the start, where the dimension is fixed
    bounds: ClassVar[tuple[Any, Any]] = (None, None)

    def __check_init__(self) -> None:
        for field in fields(self):
            value, limits = getattr(self, field.name), field.metadata.get("range")
            if limits and not (isinstance(value, Integral) and limits[0] <= value <= limits[1]):
                raise UsageError(
                    f"{field.name} must be an integer from {limits[0]} to {limits[1]}, "
                    f"not {value!r}."
                )
        enforce(self._rules(), **self._settings())

    @property
    def start(self) -> Array:
        return jnp.array(self.interior, dtype=float)

    @property
    def domain(self) -> Predicate | None:
        return Box(*self.bounds)

    @property
    def event_shape(self) -> tuple[int, ...] | None:
        return ()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return next((value.shape for value in self._settings().values()), ())

    def health(self) -> Array:
        return require(all_hold(self._rules()), Status.BAD_SETTINGS)

    def _settings(self) -> dict[str, Array]:
        return {f.name: getattr(self, f.name) for f in fields(self) if "rule" in f.metadata}

    def _rules(self) -> list[Rule]:
        rules = [(f.name, f.metadata["rule"]) for f in fields(self) if "rule" in f.metadata]
        return [(r.holds(getattr(self, name)), f"{name} must be {r.words}.") for name, r in rules]

    def __repr__(self) -> str:
        settings = ", ".join(f"{f.name}={show(getattr(self, f.name))}" for f in fields(self))
        return f"<family {type(self).__name__}({settings}) of {', '.join(self.everyday)}>"
