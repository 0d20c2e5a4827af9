"""One Newton step for a chain: its equations are read and eliminated node by node, then solved.

Node k obeys  leaving(k, k + 1) / dt = arriving(k - 1, k) / dt  (see core/connections.py). That
involves only its neighbours, so Newton's matrix is block tridiagonal. Eliminating from the first
node to the last leaves  step[k] = free[k] + coupling[k] @ step[k + 1],  which is solved backwards.
The number of links may vary, so both passes are loops over arrays with room for the finest chain.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.connections import Connection, Link, Node
from igeom.numerics.batching import select, store
from igeom.numerics.linalg import dot, factor, irregular, matmul, matvec

_NUDGE = 1e-3  # off a saddle, as a share of a link
_END_LINKS = 3  # their distortion tells of the end, and not of the way
_SINGULAR = 3  # a distortion that no fine chain has on a smooth curve


class Clock(NamedTuple):
    """The times of the links, which crowd towards an end whose `scale` is small."""

    links: Array
    scales: Array
    pins: Array  # two nodes that stay where they are, as shares of the links; 0 for none

    def is_free(self, k: Array) -> Array:
        """Whether node k may move."""
        return (k > 0) & jnp.all(k != self.pins * self.links)

    def interval(self, k: Array) -> Array:
        """Of link k, on a grid that is even in log((t + a) / (1 - t + b))."""
        a, b = self.scales
        pace = (jnp.log1p(1 / a) + jnp.log1p(1 / b)) / self.links
        odds, growth = a / (1 + b) * jnp.exp(k * pace), jnp.expm1(pace)
        return (1 + a + b) * odds * growth / ((1 + odds) * (1 + odds * (1 + growth)))


class Reading(NamedTuple):
    """What a chain says of the geodesic."""

    energy: Array  # the squared length, once Newton's step is taken
    momenta: Array  # g x' at both ends
    end_links: Array  # dx and dy over the first link and the last
    merit: Array  # the energy before the step; NaN if a node lies outside the domain
    length: Array  # the sum of the links' lengths before the step
    unrest: Array  # the largest squared change of velocity that the step makes
    stable: Array  # whether no nearby chain is shorter
    distortion: Array  # the largest factor by which the metric changes over an inner link
    most_distorted: Array  # the node at which that link ends

    @property
    def singular(self) -> Array:
        """Whether the chain runs into an edge, or a singularity of the metric."""
        return self.distortion > _SINGULAR


class _Equation(NamedTuple):
    """A node's equation, with the nodes before it eliminated and its next link still to come."""

    residual: Array
    diagonal: Array  # minus the Jacobian of the residual, in this node


class _Solution(NamedTuple):
    """step = free + coupling @ (the next node's step)."""

    free: Array
    coupling: Array
    gain: Array  # what this node's share of the step takes from the energy
    is_saddle: Array  # whether the energy curves down here


class _End(NamedTuple):
    dx: Array
    dy: Array
    momentum: Array
    response: Array  # the Jacobian of that momentum in the neighbouring node


class _Sums(NamedTuple):
    energy: Array
    gain: Array
    length: Array
    saddles: Array


class _Worst(NamedTuple):
    unrest: Array
    distortion: Array
    x: Array  # where that distortion is


class _Pass(NamedTuple):
    work: Array  # for each node: x, the step that was tried, free, and the rows of coupling
    node: Node  # the last one visited
    equation: _Equation
    first: _End
    last: _End
    sums: Array  # a _Sums in one array, which a compiled loop adds up sooner
    worst: _Worst


def eliminate(
    connection: Connection,
    node_and_step: Callable[[Array], Array],
    work: Array,
    clock: Clock,
    step_size: Array,
) -> tuple[Array, Reading, Array]:
    """Read the chain x + step_size * step, and eliminate its equations into `work`.

    Also gives, for each end, the Jacobian of its momentum in the neighbouring node.
    """

    def visit(k: Array, state: _Pass) -> _Pass:
        """Evaluate node k and the link that ends there, which completes node k - 1's equation."""
        before, rates = state.node, 1 / clock.interval(k + jnp.array([-1, 0]))
        stored, *later = (node_and_step(jnp.maximum(k + j, 0)) for j in (-1, 0, 1))
        x, following = (x + step_size * step for x, step in later)
        node = connection.node(x, jnp.stack([x - before.x, following - x]), rates)
        link, rate = connection.link(before, node), rates[0]

        solution = _solve(connection, before, state.equation, link, rate)
        solution = select(clock.is_free(k - 1), solution, jax.tree.map(jnp.zeros_like, solution))
        pull, arriving = rate * link.pull, rate * link.arriving
        equation = _Equation(
            residual=matvec(pull, solution.free) - arriving,
            diagonal=rate * link.end_stiffness + node.stiffness - matmul(pull, solution.coupling),
        )

        terms = _Sums(rate * link.energy, solution.gain, jnp.sqrt(link.energy), solution.is_saddle)
        sums = state.sums + jnp.where(k > 0, jnp.array(terms), 0)
        unrest = jnp.where(k > 1, rate**2 * dot(solution.free, matvec(before.g, solution.free)), 0)
        is_inner = (k > _END_LINKS) & (k <= clock.links - _END_LINKS)
        distortion = jnp.where(is_inner, _distortion(before, node, link), 1)
        first = _End(link.dx, link.dy, rate * link.leaving, rate * link.push)
        row = jnp.vstack([stored, solution.free, solution.coupling])
        return _Pass(
            work=store(state.work, jnp.maximum(k - 1, 0), row),
            node=node,
            equation=equation,
            first=select(k == 1, first, state.first),
            last=_End(link.dx, link.dy, arriving, -pull),
            sums=jnp.where(node.inside, sums, jnp.nan),
            worst=_worse(state.worst, _Worst(unrest, distortion, x)),
        )

    origin = node_and_step(jnp.array(0))[0]
    end = lax.fori_loop(0, clock.links + 1, visit, _before_the_pass(connection, work, origin))
    work = store(end.work, clock.links, jnp.zeros(work.shape[1:]).at[0].set(end.node.x))
    ends = _End(*(jnp.stack(pair) for pair in zip(end.first, end.last, strict=True)))
    return work, _reading(connection, _Sums(*end.sums), end.worst, ends), ends.response


