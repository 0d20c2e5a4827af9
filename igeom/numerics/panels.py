"""The integral of sqrt g, where g = y' is positive, by adaptive Gauss-Legendre quadrature.

The panel with the largest error is split until the errors are small in sum. So a jump or an
integrable singularity of g ends up in a panel too narrow to matter. No peak of g can hide between
the nodes, because the integral of g itself over each panel must come to the change in y.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.polynomial import legendre

from igeom.numerics.batching import in_any_row
from igeom.numerics.linalg import EPS, dot, matvec
from igeom.numerics.roots import split

MOST_PANELS = 1024
_ORDER = 16
_SLACK = 1e-8  # the share of a panel's change in y that may go unexplained
_Y_ROUNDING = 1e-13  # in units of sqrt(g): what y may lose to terms that cancel
_PATIENCE = 128  # panels before a lack of progress is put down to rounding
_PROGRESS = 0.6  # the share of the error that is left, at most, once the panels have doubled
_NOISE = 1e-2  # a larger relative error may only mean a range of very many scales
_ROUGH = 1e-5  # a panel with this relative error holds a singularity

_ROOTS, _TWICE_WEIGHTS = legendre.leggauss(_ORDER)
_NODES, _WEIGHTS = (_ROOTS + 1) / 2, _TWICE_WEIGHTS / 2
_TO_SERIES = np.linalg.inv(legendre.legvander(_ROOTS, _ORDER - 1))
_TAIL = _TO_SERIES[-3:] / np.sqrt(2 * _ORDER)  # the last orthonormal coefficients
_SLOPES = 2 * legendre.legval(_ROOTS, legendre.legder(np.eye(_ORDER))).T @ _TO_SERIES

Profile = Callable[[Array], tuple[Array, Array]]  # y and g at a point; NaN outside, or if not known


class Panel(NamedTuple):
    low: Array
    high: Array
    value: Array
    error: Array


class Panels(NamedTuple):
    each: Panel  # in no order; those not in use are all 0
    used: Array
    earlier_error: Array  # when `used` was last a power of two
    stalled: Array

    @property
    def value(self) -> Array:
        return self.each.value.sum()

    @property
    def error(self) -> Array:
        return self.each.error.sum()

    @property
    def smooth(self) -> Array:
        return jnp.all(self.each.error <= _ROUGH * self.each.value)

    def quantiles(self, shares: np.ndarray) -> Array:
        """Roughly where the integral has reached each of these shares of its value."""
        order = jnp.argsort(self.each.low)
        low, high, value, _ = (field[order] for field in self.each)
        reached, wanted = jnp.cumsum(value), shares * self.value
        i = jnp.sum(reached < wanted[:, None], axis=1)
        return high[i] - (high - low)[i] * jnp.nan_to_num((reached[i] - wanted) / value[i])


def integrate(
    profile: Profile, low: Array, high: Array, tolerance: float, wanted: Array, least_panels: int
) -> Panels:
    """Of sqrt g from `low` up to `high`, aiming at a relative `tolerance`.

    Where y is not known, a peak can hide, and no panel may span over 1 / `least_panels` of it all.
    """
    widest = (high - low) / least_panels if least_panels else jnp.inf

    def divisible(panels: Panels) -> Array:
        """The errors of the panels that have room for more floats."""
        low, high, _, error = panels.each
        error = jnp.where(high - low > widest, jnp.inf, error)
        return jnp.where(_is_wide(low, high) | (panels.used == 1), error, 0)

    def going(panels: Panels) -> Array:
        return wanted & ~panels.stalled & (divisible(panels).sum() > tolerance * panels.value)

    def divide(panels: Panels) -> Panels:
        worst, due = jnp.argmax(divisible(panels)), going(panels)
        old = Panel(*(field[worst] for field in panels.each))
        middle = split(old.low, old.high)
        halves = jax.vmap(lambda a, b: _gauss(profile, a, b))(
            jnp.array([old.low, middle]), jnp.array([middle, old.high])
        )
        places = jnp.array([worst, panels.used])
        each = (
            field.at[places].set(jnp.where(due, new, field[places]))
            for field, new in zip(panels.each, halves, strict=True)
        )
        new = panels._replace(each=Panel(*each), used=panels.used + 1)
        # Rounding in g leaves an error that twice the panels do not lessen.
        doubled = new.used & panels.used == 0
        noisy = (new.error > _PROGRESS * panels.earlier_error) & (new.error < _NOISE * new.value)
        return new._replace(
            earlier_error=jnp.where(doubled, new.error, panels.earlier_error),
            stalled=panels.stalled | (doubled & noisy & (new.used >= _PATIENCE)),
        )

    whole = Panel(*(jnp.zeros(MOST_PANELS).at[0].set(a) for a in (low, high, 0.0, jnp.inf)))
    return lax.while_loop(
        lambda panels: in_any_row(going(panels)) & (panels.used < MOST_PANELS),
        divide,
        Panels(whole, jnp.array(1), whole.error[0], jnp.array(False)),
    )


def _is_wide(low: Array, high: Array) -> Array:
    return high - low > 4 * EPS * jnp.maximum(jnp.abs(low), jnp.abs(high))


def _gauss(profile: Profile, low: Array, high: Array) -> Panel:
    width = high - low
    nodes = lax.optimization_barrier(low + width * _NODES)
    y, g = jax.vmap(profile)(jnp.concatenate([nodes, jnp.array([low, high])]))
    ends, g = lax.stop_gradient(y[_ORDER:]), g[:_ORDER]
    # In a panel that is narrow for its place, the nodes are rounded. Slopes put that right.
    misplaced = lax.stop_gradient(jnp.nan_to_num(_NODES - (nodes - low) / width))

    def at_true_nodes(values: Array) -> Array:
        return values + misplaced * matvec(jnp.asarray(_SLOPES), values)

    f = at_true_nodes(jnp.where(g > 0, jnp.sqrt(jnp.where(g > 0, g, 1)), 0 * g))
    value = width * dot(f, _WEIGHTS)
    f, g, span = lax.stop_gradient((f, g, width))
    error = span * (
        jnp.abs(matvec(jnp.asarray(_TAIL), f)).sum() + jnp.sqrt(jnp.maximum(-g.min(), 0))
    )

    rise = ends[1] - ends[0]
    rounding = _SLACK * rise + 16 * EPS * jnp.abs(ends).sum() + _Y_ROUNDING * jnp.sqrt(g.max())
    missed = jnp.abs(rise - span * dot(at_true_nodes(g), _WEIGHTS)) - rounding
    # What so much more g could add, if it lay where g is least; or at most, by Cauchy and Schwarz.
    effect = jnp.fmin(missed / (2 * jnp.abs(f).min()), jnp.sqrt(missed * span))
    error += jnp.where((missed > 0) & _is_wide(low, high), effect, 0)

    sound = jnp.isfinite(value + error)
    bound = jnp.nan_to_num(jnp.sqrt(rise * span), nan=jnp.inf, posinf=jnp.inf)
    return Panel(low, high, jnp.where(sound, value, 0), jnp.where(sound, error, bound))
