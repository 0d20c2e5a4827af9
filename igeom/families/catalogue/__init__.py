"""The usual families, by name."""

from igeom.families.catalogue import counts, directions, gaussian, physics, positive, proportions

CATALOGUE = {
    "bernoulli": counts.Bernoulli,
    "binomial": counts.Binomial,
    "categorical": counts.Categorical,
    "multinomial": counts.Multinomial,
    "poisson": counts.Poisson,
    "geometric": counts.Geometric,
    "negative-binomial": counts.NegativeBinomial,
    "log-series": counts.LogSeries,
    "exponential": positive.Exponential,
    "rayleigh": positive.Rayleigh,
    "weibull": positive.Weibull,
    "pareto": positive.Pareto,
    "gamma": positive.Gamma,
    "inverse-gamma": positive.InverseGamma,
    "inverse-gaussian": positive.InverseGaussian,
    "beta": proportions.Beta,
    "dirichlet": proportions.Dirichlet,
    "normal": gaussian.Normal,
    "log-normal": gaussian.LogNormal,
    "multivariate-normal": gaussian.MultivariateNormal,
    "wishart": gaussian.Wishart,
    "von-mises": directions.VonMises,
    "von-mises-fisher": directions.VonMisesFisher,
    "ising": physics.Ising,
    "fermi-gas": physics.FermiGas,
    "bose-gas": physics.BoseGas,
}
