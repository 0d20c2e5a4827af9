"""What the engine needs to know of an exponential family."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from igeom.core.errors import Status, UsageError, require
from igeom.core.frames import Frame
from igeom.core.mending import mended
from igeom.core.points import Mean, Natural, Point
from igeom.core.spaces import Space
from igeom.numerics.convex import Derivatives, derivatives
from igeom.numerics.walls import Walls

Predicate = Callable[[Array], Array]


class Parameter(NamedTuple):
    """What an everyday parameter must be."""

    holds: Callable[[Array], Any]
    words: str
    shape: tuple[int, ...] = ()
    relative: bool = False  # its size matters, however small it is


class Family(eqx.Module):
    """An exponential family, given by one convex function: its potential.

    The potential is psi, a function of the natural parameters, or else minus the entropy, a
    function of the means. Its argument x is the family's own coordinate, and its gradient y the
    dual one. Both refer to the working statistics of `frame`. Every method that a subclass
    overrides handles one point; the engine does the batching.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        """A user's potential runs mended, as the function given to `from_log_partition` does."""
        super().__init_subclass__(**options)
        for name, member in vars(cls).items():
            is_method = callable(getattr(member, "method", member)) and hasattr(member, "__get__")
            if is_method and name != "domain" and isinstance(vars(Family).get(name), property):
                raise UsageError(f"In a subclass of Family, {name} is a property. Add @property.")
        owner = next(base for base in cls.__mro__ if "potential" in vars(base))
        if not _is_ours(owner) and (owner is cls or not issubclass(owner, Family)):
            formula = inspect.getattr_static(cls, "potential")
            cls.potential = lambda self, x: _mended_method(formula.__get__(self, cls), x)  # type: ignore[method-assign]

    @abstractmethod
    def potential(self, x: Array) -> Array: ...

    @property
    @abstractmethod
    def start(self) -> Array:
        """An x inside the domain."""

    @property
    def domain(self) -> Predicate | None:
        """A Box or a predicate on x. With None, the domain is wherever the potential is finite."""
        return None

    @property
    def given_by_entropy(self) -> bool:
        return False

    @property
    def frame(self) -> Frame:
        return Frame()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Leading axes that every array in the family shares. They broadcast with points."""
        return ()

    @property
    def dim(self) -> int:
        """The number of statistics."""
        return self.start.shape[-1]

    def health(self) -> Array:
        """A Status that fails every row, if the family is known to be unusable."""
        return jnp.array(int(Status.OK))

    def contains(self, x: Array) -> Array:
        finite = jnp.all(jnp.isfinite(x))
        return finite if self.domain is None else finite & jnp.all(self.domain(x))

    def is_own(self, point: Point) -> bool:
        """True if `point` is in the potential's own coordinates, so that it needs no solve."""
        return isinstance(point, Mean) == self.given_by_entropy

    # Shortcuts. Each only saves work, or refuses sooner.

    def guess(self, y: Array) -> Array:
        """Where to start looking for the x that belongs to y."""
        return self.start

    @property
    def guess_is_exact(self) -> bool:
        """True if `guess` is the answer, and lies outside the domain where there is none."""
        return False

    def reaches(self, y: Array) -> Array:
        """False where y is known to lie outside the family."""
        return jnp.array(True)

    def least_entropy(self) -> Array:
        """A bound on potential(x) - x . y that holds for every y inside the family."""
        return jnp.array(-jnp.inf)

    def derivatives(self, x: Array) -> Derivatives:
        """The potential, its gradient and its Hessian."""
        return derivatives(self.potential, x)

    def near(self, x: Array) -> tuple["Family", Array]:
        """A family whose potential has the same derivatives at x, and the Status of x."""
        interior = self.contains(x) & jnp.isfinite(self.potential(x))
        return self, require(interior, Status.OUTSIDE_DOMAIN)

    def walls(self) -> Walls | None:
        """Planes that bound the domain, at which the potential may not be steep."""
        return None

    def root_derivatives(self, x: Array) -> Derivatives | None:
        """The potential, its gradient, and an L such that the Hessian is L L^T."""
        return None

    @property
    def solver(self) -> Any:
        """The optax optimizer to use by default, where Newton's method is too dear."""
        return None

    def distance(self, x: Array, other: Array) -> Array | None:
        """The Fisher-Rao distance, where only that has a closed form. It must differentiate."""
        return None

    @property
    def closed_form(self) -> Space | None:
        """All of the Fisher-Rao geometry, where it is that of a sphere, a line or the like."""
        return None

    @property
    def factors(self) -> tuple["Family", ...]:
        """Independent parts, whose working coordinates are joined in order; or none."""
        return ()

    @property
    def unique_geodesics(self) -> bool:
        """True if only one geodesic joins any two members, as where no curvature is positive."""
        return False

    def why_unreachable(self, mean: Mean) -> str | None:
        """Words for a mean that no member has, where the family can name the cause."""
        return None

    # What the engine may take on trust.

    @property
    def written_by_user(self) -> bool:
        """True if the potential is a stranger's, so that even its solves need checking."""
        return not _is_ours(type(self))

    @property
    def keeps_digits(self) -> bool:
        """True if no derivative of the potential cancels, so its rounding need not be measured."""
        return False

    # A family that a shift of its variable maps onto itself can be centred: see centring.py.

    def location(self, x: Array) -> Any:
        """The shift that centres the member x, or None if the family has no such symmetry."""
        return None

    def shifted(self, kind: type[Point], working: Array, by: Any) -> Array:
        """The working means or natural parameters, with `by` taken from the variable."""
        return working

    # A family with `event_shape` is a distribution, and has log_prob, sample and fit.

    @property
    def event_shape(self) -> tuple[int, ...] | None:
        """The shape of one observation."""
        return None

    def statistics(self, observation: Array) -> Array:
        """The working statistics t."""
        raise NotImplementedError

    def log_base(self, observation: Array) -> Array:
        """log q, which is -inf outside the support."""
        raise NotImplementedError

    def draw(self, key: Array, x: Array, count: int) -> Array:
        """`count` observations, along the first axis."""
        raise NotImplementedError

    @property
    def draws_differentiate(self) -> bool:
        """True if the derivative of `draw` in x gives that of an expectation."""
        return False

    def recentre(self, x: Array, observation: Array) -> tuple[Array, Array] | None:
        """An x and an observation with the same theta . t - psi, but less cancellation in it."""
        return None

    def centre(self, data: Array, shares: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Data whose mean statistics lose fewer digits, and the map back from their x."""
        return data, lambda x: x

    # A family with `everyday` parameters has `point` and `parameters`.

    @property
    def everyday(self) -> dict[str, Parameter]:
        return {}

    def from_everyday(self, *args: Any, **parameters: Any) -> Array:
        """The working natural parameters."""
        raise NotImplementedError

    def to_everyday(self, theta: Array) -> dict[str, Array]:
        raise NotImplementedError

    def point(self, **parameters: Any) -> Natural:
        """The member with these everyday parameters. Arrays broadcast."""
        from igeom.core.parameters import point_of

        return point_of(self, parameters)

    def parameters(self, point: Point) -> dict[str, Array]:
        """The everyday parameters of `point`."""
        from igeom.core.parameters import parameters_of

        return parameters_of(self, point)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("igeom.")


def _mended_method(method: Callable[[Array], Array], x: Array) -> Array:
    return mended(lambda x: method(x), jnp.asarray(x, float))  # the family's arrays stay outside
