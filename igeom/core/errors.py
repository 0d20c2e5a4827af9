"""How a call fails: a status for each row, and the exception that an eager call makes of it."""

from enum import IntEnum

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


class IgeomError(Exception):
    """The base of every error that igeom raises."""


class DomainError(IgeomError, ValueError):
    """The input has no answer, or none that float64 can resolve."""


class ConvergenceError(IgeomError, RuntimeError):
    """An iteration stopped before its answer could be trusted."""


class UsageError(DomainError, TypeError):
    """An argument is of the wrong kind or shape."""


class Status(IntEnum):
    """What became of one row."""

    OK = 0
    NOT_FINITE = 1
    OUTSIDE_DOMAIN = 2
    UNREACHABLE = 3
    NOT_CONVERGED = 4
    BAD_START = 5
    NOT_CONVEX = 6
    SINGULAR = 7
    IMPRECISE = 8
    BAD_SETTINGS = 9
    DIVERGENT = 10
    UNRESOLVED = 11
    EDGE = 12
    NO_GEODESIC = 13
    NO_PLANE = 14
    BAD_WEIGHTS = 15
    INFINITE = 16
    NO_CLUSTERS = 17
    CONSTRAINTS_UNMET = 18
    BAD_POTENTIAL = 19
    STUCK = 20
    LOST_DIGITS = 21
    OTHER_BRANCH = 22
    NO_SHORTEST = 23
    BAD_DRAWS = 24
    ON_EDGE = 25
    ILL_CONDITIONED = 26
    STALLED = 27
    MOVING_SUPPORT = 28
    HIDDEN_KINK = 29
    KINK = 30
    NO_ESTIMATE = 31
    COARSE_STEPS = 32
    NOT_HELD = 33
    NOT_NORMALIZED = 34
    UNCOVERED = 35
    NOT_MIXED = 36

    @property
    def message(self) -> str:
        """The cause and the remedy, in words."""
        return _MESSAGES[self]

    @property
    def error(self) -> type[IgeomError]:
        return ConvergenceError if self in _UNFINISHED else DomainError


NO_MEMBER = (Status.UNREACHABLE, Status.ON_EDGE)  # a solve found evidence that there is none
UNSOLVED = (*NO_MEMBER, Status.ILL_CONDITIONED, Status.STALLED, Status.NOT_CONVERGED)

