"""Information geometry by automatic differentiation: one function in, the whole geometry out."""

from importlib import import_module
from typing import Any

from igeom import dynamics, families, mete, models, special
from igeom.core.cumulants import covariance, cumulant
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
from igeom.core.model import Model
from igeom.core.points import Lagrange, Mean, Natural, Parameters, Point
from igeom.core.special import lambertw
from igeom.families.check import check_family
from igeom.families.constructors import from_entropy, from_free_energy, from_log_partition
from igeom.families.maxent import MaxEnt, maxent
from igeom.families.samples.errors import sampling_error
from igeom.families.samples.runs import from_samples
from igeom.families.statistics import from_statistics
from igeom.families.supports import Integers, Interval
from igeom.families.table import from_table
from igeom.geometry.distances import distance, pairwise_distances
from igeom.geometry.divergences import bhattacharyya, chernoff, hellinger, jeffreys, kl, renyi
from igeom.geometry.dual.centroids import Clusters, bregman_centroid, kmeans
from igeom.geometry.dual.projections import e_projection, m_projection
from igeom.geometry.frechet import frechet_mean
from igeom.geometry.geodesics import Geodesic, exp, geodesic, log, transport
from igeom.geometry.metric import metric, natural_gradient, pullback_metric
from igeom.geometry.tensors import (
    amari_chentsov,
    christoffel,
    ricci,
    riemann,
    scalar_curvature,
    sectional_curvature,
    statistical_curvature,
    volume_element,
)
from igeom.inference.bayes.posterior import Posterior, posterior
from igeom.inference.distribution import log_prob, sample
from igeom.inference.entropy import shannon_entropy
from igeom.inference.estimate import Estimate
from igeom.inference.fitting import fit
from igeom.inference.mixtures.fitting import Mixture, fit_mixture
from igeom.inference.to_scipy import to_scipy
from igeom.models.density import from_log_density
from igeom.models.metric import from_metric
from igeom.models.submanifold import curved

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
    "Mixture",
    "Model",
    "Natural",
    "Parameters",
    "Point",
    "Posterior",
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
    "curved",
    "distance",
    "dynamics",
    "e_projection",
    "entropy",
    "exp",
    "families",
    "fit",
    "fit_mixture",
    "frechet_mean",
    "free_energy",
    "from_entropy",
    "from_free_energy",
    "from_log_density",
    "from_log_partition",
    "from_metric",
    "from_samples",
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
    "models",
    "natural_gradient",
    "pairwise_distances",
    "posterior",
    "pullback_metric",
    "renyi",
    "ricci",
    "riemann",
    "sample",
    "sampling_error",
    "scalar_curvature",
    "sectional_curvature",
    "shannon_entropy",
    "solve",
    "special",
    "statistical_curvature",
    "to_lagrange",
    "to_mean",
    "to_natural",
    "to_scipy",
    "transport",
    "volume_element",
]


def __getattr__(name: str) -> Any:
    if name == "plot":  # loaded on first use, since matplotlib is slow to import
        return import_module("igeom.plot")
    raise AttributeError(f"module 'igeom' has no attribute {name!r}")
