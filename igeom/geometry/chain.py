"""A geodesic as a chain of members, relaxed by Newton's method.

With x the family's own coordinates, y their duals and g the Hessian, a geodesic obeys

    own g x'' + (1 - own) y'' = 0,

where own = 1/2 for Fisher-Rao, and 1 or 0 for the two flat connections. The chain obeys that with
differences for derivatives. For Fisher-Rao it then minimises the sum of dx . dy / dt, a sum of
Jeffreys divergences. That needs no chart, and every link lies inside the domain.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.family import Family
from igeom.numerics.batching import in_any_row
from igeom.numerics.linalg import dot, factor, irregular, matmul, matvec

_SETTLED = 1e-11  # the squared relative change of velocity below which one more step suffices


class Chain(NamedTuple):
    """Room for the finest chain. One of n links uses evenly spaced entries."""

    x: Array
    step: Array  # Newton's, not yet taken
    coupling: Array  # of the block elimination: step[k] = free[k] + coupling[k] step[k + 1]
    free: Array


def empty_chain(most_links: int, dim: int) -> Chain:
    vectors = jnp.zeros((most_links + 1, dim))
    return Chain(vectors, vectors, jnp.zeros((most_links + 1, dim, dim)), vectors)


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
    merit: Array  # what a step must lower
    unrest: Array  # the largest squared change of velocity that the pending step makes
    stable: Array  # whether no nearby chain is shorter


class Relaxed(NamedTuple):
    chain: Chain
    reading: Reading
    length: Array  # the share of the pending step to try
    settled: Array
    pressed: Array  # whether the last step that was tried left the domain
    count: Array


def relax(family: Family, own: Array | None, chain: Chain, clock: Clock, wanted: Array) -> Relaxed:
    """Newton's method on the rows that are `wanted`. `own` is None for Fisher-Rao."""

    def going(state: Relaxed) -> Array:
        return wanted & ~state.settled & (state.length > 1e-12) & ~jnp.isnan(state.reading.merit)

    def advance(state: Relaxed) -> Relaxed:
        chain, reading, pulls = _eliminate(family, own, state.chain, clock, state.length)
        usable = jnp.isfinite(reading.merit + reading.unrest)
        better = reading.merit <= state.reading.merit * (1 + 1e-10)
        if own is not None:  # with no energy to descend, a short step may go uphill
            better |= state.length < 0.01
        taken = going(state) & usable & better
        chain = _substitute(chain, clock.links, state.length, taken)

        stride = (len(chain.x) - 1) // clock.links
        moves = jnp.stack([chain.step[stride], -chain.step[len(chain.x) - 1 - stride]])
        reading = reading._replace(momenta=reading.momenta + matvec(pulls, moves[:, None]))
        reading = jax.tree.map(lambda new, old: jnp.where(taken, new, old), reading, state.reading)
        settled = reading.stable & (reading.unrest <= _SETTLED * reading.energy)
        length = jnp.where(taken, jnp.minimum(4 * state.length, 1), state.length / 4)
        length = jnp.where(state.count == 0, taken, jnp.where(going(state), length, state.length))
        pressed = jnp.where(going(state) & ~taken, ~usable, state.pressed & ~settled)
        return Relaxed(chain, reading, length, settled, pressed, state.count + 1)

    far, no, dim = jnp.full((), jnp.inf, float), jnp.array(False), chain.x.shape[1]
    blank = Reading(far, jnp.zeros((2, dim)), jnp.zeros((2, 2, dim)), far, far, no)
    limit = jnp.where(clock.links <= 32, 300, 30)
    return lax.while_loop(
        lambda state: in_any_row(going(state)) & (state.count < limit),
        advance,
        Relaxed(chain, blank, jnp.ones(()), no, no, jnp.array(0)),
    )


