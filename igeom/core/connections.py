"""An alpha-connection, in the forms that geodesics are made from.

A geodesic is found as a chain of nodes (geometry/riemannian/chain.py). A link from x to x + dx,
crossed in unit time, has a momentum g x' as it *leaves* its first node and another as it *arrives*
at its last. The chain is a geodesic if at each node the two agree. Any formula for them will do
that is right to second order in dx, and that treats both ends alike.

For Levi-Civita's connection the momenta are slopes of half the link's *energy*, which is its
squared length to the same order. So there a geodesic chain has the least energy.
"""

from abc import abstractmethod
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from igeom.numerics.linalg import EPS, Factor, dot, factor, matvec, once

_DUAL_ROUNDING = 16 * EPS


class Node(NamedTuple):
    x: Array
    inside: Array  # whether x is in the domain
    g: Array
    stiffness: Array  # what the highest derivative of g adds to those of the two links at x
    extra: Any  # whatever else the connection's links need


class Link(NamedTuple):
    """A link of a chain. The matrices are Jacobians of its momenta, signed so as to be near g."""

    dx: Array
    dy: Array  # the mean metric times dx
    energy: Array
    leaving: Array
    arriving: Array
    start_stiffness: Array  # of leaving, in the first node
    push: Array  # of leaving, in the last node
    pull: Array  # of arriving, in the first node
    end_stiffness: Array  # of arriving, in the last node


class Probe(NamedTuple):
    """A look at a point by a ray that seeks positive curvature."""

    node: Node
    metric: Factor
    curvature: Array  # the sectional one, in a given plane


class Connection(eqx.Module):
    """alpha is 0 for Levi-Civita's, 1 for the e-connection and -1 for the m-connection."""

    manifold: Any
    alpha: float = eqx.field(static=True)

    # True if there are dual coordinates y. Their differences then see all that lies along a link.
    has_duals: eqx.AbstractClassVar[bool]

    @property
    def is_linear(self) -> bool:
        """True if its geodesics are straight in x."""
        return False

    @property
    def least_links(self) -> int:
        """The fewest that are trusted not to have stepped over a feature of the metric."""
        return 1

    def about(self, ends: Array) -> tuple["Connection", Array]:
        """The connection in coordinates x - origin that suit a chain between `ends`; the origin."""
        return self, jnp.zeros_like(ends[0])

    @abstractmethod
    def blank(self, x: Array) -> Node:
        """A node that is yet to be evaluated."""

    @abstractmethod
    def node(self, x: Array, chords: Array, rates: Array) -> Node:
        """`chords` are the dx of the links before and after x, and `rates` 1 over their times."""

    @abstractmethod
    def link(self, start: Node, end: Node) -> Link: ...

    @abstractmethod
    def metric_at(self, x: Array) -> tuple[Array, Array]:
        """Whether x is inside the domain, and g."""

    @abstractmethod
    def turning(self, x: Array, velocity: Array) -> tuple[Array, Array, Array]:
        """Whether x is inside; g; and the matrix Gamma_ij,k velocity^i, whose rows are j."""

    @abstractmethod
    def probe(self, x: Array, plane: Array) -> Probe:
        """`plane` is two vectors. The node serves only `chord_energy`."""

    @abstractmethod
    def chord_energy(self, start: Node, end: Node) -> Array: ...

    @abstractmethod
    def along_chord(self, ends: Array) -> tuple[Array, Array, Array]:
        """For a short chord: y at its ends; g there and midway; Gamma(dx, dx) on each half."""

    @abstractmethod
    def end_stretch(self, dx: Array, dy: Array, metric: Factor) -> Array:
        """How unevenly a link lies, as a ratio of lengths, given the `metric` at one end."""

    @abstractmethod
    def profile(self, x: Array) -> tuple[Array, Array]:
        """On a line: an integral of g, or NaN if none is known; and g. Both are NaN outside."""


