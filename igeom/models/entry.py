"""What the catalogue's models share: named parameters, any of which may be held fixed."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.arrays import as_float64, common_shape, show
from igeom.core.draws import are_placed
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.manifold import Predicate
from igeom.core.model import Model
from igeom.core.parts import Parameter
from igeom.core.points import Parameters
from igeom.core.rules import Rule, all_hold, enforce
from igeom.families.supports import Interval, Range
from igeom.models.density import Density


class Entry(Density):
    """u lists the parameters that are free, in the order of `rules`. Methods take all by name."""

    rules: ClassVar[dict[str, Parameter]]
    interior: ClassVar[dict[str, float]]  # the start
    support: ClassVar[Range] = Interval()

    held: dict[str, Array]

    def __init__(self, **held: Any) -> None:
        if not held.keys() < self.rules.keys():
            raise UsageError(
                f"The parameters of this model are {', '.join(self.rules)}, and all but one may be "
                f"held fixed; these were given: {', '.join(held)}."
            )
        values = {name: as_float64(value, name) for name, value in held.items()}
        shape = common_shape("the settings", *(value.shape for value in values.values()))
        self.held = {name: jnp.broadcast_to(value, shape) for name, value in values.items()}

    def __check_init__(self) -> None:
        enforce(self._rules_for(self.held), **self.held)

    @abstractmethod
    def log_p(self, x: Array, *args: Any, **parameters: Any) -> Array:
        """Normalised."""

    # Closed forms, which an entry may leave as None. The battery holds them against the cubature.
    fisher: ClassVar[Any] = None  # the metric in all the parameters
    variates: ClassVar[Any] = None  # (key, count): draws whose derivatives give an expectation's

    @property
    def ranges(self) -> tuple[Range, ...]:
        return (self.support,)

    @property
    def everyday(self) -> dict[str, Parameter]:
        return {name: rule for name, rule in self.rules.items() if name not in self.held}

    def from_everyday(self, **parameters: Array) -> Array:
        return jnp.array([parameters[name] for name in self.everyday])

    def to_everyday(self, u: Array) -> dict[str, Array]:
        return dict(zip(self.everyday, u, strict=True))

    def named(self, u: Array) -> dict[str, Array]:
        return self.to_everyday(u) | self.held

    @property
    def start(self) -> Array:
        return jnp.array([self.interior[name] for name in self.everyday], float)

    @property
    def domain(self) -> Predicate:
        return lambda u: all_hold(self._rules_for(self.to_everyday(u)))

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return next((value.shape for value in self.held.values()), ())

    def health(self) -> Array:
        return require(all_hold(self._rules_for(self.held)), Status.BAD_SETTINGS)

    def _rules_for(self, values: dict[str, Array]) -> list[Rule]:
        rules = self.rules
        return [(rules[k].holds(v), f"{k} must be {rules[k].words}.") for k, v in values.items()]

    def formula(self, u: Array, x: Array) -> Array:
        return self.log_p(x[0], **self.named(u))

    @property
    def searches(self) -> bool:  # type: ignore[override]
        return self.fisher is None

    def row_size(self) -> int:
        return super().row_size() if self.searches else 256

    def metric(self, x: Array) -> Array:
        if self.fisher is None:
            return super().metric(x)
        free = [i for i, name in enumerate(self.rules) if name not in self.held]
        return jnp.array(self.fisher(**self.named(x)))[np.ix_(free, free)]

    def examine(self, u: Array, order: int) -> tuple[Model, Array]:
        return (Density if self.fisher is None else Model).examine(self, u, order)

    def normalised(self, u: Array) -> tuple[Any, Array]:
        return (u, jnp.zeros(())), self.place(Parameters(u))[1]

    def draw(self, key: Array, u: Array, count: int) -> tuple[Array, Array]:
        if self.variates is None:
            return super().draw(key, u, count)
        draws = self.variates(key, count, **self.named(u))
        held = are_placed(lambda x: self.log_p(x, **lax.stop_gradient(self.named(u))), draws)
        return draws, first_failure(self.place(Parameters(u))[1], require(held, Status.BAD_DRAWS))

    @property
    def draws_differentiate(self) -> bool:
        return self.variates is not None

    def __repr__(self) -> str:
        held = ", ".join(f"{name}={show(value)}" for name, value in self.held.items())
        return f"<model {type(self).__name__}({held}) of {', '.join(self.everyday)}>"
