"""A geodesic as a chain of members, relaxed by Newton's method.

With x the family's own coordinates, y their duals and g the Hessian, a geodesic obeys

    own g x'' + (1 - own) y'' = 0,

where `own` is the share of the connection that is flat in x: 1/2 for Fisher-Rao, and 1 or 0 for
the two flat connections. The chain obeys that with differences for derivatives. For Fisher-Rao it
then minimises the sum of dx . dy / dt, a sum of Jeffreys divergences. That needs no chart, and
every link lies inside the domain. A straight link is no longer than sqrt(dx . dy), by Cauchy and
Schwarz, so any chain at all bounds the distance from above.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.core.family import Family
from igeom.numerics.batching import in_any_row, select, store
from igeom.numerics.linalg import EPS, dot, factor, irregular, matmul, matvec

_SETTLED = 1e-11  # the squared relative change of velocity below which one more step suffices
_LEAST_STEP = 1e-12  # as a share of Newton's step; a chain that needs less is stuck
_ENERGY_ROUNDING = 1e-10  # a step that adds less than this share to the energy is no worse
_Y_ROUNDING = 16 * EPS
_NUDGE = 1e-3  # off a saddle, as a share of a link
_END_LINKS = 3  # their distortion tells of the end, and not of the way
# A coarse chain has far to go. A fine one begins near its answer, and each sweep is dear.
_COARSE_LINKS, _COARSE_SWEEPS, _FINE_SWEEPS = 32, 300, 100
_SINGULAR = 3  # a distortion that no fine chain has on a smooth curve
_CREEP = 1e-5  # a share of the energy, or of Newton's step, that is too small to be worth a sweep
_PATIENCE = 12  # sweeps, in which Newton's method settles any smooth chain that is near its answer


class Chain(NamedTuple):
    """Room for the finest chain. A pass reads one array and writes the other, and copies none."""

    path: Array  # for each member: x, and Newton's step that is yet to be taken
    work: Array  # those, then free and coupling in step[k] = free[k] + coupling[k] step[k + 1]

    def through(self, members: Array) -> "Chain":
        """The chain that begins with these members."""
        entries = jnp.stack([members, jnp.zeros_like(members)], axis=1)
        return self._replace(path=self.path.at[: len(members)].set(entries))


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
    bound: Array  # the sum of sqrt(dx . dy) before the step
    unrest: Array  # the largest squared change of velocity that the pending step makes
    stable: Array  # whether no nearby chain is shorter
    distortion: Array  # the largest factor by which the metric changes over an inner link
    most_distorted: Array  # the member at which that link ends

    @property
    def singular(self) -> Array:
        """Whether the chain runs into the edge of the family, or a singularity of its metric."""
        return self.distortion > _SINGULAR


class Relaxed(NamedTuple):
    chain: Chain
    reading: Reading
    step_size: Array  # the share of the pending step to try
    settled: Array
    hit_boundary: Array  # whether the last step that was tried left the domain
    sweeps: Array


def relax(
    family: Family,
    own: Array | None,
    chain: Chain,
    clock: Clock,
    halve: Array,
    wanted: Array,
    to_beat: Array,
) -> Relaxed:
    """Newton's method on the rows that are `wanted`, after halving the links if told to.

    `own` is None for Fisher-Rao. A chain that does not settle is left with no pending step.
    One that is not yet shorter than `to_beat` is given far longer to become so.
    """
    most_sweeps = jnp.where(clock.links <= _COARSE_LINKS, _COARSE_SWEEPS, _FINE_SWEEPS)

    def going(state: Relaxed) -> Array:
        return wanted & ~state.settled & (state.step_size > _LEAST_STEP)

    def sweep(state: Relaxed) -> Relaxed:
        opening, tried = state.sweeps == 0, state.step_size

        def member(k: Array) -> Array:
            """x and its step. At the opening the old step is taken, and new members lie between."""
            split, k = opening & halve, jnp.minimum(k, clock.links)
            left, right = state.chain.path[k >> split], state.chain.path[(k + split) >> split]
            between = (left + right).sum(axis=0) / 2
            return jnp.where(opening, jnp.stack([between, jnp.zeros_like(between)]), left)

        work, reading, pulls = _eliminate(family, own, member, state.chain.work, clock, tried)
        usable = jnp.isfinite(reading.merit + reading.unrest)
        better = own is not None or reading.merit <= state.reading.merit * (1 + _ENERGY_ROUNDING)
        taken = going(state) & usable & better
        reading = select(taken, reading, state.reading)
        # Only Fisher-Rao's length is stationary; any other must be read again after the last step.
        unrest = reading.unrest if own is None else state.reading.unrest
        settled = state.settled | (taken & reading.stable & (unrest <= _SETTLED * reading.energy))
        step_size = jnp.where(taken, jnp.minimum(4 * tried, 1), tried / 4)
        step_size = jnp.where(opening, taken, jnp.where(going(state), step_size, tried))
        # A fine chain may never settle: it creeps towards an edge, or rounding jostles it.
        creep = jnp.where(reading.bound > to_beat, _CREEP / 1000, _CREEP)
        creeping = taken & (reading.merit > (1 - creep) * state.reading.merit)
        idle = creeping & ((reading.singular & (tried == 1)) | (state.sweeps >= _PATIENCE))
        idle |= ~taken & (step_size < creep)
        spent = (state.sweeps >= most_sweeps) | (idle & (clock.links > _COARSE_LINKS))
        step_size = jnp.where(spent, 0, step_size)

        pending = settled | (step_size > _LEAST_STEP)
        path, moves = _substitute(work, state.chain.path, clock.links, tried, taken, pending)
        momenta = reading.momenta + jnp.where(taken, matvec(pulls, moves[:, None]), 0)
        return Relaxed(
            chain=Chain(path, work),
            reading=reading._replace(momenta=momenta),
            step_size=step_size,
            settled=settled,
            hit_boundary=jnp.where(going(state) & ~taken, ~usable, state.hit_boundary & ~settled),
            sweeps=state.sweeps + 1,
        )

    unknown, no, x = jnp.full((), jnp.inf, float), jnp.array(False), jnp.zeros(chain.path.shape[2])
    unread = Reading(
        energy=unknown,
        momenta=jnp.zeros((2, len(x))),
        end_links=jnp.zeros((2, 2, len(x))),
        merit=unknown,
        bound=unknown,
        unrest=unknown,
        stable=no,
        distortion=jnp.ones(()),
        most_distorted=x,
    )
    return lax.while_loop(
        lambda state: in_any_row(going(state)) | (state.sweeps == 0),
        sweep,
        Relaxed(chain, unread, jnp.ones(()), no, no, jnp.array(0)),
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
    step_size: Array,
) -> tuple[Array, Reading, Array]:
    """Evaluate the chain x + step_size step, eliminating Newton's equations from first to last."""
    a, dim = 0.5 if own is None else own, work.shape[2]
    curved = a != 1  # with own = 1 the equation is linear, once g is cancelled from it

    def visit(k: Array, state: tuple) -> tuple:
        work, first, before, sums, worst = state
        rate, next_rate = 1 / clock.interval(k + jnp.array([-1, 0]))
        earlier, *later = (member(jnp.maximum(k + j, 0)) for j in (-1, 0, 1))
        x, following = (pair[0] + step_size * pair[1] for pair in later)
        turn = next_rate * (following - x) - rate * (x - before.x)
        (f, y, g), (_, _, bend) = jax.jvp(family.derivatives, (x,), (turn,))
        dx, dy = x - before.x, y - before.y
        dy_before, dy_here = matvec(before.g, dx), matvec(g, dx)  # by the metric at either end

        # The member before this one now has all its equation, unless it is the fixed end.
        push = rate * (a * before.g + (1 - a) * g)
        leaving = rate * (a * dy_before + (1 - a) * dy)
        divergence, residual = dot(dx, dy), before.residual + leaving
        # At an edge y stands still, and its rounding must not make a link look impossible.
        rounding = _Y_ROUNDING * dot(jnp.abs(dx), jnp.abs(y))
        divergence = jnp.where(jnp.abs(divergence) < rounding, rounding, divergence)
        # Far from the geodesic its residual damps the step, which then resembles a heat flow.
        white = matvec(factor(before.g).whitener, residual)
        damping = curved * jnp.sqrt(dot(white, white)) * before.g
        inverse, nudge, stable = _invert(before.diagonal + damping, symmetric=own is None)
        coupling = jnp.where(k > 1, matmul(inverse, push), 0)
        free = jnp.where(k > 1, matvec(inverse, residual) + nudge * jnp.sqrt(rate * divergence), 0)

        pull = push if own is None else rate * (a * g + (1 - a) * before.g)
        arriving = rate * (a * dy_here + (1 - a) * dy)
        diagonal = (rate + next_rate) * g - curved * a * bend - matmul(pull, coupling)
        link = jnp.stack([dx, dy, arriving])
        node = _Node(x, y, g, matvec(pull, free) - arriving, diagonal, pull, link)
        first = jnp.where(k == 1, jnp.vstack([dx, dy, leaving, push]), first)
        work = store(work, jnp.maximum(k - 1, 0), jnp.vstack([earlier, free, coupling]))

        terms = _Sums(
            energy=rate * divergence,
            gain=jnp.where(k > 1, dot(free, residual), 0),
            length=jnp.sqrt(jnp.abs(divergence)),
            saddles=((k > 1) & ~stable).astype(float),
        )
        valid = family.contains(x) & jnp.isfinite(f) & ((k == 0) | (divergence >= 0))
        sums = jnp.where(valid, sums + jnp.where(k > 0, jnp.array(terms), 0), jnp.nan)
        unrest = jnp.where(k > 0, rate**2 * dot(free, matvec(before.g, free)), 0)
        squares = jnp.array([dot(dx, dy_before), divergence, dot(dx, dy_here)])
        distortion = squares.max() / squares.min()
        record = (
            (k > _END_LINKS) & (k <= clock.links - _END_LINKS) & (distortion > worst.distortion)
        )
        worst = _Worst(
            jnp.maximum(worst.unrest, unrest),
            *select(record, (distortion, x), (worst.distortion, worst.x)),
        )
        return work, first, node, sums, worst

    origin, vector, matrix = member(jnp.array(0))[0], jnp.zeros(dim), jnp.eye(dim)
    nothing = _Node(origin, vector, matrix, vector, matrix, matrix, jnp.zeros((3, dim)))
    worst = _Worst(jnp.zeros(()), jnp.ones(()), origin)
    start = work, jnp.zeros((3 + dim, dim)), nothing, jnp.zeros(len(_Sums._fields)), worst
    work, first, end, totals, worst = lax.fori_loop(0, clock.links + 1, visit, start)
    work = store(work, clock.links, jnp.vstack([end.x, jnp.zeros((2 + dim, dim))]))

    sums, (first_link, first_push) = _Sums(*totals), jnp.split(first, [3])
    end_links, momenta = jnp.split(jnp.stack([first_link, end.link]), [2], axis=1)
    reading = Reading(
        energy=sums.energy - sums.gain if own is None else sums.length**2,
        momenta=momenta[:, 0],
        end_links=end_links,
        merit=sums.energy if own is None else sums.length**2,
        bound=lax.stop_gradient(sums.length),
        unrest=worst.unrest,
        stable=sums.saddles == 0,
        distortion=lax.stop_gradient(worst.distortion),
        most_distorted=lax.stop_gradient(worst.x),
    )
    return work, reading, jnp.stack([first_push, -end.pull])


