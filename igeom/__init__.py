"""Information geometry by automatic differentiation: one function in, the whole geometry out."""

from igeom import families, mete
from igeom.core.cumulants import cumulant
from igeom.core.distribution import log_prob, sample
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
from igeom.core.estimation import Estimate, fit
from igeom.core.family import Family
from igeom.core.metric import covariance, metric, pullback_metric
from igeom.core.points import Lagrange, Mean, Natural, Point
from igeom.core.special import lambertw
from igeom.families.check import check_family
from igeom.families.constructors import from_entropy, from_free_energy, from_log_partition
from igeom.families.maxent import MaxEnt, maxent
from igeom.families.statistics import from_statistics
from igeom.families.supports import Integers, Interval
from igeom.families.table import from_table
from igeom.geometry.divergences import kl

__all__ = [
    "Box",
    "ConvergenceError",
    "DomainError",
    "Estimate",
    "Family",
    "IgeomError",
    "Integers",
    "Interval",
    "Lagrange",
    "MaxEnt",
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
    "fit",
    "free_energy",
    "from_entropy",
    "from_free_energy",
    "from_log_partition",
    "from_statistics",
    "from_table",
    "kl",
    "lambertw",
    "log_partition",
    "log_prob",
    "maxent",
    "mete",
    "metric",
    "pullback_metric",
    "sample",
    "solve",
    "to_lagrange",
    "to_mean",
    "to_natural",
]
