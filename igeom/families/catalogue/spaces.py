"""Geometries in closed form: a half-line, part of a sphere, and the hyperbolic plane.

They form no Hessian, so they have no limit on dimension. The first two have an edge at a finite
distance, and take a Mean that lies on it. The gap between two points of a kind is found from the
difference of their coordinates, so that it keeps its digits however near they are.
"""

from abc import abstractmethod
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.errors import Status, first_failure, require
from igeom.core.points import Mean, Point
from igeom.core.rounding import PRECISION
from igeom.core.spaces import Length, Segment, Space
from igeom.numerics.batching import select
from igeom.numerics.compensated import compensated_dot
from igeom.numerics.descent import Evaluation, minimise
from igeom.numerics.linalg import EPS, dot, matvec, norm

_SERIES = 1e-4  # a squared angle below which four terms are exact, and have derivatives at 0


class ClosedForm(Space):
    @abstractmethod
    def embed(self, p: Point) -> Array:
        """The place of p."""

    @abstractmethod
    def admits(self, p: Point) -> Array: ...

    @abstractmethod
    def gap(self, p: Point, q: Point) -> Array:
        """embed(q) - embed(p), for points of one kind."""

    @abstractmethod
    def across(self, start: Array, end: Array, gap: Array) -> Array:
        """The distance between two places."""

    @abstractmethod
    def aim(self, start: Array, end: Array, gap: Array) -> Array:
        """The velocity at `start` of the geodesic to `end`."""

    def place(self, p: Point) -> tuple[Array, Array]:
        outside = Status.UNREACHABLE if isinstance(p, Mean) else Status.OUTSIDE_DOMAIN
        return self.embed(p), require(self.admits(p), outside)

    def segment(self, p: Point, q: Point) -> Segment:
        (start, first), (end, second) = self.place(p), self.place(q)
        gap = self.gap(p, q) if type(p) is type(q) else end - start
        value, nowhere = self.across(start, end, gap), jnp.full_like(p.value, jnp.nan)
        velocities = jnp.stack([self.aim(start, end, gap), -self.aim(end, start, -gap)])
        length = Length(value, first_failure(first, second), nowhere)
        return Segment(length, 8 * EPS * value, jnp.stack([start, end]), velocities)

    def length(self, p: Point, q: Point) -> Length:
        return self.segment(p, q).length

    def places(self, points: Point) -> tuple[Array, Array]:
        places, statuses = jax.vmap(self.place)(points)
        return places, statuses.max()


class HalfLine(ClosedForm):
    """A family of one count. A place is the distance from the edge, where the count is least."""

    @property
    def size(self) -> int:
        return 1

    def across(self, start: Array, end: Array, gap: Array) -> Array:
        return _magnitude(gap)

    def aim(self, start: Array, end: Array, gap: Array) -> Array:
        return gap

    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        return place + velocity, require((place + velocity)[0] >= 0, Status.EDGE)

    def carry(self, segment: Segment, vector: Array) -> tuple[Array, Array]:
        return vector, segment.length.status

    def mean(self, points: Point, shares: Array) -> tuple[Array, Array]:
        places, status = self.places(points)
        return shares @ places, status

    def on_edge(self, place: Array) -> Array:
        return place[0] == 0


class PoissonLine(HalfLine):
    """The distance from the edge is 2 sqrt(mean)."""

    def embed(self, p: Point) -> Array:
        return 2 * (jnp.sqrt(p.value) if isinstance(p, Mean) else jnp.exp(p.value / 2))

    def admits(self, p: Point) -> Array:
        return p.value[0] >= 0 if isinstance(p, Mean) else jnp.isfinite(jnp.exp(p.value[0]))

    def gap(self, p: Point, q: Point) -> Array:
        a, b = p.value, q.value
        if isinstance(p, Mean):
            return 2 * _ratio(b - a, jnp.sqrt(a) + jnp.sqrt(b))
        return 2 * _exp_gap(a / 2, b / 2, (b - a) / 2)

    def working(self, kind: type[Point], place: Array) -> tuple[Array, Array]:
        working = (place / 2) ** 2 if kind is Mean else 2 * jnp.log(place / 2)
        return working, _unless_on_edge(self, kind, place)


