"""What the dynamics needs to know of one point, whether of a family or of a model.

A path moves in *positions*: a family's working means, in which a step folds back by itself at the
usual edges, or a model's parameters. Vectors without another word are in an orthonormal basis.
"""

from typing import NamedTuple

from jax import Array


class Site(NamedTuple):
    x: Array  # the manifold's own coordinates, at which the rest was computed
    refined: Array  # those of `position` itself, where x is only near it
    position: Array
    whitener: Array  # its rows are the basis, as changes of x
    out: Array  # the same rows, as changes of position
    into: Array  # from a change of position to its components
    inflation: Array


class Trial(NamedTuple):
    """The search for the x of a position. It may go on over several passes of a path's loop."""

    position: Array
    x: Array  # the next to look at
    best: Array  # the best so far
    merit: Array  # there
    looks: Array


class Look(NamedTuple):
    site: Site
    found: Array  # whether the site is that of the trial's position
    lost: Array  # whether the search has been given up
    trial: Trial  # how it goes on otherwise
    status: Array  # of the x that was looked at


class Local(NamedTuple):
    """The potential and the geometry about a point, as a likelihood needs them."""

    height: Array
    force: Array
    hessian: Array  # the covariant one, of the potential
    ricci: Array
    inward: Array  # grows as 1 / distance beside an edge at which the metric is singular
    into: Array  # from a vector in the point's own coordinates
    out: Array  # and back
