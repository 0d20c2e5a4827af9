"""Information geometry by automatic differentiation: one function in, the whole geometry out."""

from igeom import families, mete
from igeom.core.cumulants import cumulant
from igeom.core.domains import Box
from igeom.core.duality import (
    Solution,
    entropy,
    free_energy,
    log_partition,
    solve,
    to_lagrange,
    to_mean,
    to_natural,
)
from igeom.core.errors import ConvergenceError, DomainError, IgeomError, Status, UsageError
from igeom.core.family import Family
from igeom.core.metric import covariance, metric, pullback_metric
from igeom.core.points import Lagrange, Mean, Natural, Point
from igeom.core.special import lambertw
from igeom.families.check import check_family
from igeom.families.constructors import from_entropy, from_free_energy, from_log_partition
from igeom.geometry.divergences import kl

__all__ = [
    "Box",
    "ConvergenceError",
    "DomainError",
    "Family",
    "IgeomError",
    "Lagrange",
    "Mean",
    "Natural",
    "Point",
    "Solution",
    "Status",
    "UsageError",
    "check_family",
    "covariance",
    "cumulant",
    "entropy",
    "families",
    "free_energy",
    "from_entropy",
    "from_free_energy",
    "from_log_partition",
    "kl",
    "lambertw",
    "log_partition",
    "mete",
    "metric",
    "pullback_metric",
    "solve",
    "to_lagrange",
    "to_mean",
    "to_natural",
]
