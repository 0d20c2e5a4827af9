"""What the geometry needs to know of any space of parameters: a start, a domain and a metric."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from igeom.core.connections import Connection, MetricConnection
from igeom.core.errors import Status
from igeom.core.frames import Frame
from igeom.core.parts import Naming, Shortcuts, naming_of, shortcuts_of
from igeom.core.points import Point
from igeom.numerics.batching import largest_array
from igeom.numerics.linalg import Factor, factor

Predicate = Callable[[Array], Array]


class Measurement(NamedTuple):
    """The metric at a point, and along a first axis how reruns with noise change what is there."""

    metric: Array
    metric_changes: Array
    dual_changes: Array  # of the dual coordinates, where there are any; otherwise 0
    status: Array


class Manifold(eqx.Module):
    """An open set of coordinates x with a Riemannian metric. A `Family` is one, and a `Model`.

    Every method handles one point, in the working coordinates of `frame`. The engine does the
    batching.
    """

    noun: ClassVar[str]  # what messages call it
    kinds: ClassVar[tuple[type[Point], ...]]  # the coordinates that its points may be in

    @property
    @abstractmethod
    def start(self) -> Array:
        """An x inside the domain."""

    @property
    def domain(self) -> Predicate | None:
        """A Box or a predicate on x. With None, the domain is wherever the formula is finite."""
        return None

    @abstractmethod
    def metric(self, x: Array) -> Array:
        """g, which is NaN where there is none."""

    def connection(self, alpha: float) -> Connection:
        """What geodesics are made from. By default it follows from the metric, by autodiff."""
        return MetricConnection(self, alpha)

    @abstractmethod
    def measure(self, x: Array) -> Measurement: ...

    def factored_metric(self, x: Array) -> Factor:
        return factor(self.metric(x))

    # Points.

    @property
    def frame(self) -> Frame:
        return Frame()

    @property
    @abstractmethod
    def own_kind(self) -> type[Point]:
        """The kind of point that holds x itself."""

    @abstractmethod
    def place(self, working: Point) -> tuple[Array, Array]:
        """The x of a point in working coordinates, and its Status."""

    @abstractmethod
    def coordinates(self, kind: type[Point], x: Array) -> tuple[Array, Array]:
        """The inverse of `place`."""

    def contains(self, x: Array) -> Array:
        finite = jnp.all(jnp.isfinite(x))
        return finite if self.domain is None else finite & jnp.all(self.domain(x))

    # Optional parts: see parts.py.

    @property
    def shortcuts(self) -> Shortcuts:
        return shortcuts_of(self)

    @property
    def naming(self) -> Naming | None:
        return naming_of(self)

    # For the engine.

    @property
    def dim(self) -> int:
        """The numbers in a point."""
        return self.start.shape[-1]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Leading axes that every array in the manifold shares. They broadcast with points."""
        return ()

    def row_size(self) -> int:
        """The entries in the largest array that work at one point needs."""
        return largest_array(lambda self: self.metric(self.start), self)

    @property
    def searches(self) -> bool:
        """True if each evaluation runs a search of its own, so that rows are best taken singly."""
        return False

    def health(self) -> Array:
        """A Status that fails every row, if the manifold is known to be unusable."""
        return jnp.array(int(Status.OK))

    def explain(self, status: Status) -> str:
        """The cause and the remedy of a failure."""
        return status.message

    def explain_at(self, status: Status, points: list[Point]) -> str:
        """As `explain`, for a manifold that can say more if it knows the points of the call."""
        return self.explain(status)

    @property
    def is_patchy(self) -> bool:
        """True if it is known only in parts of its domain, so that a path needs `measure`."""
        return False

    @property
    def written_by_user(self) -> bool:
        """True if the formula is a stranger's, so that even its solves need checking."""
        return not is_ours(type(self))

    @property
    def keeps_digits(self) -> bool:
        """True if no derivative of the formula cancels, so its rounding need not be measured."""
        return False


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("igeom.")
