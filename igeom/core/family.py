"""An exponential family: a potential, with its points located and its rounding measured."""

import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status, UsageError, require
from igeom.core.hessian import HessianManifold
from igeom.core.legendre import hessian_of
from igeom.core.manifold import Measurement, is_ours
from igeom.core.member import at_argument, at_mean, at_theta
from igeom.core.mending import mended
from igeom.core.parameters import parameters_of, point_of
from igeom.core.points import Mean, Point
from igeom.core.rounding import reruns
from igeom.numerics.linalg import Factor

_OPTIONAL_PROPERTIES = ("event_shape", "everyday", "draws_differentiate", "guess_is_exact")


class Family(HessianManifold):
    """An exponential family, given by one convex function: its potential.

    A subclass needs `potential(x)` and the property `start`. The potential is psi, a function of
    the natural parameters; or, if `given_by_entropy`, minus the entropy, a function of the means.
    With `event_shape`, `statistics(observation)`, `log_base(observation)` and
    `draw(key, x, count)` it is a distribution too. Every method handles one point; the engine does
    the batching.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        """A user's potential runs mended, as the function given to `from_log_partition` does."""
        super().__init_subclass__(**options)
        for name, member in vars(cls).items():
            is_method = callable(getattr(member, "method", member)) and hasattr(member, "__get__")
            inherited = inspect.getattr_static(Family, name, None)
            is_property = isinstance(inherited, property) or name in _OPTIONAL_PROPERTIES
            if is_method and is_property and name != "domain":
                raise UsageError(f"In a subclass of Family, {name} is a property. Add @property.")
        owner = next(base for base in cls.__mro__ if "potential" in vars(base))
        if not is_ours(owner) and (owner is cls or not issubclass(owner, Family)):
            formula = inspect.getattr_static(cls, "potential")
            cls.potential = lambda self, x: _mended_method(formula.__get__(self, cls), x)  # type: ignore[method-assign]

    def point(self, **parameters: Any) -> Point:
        """The member with these everyday parameters. Arrays broadcast."""
        return point_of(self, parameters)

    def parameters(self, point: Point) -> dict[str, Array]:
        """The everyday parameters of `point`."""
        return parameters_of(self, point)

    def place(self, working: Point) -> tuple[Array, Array]:
        member = (at_mean if isinstance(working, Mean) else at_theta)(self, working.value)
        return member.x, member.status

    def coordinates(self, kind: type[Point], x: Array) -> tuple[Array, Array]:
        member = at_argument(self, x)
        return (x if kind is self.own_kind else member.y), member.point(kind)[1]

    def factored_metric(self, x: Array) -> Factor:
        return hessian_of(self.near(x)[0], x)

    def measure(self, x: Array) -> Measurement:
        (local, status), x = lax.stop_gradient((self.near(x), x))
        _, y, g = local.derivatives(x)
        _, other_y, other_g = reruns(self, local.derivatives, x)
        return Measurement(
            g, other_g - g, other_y - y, require(status != int(Status.UNCOVERED), Status.UNCOVERED)
        )


def _mended_method(method: Callable[[Array], Array], x: Array) -> Array:
    return mended(lambda x: method(x), jnp.asarray(x, float))  # the family's arrays stay outside
