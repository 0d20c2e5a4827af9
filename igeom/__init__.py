"""Information geometry by automatic differentiation: one function in, the whole geometry out."""

from importlib import import_module
from typing import Any

from igeom import dynamics, families, mete, special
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
from igeom.geometry.centroids import Clusters, bregman_centroid, kmeans
from igeom.geometry.distances import distance, pairwise_distances
from igeom.geometry.divergences import bhattacharyya, chernoff, hellinger, jeffreys, kl, renyi
from igeom.geometry.frechet import frechet_mean
from igeom.geometry.geodesics import Geodesic, exp, geodesic, log, transport
from igeom.geometry.projections import e_projection, m_projection, natural_gradient
from igeom.geometry.tensors import (
    amari_chentsov,
    christoffel,
    ricci,
    riemann,
    scalar_curvature,
    sectional_curvature,
    volume_element,
)

__all__ = [
    "Box",
    "Clusters",
    "ConvergenceError",
    "DomainError",
    "Estimate",
    "Family",
    "Geodesic",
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
    "amari_chentsov",
    "bhattacharyya",
    "bregman_centroid",
    "check_family",
    "chernoff",
    "christoffel",
    "covariance",
    "cumulant",
    "distance",
    "dynamics",
    "e_projection",
    "entropy",
    "exp",
    "families",
    "fit",
    "frechet_mean",
    "free_energy",
    "from_entropy",
    "from_free_energy",
    "from_log_partition",
    "from_statistics",
    "from_table",
    "geodesic",
    "hellinger",
    "jeffreys",
    "kl",
    "kmeans",
    "lambertw",
    "log",
    "log_partition",
    "log_prob",
    "m_projection",
    "maxent",
    "mete",
    "metric",
    "natural_gradient",
    "pairwise_distances",
    "pullback_metric",
    "renyi",
    "ricci",
    "riemann",
    "sample",
    "scalar_curvature",
    "sectional_curvature",
    "solve",
    "special",
    "to_lagrange",
    "to_mean",
    "to_natural",
    "transport",
    "volume_element",
]


def __getattr__(name: str) -> Any:
    if name == "plot":  # loaded on first use, since matplotlib is slow to import
        return import_module("igeom.plot")
    raise AttributeError(f"module 'igeom' has no attribute {name!r}")
