"""Finding a function's narrow features, which the nodes of a cubature could step over.

A narrow component leaves no trace beside it in the function's value, but it does in the formula.
Its centre is where some difference, such as x - 2.5 or the two sides of a comparison, passes
through 0 or turns. Those differences are broad, so a coarse scan and a bisection find the centre,
however narrow the component is. Places are given in the coordinate v of axes.py.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn

from igeom.numerics import programs
from igeom.numerics.axes import Axis

Function = Callable[[Array], Array]

_SUMS = ("add", "sub")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge", "max", "min")
_LARGEST_ARRAY = 512  # in a formula, that is searched: the cost grows as its square
_SCAN = np.linspace(-4.3, 4.3, 1024)  # this reaches 1e-16 from a finite end, and out to 1e15
_BISECTIONS = 50
_PER_AXIS = {1: 2048, 2: 256, 3: 40}  # candidate coordinates, by the number of axes
_SPACING = 0.02  # of v, between the nodes of a broad box
_TURNS = 32  # the most turning points that are kept


def point_at(axes: Sequence[Axis], v: Array) -> Array:
    return jnp.concatenate([axis.chart(jnp.sinh(v[k, None])).x for k, axis in enumerate(axes)])


def narrow_features(function: Function, axes: Sequence[Axis], most: int) -> tuple[Array, Array]:
    """The places of at `most` that many, then rows of NaN; and whether they are all there are."""
    if not jax.eval_shape(lambda x: _differences(function, x), jnp.zeros(len(axes))).size:
        return jnp.zeros((0, len(axes))), jnp.array(True)
    coordinates = [_candidates(function, axes, k) for k in range(len(axes))]
    places = jnp.stack(jnp.meshgrid(*coordinates), axis=-1).reshape(-1, len(axes))
    narrow = lax.map(
        lambda v: _is_narrow(function, axes, v), places, batch_size=len(coordinates[0])
    )
    size = min(most, len(places))
    chosen = jnp.nonzero(narrow, size=size)[0]
    found = jnp.where(jnp.arange(size)[:, None] < narrow.sum(), places[chosen], jnp.nan)
    return found, narrow.sum() <= most


def _differences(function: Function, x: Array) -> Array:
    """The value at x of every sum, difference and comparison in the formula."""
    found = [jnp.zeros(0)]

    def record(equation: JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        name = equation.primitive.name
        if name in ("jit", "pjit", "closed_call", "checkpoint", "remat", "remat2"):
            return programs.run(programs.callee(equation), operands, record)
        results = programs.apply(equation, operands)
        if name in _SUMS + _COMPARISONS and results[0].size <= _LARGEST_ARRAY:
            value = results[0] if name in _SUMS else jnp.subtract(*map(_real, operands))
            found.append(jnp.ravel(_real(value)))
        return results

    programs.run(jax.make_jaxpr(function)(x), [x], record)
    return jnp.concatenate(found)


def _real(value: Any) -> Array:
    return jnp.real(value).astype(float)


def _candidates(function: Function, axes: Sequence[Axis], k: int) -> Array:
    """The places on axis k at which a difference, or its slope, first and last changes sign."""
    # Off the centre, so that a product with another coordinate is not 0 all along the line.
    base, along = jnp.full(len(axes), 0.7, float), jnp.eye(len(axes))[k]

    def signs(v: Array) -> Array:
        x = point_at(axes, base.at[k].set(v))
        values, slopes = jax.jvp(lambda x: _differences(function, x), (x,), (along,))
        return jnp.nan_to_num(jnp.sign(jnp.concatenate([x[k, None], values, slopes])))

    scan = jnp.clip(_SCAN, *axes[k].span)
    table = jax.vmap(signs)(scan)
    changes = table[1:] != table[:-1]
    gauge = np.tile(np.arange(table.shape[1]), 2)
    cell = jnp.concatenate([changes.argmax(0), len(changes) - 1 - changes[::-1].argmax(0)])

    def bisect(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        before = jax.vmap(lambda v, j: signs(v)[j])(middle, gauge) == table[cell, gauge]
        return jnp.where(before, middle, ends[0]), jnp.where(before, ends[1], middle)

    _, roots = lax.fori_loop(0, _BISECTIONS, bisect, (scan[cell], scan[cell + 1]))
    # Rounded up, so that copies agree and an integer's place stays on that integer.
    roots = jnp.where(changes.any(0)[gauge], jnp.ceil(roots * 2.0**48) / 2.0**48, base[k])
    size = min(len(roots) + 1, _PER_AXIS[len(axes)])
    return jnp.unique(jnp.append(roots, base[k]), size=size, fill_value=jnp.nan)


def _is_narrow(function: Function, axes: Sequence[Axis], v: Array) -> Array:
    """True if on some axis the value at v stands off the cubic through four nodes around it."""
    x, multiples = point_at(axes, v), np.array([-2, -1, 0, 1, 2])
    rows = []
    for k, axis in enumerate(axes):
        gap = jnp.diff(axis.chart(jnp.sinh(v[k] + np.array([0, _SPACING / 2]))).x)[0]
        gap = jnp.maximum(gap, 1) if axis.discrete else gap
        rows.append(
            jnp.tile(x, (5, 1))
            .at[:, k]
            .set(jnp.clip(x[k] + gap * multiples, axis.lower, axis.upper))
        )
    values = jnp.maximum(jax.vmap(jax.vmap(function))(jnp.array(rows)), -1e300)
    second, fourth = (
        jnp.abs(jnp.sum(values * np.array(stencil)[:, None], axis=1))
        for stencil in ([0, 1, -2, 1, 0], [1, -4, 6, -4, 1])
    )
    visible = fourth > 1e-7 + 1e-12 * jnp.abs(values[:, 2])
    sparse = np.array([not axis.listed for axis in axes])[:, None]
    return jnp.all(jnp.isfinite(v)) & jnp.any(sparse & visible & (fourth > second / 10))


def turning_points(function: Function, axis: Axis) -> Array:
    """Where a function turns or levels off, on a fine grid. This needs no sight of its formula."""
    v = jnp.linspace(-3.8, 3.8, 2**17)
    x = axis.chart(jnp.sinh(v)).x
    fresh = jnp.nonzero(jnp.diff(x) != 0, size=len(v), fill_value=len(v) - 1)[0]
    v, values = v[fresh], jax.vmap(function)(x[fresh, None])
    steps = jnp.nan_to_num(jnp.diff(jnp.maximum(values, -1e300), axis=0))
    sizes = jnp.maximum(jnp.abs(steps[1:]), jnp.abs(steps[:-1]))
    turns = (jnp.sign(steps[1:]) != jnp.sign(steps[:-1])) & (
        sizes > 1e-12 * (1 + jnp.abs(values[1:-1]))
    )
    inner = v[1:-1]
    rank = jnp.where(turns.any(axis=1) & (jnp.abs(inner) < 3.79), -jnp.abs(inner), -jnp.inf)
    ranks, chosen = lax.top_k(rank, _TURNS)
    return jnp.where(ranks > -jnp.inf, inner[chosen], jnp.nan)


def cut_at(axes: Sequence[Axis], places: Array, room: int) -> tuple[Array, Array, Array]:
    """Boxes that fill the support, with each place a corner of all the boxes that touch it.

    The result is the lower and upper corners of `room` boxes, and how many are needed.
    """
    sparse = [k for k, axis in enumerate(axes) if not axis.listed]
    low, high = (jnp.tile(ends, (room, 1)) for ends in np.array([axis.span for axis in axes]).T)
    if not len(places):
        return low, high, jnp.array(1)
    orthants = np.array(list(product([False, True], repeat=len(axes))))
    place, orthant, k = np.array(list(product(range(len(places)), range(len(orthants)), sparse))).T

    def cut(
        state: tuple[Array, Array, Array], order: tuple[Array, Array, Array]
    ) -> tuple[Any, None]:
        (low, high, count), (v, above, k) = state, order
        holds = jnp.where(above, (low <= v) & (v < high), (low < v) & (v <= high)).all(axis=1)
        box = jnp.argmax(holds & (jnp.arange(room) < count))
        due = holds[box] & (low[box, k] < v[k]) & (v[k] < high[box, k])
        new, box_if_due = jnp.where(due, count, room), jnp.where(due, box, room)  # or no row at all
        low = low.at[new].set(low[box].at[k].set(v[k]), mode="drop")
        high = high.at[new].set(high[box], mode="drop").at[box_if_due, k].set(v[k], mode="drop")
        return (low, high, count + due), None

    return lax.scan(cut, (low, high, jnp.array(1)), (places[place], orthants[orthant], k))[0]
