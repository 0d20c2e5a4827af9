"""The centre of a set of points by the Fisher-Rao distance."""

from typing import Any

import jax
from jax import Array

from igeom.core.errors import first_failure
from igeom.core.family import Family
from igeom.core.points import Point
from igeom.geometry.distances import check_members
from igeom.geometry.sets import call_on_sets, unpack
from igeom.geometry.spaces import space_of, to_shown, to_working


def frechet_mean(family: Family, points: Point, weights: Any = None) -> Point:
    """The member with the least weighted sum of squared distances to `points` (..., count, dim).

    Where curvature is positive and the points are far apart, it may be only a local minimum.
    """
    return call_on_sets(_frechet, family, points, weights, check=check_members, most=1)


def _frechet(family: Family, row: Array, weights: Array, kind: type[Point]) -> tuple[Point, Array]:
    family, points, shares, valid = unpack(family, row, weights, kind)
    space, (working, statuses) = space_of(family), jax.vmap(lambda p: to_working(family, p))(points)
    place, found = space.mean(working, shares)
    mean, status = to_shown(family, space, kind, place)
    return mean, first_failure(statuses.max(), valid, found, status)
