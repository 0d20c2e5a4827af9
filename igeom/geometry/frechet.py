"""The centre of a set of points by the Fisher-Rao distance."""

from typing import Any

from jax import Array

from igeom.core.calls import stage
from igeom.core.errors import first_failure
from igeom.core.frames import working_point
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.geometry.distances import check_members
from igeom.geometry.sets import call_on_sets, centred_set, set_size
from igeom.geometry.spaces import by_chains, space_of, to_shown


def frechet_mean(family: Manifold, points: Point, weights: Any = None) -> Point:
    """The member with the least weighted sum of squared distances to `points` (..., count, dim).

    Where curvature is positive and the points are far apart, it may be only a local minimum.
    """
    set_size(family, points)
    options: dict[str, Any] = {"chunk_size": 1, "in_stages": by_chains(family)}
    return call_on_sets(_frechet, family, points, weights, check=check_members, **options)


def _frechet(family: Manifold, points: Point, weights: Array) -> tuple[Point, Array]:
    family, shares, valid = centred_set(family, points, weights)
    space, (working, statuses) = space_of(family), stage(_working, family, points)
    place, found = space.mean(working, shares)
    mean, status = to_shown(family, space, type(points), place)
    return mean, first_failure(statuses.max(), valid, found, status)


def _working(family: Manifold, p: Point) -> tuple[Point, Array]:
    return working_point(family.frame, p)
