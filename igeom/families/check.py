"""Looking for the usual mistakes in a family's definition."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.arrays import show
from igeom.core.calls import check_family_points
from igeom.core.compiling import run_compiled
from igeom.core.errors import Status, UsageError
from igeom.core.family import Family
from igeom.core.member import at_argument
from igeom.families.constructors import FromLogPartition
from igeom.families.densities import Comparison, Unintegrated, compare
from igeom.families.statistics import FromStatistics
from igeom.numerics.linalg import MAX_INFLATION

_RAYS = 16
_DISTANCES = 2.0 ** np.arange(-4, 5.1, 0.25)  # in units of 1 / sqrt(curvature) at the start
_NOT_INTEGRATED = (
    " Whether psi normalizes its density is not known: that needs a support of up to three ranges."
)
_INTEGRATED = (0.4, 1.3, 4.1)  # the distances at which a density is integrated


@dataclass(frozen=True)
class Report:
    """What `check_family` found. It is true when nothing is wrong, and prints in plain words."""

    problems: tuple[str, ...]
    unchecked: str = ""

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join(self.problems) or f"The family passed every check.{self.unchecked}"


def check_family(family: Family) -> Report:
    """Look for a start outside the domain, a wrong sign, non-convexity and redundant statistics.

    With statistics and a support, also whether psi is the log of the density's integral.
    The function is examined at its start and along rays from there, so a pass is not a proof.
    """
    check_family_points(family)
    if family.batch_shape:
        raise UsageError("check_family takes one family, not a batch of settings.")
    words = _Words(family)
    start = np.asarray(family.start)
    if not family.contains(family.start):
        return Report((f"The start {words.at(start)} is outside the domain, or on its edge.",))
    interior, gradient, hessian = map(np.asarray, _examine(family, family.start))
    if not (interior and np.isfinite(gradient).all() and np.isfinite(hessian).all()):
        return Report((
            f"{words.name} or its derivatives are not finite at the start {words.at(start)}, "
            "so the start is outside the domain. Choose a point well inside.",
        ))  # fmt: skip
    problems = _at_start(words, start, hessian) or _along_rays(family, words, start, hessian)
    if isinstance(density := getattr(family, "density", None), Unintegrated):
        return Report(tuple(problems), _NOT_INTEGRATED)
    if not problems and isinstance(density, FromStatistics):
        problems = _against_integrals(family, density, words, start, hessian)
    return Report(tuple(problems))


class _Words:
    """The function's name, shape and argument as the user wrote them."""

    def __init__(self, family: Family) -> None:
        given = family if isinstance(family, FromLogPartition) else FromLogPartition
        self.name, self.argument_sign = given.name, given.argument_sign
        self.shape, self.opposite = ("convex", "concave")[:: given.sign]

    def at(self, x: np.ndarray) -> str:
        return show(self.argument_sign * x + 0.0)


@jax.jit
def _examine(family: Family, x: Array) -> tuple[Array, Array, Array]:
    local, status = family.near(x)
    return status == int(Status.OK), *local.derivatives(x)[1:]


def _scale(hessian: np.ndarray) -> np.ndarray:
    diagonal = np.abs(np.diagonal(hessian))
    return np.sqrt(np.where(diagonal > 0, diagonal, 1))


def _at_start(words: _Words, start: np.ndarray, hessian: np.ndarray) -> list[str]:
    scale = _scale(hessian)
    curvatures, directions = np.linalg.eigh(hessian / scale / scale[:, None])
    flat = np.abs(curvatures) <= 1 / MAX_INFLATION
    wrong = ~flat & (curvatures < 0)
    problems = []
    if wrong.any() and (wrong | flat).all():
        problems.append(
            f"{words.name} has the wrong sign: it is {words.opposite} at the start, and must be "
            f"{words.shape}. Negate it. (psi = log Z is convex; F = -log Z and H are concave.)"
        )
    elif wrong.any():
        problems.append(_not_convex(words, start))
    for direction in directions.T[flat]:
        used = np.flatnonzero(np.abs(direction) > 1e-6)
        weights = direction[used] / scale[used]
        terms = [f"{w / weights[0]:+.6g} t[{i}]" for w, i in zip(weights, used, strict=True)]
        problems.append(
            f"A statistic is redundant: {words.name} has no curvature along "
            f"{' '.join(terms).removeprefix('+1 ')} at the start. Drop t[{used[-1]}], or, if it "
            "varies elsewhere, choose a start further from the edge."
        )
    return problems


def _along_rays(family: Family, words: _Words, start: np.ndarray, hessian: np.ndarray) -> list[str]:
    random = np.random.default_rng(0)
    axes = np.eye(len(start))[random.permutation(len(start))[:_RAYS]]
    rays = np.concatenate([axes, random.normal(size=(_RAYS // 2, len(start)))]) / _scale(hessian)
    for ray in (*rays, *-rays):
        for x in start + _DISTANCES[:, None] * ray:
            interior, _, here = map(np.asarray, _examine(family, jnp.asarray(x)))
            if not (interior and np.isfinite(here).all()):
                break
            # Far out, a Hessian that should be tiny is only rounding, of either sign.
            scale = np.maximum(_scale(here) * (np.diagonal(here) != 0), 1e-2 * _scale(hessian))
            if np.linalg.eigvalsh(here / scale / scale[:, None])[0] < -1e-6:
                return [_not_convex(words, x)]
    return []


def _against_integrals(
    family: Family, density: FromStatistics, words: _Words, start: np.ndarray, hessian: np.ndarray
) -> list[str]:
    axes = np.eye(len(start)) / _scale(hessian)
    steps = [size * axis for size in _INTEGRATED for axis in (*axes, *-axes)]
    places = [x for x in (start, *(start + np.array(steps))) if _is_member(family, x)]
    found = [run_compiled(_compare, None, family, density, x) for x in places]
    gaps = [float(c.psi - c.log_integral) for c in found if c.status == int(Status.OK)]
    for x, here in zip(places, found, strict=True):
        if not here.refutes:
            continue
        opening = f"{words.name} does not normalize the density at {words.at(x)}"
        if here.status == int(Status.DIVERGENT):
            return [
                f"{opening}: its integral over the support diverges. Check the signs of the "
                "statistics and the support, or give a domain that leaves this point out."
            ]
        if len(gaps) > 1 and np.ptp(gaps) < 1e-6 * abs(gaps[0]):
            return [
                f"{opening}: psi exceeds the log of the integral by the constant {gaps[0]:.10g}. "
                "Add that constant to log_base."
            ]
        return [
            f"{opening}: it gives psi = {here.psi:.10g} and the means {show(here.mean)}, but "
            f"integration gives {here.log_integral:.10g} and {show(here.integrated_mean)}. Check "
            "the order and signs of the statistics, log_base, and the ends of the support."
        ]
    return [] if gaps else [f"Its density could not be checked: {Status.UNRESOLVED.message}"]


def _is_member(family: Family, x: np.ndarray) -> bool:
    return bool(run_compiled(_located, None, family, x) == int(Status.OK))


def _located(_: None, family: Family, x: Array) -> Array:
    return at_argument(family, x).gradient_status()


def _compare(_: None, family: Family, density: FromStatistics, x: Array) -> Comparison:
    return compare(family, density, x)


def _not_convex(words: _Words, x: np.ndarray) -> str:
    return (
        f"{words.name} is not {words.shape} at {words.at(x)}, where it would give a negative "
        "variance. Check the formula, or give a domain that leaves this point out."
    )
