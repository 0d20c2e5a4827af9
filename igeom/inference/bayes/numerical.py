"""A conjugate law by cubature: its normalizer, averages over it, and exact draws from it."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.batches import Rows
from igeom.core.calls import attempt, call
from igeom.core.draws import split_key
from igeom.core.errors import Status
from igeom.core.family import Family
from igeom.core.member import at_argument, at_mean
from igeom.core.rounding import PRECISION, scatter
from igeom.inference.bayes.cubature import Nodes, integrate, rays, rounded
from igeom.inference.bayes.rays import FADED, Density
from igeom.numerics.linalg import EPS, dot

_GROWTH = 3  # of the data's weight, from one stage to the next on the way to a law with no mode
_TAIL = FADED - 10  # in nats: an average that draws on nodes so far down needs nodes of its own
_DEGREES = 4  # of the Student law that proposes draws
_HEADROOM = 0.2  # in nats, for a peak between the nodes
_PROPOSALS = 2**14


class Numerical:
    def __init__(
        self, family: Family, weight: float, mean: np.ndarray, earlier: "Numerical | None"
    ) -> None:
        self.family, self.weight, self.mean = family, weight, mean
        density, self.axes = self._located(earlier)
        self.centre = np.asarray(density.centre)
        self.psi, noise = map(float, call(_at_centre, family, self.centre, mean))
        self.noise = weight * noise
        self.cubature = integrate(family, density, self.axes, self.noise)

    def _located(self, earlier: "Numerical | None") -> tuple[Density, np.ndarray]:
        (mode, whitener), status = jax.device_get(attempt(_mode, self.family, self.mean))
        if not status:
            return rounded(
                self.family,
                Density(self.weight, self.mean, mode),
                whitener.T / math.sqrt(self.weight),
            )
        if earlier is None:
            raise Status(int(status)).error(f"The prior: {Status(int(status)).message}")
        # In a family that is not steep the mode may be on the edge. The data are added in stages.
        added, centre, axes = self.weight - earlier.weight, earlier.centre, earlier.axes
        stages = max(0, math.ceil(math.log(added / min(earlier.weight, 1), _GROWTH))) + 2
        for share in float(_GROWTH) ** np.arange(-stages, 1):
            weight = earlier.weight + share * added
            mean = earlier.mean + share * self.weight / weight * (self.mean - earlier.mean)
            density, axes = rounded(self.family, Density(weight, mean, centre), axes)
            centre = density.centre
        return density, axes

    def log_normalizer(self) -> tuple[float, float]:
        peak = self.weight * (self.mean @ self.centre - self.psi)
        return peak + math.log(self.cubature.mass), self.cubature.error / 2 + self.noise

    def log_average(self, t: Array) -> tuple[np.ndarray, np.ndarray]:
        """Of exp(theta . t - psi), for each row of statistics."""
        rows, order = np.unique(np.asarray(t), axis=0, return_inverse=True)
        fine, tail = self._average(self.cubature.fine, 1, rows)
        errors = np.abs(fine - self._average(self.cubature.coarse, 2, rows)[0]) / 2 + tail
        for i in np.flatnonzero(~(errors <= PRECISION * (1 + np.abs(fine)))):
            weight = self.weight + 1
            after = Numerical(
                self.family, weight, (self.weight * self.mean + rows[i]) / weight, self
            )
            (value, error), (before, old_error) = after.log_normalizer(), self.log_normalizer()
            fine[i], errors[i] = value - before, error + old_error
        return fine[order.ravel()], errors[order.ravel()]

    def _average(
        self, nodes: Nodes, stride: int, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log of each, and its share that comes from the tail."""
        (places, masses), log_density = nodes.radial(stride), nodes.log_density[:, ::stride]
        with np.errstate(divide="ignore"):
            # From the centre, theta . t - psi rises by step . (t - mean) + log density / weight.
            logs = np.log(masses / masses.sum()) + log_density / self.weight
        in_tail, found = log_density < -_TAIL, np.empty((2, len(rows)))
        for i, t in enumerate(rows):
            terms = logs + np.outer(nodes.directions @ (t - self.mean), places)
            terms = np.exp(terms - (top := terms.max()))
            found[:, i] = top + np.log(total := terms.sum()), terms[in_tail].sum() / total
        return found[0] + rows @ self.centre - self.psi, found[1]

    def draw(self, key: Array, count: int) -> Array:
        """By rejection from a Student law, whose ratio to the density the nodes bound."""
        random, dim = np.random.default_rng(np.asarray(split_key(key, ())[0])), len(self.axes)
        nodes, density, inverse = (
            self.cubature.fine,
            self.cubature.density,
            np.linalg.inv(self.axes),
        )

        def log_student(squares: np.ndarray) -> np.ndarray:
            return -(_DEGREES + dim) / 2 * np.log1p(squares / _DEGREES)

        squares = np.outer(
            np.sum((nodes.directions @ inverse.T) ** 2, axis=1), nodes.radial()[0] ** 2
        )
        ceiling, kept = (
            np.max(nodes.log_density - log_student(squares)) + _HEADROOM,
            [np.empty((0, dim))],
        )
        while sum(map(len, kept)) < count:
            z = random.normal(size=(_PROPOSALS, dim))
            z /= np.sqrt(random.chisquare(_DEGREES, (_PROPOSALS, 1)) / _DEGREES)
            steps = z @ self.axes.T
            log_density = attempt(
                _log_density, self.family, jax.tree.map(jnp.asarray, density), Rows(steps, 1)
            )[0]
            ratio = np.asarray(log_density) - log_student(np.sum(z * z, axis=1))
            steps = steps[np.log(random.random(_PROPOSALS)) + ceiling < ratio]
            if len(steps) and self.family.written_by_user and self.family.domain is None:
                steps = steps[
                    rays(self.family, density, steps).length >= 1
                ]  # not in another branch
            kept.append(steps)
        return jnp.asarray(self.centre + np.concatenate(kept)[:count])


def _mode(family: Family, mean: Array) -> tuple[tuple[Array, Array], Array]:
    member = at_mean(family, mean)
    return (member.theta, member.hessian().whitener), member.status


def _at_centre(family: Family, theta: Array, mean: Array) -> tuple[tuple[Array, Array], Array]:
    """psi, and the rounding of theta . mean - psi."""
    member = at_argument(family, theta)
    psi = member.local.potential(theta)
    noise = EPS * (jnp.abs(psi) + dot(jnp.abs(theta), jnp.abs(mean)))
    if member.measured:
        noise += scatter(psi, member.reruns(member.local.potential, ties=False))
    return (psi, noise), member.status


def _log_density(family: Family, density: Density, step: Array) -> tuple[Array, Array]:
    return density.log_at(family, step), jnp.array(int(Status.OK))
