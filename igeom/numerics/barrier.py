"""A logarithmic barrier, for a convex function that is not steep.

Such a function keeps a finite slope at the edge of its domain, so nothing holds Newton's method
off that edge, and it jams there. Adding -weight * sum(log(slack)) makes the function steep. The
weight falls each time the minimum is reached, and goes to 0 once the walls no longer matter. If
they never stop mattering, the minimum is on the edge. (Boyd and Vandenberghe, Convex Optimization,
chapter 11.)
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.batching import in_any_row
from igeom.numerics.convex import Curvature
from igeom.numerics.linalg import Factor, dot, matmul, matvec, once
from igeom.numerics.walls import Walls

NEAR = 0.1  # in standard deviations. A steep function keeps its walls about 1 away.
_HEAVIEST = 0.5  # the first weight, which is that of log(variance) in a normal's log-partition
_NEARER = 0.99  # a step that leaves less than this share of a slack heads for that wall
_LIGHTENING = 0.1
_CENTRED = 0.02  # the squared residual, over the weight, at which a minimum counts as reached
_HARMLESS = 0.3  # the relative change of any slack that taking the barrier away may cause
BLOCKED = 1e-3  # a `give` that shows the minimum to be on the edge
CONCLUSIVE = 1e-10  # one that leaves no room for a steep term to take over nearer the wall
_FADING = 0.9  # the give of a steep function does not fall by this factor as a wall nears
_ABRUPT = 0.01  # nor does any by this one, unless the function is merely flat there
_RUN = 2


class Barrier(NamedTuple):
    walls: Walls
    weight: Array  # 0 while it is off
    reserve: Array  # the most that the weight may be when it is next turned on
    give: Array  # how much of the force on the walls is relieved by going all the way to them
    falls: Array  # stages in a row at which the give fell as a power of the slack does
    least_give: Array  # of those that ended a run of falls

    def pushes(self, x: Array) -> Array:
        """A row for each wall: the gradient of -log(slack), or 0 while the barrier is off."""
        return (
            self.walls.normals / jnp.where(self.weight > 0, self.walls.slack(x), jnp.inf)[:, None]
        )

    def gradient(self, x: Array) -> Array:
        return self.weight * self.pushes(x).sum(axis=0)

    def hessian_root(self, x: Array) -> Array:
        return jnp.sqrt(self.weight) * self.pushes(x).T

    def change(self, x: Array, trial: Array, step: Array) -> tuple[Array, Array]:
        """Its rise from x to `trial`, NaN beyond a wall, and its slope along `step` there."""

        def when_on() -> tuple[Array, Array]:
            ratios = jnp.where(self.weight > 0, self.walls.slack(x) / self.walls.slack(trial), 1)
            return self.weight * jnp.log(ratios).sum(), dot(step, self.gradient(trial))

        return lax.cond(in_any_row(self.weight > 0), when_on, lambda: (jnp.zeros(()),) * 2)

    def is_near(self, x: Array, hessian: Factor) -> Array:
        white = matmul(self.walls.normals, hessian.whitener.T)
        return jnp.any(self.walls.slack(x) ** 2 < NEAR**2 * matvec(white, white))

    def approached(self, x: Array, other: Array) -> Array:
        return jnp.any(self.walls.slack(other) < _NEARER * self.walls.slack(x))

    def turned_on(self, jammed: Array, x: Array, residual: Array) -> "Barrier":
        """If it is off, and Newton's method has `jammed` at x."""
        due = jammed & (self.weight == 0) & jnp.all(self.walls.slack(x) > 0)
        return self._replace(
            weight=jnp.where(due, jnp.minimum(self.reserve, residual**2), self.weight),
            reserve=jnp.where(due, self.reserve / 2, self.reserve),
        )

    def at_full_weight(self, due: Array) -> "Barrier":
        """If that is `due`, and it is off."""
        due &= self.weight == 0
        return self._replace(
            weight=jnp.where(due, _HEAVIEST, self.weight), give=jnp.where(due, jnp.nan, self.give)
        )

    def lightened(self, x: Array, error: Array, bare: Curvature, hessian: Factor) -> "Barrier":
        """After a look at x, where the objective has the gradient `error` and the Hessian `bare`.

        `hessian` includes the barrier's at its old weight. With that, the next Newton step follows
        the tangent of the path of minima.
        """
        force = self.gradient(x)
        imbalance = matvec(hessian.whitener, error + force)
        centred = once((self.weight > 0) & (dot(imbalance, imbalance) <= _CENTRED * self.weight))

        release = hessian.solve(force)  # how x would move without the barrier
        harmless = jnp.max(jnp.abs(matvec(self.pushes(x), release))) <= _HARMLESS
        give = jnp.where(centred, bare.along(release) / jnp.abs(dot(release, error)), self.give)
        fell = (_ABRUPT * self.give < give) & (give < _FADING * self.give) & ~harmless
        falls = jnp.where(centred, fell * (self.falls + 1), self.falls)
        lighter = _LIGHTENING * self.weight
        return Barrier(
            self.walls,
            jnp.where(centred, jnp.where(harmless, 0, lighter), self.weight),
            self.reserve,
            give,
            falls,
            jnp.where(falls >= _RUN, jnp.minimum(give, self.least_give), self.least_give),
        )


def barrier_on(walls: Walls) -> Barrier:
    """Off, as it stays in most solves."""
    return Barrier(walls, *jnp.array([0, _HEAVIEST, jnp.nan, 0, jnp.inf]))
