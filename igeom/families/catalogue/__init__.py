"""The usual families, by name."""

from collections.abc import Callable

from igeom.core.family import Family
from igeom.families.catalogue import (
    counts,
    directions,
    gaussian,
    graphs,
    ising,
    not_steep,
    physics,
    positive,
    proportions,
)

CATALOGUE: dict[str, Callable[..., Family]] = {
    "bernoulli": counts.Bernoulli,
    "binomial": counts.Binomial,
    "categorical": counts.Categorical,
    "multinomial": counts.Multinomial,
    "poisson": counts.Poisson,
    "geometric": counts.Geometric,
    "negative-binomial": counts.NegativeBinomial,
    "log-series": counts.LogSeries,
    "zipf": counts.Zipf,
    "conway-maxwell-poisson": not_steep.ConwayMaxwellPoisson,
    "exponential": positive.Exponential,
    "rayleigh": positive.Rayleigh,
    "weibull": positive.Weibull,
    "pareto": positive.Pareto,
    "gamma": positive.Gamma,
    "inverse-gamma": positive.InverseGamma,
    "inverse-gaussian": positive.InverseGaussian,
    "generalized-inverse-gaussian": not_steep.GeneralizedInverseGaussian,
    "continuous-bernoulli": proportions.ContinuousBernoulli,
    "beta": proportions.Beta,
    "dirichlet": proportions.Dirichlet,
    "normal": gaussian.Normal,
    "truncated-normal": not_steep.TruncatedNormal,
    "log-normal": gaussian.LogNormal,
    "multivariate-normal": gaussian.MultivariateNormal,
    "wishart": gaussian.Wishart,
    "von-mises": directions.VonMises,
    "von-mises-fisher": directions.VonMisesFisher,
    "ising": ising.ising,
    "degree-graph": graphs.DegreeGraph,
    "fermi-gas": physics.FermiGas,
    "bose-gas": physics.BoseGas,
}