class WaitingLine(HalfLine):
    """For the failures before r successes it is 2 sqrt(r) asinh sqrt(failures / r)."""

    r: Any
    least: float = eqx.field(static=True)  # what the statistic adds to the failures

    def embed(self, p: Point) -> Array:
        if isinstance(p, Mean):
            return self._arc(jnp.sqrt((p.value - self.least) / self.r))
        return self._arc(jnp.exp(p.value / 2) / jnp.sqrt(-jnp.expm1(p.value)))

    def admits(self, p: Point) -> Array:
        return p.value[0] >= self.least if isinstance(p, Mean) else p.value[0] < 0

    def gap(self, p: Point, q: Point) -> Array:
        a, b = p.value, q.value
        if isinstance(p, Mean):
            odds = [(mean - self.least) / self.r for mean in (a, b)]
            cross = sum(jnp.sqrt(u) * jnp.sqrt(1 + v) for u, v in (odds, odds[::-1]))
            return self._arc(_ratio((b - a) / self.r, cross))
        spread = jnp.sqrt(-jnp.expm1(a)) * jnp.sqrt(-jnp.expm1(b))
        return self._arc(_exp_gap(a / 2, b / 2, (b - a) / 2) / spread)

    def working(self, kind: type[Point], place: Array) -> tuple[Array, Array]:
        angle, status = place / (2 * jnp.sqrt(self.r)), _unless_on_edge(self, kind, place)
        if kind is Mean:
            return self.least + self.r * jnp.sinh(angle) ** 2, status
        theta = -2 * jnp.log1p(2 / jnp.expm1(2 * angle))
        return theta, first_failure(status, require(theta[0] < 0, Status.EDGE))

    def _arc(self, sinh: Array) -> Array:
        return 2 * jnp.sqrt(self.r) * jnp.arcsinh(sinh)


class Sphere(ClosedForm):
    """The roots of k probabilities lie on a sphere, whose radius is 2 sqrt(trials) in distance."""

    trials: Any
    k: int = eqx.field(static=True)

    @property
    def size(self) -> int:
        return self.k

    def embed(self, p: Point) -> Array:
        if isinstance(p, Mean):
            return jnp.sqrt(self._counts(p.value)) / jnp.sqrt(self.trials)
        return jnp.exp(_log_probabilities(p.value) / 2)

    def admits(self, p: Point) -> Array:
        return jnp.all(self._counts(p.value) >= 0) if isinstance(p, Mean) else jnp.array(True)

    def gap(self, p: Point, q: Point) -> Array:
        step, start, end = q.value - p.value, self.embed(p), self.embed(q)
        if isinstance(p, Mean):
            last = _ratio(_total(jnp.append(p.value, -q.value)) / self.trials, start[-1] + end[-1])
            last = jnp.where(start[-1] * end[-1] > 0, last, end[-1] - start[-1])
            return jnp.append(_ratio(step / self.trials, (start + end)[:-1]), last)
        # Measured from the likeliest outcome, the change of psi is a sum of small terms.
        before, after = _log_probabilities(p.value), _log_probabilities(q.value)
        near, step = norm(end - start) < 0.1, jnp.append(step, 0)
        step = jnp.where(near, step - step[jnp.argmax(before + after)], 0)
        step -= jnp.log1p(_exp_gap(before, before + step, step).sum())
        return jnp.where(near, _exp_gap(before / 2, after / 2, step / 2), end - start)

    def across(self, start: Array, end: Array, gap: Array) -> Array:
        return 4 * jnp.sqrt(self.trials) * jnp.arcsin(_magnitude(gap) / 2)

    def aim(self, start: Array, end: Array, gap: Array) -> Array:
        return (gap + start * dot(gap, gap) / 2) * _angle_over_sine(dot(gap, gap) / 2)

    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        square = dot(velocity, velocity)
        cosine, sinc = _cosine_and_sinc(square)
        end = cosine * place + sinc * velocity
        return end, require(jnp.all(end >= 0) & (square < jnp.pi**2), Status.EDGE)

    def carry(self, segment: Segment, vector: Array) -> tuple[Array, Array]:
        start, end = segment.ends
        turned = vector - (start + end) * dot(end, vector) / (1 + dot(start, end))
        return turned, segment.length.status

    def mean(self, points: Point, shares: Array) -> tuple[Array, Array]:
        """The mean is parallel to the sum of its points, each weighted by angle / sin(angle)."""
        places, status = self.places(points)

        def improve(mean: Array, _: None) -> tuple[Array, Array]:
            versines = jnp.sum((places - mean) ** 2, axis=1) / 2
            total = (shares * _angle_over_sine(versines)) @ places
            better = total / norm(total)
            return better, jnp.max(jnp.abs(better - mean))

        # Within one orthant each round cuts the error about fourfold, or more.
        mean, moves = lax.scan(improve, shares @ places / norm(shares @ places), length=40)
        return mean, first_failure(status, require(moves[-1] < 1e-12, Status.NO_GEODESIC))

    def working(self, kind: type[Point], place: Array) -> tuple[Array, Array]:
        status = _unless_on_edge(self, kind, place)
        if kind is Mean:
            return self.trials * (place[:-1] ** 2 / dot(place, place)), status
        return 2 * (jnp.log(place[:-1]) - jnp.log(place[-1])), status

    def on_edge(self, place: Array) -> Array:
        return jnp.any(place == 0)

    def _counts(self, mean: Array) -> Array:
        """With the last. That is 0 if the others add up to the trials, within their rounding."""
        last = _total(jnp.append(-mean, self.trials))
        rounding = 2 * EPS * self.trials * (jnp.sum(mean != 0) > 1)
        return jnp.append(mean, last * (jnp.abs(last) > rounding))