class HessianConnection(Connection):
    """With the dual coordinates y, a geodesic obeys share g x'' + (1 - share) y'' = 0.

    A link's energy is dx . dy, the Jeffreys divergence between its ends. That needs no chart, no
    peak of g can hide in it, and by Cauchy and Schwarz it bounds the squared length from above.
    """

    has_duals = True

    @property
    def share(self) -> float:
        """Of the connection that is flat in x: 1 for that one, and 0 for its dual."""
        return (1 - self.alpha) / 2 if self.manifold.given_by_entropy else (1 + self.alpha) / 2

    @property
    def is_linear(self) -> bool:
        return self.share == 1

    def blank(self, x: Array) -> Node:
        return Node(x, jnp.array(True), jnp.eye(len(x)), jnp.zeros(x.shape * 2), jnp.zeros_like(x))

    def _bent(self, x: Array, direction: Array) -> tuple[Node, Array]:
        """The node at x, and the derivative of g along `direction`."""
        (f, y, g), (_, _, bend) = jax.jvp(self.manifold.derivatives, (once(x),), (direction,))
        inside, y, g, bend = once((self.manifold.contains(x) & jnp.isfinite(f), y, g, bend))
        return Node(x, inside, g, jnp.zeros_like(g), y), bend

    def node(self, x: Array, chords: Array, rates: Array) -> Node:
        node, bend = self._bent(x, rates[1] * chords[1] - rates[0] * chords[0])
        # A linear equation is solved in one step if g is left to cancel from it.
        return node if self.is_linear else node._replace(stiffness=-self.share * bend)

    def link(self, start: Node, end: Node) -> Link:
        a, dx, dy = self.share, end.x - start.x, end.extra - start.extra
        # At an edge y stands still, and its rounding must not make a link look impossible.
        energy, rounding = dot(dx, dy), _DUAL_ROUNDING * dot(jnp.abs(dx), jnp.abs(end.extra))
        return Link(
            dx=dx,
            dy=dy,
            energy=jnp.where(jnp.abs(energy) < rounding, rounding, energy),
            leaving=a * matvec(start.g, dx) + (1 - a) * dy,
            arriving=a * matvec(end.g, dx) + (1 - a) * dy,
            start_stiffness=start.g,
            push=a * start.g + (1 - a) * end.g,
            pull=a * end.g + (1 - a) * start.g,
            end_stiffness=end.g,
        )

    def metric_at(self, x: Array) -> tuple[Array, Array]:
        f, _, g = self.manifold.derivatives(x)
        return self.manifold.contains(x) & jnp.isfinite(f), g

    def turning(self, x: Array, velocity: Array) -> tuple[Array, Array, Array]:
        node, bend = self._bent(x, velocity)
        return node.inside, node.g, (1 - self.share) * bend

    def probe(self, x: Array, plane: Array) -> Probe:
        node, bends = jax.vmap(lambda v: self._bent(x, v), out_axes=(None, 0))(plane)
        metric, (u, v) = factor(node.g), plane
        uu, uv, vv = (
            matvec(metric.whitener, matvec(bends[i], w)) for i, w in ((0, u), (0, v), (1, v))
        )
        return Probe(node, metric, (dot(uv, uv) - dot(uu, vv)) / (4 * _area(node.g, plane)))

    def chord_energy(self, start: Node, end: Node) -> Array:
        return dot(end.x - start.x, end.extra - start.extra)

    def along_chord(self, ends: Array) -> tuple[Array, Array, Array]:
        _, y, g = jax.vmap(self.manifold.derivatives)(_with_middle(ends))
        changes = 2 * jnp.diff(matvec(g, ends[1] - ends[0]), axis=0)
        return y[::2], g, (1 - self.share) * changes

    def end_stretch(self, dx: Array, dy: Array, metric: Factor) -> Array:
        by_dual, by_own = jnp.sum(matvec(metric.whitener, dy) ** 2), metric.along(dx)
        return jnp.sqrt(jnp.maximum(by_dual, by_own) / dot(dx, dy))

    def profile(self, x: Array) -> tuple[Array, Array]:
        f, y, g = self.manifold.derivatives(x[None])
        inside = jnp.where(self.manifold.contains(x[None]) & jnp.isfinite(f), 1, jnp.nan)
        return inside * y[0], inside * g[0, 0]


class _Slopes(NamedTuple):
    metric: Array  # [i, j, k] is d_k g_ij
    force: Array  # that plus alpha T_ijk


