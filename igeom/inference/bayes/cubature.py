"""The integral of a conjugate density in up to three dimensions, along rays from its middle.

The rays pass through the faces of a cube, in axes in which the density is about round. Patches of
a face are split until two rules agree. Rays suit any convex domain, which boxes would not.
"""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.batches import Rows, WithReport
from igeom.core.calls import attempt
from igeom.core.errors import ConvergenceError, Status
from igeom.core.family import Family
from igeom.core.rounding import PRECISION
from igeom.inference.bayes.rays import Density, Ray, follow, radial_rule

MOST_DIMENSIONS = 3
_ORDER = 10  # of Gauss's rule on each side of a patch
_FINENESS = (16, 32, 128)  # of the radial rules, which are tried in turn
_MOST_NODES = 4 * 10**7
_MOST_ROUNDINGS = 12


class Nodes(NamedTuple):
    """A rule for the density, as rays. Its weights times exp(log_density) are the masses."""

    directions: np.ndarray  # (rays, dim), each as long as its ray
    weights: np.ndarray  # of the rays
    log_density: np.ndarray  # (rays, places)
    beyond: np.ndarray  # a bound on the mass past each ray's end
    at_edge: np.ndarray

    def radial(self, stride: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """The places on a ray, and the mass at each node: of the coarser rule, with stride 2."""
        places, weights = (a[::stride] for a in radial_rule(self.log_density.shape[1] // 6))
        weights = stride * weights * places ** (self.directions.shape[1] - 1)
        return places, self.weights[:, None] * weights * np.exp(self.log_density[:, ::stride])

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of the step from the centre."""
        places, masses = self.radial()
        masses /= masses.sum()
        mean = masses @ places @ self.directions
        return mean, self.directions.T * (masses @ places**2) @ self.directions - np.outer(
            mean, mean
        )


class Cubature(NamedTuple):
    density: Density
    fine: Nodes
    coarse: Nodes
    mass: float
    error: float  # relative


class _Patches(NamedTuple):
    face: np.ndarray  # twice the axis, and 1 more on its negative side
    low: np.ndarray  # (patches, dim - 1)
    width: np.ndarray

    def split(self) -> "_Patches":
        corners = np.array(list(itertools.product([0, 0.5], repeat=self.low.shape[1])))
        low = self.low[:, None] + self.width[:, None, None] * corners
        face, width = (np.repeat(a, len(corners)) for a in (self.face, self.width / 2))
        return _Patches(face, low.reshape(len(face), -1), width)


def rounded(family: Family, density: Density, axes: np.ndarray) -> tuple[Density, np.ndarray]:
    """A centre and axes in which the density is about round, from a first guess at both."""
    for _ in range(_MOST_ROUNDINGS):
        nodes = _nodes(family, density, axes, _faces(len(axes)), _FINENESS[0])
        with np.errstate(all="ignore"):
            mean, covariance = nodes.moments()
        if not np.isfinite(covariance).all():
            break
        inverse = np.linalg.inv(axes)
        variances, turn = np.linalg.eigh(inverse @ covariance @ inverse.T)
        sds = np.sqrt(np.maximum(variances, 1e-4))
        # With no edge in reach the mode serves better: psi bends most along lines that meet there.
        move = mean * nodes.at_edge.any()
        density, axes = density._replace(centre=density.centre + move), axes @ (turn * sds) @ turn.T
        if np.all(np.abs(np.log(sds)) < 0.3) and np.linalg.norm(inverse @ move) < 0.5:
            break
    return density, axes


def integrate(family: Family, density: Density, axes: np.ndarray, noise: float) -> Cubature:
    """`noise` is the rounding of the log of the density."""
    tolerance = max(PRECISION, 10 * noise)
    for fineness in _FINENESS:
        patches, fine, coarse, error, mass = _faces(len(axes)), [], [], 0.0, 0.0
        parents, spent = _nodes(family, density, axes, patches, fineness), 0
        while count := len(patches.face):
            halves = patches.split()
            children = _nodes(family, density, axes, halves, fineness)
            rough, smooth, by_stride = (
                nodes.radial(stride)[1].reshape(count, -1).sum(axis=1)
                for nodes, stride in ((parents, 1), (children, 1), (children, 2))
            )
            spent += children.log_density.size
            allowed = (
                tolerance
                * (mass + smooth.sum())
                * np.maximum(patches.width, 1e-3)
                / (8 * len(axes))
            )
            # Splitting a patch cannot mend the rule along its rays.
            done = ~(np.abs(rough - smooth) > np.maximum(allowed, np.abs(by_stride - smooth))) | (
                spent > _MOST_NODES
            )
            fine.append(_of_patches(children, done))
            coarse.append(_of_patches(parents, done))
            mass, error = mass + smooth[done].sum(), error + np.abs(rough - smooth)[done].sum()
            patches, parents = _of_patches(halves, ~done), _of_patches(children, ~done)
        both = [
            jax.tree.map(lambda *parts: np.concatenate(parts), *rule) for rule in (fine, coarse)
        ]
        radial, lost = abs(both[0].radial(2)[1].sum() - mass), both[0].beyond.sum()
        if not lost <= tolerance * mass:
            raise ConvergenceError(
                "The conjugate law could not be integrated: psi stops being finite where the law "
                "still has mass. If that is the edge of the family, make it with domain=. If the "
                "formula overflows there, write it with ig.special, or raise the prior's weight."
            )
        if error + radial <= 2 * tolerance * mass:
            return Cubature(density, both[0], both[1], mass, (error + radial) / (2 * mass))
        if spent > _MOST_NODES:
            break
    raise ConvergenceError(
        f"The conjugate law could not be integrated to {PRECISION:.0e}. Raise the prior's weight, "
        "or centre the statistics."
    )


def _faces(dim: int) -> _Patches:
    return _Patches(np.arange(2 * dim), np.full((2 * dim, dim - 1), -1.0), np.full(2 * dim, 2.0))


def _of_patches(parts: Any, chosen: np.ndarray) -> Any:
    """Each patch has equally many rows of each array."""
    return jax.tree.map(lambda a: a[np.repeat(chosen, len(a) // len(chosen))], parts)


def _nodes(
    family: Family, density: Density, axes: np.ndarray, patches: _Patches, fineness: int
) -> Nodes:
    dim, (places, weights) = len(axes), np.polynomial.legendre.leggauss(_ORDER)
    grid = np.array(list(itertools.product(range(_ORDER), repeat=dim - 1)), int)
    across = patches.low[:, None] + patches.width[:, None, None] * (1 + places[grid]) / 2
    outward = np.broadcast_to((1 - 2 * (patches.face % 2))[:, None, None], (*across.shape[:2], 1))
    turned = (np.arange(dim) - patches.face[:, None, None] // 2) % dim
    directions = np.take_along_axis(np.concatenate([outward, across], axis=2), turned, axis=2)
    directions = directions.reshape(-1, dim) @ axes.T
    areas = patches.width[:, None] ** (dim - 1) * np.prod(weights[grid] / 2, axis=1)
    areas = areas.ravel() * abs(np.linalg.det(axes))

    length, log_density, beyond, at_edge = map(
        np.asarray, rays(family, density, directions, fineness)
    )
    beyond = areas * beyond * length ** (dim - 1)
    return Nodes(directions * length[:, None], areas * length**dim, log_density, beyond, at_edge)


def rays(
    family: Family, density: Density, directions: np.ndarray, fineness: int = _FINENESS[0]
) -> Ray:
    given = jax.tree.map(jnp.asarray, density), Rows(directions, 1)
    found = attempt(_ray, family, *given, fineness=fineness, cost=6 * fineness, chunk_size=32)
    return jax.device_get(found[0].report)


def _ray(
    family: Family, density: Density, direction: Array, fineness: int
) -> tuple[WithReport, Array]:
    return WithReport((), follow(family, density, direction, fineness)), jnp.array(int(Status.OK))
