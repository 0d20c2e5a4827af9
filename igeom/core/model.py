"""A manifold in parameters of its own, and one whose points are distributions."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.batches import WithReport
from igeom.core.errors import MODEL_MESSAGES, Status, first_failure, require
from igeom.core.manifold import Manifold, Measurement
from igeom.core.parameters import parameters_of, point_of
from igeom.core.points import Parameters, Point
from igeom.core.rounding import FLOOR, PRECISION, guard_derivatives, reruns, scatter
from igeom.numerics.linalg import factor, irregular

_SINGULAR = 1e14  # an inflation that the rounding of a singular matrix reaches


class Model(Manifold):
    """A space of parameters u with a metric. Its points are `Parameters(u)`.

    `from_log_density`, `curved`, `from_metric` and `models.get` make one.
    """

    noun: ClassVar[str] = "model"
    kinds: ClassVar[tuple[type[Point], ...]] = (Parameters,)
    # A chain can step over a peak of the metric that lies between its nodes.
    least_links: ClassVar[int] = 256

    def point(self, **parameters: Any) -> Point:
        """The point with these named parameters. Arrays broadcast."""
        return point_of(self, parameters)

    def parameters(self, point: Point) -> dict[str, Array]:
        """The named parameters of `point`."""
        return parameters_of(self, point)

    def examine(self, u: Array, order: int) -> tuple["Model", Array]:
        """A model that is the same near u, and perhaps cheaper; and the Status of u.

        That vouches for the metric's derivatives up to `order`, apart from their rounding.
        """
        return self, self.place(Parameters(u))[1]

    @property
    def error(self) -> Array | float:
        """The relative error of the metric, apart from its rounding."""
        return 0.0

    def measure(self, x: Array) -> Measurement:
        model, u = lax.stop_gradient((self, x))
        local, status = model.examine(u, order=1)
        g = local.metric(u)
        changes = reruns(self, local.metric, u) - g * (1 + local.error)
        status = first_failure(status, metric_status(g))
        return Measurement(g, changes, jnp.zeros(changes.shape[:2]), status)

    def judged(self, u: Array, order: int, function: Callable[[Any, Array], Any]) -> Any:
        """function(model, u), which uses `order` derivatives of the metric; reruns; a Status."""
        local, status = self.examine(u, order)
        u = guard_derivatives(_keeps_derivative, order, self, u)
        return function(local, u), reruns(self, function, local, u), status

    @property
    def own_kind(self) -> type[Point]:
        return Parameters

    def place(self, working: Point) -> tuple[Array, Array]:
        return working.value, require(self.contains(working.value), Status.OUTSIDE_DOMAIN)

    def coordinates(self, kind: type[Point], x: Array) -> tuple[Array, Array]:
        return self.place(Parameters(x))

    def explain(self, status: Status) -> str:
        return MODEL_MESSAGES.get(status, status.message)


class StatisticalModel(Model):
    """Its metric is Fisher's, the covariance of the score s = d log p / du."""

    @abstractmethod
    def skewness(self, u: Array) -> Array:
        """The Amari-Chentsov tensor, E[s_i s_j s_k]."""

    @abstractmethod
    def entropy(self, u: Array) -> Array:
        """-E log p, against the base measure of a family if the model lies in one. Or NaN."""

    @abstractmethod
    def statistical_curvature(self, u: Array) -> tuple[Array, Array]:
        """Efron's gamma^2, and a Status."""

    @abstractmethod
    def renyi(self, u: Array, other: Array, order: Array) -> tuple[Array, Array]:
        """The divergence of p(u) from p(other), which at order 1 is KL; and a Status."""

    @property
    @abstractmethod
    def event_shape(self) -> tuple[int, ...] | None:
        """Of one observation; None if the density is not known."""

    @property
    def parts_shape(self) -> tuple[int, ...]:
        """The leading axes of an observation along which its parts are independent."""
        return ()

    def information(self, u: Array, weights: Array) -> Array:
        """The metric, if each part of an observation counts this many times."""
        return weights * self.metric(u)

    @abstractmethod
    def normalised(self, u: Array) -> tuple[Any, Array]:
        """All that `log_prob` needs to know of u, and a Status."""

    @abstractmethod
    def log_prob(self, normalised: Any, observation: Array) -> tuple[WithReport, Array]:
        """For each part: the finite terms of log p, what an edge adds to them, and a Status."""

    @abstractmethod
    def draw(self, key: Array, u: Array, count: int) -> tuple[Array, Array]:
        """`count` observations, along the first axis, and a Status."""

    @property
    def draws_differentiate(self) -> bool:
        """True if the derivative of `draw` in u gives that of an expectation."""
        return False


def metric_status(g: Array, most_inflation: float = _SINGULAR) -> Array:
    metric = factor(g)
    return first_failure(
        require(~jnp.isnan(g).any(), Status.OUTSIDE_DOMAIN),
        require(jnp.isfinite(g).all(), Status.IMPRECISE),
        require(~metric.indefinite, Status.NOT_CONVEX),
        require(metric.inflation <= most_inflation, Status.SINGULAR),
    )


def _keeps_derivative(order: int, model: Model, u: Array) -> Array:
    """Whether that derivative of the metric is sound, along one direction of unit length."""
    local, status = model.examine(u, order)
    g = local.metric(u)
    unit = 1 / factor(g).scale

    def along(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda u: jax.jvp(f, (u,), (unit * irregular(len(u)),))[1]

    def rescaled(u: Array) -> Array:
        return local.metric(u) * unit * unit[:, None]

    derivative: Callable[[Array], Array] = rescaled
    for _ in range(order):
        derivative = along(derivative)
    value = derivative(u)
    error = scatter(value, reruns(model, derivative, u))
    return (status == int(Status.OK)) & (error.max() <= PRECISION * jnp.abs(value).max() + FLOOR)
