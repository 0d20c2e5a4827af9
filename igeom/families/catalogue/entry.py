"""What the catalogue's entries share: checked settings, and a short way to state the rest."""

from dataclasses import fields
from math import log, sqrt
from numbers import Integral
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from igeom.core.arrays import as_float64, show
from igeom.core.domains import Box
from igeom.core.errors import Status, UsageError, require
from igeom.core.family import Family
from igeom.core.manifold import Predicate
from igeom.core.parts import Parameter
from igeom.core.rules import Rule, all_hold, enforce

SLACK = 5e-7  # how far apart two numbers that should be equal may be, as in float32 data
_ROUNDING = 5e-5  # the error of a number that is written to four decimals
_MAX_SHORTFALL = 0.01  # of a sum of proportions; only many entries rounded one way could add to it
_MAX_LOST = 0.05  # the share of draws beyond float64 at which even a single draw is refused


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


def sums_to_one(shares: Array) -> Array:
    """True for proportions, though they be rounded to four decimals."""
    return jnp.abs(shares.sum() - 1) <= min(len(shares) * _ROUNDING, _MAX_SHORTFALL) + SLACK


def is_unit(vector: Array) -> Array:
    """True for a unit vector, though it be rounded to four decimals."""
    return jnp.abs(jnp.linalg.norm(vector) - 1) <= sqrt(len(vector)) * _ROUNDING + SLACK


def unless_lost(draws: Array, log_share: Array) -> Array:
    """NaN, which refuses the draws, if the share that float64 cannot hold is large.

    A small share biases only a large sample, and there `sample` sees it for itself.
    """
    return jnp.where(jnp.all(log_share <= log(_MAX_LOST)), draws, jnp.nan)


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
        return next((getattr(self, f.name).shape for f in fields(self) if "rule" in f.metadata), ())

    def mean_log_base(self, theta: Array) -> Array:
        """An entry whose q is not 1 overrides this."""
        return jnp.zeros(())

    def health(self) -> Array:
        return require(all_hold(self._rules()), Status.BAD_SETTINGS)

    def _settings(self) -> dict[str, Array]:
        return {f.name: getattr(self, f.name) for f in fields(self) if "rule" in f.metadata}

    def _rules(self) -> list[Rule]:
        rules = [(f.name, f.metadata["rule"]) for f in fields(self) if "rule" in f.metadata]
        return [(r.holds(getattr(self, name)), f"{name} must be {r.words}.") for name, r in rules]

    def __repr__(self) -> str:
        settings = ", ".join(f"{f.name}={show(getattr(self, f.name))}" for f in fields(self))
        names = self.naming.everyday if self.naming else ()
        return f"<family {type(self).__name__}({settings}) of {', '.join(names)}>"