_UNFINISHED = (
    Status.NOT_CONVERGED,
    Status.STALLED,
    Status.UNRESOLVED,
    Status.NO_GEODESIC,
    Status.STUCK,
    Status.NOT_MIXED,
)
_MESSAGES = {
    Status.OK: "solved.",
    Status.NOT_FINITE: "the point holds a NaN or an infinity. Give finite numbers.",
    Status.OUTSIDE_DOMAIN: (
        "the point is outside the family's domain or on its edge, or the family's function is not "
        "finite there. Check the values, and their signs: Lagrange(x) is Natural(-x)."
    ),
    Status.UNREACHABLE: (
        "no member of the family has these coordinates: they lie outside all that its members "
        "reach. Check the values and their order, or choose a family that can reach them."
    ),
    Status.ON_EDGE: (
        "these coordinates lie on the edge of the family, or closer to it than float64 can "
        "resolve: members come ever nearer to them, but no member can be found there. Move them "
        "inside, or drop a statistic that cannot vary there; if your variable is far from 0, "
        "centre it."
    ),
    Status.ILL_CONDITIONED: (
        "the problem is ill-conditioned: a member may exist, but float64 cannot determine it, as "
        "the statistics are nearly dependent there or the edge is near. Centre the variable, use "
        "orthogonal polynomials in place of powers, or drop a statistic (check_family names a "
        "redundant one)."
    ),
    Status.STALLED: (
        "the solve did not converge: it stalled, which does not show that there is no answer. "
        "Make the family with a start nearer the answer, or centre and rescale its statistics. "
        "If you chose a solver, use the default one."
    ),
    Status.NOT_CONVERGED: "the solve did not converge in the steps allowed. Raise max_steps.",
    Status.BAD_START: (
        "the family's start is outside its domain, or its function is not finite there. "
        "Give an interior start; check_family says more."
    ),
    Status.NOT_CONVEX: (
        "the family's function curves the wrong way: psi must be convex, F and H concave. "
        "Check its sign and its domain; check_family says more."
    ),
    Status.SINGULAR: (
        "the covariance is singular to float64 precision, so it has no inverse. Drop a redundant "
        "statistic (check_family names it), centre the statistics, or move away from the edge."
    ),
    Status.IMPRECISE: (
        "the result overflows float64 or is lost in its rounding. "
        "Rescale or centre the statistics, or move away from the edge of the domain."
    ),
    Status.LOST_DIGITS: (
        "your formula loses digits here, so that the result is lost in its rounding; or it has a "
        "kink. Look for large terms that cancel or overflow. Write them with log1p, expm1 or "
        "ig.special, use a series near a removable singularity, and measure each variable from "
        "near its mean."
    ),
    Status.OTHER_BRANCH: (
        "the point is outside the family's domain: the formula is finite here, but it is not "
        "convex all the way from the start, so this is another branch of it. Check the values and "
        "their signs, or make the family with a start in the branch that you mean."
    ),
    Status.NO_SHORTEST: (
        "no geodesic is the shortest path: a way by the edge of the family is shorter. "
        "ig.distance, called outside jit, says where it meets the edge and bounds its length."
    ),
    Status.BAD_DRAWS: (
        "float64 cannot hold these draws: too many would round onto an end of the support, or "
        "overflow. Choose less extreme parameters."
    ),
    Status.BAD_SETTINGS: "the family's settings are out of range. Build it eagerly to see which.",
    Status.EDGE: (
        "the path reaches the edge of the family, or leaves the range of float64, before its end. "
        "Take a shorter one."
    ),
    Status.NO_GEODESIC: (
        "the geodesic could not be resolved to 1e-8. It may graze the edge of the family, or run "
        "where rounding blurs the metric. Centre the statistics, or choose nearer points."
    ),
    Status.NO_CLUSTERS: "no run found k clusters that are all occupied. Choose a smaller k.",
    Status.CONSTRAINTS_UNMET: (
        "no member meets the constraints, or their rows are not independent. Check the values, "
        "and drop any row that the others imply."
    ),
    Status.BAD_POTENTIAL: "the potential's gradient is not finite somewhere on the path.",
    Status.STUCK: (
        "the path is stuck: it leaves the range of float64, every step leaves the domain, or its "
        "steps shrink without end. Use a gentler potential or a shorter time, or end it with stop=."
    ),
    Status.COARSE_STEPS: (
        "the metric changes too fast for the shortest steps that dt allows. Use a smaller dt."
    ),
    Status.NOT_HELD: (
        "float64 cannot hold a point of the path in these coordinates, as with the means of a "
        "narrow normal far from 0. Pass coordinates=ig.Natural, or end the path sooner."
    ),
    Status.NOT_NORMALIZED: (
        "the family's function does not normalize the density that its statistics, log_base and "
        "support give. check_family says by how much."
    ),
    Status.UNCOVERED: (
        "the draws do not cover this point, or all of this path: too few of them carry the weight "
        "there. Add a run where it is thin, or between there and the nearest run."
    ),
    Status.NOT_MIXED: (
        "Gibbs chains from different starts do not mix: they stay in separate states, as in an "
        "ordered or glassy phase. Weaken the couplings; in a fit, a larger penalty= does so."
    ),
    Status.NO_PLANE: "the two vectors span no plane. Give two that are finite and not parallel.",
    Status.BAD_WEIGHTS: "weights must be finite and not negative, and some must be positive.",
    Status.INFINITE: (
        "at this order the tilted distribution is outside the family, so the divergence is "
        "infinite or unknown. Choose an order nearer 1."
    ),
    Status.DIVERGENT: (
        "the normalizer diverges, or is not a positive number, so the point is outside the "
        "family's domain. Check the signs, and that the statistics are finite on all the support."
    ),
    Status.UNRESOLVED: (
        "the normalizer could not be integrated to 1e-9. Centre and rescale the variable, put any "
        "singularity at an end of the support, or move away from the edge of the domain."
    ),
    Status.MOVING_SUPPORT: (
        "the support moves with a parameter, or the density has a jump that does, so there is no "
        "Fisher metric: the information about that parameter is infinite, or too nearly so to "
        "integrate. Hold it fixed, and give that edge as an end of the support."
    ),
    Status.HIDDEN_KINK: (
        "the density has a kink that moves with the parameters and that igeom cannot follow, so "
        "the metric's derivatives are unknown. Write it with abs, maximum or where, on one "
        "variable, and outside any loop or lookup. If two kinks coincide here, move them apart."
    ),
    Status.KINK: (
        "the density has a kink that moves with the parameters, so Efron's curvature is infinite."
    ),
    Status.NO_ESTIMATE: (
        "no maximum was found: the likelihood keeps rising towards an edge of the model, where "
        "the data say ever less about some parameter, as with outcomes that a regression separates "
        "perfectly. Add observations, hold that parameter fixed, or pass another start=."
    ),
}
# A model has no potential and no statistics, so some causes and remedies differ.
MODEL_MESSAGES = {
    Status.OUTSIDE_DOMAIN: (
        "the point is outside the model's domain or on its edge, or the model's function is not "
        "finite there. Check the values and their order."
    ),
    Status.NOT_CONVEX: "the metric is not symmetric and positive definite here. Check its formula.",
    Status.SINGULAR: (
        "the metric is singular to float64 precision: some combination of the parameters changes "
        "nothing here. Hold one of them fixed, or move away from where they coincide."
    ),
    Status.IMPRECISE: (
        "the result overflows float64 or is lost in its rounding. "
        "Rescale the parameters, or move away from the edge of the domain."
    ),
    Status.EDGE: (
        "the path reaches the edge of the model, a place where its metric is singular, or the end "
        "of float64's range, before its own end. Take a shorter one."
    ),
    Status.NO_GEODESIC: (
        "the geodesic could not be resolved to 1e-8. It may graze the edge of the model, or meet "
        "a kink or a singularity of the metric. Choose nearer points, or make the model in "
        "parameters in which the metric changes more slowly, such as logarithms."
    ),
    Status.INFINITE: (
        "the divergence is infinite, or a density underflows where the other has mass. Use "
        "hellinger, which is always finite, or write the formula in logarithms."
    ),
    Status.DIVERGENT: (
        "the density has no finite, positive integral here, so the point is outside the model's "
        "domain. Check the values, and the support."
    ),
    Status.UNRESOLVED: (
        "the density and its score could not be integrated to 1e-9. The information may be "
        "infinite, or the formula may overflow or cancel where there is mass: write it in "
        "logarithms, with ig.special."
    ),
    Status.STALLED: (
        "the search for the maximum stalled, which does not show that there is none. "
        "Pass a start= nearer the answer."
    ),
}


def require(condition: ArrayLike, otherwise: Status) -> Array:
    """OK where `condition` holds."""
    return jnp.where(condition, int(Status.OK), int(otherwise))


@jax.jit
def first_failure(*statuses: ArrayLike) -> Array:
    """The first of `statuses` that is not OK."""
    combined = jnp.asarray(statuses[-1])
    for status in statuses[-2::-1]:
        combined = jnp.where(status == int(Status.OK), combined, status)
    return combined
