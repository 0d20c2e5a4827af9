"""A geodesic as a chain of nodes, relaxed by Newton's method.

core/connections.py gives the chain's equations, and elimination.py solves for one step. Here each
*sweep* tries a share of the pending step: it is taken if it keeps the chain inside the domain and,
for Levi-Civita's connection, lowers its energy. Otherwise a shorter one is tried.

The rows of a batch sweep together, so a row that is done is kept as it is by `select`.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from igeom.core.connections import Connection
from igeom.geometry.riemannian.elimination import Clock, Reading, eliminate, substitute
from igeom.numerics.batching import in_any_row, select
from igeom.numerics.linalg import matvec

_SETTLED = 1e-11  # the squared relative change of velocity below which one more step suffices
_LEAST_STEP = 1e-12  # as a share of Newton's step; a chain that needs less is stuck
_STEP_CHANGE = 4  # that share grows by this after a success, and shrinks by it after a failure
_ENERGY_ROUNDING = 1e-10  # a step that adds less than this share to the energy is no worse
# A coarse chain has far to go. A fine one begins near its answer, and each sweep is dear.
_COARSE_LINKS, _COARSE_SWEEPS, _FINE_SWEEPS = 32, 300, 100
# A share of the energy, or of Newton's step, that is too small to be worth a sweep; and the same
# for a chain that has yet to show whether it can beat the best geodesic.
_CREEP, _RIVAL_CREEP = 1e-5, 1e-8
_PATIENCE = 12  # sweeps, in which Newton's method settles any smooth chain that is near its answer


class Chain(NamedTuple):
    """Room for the finest chain. A pass reads one array and writes the other, and copies none."""

    path: Array  # for each node: x, and Newton's step that is yet to be taken
    work: Array  # for `eliminate`

    def through(self, nodes: Array) -> "Chain":
        """The chain that begins with these nodes."""
        entries = jnp.stack([nodes, jnp.zeros_like(nodes)], axis=1)
        return self._replace(path=self.path.at[: len(nodes)].set(entries))


def empty_chain(most_links: int, dim: int) -> Chain:
    return Chain(jnp.zeros((most_links + 1, 2, dim)), jnp.zeros((most_links + 1, 3 + dim, dim)))


class Task(NamedTuple):
    """What stays the same while a chain relaxes."""

    connection: Connection
    clock: Clock
    halve: Array  # whether the chain is to be made from a given one of half as many links
    wanted: Array  # whether this row of the batch needs it
    to_beat: Array  # the length of the best geodesic so far


class Relaxed(NamedTuple):
    chain: Chain
    reading: Reading
    step_size: Array  # the share of the pending step to try; 0 once it has been given up
    settled: Array
    hit_boundary: Array  # whether the last step that was tried left the domain
    sweeps: Array


def relax(task: Task, chain: Chain) -> Relaxed:
    """Sweep until the chain settles. One that does not is left with no pending step."""
    no = jnp.array(False)
    return lax.while_loop(
        lambda state: in_any_row(_is_going(task, state)) | (state.sweeps == 0),
        partial(_sweep, task),
        Relaxed(chain, _unread(chain.path.shape[2]), jnp.ones(()), no, no, jnp.array(0)),
    )


def _is_going(task: Task, state: Relaxed) -> Array:
    return task.wanted & ~state.settled & (state.step_size > _LEAST_STEP)


def _sweep(task: Task, state: Relaxed) -> Relaxed:
    connection, clock, going, old = (
        task.connection,
        task.clock,
        _is_going(task, state),
        state.reading,
    )
    nodes = partial(_node_and_step, task, state)
    work, new, responses = eliminate(connection, nodes, state.chain.work, clock, state.step_size)
    usable = jnp.isfinite(new.merit + new.unrest)
    better = bool(connection.alpha) or new.merit <= old.merit * (1 + _ENERGY_ROUNDING)
    taken = going & usable & better
    reading = select(taken, new, old)

    # Only Levi-Civita's length is stationary; any other must be read again after the last step.
    unrest = old.unrest if connection.alpha else reading.unrest
    settled = state.settled | (taken & reading.stable & (unrest <= _SETTLED * reading.energy))
    step_size = _next_step_size(task, state, reading, taken)
    pending = settled | (step_size > _LEAST_STEP)
    path, steps = substitute(work, state.chain.path, clock.links, state.step_size, taken, pending)
    momenta = reading.momenta + jnp.where(taken, matvec(responses, steps[:, None]), 0)
    return Relaxed(
        chain=Chain(path, work),
        reading=reading._replace(momenta=momenta),
        step_size=step_size,
        settled=settled,
        hit_boundary=jnp.where(going & ~taken, ~usable, state.hit_boundary & ~settled),
        sweeps=state.sweeps + 1,
    )


def _node_and_step(task: Task, state: Relaxed, k: Array) -> Array:
    """The first sweep takes the step that was left pending, and puts any new nodes halfway."""
    is_first, k = state.sweeps == 0, jnp.minimum(k, task.clock.links)
    halving = is_first & task.halve
    left, right = state.chain.path[k >> halving], state.chain.path[(k + halving) >> halving]
    between = (left + right).sum(axis=0) / 2
    return jnp.where(is_first, jnp.stack([between, jnp.zeros_like(between)]), left)


def _next_step_size(task: Task, state: Relaxed, reading: Reading, taken: Array) -> Array:
    tried = state.step_size
    size = jnp.where(taken, jnp.minimum(_STEP_CHANGE * tried, 1), tried / _STEP_CHANGE)
    size = jnp.where(state.sweeps == 0, taken, jnp.where(_is_going(task, state), size, tried))

    # A fine chain may never settle: it creeps towards an edge, or rounding jostles it.
    creep = jnp.where(reading.length > task.to_beat, _RIVAL_CREEP, _CREEP)
    creeping = taken & (reading.merit > (1 - creep) * state.reading.merit)
    idle = creeping & ((reading.singular & (tried == 1)) | (state.sweeps >= _PATIENCE))
    idle |= ~taken & (size < creep)
    is_fine = task.clock.links > _COARSE_LINKS
    spent = jnp.where(
        is_fine, idle | (state.sweeps >= _FINE_SWEEPS), state.sweeps >= _COARSE_SWEEPS
    )
    return jnp.where(spent, 0, size)


def _unread(dim: int) -> Reading:
    unknown = jnp.full((), jnp.inf, float)
    return Reading(
        energy=unknown,
        momenta=jnp.zeros((2, dim)),
        end_links=jnp.zeros((2, 2, dim)),
        merit=unknown,
        length=unknown,
        unrest=unknown,
        stable=jnp.array(False),
        distortion=jnp.ones(()),
        most_distorted=jnp.zeros(dim),
    )