class HalfPlane(ClosedForm):
    """Normals. A place is (mean / sqrt 2, sd), and distances are sqrt 2 times Poincare's."""

    @property
    def size(self) -> int:
        return 2

    def embed(self, p: Point) -> Array:
        mean, variance = self._moments(p)
        return jnp.array([mean / 2**0.5, jnp.sqrt(variance)])

    def admits(self, p: Point) -> Array:
        variance = self._moments(p)[1]
        return (variance > 0) & (variance < jnp.inf)

    def gap(self, p: Point, q: Point) -> Array:
        (mean, variance), (other_mean, other_variance) = self._moments(p), self._moments(q)
        step = q.value - p.value
        if isinstance(p, Mean):
            shift = step[0]
            growth = compensated_dot(jnp.r_[1, -shift, -shift], jnp.r_[step[1], mean, other_mean])
        else:
            cross = compensated_dot(jnp.r_[q.value[0], -p.value[0]], jnp.r_[p.value[1], q.value[1]])
            shift = -2 * (cross * variance) * other_variance
            growth = 2 * (step[1] * variance) * other_variance
        sds = jnp.sqrt(variance) + jnp.sqrt(other_variance)
        near = jnp.abs(other_variance - variance) < variance
        widening = jnp.where(near, growth, other_variance - variance) / sds
        return jnp.array([jnp.where(near, shift, other_mean - mean) / 2**0.5, widening])

    def across(self, start: Array, end: Array, gap: Array) -> Array:
        chord = _magnitude(gap) / (jnp.sqrt(start[1]) * jnp.sqrt(end[1]))
        return 8**0.5 * jnp.arcsinh(chord / 2)

    def aim(self, start: Array, end: Array, gap: Array) -> Array:
        u, v = gap / end[1]
        rise = (u * gap[0] + v * (start[1] + end[1])) / 2
        versine = -dot(gap / start[1], gap / end[1]) / 2
        return jnp.array([start[1] * u, rise]) * _angle_over_sine(versine)

    def shoot(self, place: Array, velocity: Array) -> tuple[Array, Array]:
        u, v = velocity / place[1]
        square = u * u + v * v
        cosh, sinhc = _cosine_and_sinc(-square)
        # On the way up, cosh and sinh cancel.
        rising = v > 0.5
        angle = jnp.sqrt(jnp.where(rising, square, 1))
        steep = jnp.exp(-angle) + u * u / (angle + jnp.abs(v)) * sinhc
        sd = place[1] / jnp.where(rising, steep, cosh - v * sinhc)
        end = jnp.array([place[0] + sd * u * sinhc, sd])
        return end, require((sd > 0) & jnp.isfinite(end).all(), Status.EDGE)

    def carry(self, segment: Segment, vector: Array) -> tuple[Array, Array]:
        start, end, v = (lax.complex(*pair) for pair in (*segment.ends, vector))
        v *= end.imag / start.imag * (end - start.conj()) / (start - end.conj())
        return jnp.array([v.real, v.imag]), segment.length.status

    def mean(self, points: Point, shares: Array) -> tuple[Array, Array]:
        places, status = self.places(points)

        def evaluate(x: Array) -> Evaluation:
            aims = jax.vmap(lambda place: self.aim(x, place, place - x))(places) / x[1]
            value = jnp.where(x[1] > 0, shares @ matvec(aims, aims) / 2, jnp.nan)
            return Evaluation(value, -shares @ aims / x[1], jnp.array(True), x[1] * jnp.eye(2), ())

        mean, found, _ = minimise(evaluate, shares @ places)
        return mean, first_failure(status, require(found, Status.NO_GEODESIC))

    def working(self, kind: type[Point], place: Array) -> tuple[Array, Array]:
        mean, variance = 2**0.5 * place[0], place[1] ** 2
        if kind is Mean:
            kept = require(EPS * mean**2 < PRECISION * variance, Status.IMPRECISE)
            return jnp.array([mean, variance + mean**2]), kept
        return jnp.array([mean, -0.5]) / variance, require(variance < jnp.inf, Status.EDGE)

    def _moments(self, p: Point) -> tuple[Array, Array]:
        first, second = p.value
        if isinstance(p, Mean):
            return first, compensated_dot(jnp.r_[1, -first], jnp.r_[second, first])
        return -first / (2 * second), -0.5 / second


