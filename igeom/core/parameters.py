"""Everyday parameters, such as a shape and a rate, to and from points."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from igeom.core.arrays import aligned_together, as_float64, common_shape, is_traced, with_shape
from igeom.core.batches import Rows, first_row, raise_for
from igeom.core.calls import attempt, call, check_points
from igeom.core.errors import DomainError, Status, UsageError, first_failure, require
from igeom.core.frames import working_point
from igeom.core.manifold import Manifold
from igeom.core.parts import Naming, Parameter
from igeom.core.points import Point
from igeom.core.rounding import PRECISION
from igeom.core.rules import quote

REAL = Parameter(jnp.isfinite, "finite")
POSITIVE = Parameter(lambda x: (x > 0) & (x < jnp.inf), "positive and finite", relative=True)
PROBABILITY = Parameter(lambda p: (p > 0) & (p < 1), "strictly between 0 and 1", relative=True)


def point_of(manifold: Manifold, given: dict[str, Any]) -> Point:
    wanted = _naming(manifold).everyday
    if given.keys() != wanted.keys():
        raise UsageError(
            f"The parameters of this {manifold.noun} are {', '.join(wanted)}; "
            f"these were given: {', '.join(given) or 'none'}."
        )
    given = aligned_together(given)
    values = {name: as_float64(given[name], name) for name in wanted}
    rows = [
        Rows(with_shape(values[n], rule.shape, n), len(rule.shape)) for n, rule in wanted.items()
    ]
    common_shape("the parameters", *(row.batch_shapes()[0] for row in rows))
    point, status = attempt(_point, manifold, *rows)
    if not is_traced((point, status, rows)) and status.any():
        index, where = first_row(status != 0)
        row = {
            name: jnp.broadcast_to(values[name], status.shape + rule.shape)[index]
            for name, rule in wanted.items()
        }
        for name, rule in wanted.items():
            if not jnp.all(rule.holds(row[name])):
                raise DomainError(f"{where}{quote(row, (), ())}: {name} must be {rule.words}.")
        raise_for(status, lambda _: quote(row, (), ()), manifold.explain)
    return point


def parameters_of(manifold: Manifold, point: Point) -> dict[str, Array]:
    check_points(manifold, point)
    wanted = _naming(manifold).everyday
    found = call(_parameters, manifold, point)
    return {name: found[name] for name in wanted}


def _naming(manifold: Manifold) -> Naming:
    if naming := manifold.naming:
        return naming
    kinds = " or ".join(f"{kind.__name__}(x)" for kind in manifold.kinds)
    raise UsageError(f"This {manifold.noun} has no everyday parameters. Use {kinds}.")


def _point(manifold: Manifold, *values: Array) -> tuple[Point, Array]:
    rules, from_everyday, to_everyday = _naming(manifold)
    given, frame = dict(zip(rules, values, strict=True)), manifold.frame
    valid = jnp.array([jnp.all(rules[name].holds(value)) for name, value in given.items()])
    point = frame.to_shown(manifold.kinds[0], from_everyday(**given))

    # Natural parameters cannot hold every value: shape - 1 forgets a shape of 1e-15.
    working, status = working_point(frame, lax.optimization_barrier(point))
    back = to_everyday(working.value)
    kept = [
        jnp.all(jnp.abs(back[name] - value) <= PRECISION * jnp.abs(value))
        for name, value in given.items()
        if rules[name].relative
    ]
    return point, first_failure(
        require(valid.all(), Status.OUTSIDE_DOMAIN),
        require(jnp.array(kept, dtype=bool).all(), Status.IMPRECISE),
        status,
        manifold.place(working)[1],
    )


def _parameters(manifold: Manifold, point: Point) -> tuple[dict[str, Array], Array]:
    working, given = working_point(manifold.frame, point)
    x, status = manifold.place(working)
    named = working.value
    if type(working) is not (kind := manifold.kinds[0]):
        named, kept = manifold.coordinates(kind, x)
        status = first_failure(status, kept)
    return _naming(manifold).to_everyday(named), first_failure(given, status)
