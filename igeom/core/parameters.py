"""Everyday parameters, such as a shape and a rate, to and from points."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from igeom.core.arrays import aligned_together, as_float64, as_rows, common_shape, is_traced
from igeom.core.calls import attempt, call, check_points, first_row, raise_for
from igeom.core.errors import DomainError, Status, UsageError, first_failure, require
from igeom.core.family import Family, Parameter
from igeom.core.member import locate
from igeom.core.points import Natural, Point
from igeom.core.rounding import PRECISION
from igeom.core.rules import quote

REAL = Parameter(jnp.isfinite, "finite")
POSITIVE = Parameter(lambda x: (x > 0) & (x < jnp.inf), "positive and finite", relative=True)
PROBABILITY = Parameter(lambda p: (p > 0) & (p < 1), "strictly between 0 and 1", relative=True)


def point_of(family: Family, given: dict[str, Any]) -> Natural:
    wanted = _everyday(family)
    if given.keys() != wanted.keys():
        raise UsageError(
            f"The parameters of this family are {', '.join(wanted)}; "
            f"these were given: {', '.join(given) or 'none'}."
        )
    given = aligned_together(given)
    values = {name: as_float64(given[name], name) for name in wanted}
    rows = [as_rows(values[name], wanted[name].shape, name) for name in wanted]
    common_shape("the parameters", *(row.shape[:-1] for row in rows))
    point, status = attempt(_point, family, *rows)
    if not is_traced((point, status, rows)) and status.any():
        index, where = first_row(status != 0)
        row = {
            name: jnp.broadcast_to(values[name], status.shape + rule.shape)[index]
            for name, rule in wanted.items()
        }
        for name, rule in wanted.items():
            if not jnp.all(rule.holds(row[name])):
                raise DomainError(f"{where}{quote(row, (), ())}: {name} must be {rule.words}.")
        raise_for(status, lambda _: quote(row, (), ()))
    return point


def parameters_of(family: Family, point: Point) -> dict[str, Array]:
    check_points(family, point)
    wanted = _everyday(family)
    found = call(_parameters, family, point)
    return {name: found[name] for name in wanted}


def _everyday(family: Family) -> dict[str, Parameter]:
    if wanted := family.everyday:
        return wanted
    raise UsageError(
        "This family has no everyday parameters. Use Natural(x), Lagrange(x) or Mean(x)."
    )


def _point(family: Family, *rows: Array) -> tuple[Point, Array]:
    rules = family.everyday
    given = {name: row.reshape(rules[name].shape) for name, row in zip(rules, rows, strict=True)}
    valid = jnp.array([jnp.all(rules[name].holds(value)) for name, value in given.items()])
    point = family.frame.to_shown(Natural, family.from_everyday(**given))

    # Natural parameters cannot hold every value: shape - 1 forgets a shape of 1e-15.
    back = family.to_everyday(family.frame.to_working(lax.optimization_barrier(point)))
    kept = [
        jnp.all(jnp.abs(back[name] - value) <= PRECISION * jnp.abs(value))
        for name, value in given.items()
        if rules[name].relative
    ]
    return point, first_failure(
        require(valid.all(), Status.OUTSIDE_DOMAIN),
        require(jnp.array(kept, dtype=bool).all(), Status.IMPRECISE),
        locate(family, point).status,
    )


def _parameters(family: Family, point: Point) -> tuple[dict[str, Array], Array]:
    member = locate(family, point)
    return family.to_everyday(member.theta), member.point(Natural)[1]
