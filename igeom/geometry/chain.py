"""A geodesic as a chain of members, relaxed by Newton's method.

With x the family's own coordinates, y their duals and g the Hessian, a geodesic obeys

    own g x'' + (1 - own) y'' = 0,

where own = 1/2 for Fisher-Rao, and 1 or 0 for the two flat connections. The chain obeys that with
differences for derivatives. For Fisher-Rao it then minimises the sum of dx . dy / dt, a sum of
Jeffreys divergences. That needs no chart, and every link lies inside the domain.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from igeom.core.family import Family
from igeom.numerics.batching import in_any_row, store
from igeom.numerics.linalg import dot, factor, irregular, matmul, matvec

_SETTLED = 1e-11  # the squared relative change of velocity below which one more step suffices


class Chain(NamedTuple):
    """Room for the finest chain. A pass reads one array and writes the other, and copies none."""

    path: Array  # for each member: x, and Newton's step that is yet to be taken
    work: Array  # those, then free and coupling in step[k] = free[k] + coupling[k] step[k + 1]


def empty_chain(most_links: int, dim: int) -> Chain:
    return Chain(jnp.zeros((most_links + 1, 2, dim)), jnp.zeros((most_links + 1, 3 + dim, dim)))


class Clock(NamedTuple):
    """The times of the links. They crowd towards an end whose `scale` is small."""

    links: Array
    scales: Array

    def interval(self, k: Array) -> Array:
        """Of link k, on a grid that is even in log((t + a) / (1 - t + b))."""
        a, b = self.scales
        pace = (jnp.log1p(1 / a) + jnp.log1p(1 / b)) / self.links
        odds, growth = a / (1 + b) * jnp.exp(k * pace), jnp.expm1(pace)
        return (1 + a + b) * odds * growth / ((1 + odds) * (1 + odds * (1 + growth)))


class Reading(NamedTuple):
    """What a chain says of the geodesic, once its pending step is taken."""

    energy: Array  # the squared length
    momenta: Array  # g x' at both ends
    end_links: Array  # dx and dy over the first link and the last
    merit: Array  # the energy before the step
    unrest: Array  # the largest squared change of velocity that the pending step makes
    stable: Array  # whether no nearby chain is shorter


class Relaxed(NamedTuple):
    chain: Chain
    reading: Reading
    length: Array  # the share of the pending step to try
    settled: Array
    pressed: Array  # whether the last step that was tried left the domain
    sweeps: Array


def relax(
    family: Family, own: Array | None, chain: Chain, clock: Clock, halve: Array, wanted: Array
) -> Relaxed:
    """Newton's method on the rows that are `wanted`, after halving the links if told to.

    `own` is None for Fisher-Rao. A chain that does not settle is left with no pending step.
    """

    def going(state: Relaxed) -> Array:
        return wanted & ~state.settled & (state.length > 1e-12)

    def advance(state: Relaxed) -> Relaxed:
        opening = state.sweeps == 0

        def member(k: Array) -> Array:
            """x and its step. At the opening the old step is taken, and new members lie between."""
            split, k = opening & halve, jnp.minimum(k, clock.links)
            left, right = state.chain.path[k >> split], state.chain.path[(k + split) >> split]
            between = (left + right).sum(axis=0) / 2
            return jnp.where(opening, jnp.stack([between, jnp.zeros_like(between)]), left)

        work, reading, pulls = _eliminate(
            family, own, member, state.chain.work, clock, state.length
        )
        usable = jnp.isfinite(reading.merit + reading.unrest)
        better = own is not None or reading.merit <= state.reading.merit * (1 + 1e-10)
        taken = going(state) & usable & better
        reading = jax.tree.map(lambda new, old: jnp.where(taken, new, old), reading, state.reading)
        # Only Fisher-Rao's length is stationary; any other must be read again after the last step.
        unrest = reading.unrest if own is None else state.reading.unrest
        settled = state.settled | (taken & reading.stable & (unrest <= _SETTLED * reading.energy))
        length = jnp.where(taken, jnp.minimum(4 * state.length, 1), state.length / 4)
        length = jnp.where(opening, taken, jnp.where(going(state), length, state.length))
        length = jnp.where(state.sweeps >= jnp.where(clock.links <= 32, 300, 100), 0, length)

        pending = settled | (length > 1e-12)
        path, moves = _substitute(work, state.chain.path, clock.links, state.length, taken, pending)
        momenta = reading.momenta + jnp.where(taken, matvec(pulls, moves[:, None]), 0)
        pressed = jnp.where(going(state) & ~taken, ~usable, state.pressed & ~settled)
        outcome = reading._replace(momenta=momenta), length, settled, pressed
        return Relaxed(Chain(path, work), *outcome, state.sweeps + 1)

    far, no, dim = jnp.full((), jnp.inf, float), jnp.array(False), chain.path.shape[2]
    blank = Reading(far, jnp.zeros((2, dim)), jnp.zeros((2, 2, dim)), far, far, no)
    return lax.while_loop(
        lambda state: in_any_row(going(state)) | (state.sweeps == 0),
        advance,
        Relaxed(chain, blank, jnp.ones(()), no, no, jnp.array(0)),
    )


class _Node(NamedTuple):
    x: Array
    y: Array
    g: Array
    residual: Array  # all of it that is known before the next member
    diagonal: Array  # likewise, of minus its Jacobian, with the earlier members eliminated
    pull: Array  # of the member before on this one's residual
    link: Array  # dx, dy and the momentum, over the link that ends here


def _eliminate(
    family: Family,
    own: Array | None,
    member: Callable[[Array], Array],
    work: Array,
    clock: Clock,
    length: Array,
) -> tuple[Array, Reading, Array]:
    """Evaluate the chain x + length step, eliminating Newton's equations from first to last."""
    a, dim = 0.5 if own is None else own, work.shape[2]
    curved = a != 1  # with own = 1 the equation is linear, once g is cancelled from it

    def visit(k: Array, state: tuple) -> tuple:
        work, first, before, sums = state
        rate, next_rate = 1 / clock.interval(k + jnp.array([-1, 0]))
        earlier, *later = (member(jnp.maximum(k + j, 0)) for j in (-1, 0, 1))
        x, following = (pair[0] + length * pair[1] for pair in later)
        turn = next_rate * (following - x) - rate * (x - before.x)
        (f, y, g), (_, _, bend) = jax.jvp(family.derivatives, (x,), (turn,))
        dx, dy = x - before.x, y - before.y

        # The member before this one now has all its equation, unless it is the fixed end.
        push = rate * (a * before.g + (1 - a) * g)
        leaving = rate * (a * matvec(before.g, dx) + (1 - a) * dy)
        divergence, residual = dot(dx, dy), before.residual + leaving
        # Far from the geodesic its residual damps the step, which then resembles a heat flow.
        white = matvec(factor(before.g).whitener, residual)
        damping = curved * jnp.sqrt(dot(white, white)) * before.g
        inverse, nudge, stable = _invert(before.diagonal + damping, symmetric=own is None)
        coupling = jnp.where(k > 1, matmul(inverse, push), 0)
        free = jnp.where(k > 1, matvec(inverse, residual) + nudge * jnp.sqrt(rate * divergence), 0)
        unrest = rate**2 * dot(free, matvec(before.g, free))

        pull = push if own is None else rate * (a * g + (1 - a) * before.g)
        arriving = rate * (a * matvec(g, dx) + (1 - a) * dy)
        diagonal = (rate + next_rate) * g - curved * a * bend - matmul(pull, coupling)
        link = jnp.stack([dx, dy, arriving])
        node = _Node(x, y, g, matvec(pull, free) - arriving, diagonal, pull, link)
        first = jnp.where(k == 1, jnp.vstack([dx, dy, leaving, push]), first)

        if own is None:
            terms = [rate * divergence, jnp.where(k > 1, dot(free, residual), 0)]
        else:
            terms = [jnp.sqrt(jnp.abs(divergence)), jnp.zeros(())]
        valid = family.contains(x) & jnp.isfinite(f) & ((k == 0) | (divergence >= 0))
        added = jnp.where(k > 0, jnp.array([*terms, (k > 1) & ~stable, unrest]), 0)
        sums = jnp.where(np.arange(4) < 3, sums + added, jnp.maximum(sums, added))
        work = store(work, jnp.maximum(k - 1, 0), jnp.vstack([earlier, free, coupling]))
        return work, first, node, jnp.where(valid, sums, jnp.nan)

    vector, matrix = jnp.zeros(dim), jnp.eye(dim)
    blank = _Node(
        member(jnp.array(0))[0], vector, matrix, vector, matrix, matrix, jnp.zeros((3, dim))
    )
    start = work, jnp.zeros((3 + dim, dim)), blank, jnp.zeros(4)
    work, first, end, sums = lax.fori_loop(0, clock.links + 1, visit, start)
    work = store(work, clock.links, jnp.vstack([end.x, jnp.zeros((2 + dim, dim))]))

    energy, merit = (sums[0] - sums[1], sums[0]) if own is None else (sums[0] ** 2,) * 2
    links = jnp.stack([first[:3], end.link])
    reading = Reading(energy, links[:, 2], links[:, :2], merit, sums[3], sums[2] == 0)
    return work, reading, jnp.stack([first[3:], -end.pull])