class MetricConnection(Connection):
    """Of any metric: Gamma_ij,k = (d_i g_jk + d_j g_ik - d_k g_ij - alpha T_ijk) / 2.

    A link's energy is dx . g dx by the trapezoid rule. Unlike the midpoint rule, that keeps each
    node inside the domain, and charges it for entering a place where g is large.
    """

    origin: Any = 0.0
    has_duals = False

    @property
    def least_links(self) -> int:
        return self.manifold.least_links

    def about(self, ends: Array) -> tuple[Connection, Array]:
        """A coordinate that is far from 0 for its change would round the links' dx."""
        is_far = jnp.abs(ends[1] - ends[0]) < jnp.abs(ends).min(axis=0)
        origin = jax.lax.stop_gradient(jnp.where(is_far, ends[0], 0))
        return MetricConnection(self.manifold, self.alpha, origin), origin

    def blank(self, x: Array) -> Node:
        slopes = _Slopes(*jnp.zeros((2, *x.shape * 3)))
        return Node(x, jnp.array(True), jnp.eye(len(x)), jnp.zeros(x.shape * 2), slopes)

    def _metric(self, x: Array) -> Array:
        return self.manifold.metric(self.origin + x)

    def _skew(self, x: Array) -> Array:
        if not self.alpha:
            return jnp.zeros(x.shape * 3)
        return self.alpha * self.manifold.skewness(self.origin + x)

    def _inside(self, x: Array, g: Array) -> Array:
        return self.manifold.contains(self.origin + x) & factor(g).definite

    def node(self, x: Array, chords: Array, rates: Array) -> Node:
        squares = jnp.einsum("l,li,lj->ij", rates, chords, chords)

        def force(x: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
            (g, slope_of), skew = jax.vjp(self._metric, x), self._skew(x)
            return (g, slope_of(squares)[0] + jnp.tensordot(squares, skew)), (g, skew)

        (slopes, bend), (g, skew) = jax.jacfwd(force, has_aux=True)(x)
        return Node(x, self._inside(x, g), g, bend / 4, _Slopes(slopes, slopes + skew))

    def link(self, start: Node, end: Node) -> Link:
        dx, g = end.x - start.x, (start.g + end.g) / 2
        # At each end, the Jacobian of g dx in x, and that of the force's term in dx.
        (bend, force), (end_bend, end_force) = (
            (matvec(slopes.metric.mT, dx), matvec(slopes.force.mT, dx).T)
            for slopes in (start.extra, end.extra)
        )
        dy = matvec(g, dx)
        return Link(
            dx=dx,
            dy=dy,
            energy=dot(dx, dy),
            leaving=dy - matvec(force, dx) / 4,
            arriving=dy + matvec(end_force, dx) / 4,
            start_stiffness=g - (bend + force) / 2,
            push=g + (end_bend - force) / 2,
            pull=g + (end_force - bend) / 2,
            end_stiffness=g + (end_bend + end_force) / 2,
        )

    def metric_at(self, x: Array) -> tuple[Array, Array]:
        g = self._metric(x)
        return self._inside(x, g), g

    def turning(self, x: Array, velocity: Array) -> tuple[Array, Array, Array]:
        g, slopes = with_slopes(self._metric, x)
        symbols = lowered_christoffel(slopes) - self._skew(x) / 2
        return self._inside(x, g), g, jnp.tensordot(velocity, symbols, 1)

    def probe(self, x: Array, plane: Array) -> Probe:
        def bent(direction: Array) -> Any:
            return jax.jvp(lambda x: with_slopes(self._metric, x), (x,), (direction,))

        (g, slopes), (_, bends) = jax.vmap(bent, out_axes=(None, 0))(plane)
        metric, symbols = factor(g), lowered_christoffel(slopes)
        # second[a, b, c, d] is d_a d_b g_cd, and first[a, b] is Gamma(a, b), within the plane.
        second = jnp.einsum("aijk,bk,ci,dj->abcd", bends, plane, plane, plane)
        first = jnp.einsum("ai,bj,ijk,mk->abm", plane, plane, symbols, metric.whitener)
        riemann = second[0, 1, 0, 1] - (second[0, 0, 1, 1] + second[1, 1, 0, 0]) / 2
        riemann += dot(first[0, 1], first[0, 1]) - dot(first[0, 0], first[1, 1])
        node = self.blank(x)._replace(inside=self._inside(x, g), g=g)
        return Probe(node, metric, riemann / _area(g, plane))

    def chord_energy(self, start: Node, end: Node) -> Array:
        dx = end.x - start.x
        return dot(dx, matvec(start.g + end.g, dx)) / 2

    def along_chord(self, ends: Array) -> tuple[Array, Array, Array]:
        dx = ends[1] - ends[0]
        _, g, turns = jax.lax.map(lambda x: self.turning(x, dx), _with_middle(ends))
        symbols = dx @ turns
        return jnp.zeros_like(ends), g, (symbols[:-1] + symbols[1:]) / 2

    def end_stretch(self, dx: Array, dy: Array, metric: Factor) -> Array:
        near = metric.along(dx)
        far = jnp.maximum(2 * dot(dx, dy) - near, EPS * near)
        return jnp.sqrt(jnp.maximum(near / far, far / near))

    def profile(self, x: Array) -> tuple[Array, Array]:
        g = self.manifold.metric(x[None])[0, 0]
        return jnp.full((), jnp.nan), g * jnp.where(self.manifold.contains(x[None]), 1, jnp.nan)


def with_slopes(function: Any, x: Array) -> tuple[Any, Any]:
    """function(x), and its derivatives along a new last axis."""
    return jax.jacfwd(lambda x: (function(x),) * 2, has_aux=True)(x)[::-1]


def lowered_christoffel(slopes: Array) -> Array:
    """Levi-Civita's Gamma_ij,k, from slopes[i, j, k] = d_k g_ij."""
    return (jnp.einsum("jki->ijk", slopes) + jnp.einsum("ikj->ijk", slopes) - slopes) / 2


def _area(g: Array, plane: Array) -> Array:
    """The squared area that two vectors span."""
    gram = matvec(matvec(g, plane[:, None])[:, None], plane)
    return gram[0, 0] * gram[1, 1] - gram[0, 1] ** 2


def _with_middle(ends: Array) -> Array:
    return jnp.stack([ends[0], ends.mean(axis=0), ends[1]])