def _unless_on_edge(space: Space, kind: type[Point], place: Array) -> Array:
    """A point on the edge has a mean, but no natural parameters."""
    return require((kind is Mean) | ~space.on_edge(place), Status.EDGE)


def _log_probabilities(theta: Array) -> Array:
    return jax.nn.log_softmax(jnp.append(theta, 0))


def _exp_gap(a: Array, b: Array, step: Array) -> Array:
    """exp(b) - exp(a), where `step` is b - a with all its digits."""
    up = step > 0
    sign = jnp.where(up, -1, 1)
    return sign * jnp.exp(jnp.where(up, b, a)) * jnp.expm1(sign * step)


def _total(terms: Array) -> Array:
    return compensated_dot(terms, jnp.ones_like(terms))


def _ratio(difference: Array, total: Any) -> Array:
    """Between two points on the edge, both are 0."""
    return difference / jnp.where(total > 0, total, 1)


def _magnitude(vector: Array) -> Array:
    """A norm whose square may leave the range of floats."""
    unit = lax.stop_gradient(jnp.max(jnp.abs(vector)))
    return unit * norm(_ratio(vector, unit))


def _angle_over_sine(versine: Array) -> Array:
    """From 1 - cos(angle). A negative one belongs to a hyperbolic angle."""
    small = jnp.abs(versine) < _SERIES
    v, half = jnp.where(small, versine, 0), jnp.where(small, 0.5, versine / 2)
    chord = jnp.sqrt(jnp.abs(half))
    angle = 2 * jnp.where(half > 0, jnp.arcsin(jnp.minimum(chord, 0.9)), jnp.arcsinh(chord))
    series = 1 + v * (1 / 3 + v * (2 / 15 + v * 2 / 35))
    return jnp.where(small, series, angle / (2 * chord * jnp.sqrt(1 - half)))


def _cosine_and_sinc(square: Array) -> tuple[Array, Array]:
    """cos(angle) and sin(angle) / angle, from its square. A negative one gives cosh and sinh."""
    small = jnp.abs(square) < _SERIES
    s, angle = jnp.where(small, square, 0), jnp.sqrt(jnp.where(small, 1, jnp.abs(square)))
    series = 1 - s / 2 * (1 - s / 12 * (1 - s / 30)), 1 - s / 6 * (1 - s / 20 * (1 - s / 42))
    circular = jnp.cos(angle), jnp.sin(angle) / angle
    hyperbolic = jnp.cosh(angle), jnp.sinh(angle) / angle
    return select(small, series, select(square > 0, circular, hyperbolic))
