"""What a family may have besides its potential: four optional parts, each a record.

A subclass of Family states a part by defining members with the names of its fields, and any that
it leaves out take the defaults here. It may instead override the property that gives the whole
record, as a product does. No field has a default of its own, so a record made by hand drops none.
All coordinates are the working ones of the family's frame, and each function treats one point.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from igeom.core.errors import Status, UsageError
from igeom.core.points import Mean, Point
from igeom.core.spaces import Space
from igeom.numerics.truncated_newton import TruncatedNewton
from igeom.numerics.walls import Walls

DENSE = 2000  # the most dimensions in which a user's family has its Hessian formed unasked


class Hints(NamedTuple):
    """For solving grad potential(x) = y. Each only saves work, or refuses sooner."""

    guess: Callable[[Array], Array]  # where to start looking for the x that belongs to y
    guess_is_exact: bool  # so no search is needed; it is outside the domain if there is no answer
    reaches: Callable[[Array], Array]  # False where y is known to lie outside the family
    least_entropy: Callable[[], Array]  # a bound on potential(x) - x . y, for every y inside
    walls: Callable[[], Walls | None]  # planes that bound the domain, where it may not be steep
    solver: Any  # an optimizer to use by default, where a Hessian is too dear to form
    why_unreachable: Callable[[Mean], str | None]  # words for a mean that no member has


class Shortcuts(NamedTuple):
    """For the geometry. Each gives what the general route would, sooner or with more digits."""

    distance: Callable[[Array, Array], Array] | None  # in closed form; it must differentiate
    whitener: Callable[[Array], Array] | None  # a W, perhaps tall, with W^T W the metric's inverse
    closed_form: Space | None  # all of the geometry, where it is that of a sphere or the like
    factors: tuple[Any, ...]  # independent families, whose coordinates are joined in order
    unique_geodesics: bool  # only one joins any two members, as where no curvature is positive
    # Where a shift of the variable maps the family onto itself (see centring.py): the shift that
    # centres the member x, and coordinates of some kind with a shift taken from the variable.
    location: Callable[[Array], Any] | None
    shifted: Callable[[type[Point], Array, Any], Array]


class Observations(NamedTuple):
    """What makes a family a distribution, with `log_prob`, `sample` and `fit`."""

    event_shape: tuple[int, ...]  # of one observation
    statistics: Callable[[Array], Array]  # t
    mean_statistics: Callable[[Array, Array], Array] | None  # (data, shares), by a quicker way
    log_base: Callable[[Array], Array]  # log q, which is -inf outside the support
    support_words: str  # what an observation must be, where that is not plain
    draw: Callable[[Array, Array, int], Array]  # (key, x, count): along the first axis
    # Whether psi normalizes the density: for a draw at x, or with None as far as is known.
    density_status: Callable[[Array | None], Array]
    mean_log_base: Callable[[Array], Array]  # of theta
    draws_differentiate: bool  # the derivative of `draw` in x gives that of an expectation
    # (theta, observation): another pair with the same theta . t - psi, but less cancellation in it
    without_cancelling: Callable[[Array, Array], tuple[Array, Array]] | None
    # (data, shares): data whose mean statistics lose fewer digits, and the map back for theta
    centre: Callable[[Array, Array], tuple[Array, Callable[[Array], Array]]]


class Parameter(NamedTuple):
    """What an everyday parameter must be."""

    holds: Callable[[Array], Any]
    words: str
    shape: tuple[int, ...] = ()
    relative: bool = False  # its size matters, however small it is


class Naming(NamedTuple):
    """Everyday parameters, such as a shape and a rate, for `point` and `parameters`."""

    everyday: dict[str, Parameter]
    from_everyday: Callable[..., Array]  # by name, to theta; or to a model's own parameters
    to_everyday: Callable[[Array], dict[str, Array]]


def hints_of(family: Any) -> Hints:
    defaults = Hints(
        guess=lambda y: family.start,
        guess_is_exact=False,
        reaches=lambda y: jnp.array(True),
        least_entropy=lambda: jnp.array(-jnp.inf),
        walls=lambda: None,
        solver=TruncatedNewton() if _is_too_wide(family) else None,
        why_unreachable=lambda mean: None,
    )
    return defaults._replace(**_stated(Hints, family))


def _is_too_wide(family: Any) -> bool:
    """igeom's own families state their solver, if they need one."""
    return family.written_by_user and len(family.start) > DENSE


def shortcuts_of(manifold: Any) -> Shortcuts:
    defaults = Shortcuts(
        distance=None,
        whitener=None,
        closed_form=None,
        factors=(),
        unique_geodesics=False,
        location=None,
        shifted=lambda kind, working, by: working,
    )
    return defaults._replace(**_stated(Shortcuts, manifold))


def observations_of(family: Any) -> Observations | None:
    if (event_shape := getattr(family, "event_shape", None)) is None:
        return None
    defaults = Observations(
        event_shape=event_shape,
        statistics=_missing("statistics(observation)"),
        mean_statistics=None,
        log_base=_missing("log_base(observation)"),
        support_words="",
        draw=_missing("draw(key, x, count)"),
        density_status=lambda x: jnp.array(int(Status.OK)),
        mean_log_base=_missing("mean_log_base(theta)"),
        draws_differentiate=False,
        without_cancelling=None,
        centre=lambda data, shares: (data, lambda x: x),
    )
    return defaults._replace(**_stated(Observations, family))


def naming_of(manifold: Any) -> Naming | None:
    return Naming(**_stated(Naming, manifold)) if getattr(manifold, "everyday", None) else None


def _stated(part: Any, owner: Any) -> dict[str, Any]:
    names = [name for name in part._fields if hasattr(type(owner), name) or name in vars(owner)]
    return {name: getattr(owner, name) for name in names}


def _missing(method: str) -> Callable[..., Any]:
    def refuse(*_: Any) -> Any:
        raise UsageError(f"This needs the method {method}, which the family does not define.")

    return refuse
