"""Families from one function: the log-partition, the free energy or the entropy."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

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
from igeom.numerics.linalg import dot, irregular

Function = Callable[[Array], Array]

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


def from_log_partition(psi: Function, start: Any, domain: Predicate | None = None) -> Family:
    """The family p(x) = q(x) exp(theta . t(x) - psi(theta)).

    Args:
        psi: a convex JAX function from one vector theta to a number.
        start: a theta inside the domain. Solves begin there.
        domain: a `Box`, or a predicate on theta. Without one, the domain is where psi is
            finite and convex all the way from the start.
    """
    return _build(FromLogPartition, psi, start, domain)


def from_free_energy(F: Function, start: Any, domain: Predicate | None = None) -> Family:
    """The family with the concave F(lambda) = -log Z; `start` and `domain` refer to lambda."""
    return _build(FromFreeEnergy, F, start, domain)


def from_entropy(H: Function, start: Any, domain: Predicate | None = None) -> Family:
    """The family with the concave entropy H(A); `start` and `domain` refer to the means A."""
    return _build(FromEntropy, H, start, domain)


def _build(
    kind: type[FromLogPartition], function: Function, start: Any, domain: Predicate | None
) -> Family:
    start = read_start(start)
    function, shape = capture(function, kind.name, start)
    if math.prod(shape) != 1:
        raise UsageError(f"{kind.name} must return one number, but it returns shape {shape}.")

    domain = read_domain(domain, start)
    family = kind(function, start, domain, jnp.array(int(Status.OK)))
    with explaining_derivatives(family):
        start, verdict = run_compiled(_examine_start, None, family)
    return kind(function, start if kind.argument_sign == 1 else -start, domain, verdict)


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