class _Sums(NamedTuple):
    """Over the links. They are NaN if a member lies outside the domain."""

    energy: Array
    gain: Array  # what Newton's step takes from the energy
    length: Array
    saddles: Array  # members at which the energy curves down


class _Worst(NamedTuple):
    unrest: Array
    distortion: Array
    x: Array  # where the distortion is


def _invert(block: Array, symmetric: bool) -> tuple[Array, Array, Array]:
    """The inverse; a nudge off a saddle, for an indefinite block; and whether it needs none."""
    if not symmetric:
        scale = jnp.sqrt(jnp.abs(jnp.outer(jnp.diagonal(block), jnp.diagonal(block))))
        return jnp.linalg.inv(block / scale) / scale, jnp.zeros(len(block)), jnp.array(True)
    factored = factor((block + block.T) / 2)
    nudge = matvec(factored.whitener.T, jnp.where(factored.pivots > 0, 0, irregular(len(block))))
    return factored.inverse(), _NUDGE * nudge, factored.definite


def _substitute(
    work: Array, path: Array, links: Array, step_size: Array, taken: Array, pending: Array
) -> tuple[Array, Array]:
    """If the step is `taken`, move by it and solve for the next. Also gives that by each end."""

    def visit(i: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        path, following, beside_ends = state
        entry = work[links - i]
        (x, old, free), coupling = jnp.split(entry, [3])
        step = free + matvec(coupling, following)
        kept = jnp.where(pending, jnp.where(taken, step, old), 0)
        path = store(path, links - i, jnp.stack([x + jnp.where(taken, step_size * old, 0), kept]))
        return path, step, jnp.where(jnp.array([[links - 1], [1]]) == i, step, beside_ends)

    zeros = jnp.zeros(path.shape[1:])
    path, _, beside_ends = lax.fori_loop(0, links + 1, visit, (path, zeros[0], zeros))
    return path, beside_ends
