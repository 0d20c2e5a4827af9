"""Families from one function: the log-partition, the free energy or the entropy."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from igeom.core.arrays import as_float64
from igeom.core.domains import Box
from igeom.core.errors import Status, UsageError, first_failure, require
from igeom.core.family import Family, Predicate
from igeom.core.functions import capture
from igeom.core.mending import mended
from igeom.numerics.linalg import dot, irregular

Function = Callable[[Array], Array]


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
        return self.argument_sign * self.given_start

    @property
    def domain(self) -> Predicate | None:
        given = self.given_domain
        if given is None or self.argument_sign == 1:
            return given
        if isinstance(given, Box):
            return Box(-given.upper, -given.lower)
        return lambda x: given(-x)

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
            finite and the arguments of `gammaln` stay positive. Give one if psi is finite beyond.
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
    start = jnp.atleast_1d(as_float64(start, "start"))
    if start.ndim != 1 or not start.size:
        raise UsageError(f"start must be one vector, but it has shape {start.shape}.")
    function, shape = capture(function, kind.name, start)
    if math.prod(shape) != 1:
        raise UsageError(f"{kind.name} must return one number, but it returns shape {shape}.")

    if isinstance(domain, Box):
        for bound in domain.lower, domain.upper:
            if bound.shape not in ((), (1,), start.shape):
                raise UsageError(f"The Box has shape {bound.shape}, but start has {start.shape}.")
    elif domain is not None:
        domain, _ = capture(domain, "the domain (a Box or a predicate)", start)

    family = kind(function, start, domain, jnp.array(int(Status.OK)))
    return eqx.tree_at(lambda family: family.verdict, family, _examine_start(family))


@jax.jit
def _examine_start(family: Family) -> Array:
    """Catch a wrong sign or a bad start once, since a gradient alone would show neither."""
    direction = jnp.asarray(irregular(len(family.start)))
    _, bend = jax.jvp(jax.grad(family.potential), (family.start,), (direction,))
    return first_failure(
        require(family.near(family.start)[1] == int(Status.OK), Status.BAD_START),
        require(~(dot(direction, bend) < 0), Status.NOT_CONVEX),
    )