def _solve(
    connection: Connection, node: Node, equation: _Equation, link: Link, rate: Array
) -> _Solution:
    """For the step of `node`, now that the `link` which leaves it is known."""
    residual = equation.residual + rate * link.leaving
    diagonal = equation.diagonal + rate * link.start_stiffness
    if not connection.is_linear:
        # Far from the geodesic its residual damps the step, which then resembles a heat flow.
        white = matvec(factor(node.g).whitener, residual)
        diagonal += jnp.sqrt(dot(white, white)) * node.g
    inverse, escape, is_saddle = _invert(diagonal, symmetric=connection.alpha == 0)
    free = matvec(inverse, residual) + _NUDGE * escape * jnp.sqrt(rate * jnp.abs(link.energy))
    return _Solution(free, matmul(inverse, rate * link.push), dot(free, residual), is_saddle)


def _invert(block: Array, symmetric: bool) -> tuple[Array, Array, Array]:
    """The inverse; a direction off the saddle, if the block is indefinite; and whether it is."""
    if not symmetric:
        scale = jnp.sqrt(jnp.abs(jnp.outer(jnp.diagonal(block), jnp.diagonal(block))))
        return jnp.linalg.inv(block / scale) / scale, jnp.zeros(len(block)), jnp.array(False)
    factored = factor((block + block.T) / 2)
    escape = matvec(factored.whitener.T, jnp.where(factored.pivots > 0, 0, irregular(len(block))))
    return factored.inverse(), escape, ~factored.definite


def _distortion(start: Node, end: Node, link: Link) -> Array:
    by_start, by_end = (dot(link.dx, matvec(node.g, link.dx)) for node in (start, end))
    squares = jnp.array([by_start, link.energy, by_end])
    return squares.max() / squares.min()


def _worse(old: _Worst, new: _Worst) -> _Worst:
    worst = select(new.distortion > old.distortion, new, old)
    return worst._replace(unrest=jnp.maximum(old.unrest, new.unrest))


def _before_the_pass(connection: Connection, work: Array, origin: Array) -> _Pass:
    vector, matrix = jnp.zeros_like(origin), jnp.eye(len(origin))
    end, sums = _End(vector, vector, vector, matrix), jnp.zeros(len(_Sums._fields))
    worst = _Worst(jnp.zeros(()), jnp.ones(()), origin)
    return _Pass(work, connection.blank(origin), _Equation(vector, matrix), end, end, sums, worst)


def _reading(connection: Connection, sums: _Sums, worst: _Worst, ends: _End) -> Reading:
    """Only Levi-Civita's geodesics have a constant speed, and the least energy."""
    return Reading(
        energy=sums.length**2 if connection.alpha else sums.energy - sums.gain,
        momenta=ends.momentum,
        end_links=jnp.stack([ends.dx, ends.dy], axis=1),
        merit=sums.length**2 if connection.alpha else sums.energy,
        length=lax.stop_gradient(sums.length),
        unrest=worst.unrest,
        stable=sums.saddles == 0,
        distortion=lax.stop_gradient(worst.distortion),
        most_distorted=lax.stop_gradient(worst.x),
    )


class _Return(NamedTuple):
    path: Array
    step: Array  # of the node last visited
    beside_ends: Array


def substitute(
    work: Array, path: Array, links: Array, step_size: Array, taken: Array, pending: Array
) -> tuple[Array, Array]:
    """If the step that was tried is `taken`, move `path` by it, and solve for the next one.

    No step is kept unless one is `pending`. Also gives the new steps of the ends' neighbours.
    """

    def visit(i: Array, state: _Return) -> _Return:
        (x, tried, free), coupling = jnp.split(work[links - i], [3])
        step = free + matvec(coupling, state.step)
        kept = jnp.where(pending, jnp.where(taken, step, tried), 0)
        moved = jnp.stack([x + jnp.where(taken, step_size * tried, 0), kept])
        is_beside_end = jnp.array([[links - 1], [1]]) == i
        beside_ends = jnp.where(is_beside_end, step, state.beside_ends)
        return _Return(store(state.path, links - i, moved), step, beside_ends)

    zeros = jnp.zeros(path.shape[1:])
    end = lax.fori_loop(0, links + 1, visit, _Return(path, zeros[0], zeros))
    return end.path, end.beside_ends
