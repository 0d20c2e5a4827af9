"""Families from one function: the log-partition, the free energy or the entropy."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.calls import explaining_derivatives
from igeom.core.compiling import run_compiled
from igeom.core.domains import Box, read_domain, read_start
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family
from igeom.core.functions import capture
from igeom.core.manifold import Predicate
from igeom.core.mending import mended
from igeom.core.parts import DENSE, Observations
from igeom.families.densities import Density, compare, observations_with, read_density, theta_at
from igeom.families.statistics import FromStatistics
from igeom.numerics.batching import largest_array
from igeom.numerics.linalg import dot, irregular
from igeom.numerics.truncated_newton import TruncatedNewton

Function = Callable[[Array], Array]

_NARROW, _MOST_ENTRIES = 256, 2 * 10**7
_SIDESTEP = 0.05  # relative to the start, or absolute where it is 0


class FromLogPartition(Family):
    """The potential is sign * function(argument_sign * x)."""

    name: ClassVar[str] = "psi"
    sign: ClassVar[int] = 1
    argument_sign: ClassVar[int] = 1

    function: Function
    given_start: Array
    given_domain: Predicate | None
    verdict: Array
    density: Density | None = None
    normalizes: Array | None = None  # the Status of the density at the start
    solver: TruncatedNewton | None = eqx.field(static=True, default=None)

    def potential(self, x: Array) -> Array:
        return self.sign * jnp.reshape(mended(self.function, self.argument_sign * x), ())

    @property
    def start(self) -> Array:
        return self.given_start if self.argument_sign == 1 else -self.given_start

    @property
    def domain(self) -> Predicate | None:
        given = self.given_domain
        if given is None or self.argument_sign == 1:
            return given
        if isinstance(given, Box):
            return Box(-given.upper, -given.lower)
        return lambda x: given(-x)

    @property
    def written_by_user(self) -> bool:
        return True

    @property
    def observations(self) -> Observations | None:
        if self.density is None or self.normalizes is None:
            return None
        return observations_with(self, self.density, self.normalizes)

    def health(self) -> Array:
        return self.verdict

    def __repr__(self) -> str:
        return f"<family of dimension {self.dim}, given by {self.name}>"


class FromFreeEnergy(FromLogPartition):
    name = "F"
    sign = -1
    argument_sign = -1


class FromEntropy(FromLogPartition):
    name = "H"
    sign = -1

    @property
    def given_by_entropy(self) -> bool:
        return True


def from_log_partition(
    psi: Function,
    start: Any,
    domain: Predicate | None = None,
    *,
    statistics: Any = None,
    log_base: Any = None,
    support: Any = None,
) -> Family:
    """The family p(x) = q(x) exp(theta . t(x) - psi(theta)).

    Args:
        psi: a convex JAX function from one vector theta to a number.
        start: a theta inside the domain. Solves begin there.
        domain: a `Box`, or a predicate on theta. Without one, the domain is where psi is
            finite and convex all the way from the start.
        statistics: t, a JAX function of one observation. With it the family has a density.
        log_base: log q, called as t is. It is 0 by default.
        support: an `Interval`, `Integers`, or a tuple of them. With up to three, the family can be
            sampled, and a psi that does not normalize the density is noticed.
    """
    return _build(FromLogPartition, psi, start, domain, statistics, log_base, support)


def from_free_energy(
    F: Function,
    start: Any,
    domain: Predicate | None = None,
    *,
    statistics: Any = None,
    log_base: Any = None,
    support: Any = None,
) -> Family:
    """The family with the concave F(lambda) = -log Z; `start` and `domain` refer to lambda."""
    return _build(FromFreeEnergy, F, start, domain, statistics, log_base, support)


def from_entropy(
    H: Function,
    start: Any,
    domain: Predicate | None = None,
    *,
    statistics: Any = None,
    log_base: Any = None,
    support: Any = None,
) -> Family:
    """The family with the concave entropy H(A); `start` and `domain` refer to the means A."""
    return _build(FromEntropy, H, start, domain, statistics, log_base, support)


def _build(
    kind: type[FromLogPartition],
    function: Function,
    start: Any,
    domain: Predicate | None,
    *density: Any,
) -> Family:
    start = read_start(start)
    function, shape = capture(function, kind.name, start)
    if math.prod(shape) != 1:
        raise UsageError(f"{kind.name} must return one number, but it returns shape {shape}.")

    domain = read_domain(domain, start)
    family = kind(function, start, domain, jnp.array(int(Status.OK)))
    with explaining_derivatives(family):
        start, verdict = run_compiled(_examine_start, None, family)
    family = kind(function, start if kind.argument_sign == 1 else -start, domain, verdict)
    if _hessian_is_dear(family):
        family = replace(family, solver=TruncatedNewton())
    if all(part is None for part in density):
        return family
    given = read_density(run_compiled(_start_theta, None, family), *density)
    return replace(family, density=given, normalizes=run_compiled(_normalizes, None, family, given))


def _hessian_is_dear(family: Family) -> bool:
    """Autodiff forms a Hessian in `dim` times the memory of one evaluation."""
    dim = family.dim
    if not _NARROW < dim <= DENSE:
        return dim > DENSE
    return dim * largest_array(lambda f: f.potential(f.start), family) > _MOST_ENTRIES


def _start_theta(_: None, family: Family) -> Array:
    return theta_at(family, family.start)


def _normalizes(_: None, family: Family, density: Density) -> Array:
    """At the start and beside it, since many a wrong formula is right at a round number."""
    if not isinstance(density, FromStatistics):
        return jnp.array(int(Status.OK))
    start = family.start
    step = _SIDESTEP * irregular(len(start)) * jnp.where(start == 0, 1, jnp.abs(start))

    def refutes(x: Array) -> Array:
        found = compare(family, density, x)
        inside = family.contains(x) & jnp.isfinite(found.psi + found.mean.sum())
        return inside & found.refutes & ((found.status == int(Status.OK)) | jnp.all(x == start))

    return require(
        ~jax.lax.map(refutes, jnp.stack([start, start + step])).any(), Status.NOT_NORMALIZED
    )


def _examine_start(_: None, family: Family) -> tuple[Array, Array]:
    """A start that serves, and its Status. A gradient alone would not show a wrong sign.

    Formulas often divide 0 by 0 at a round number, such as the start. It then moves a little.
    """
    given, direction = family.start, jnp.asarray(irregular(len(family.start)))
    step = _SIDESTEP * direction * jnp.where(given == 0, 1, jnp.abs(given))

    def examine(x: Array) -> tuple[Array, Array, Array]:
        (f, y), (_, bend) = jax.jvp(jax.value_and_grad(family.potential), (x,), (direction,))
        return family.contains(x) & jnp.isfinite(f), dot(step, y), dot(direction, bend)

    inside, slopes, bends = jax.vmap(examine)(jnp.stack([given - step, given, given + step]))
    singular = ~(inside[1] & jnp.isfinite(slopes[1] + bends[1]) & (bends[1] != 0))
    smooth = inside[0] & inside[2] & (slopes[0] < slopes[2]) & (bends[2] > 0)
    moved = singular & smooth & family.contains(given)
    verdict = first_failure(
        require(moved | inside[1], Status.BAD_START), require(~(bends[1] < 0), Status.NOT_CONVEX)
    )
    return jnp.where(moved, given + step, given), verdict
