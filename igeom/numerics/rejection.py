"""Exact draws from a cubature's integrand, by rejection.

Each node has a cell, in which its highest neighbour bounds the density.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics import sampling
from igeom.numerics.cubature import Integrand, grid

_HEADROOM = 0.25  # in nats, for a peak between the nodes


def draw(key: Array, integrand: Integrand, theta: Array, boxes: Any, count: int) -> Array:
    """`boxes` has corners `low` and `high`. A draw is x and its shift: (count, 2, axes)."""
    axes = integrand.axes
    shape = tuple(axis.size for axis in axes)

    def cells(low: Array, high: Array) -> tuple[Array, Array, list[Array]]:
        nodes, rules = grid(axes, low, high)
        log_f = integrand.at(theta, nodes.x, nodes.shift)[1] + nodes.log_slope
        log_f = jnp.where(jnp.isnan(log_f), -jnp.inf, log_f).reshape(shape)
        ceiling = _HEADROOM + lax.reduce_window(
            log_f, -jnp.inf, lax.max, (3,) * len(axes), (1,) * len(axes), "SAME"
        )
        middles = [jnp.minimum((rule.nodes[1:] + rule.nodes[:-1]) / 2, 1) for rule in rules]
        edges = [jnp.pad(middle, 1, constant_values=(0, 1)) for middle in middles]
        widths = jnp.meshgrid(*(jnp.log(jnp.diff(edge)) for edge in edges), indexing="ij")
        return ceiling, ceiling + sum(widths), edges

    ceilings, log_weights, edges = jax.vmap(cells)(boxes.low, boxes.high)

    def propose(key: Array) -> tuple[Array, Array]:
        cell_key, place_key = jax.random.split(key)
        cell = sampling.choose(cell_key, log_weights.ravel(), count)
        box, *index = jnp.unravel_index(cell, ceilings.shape)
        level, *shares = sampling.uniform(place_key, 1 + len(axes), count)
        places = []
        for k, axis in enumerate(axes):
            begin, end = edges[k][box, index[k]], edges[k][box, index[k] + 1]
            s = begin + (end - begin) * shares[k]
            places.append(jax.vmap(axis.place)(boxes.low[box, k], boxes.high[box, k], s[:, None]))
        x, shift, log_slope = (jnp.concatenate(a, axis=1) for a in zip(*places, strict=True))
        log_f = integrand.at(theta, x, shift)[1] + log_slope.sum(axis=1)
        return jnp.stack([x, shift], axis=1), jnp.log(level) <= log_f - ceilings.ravel()[cell]

    return sampling.by_rejection(key, propose)
