"""Shannon's entropy, which unlike `entropy` does not depend on the base measure."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from igeom.core.batches import Rows
from igeom.core.calls import call, check_family_points
from igeom.core.duality import entropy
from igeom.core.errors import Status, first_failure, require
from igeom.core.family import Family
from igeom.core.member import locate
from igeom.core.points import Point
from igeom.inference.distribution import keeps_digits, observed


def shannon_entropy(family: Family, p: Point) -> Float[Array, "*batch"]:
    """-E log p(x), in nats: `entropy` less the mean of log q. For a density it is differential."""
    check_family_points(family, p)
    observed(family)
    return call(_less_log_base, family, p, Rows(entropy(family, p), 0))


def _less_log_base(family: Family, p: Point, relative: Array) -> tuple[Array, Array]:
    member, part = locate(family, p), observed(family)
    log_base = part.mean_log_base(member.theta)
    precise = keeps_digits(relative - log_base, log_base, jnp.abs(relative))
    status = part.density_status(None), member.status, require(precise, Status.IMPRECISE)
    return relative - log_base, first_failure(*status)