def subdivide(chain: Chain, clock: Clock, settled: Array) -> Chain:
    """Take a settled chain's last step, and put a member in the middle of each link."""
    stride, finer = (len(chain.x) - 1) // clock.links, clock._replace(links=2 * clock.links)

    def split(k: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, step, left = state
        end, middle = (k + 1) * stride, k * stride + stride // 2
        right = x[end] + jnp.where(settled, step[end], 0)
        share = finer.interval(2 * k) / clock.interval(k)
        x = x.at[middle].set(left + share * (right - left)).at[end].set(right)
        return x, step.at[middle].set(0).at[end].set(0), right

    x, step, _ = lax.fori_loop(0, clock.links, split, (chain.x, chain.step, chain.x[0]))
    return chain._replace(x=x, step=step)


class _Node(NamedTuple):
    x: Array
    y: Array
    g: Array
    residual: Array  # all of it that is known before the next member
    diagonal: Array  # likewise, of minus its Jacobian, with the earlier members eliminated
    pull: Array  # of the member before on this one's residual
    momentum: Array
    link: Array


def _eliminate(
    family: Family, own: Array | None, chain: Chain, clock: Clock, length: Array
) -> tuple[Chain, Reading, Array]:
    """Evaluate the chain x + length step, eliminating Newton's equations from first to last."""
    a = 0.5 if own is None else own
    last, dim = chain.x.shape[0] - 1, chain.x.shape[1]
    stride = last // clock.links

    def position(k: Array) -> Array:
        at = jnp.minimum(k * stride, last)
        return chain.x[at] + length * chain.step[at]

    def visit(k: Array, state: tuple) -> tuple:
        coupling, free, first, before, sums = state
        rate, next_rate = 1 / clock.interval(k - 1), 1 / clock.interval(k)
        x = position(k)
        turn = next_rate * (position(k + 1) - x) - rate * (x - before.x)
        (f, y, g), (_, _, bend) = jax.jvp(family.derivatives, (x,), (turn,))
        dx, dy = x - before.x, y - before.y

        # The member before this one now has all its equation, unless it is the fixed end.
        push = rate * (a * before.g + (1 - a) * g)
        leaving = rate * (a * matvec(before.g, dx) + (1 - a) * dy)
        divergence, residual = dot(dx, dy), before.residual + leaving
        inverse, kick, stable = _invert(before.diagonal, symmetric=own is None)
        response = jnp.where(k > 1, matmul(inverse, push), 0)
        move = jnp.where(k > 1, matvec(inverse, residual) + kick * jnp.sqrt(rate * divergence), 0)
        unrest = rate**2 * dot(move, matvec(before.g, move))

        pull = rate * (a * g + (1 - a) * before.g)
        arriving = rate * (a * matvec(g, dx) + (1 - a) * dy)
        diagonal = (rate + next_rate) * g - a * bend - matmul(pull, response)
        node = _Node(
            x, y, g, matvec(pull, move) - arriving, diagonal, pull, arriving, jnp.stack([dx, dy])
        )
        first = jax.tree.map(
            lambda new, old: jnp.where(k == 1, new, old), (push, leaving, node.link), first
        )

        if own is None:
            terms = [rate * divergence, jnp.where(k > 1, dot(move, residual), 0)]
        else:
            terms = [jnp.sqrt(jnp.abs(divergence)), unrest]
        valid = family.contains(x) & jnp.isfinite(f) & ((k == 0) | (divergence >= 0))
        added = jnp.where(k > 0, jnp.array([*terms, (k > 1) & ~stable]), 0)
        sums = jnp.append(sums[:3] + added, jnp.maximum(sums[3], jnp.where(k > 1, unrest, 0)))
        at = jnp.maximum(k - 1, 0) * stride
        stored = coupling.at[at].set(response), free.at[at].set(move)
        return *stored, first, node, jnp.where(valid, sums, jnp.nan)

    vector, matrix, link = jnp.zeros(dim), jnp.eye(dim), jnp.zeros((2, dim))
    blank = _Node(chain.x[0], vector, matrix, vector, matrix, matrix, vector, link)
    start = chain.coupling, chain.free, (matrix, vector, link), blank, jnp.zeros(4)
    coupling, free, first, end, sums = lax.fori_loop(0, clock.links + 1, visit, start)

    energy, merit = (sums[0] - sums[1], sums[0]) if own is None else (sums[0] ** 2, sums[1])
    pulls, momenta, links = map(
        jnp.array, zip(first, (end.pull, end.momentum, end.link), strict=True)
    )
    reading = Reading(energy, momenta, links, merit, sums[3], sums[2] == 0)
    return chain._replace(coupling=coupling, free=free), reading, pulls


def _invert(block: Array, symmetric: bool) -> tuple[Array, Array, Array]:
    """The inverse; a nudge off a saddle, for an indefinite block; and whether it needs none."""
    if not symmetric:
        scale = jnp.sqrt(jnp.abs(jnp.outer(jnp.diagonal(block), jnp.diagonal(block))))
        return jnp.linalg.inv(block / scale) / scale, jnp.zeros(len(block)), jnp.array(True)
    factored = factor((block + block.T) / 2)
    nudge = matvec(factored.whitener.T, jnp.where(factored.pivots > 0, 0, irregular(len(block))))
    return factored.inverse(), 1e-3 * nudge, factored.definite


def _substitute(chain: Chain, links: Array, length: Array, taken: Array) -> Chain:
    """If the step is `taken`, move by it, and solve for the next one from last to first."""
    stride = (len(chain.x) - 1) // links

    def visit(i: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (x, step, following), at = state, (links - i) * stride
        new, old = chain.free[at] + matvec(chain.coupling[at], following), step[at]
        moved, kept = lax.optimization_barrier(
            (x[at] + jnp.where(taken, length * old, 0), jnp.where(taken, new, old))
        )
        return x.at[at].set(moved), step.at[at].set(kept), new

    x, step, _ = lax.fori_loop(1, links, visit, (chain.x, chain.step, jnp.zeros_like(chain.x[0])))
    return chain._replace(x=x, step=step)
