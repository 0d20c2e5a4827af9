"""The centre of a set of points by the Fisher-Rao distance."""

from typing import Any

import jax
from jax import Array

from igeom.core.errors import first_failure
from igeom.core.frames import working_point
from igeom.core.manifold import Manifold
from igeom.core.points import Point
from igeom.geometry.distances import check_members
from igeom.geometry.sets import call_on_sets, centred_set
from igeom.geometry.spaces import space_of, to_shown


def frechet_mean(family: Manifold, points: Point, weights: Any = None) -> Point:
    """The member with the least weighted sum of squared distances to `points` (..., count, dim).

    Where curvature is positive and the points are far apart, it may be only a local minimum.
    """
    return call_on_sets(_frechet, family, points, weights, check=check_members, chunk_size=1)


def _frechet(family: Manifold, points: Point, weights: Array) -> tuple[Point, Array]:
    family, shares, valid = centred_set(family, points, weights)
    space, (working, statuses) = (
        space_of(family),
        jax.vmap(lambda p: working_point(family.frame, p))(points),
    )
    place, found = space.mean(working, shares)
    mean, status = to_shown(family, space, type(points), place)
    return mean, first_failure(statuses.max(), valid, found, status)