def _invert(block: Array, symmetric: bool) -> tuple[Array, Array, Array]:
    """The inverse; a nudge off a saddle, for an indefinite block; and whether it needs none."""
    if not symmetric:
        scale = jnp.sqrt(jnp.abs(jnp.outer(jnp.diagonal(block), jnp.diagonal(block))))
        return jnp.linalg.inv(block / scale) / scale, jnp.zeros(len(block)), jnp.array(True)
    factored = factor((block + block.T) / 2)
    nudge = matvec(factored.whitener.T, jnp.where(factored.pivots > 0, 0, irregular(len(block))))
    return factored.inverse(), 1e-3 * nudge, factored.definite


def _substitute(
    work: Array, path: Array, links: Array, length: Array, taken: Array, pending: Array
) -> tuple[Array, Array]:
    """If the step is `taken`, move by it and solve for the next. Also gives that by each end."""

    def visit(i: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        path, following, beside_ends = state
        entry = work[links - i]
        x, old, free = entry[:3]
        step = free + matvec(entry[3:], following)
        kept = jnp.where(pending, jnp.where(taken, step, old), 0)
        path = store(path, links - i, jnp.stack([x + jnp.where(taken, length * old, 0), kept]))
        return path, step, jnp.where(jnp.array([[links - 1], [1]]) == i, step, beside_ends)

    zeros = jnp.zeros(path.shape[1:])
    path, _, beside_ends = lax.fori_loop(0, links + 1, visit, (path, zeros[0], zeros))
    return path, beside_ends
