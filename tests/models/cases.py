"""Every registered model: a point and its law by SciPy; and bare log-densities."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from scipy import stats

import igeom as ig

LINE, SCALED = ig.Interval(), ig.Box([None, 0])


class Case(NamedTuple):
    parameters: dict
    law: object  # from the parameters, in order


CASES = {
    "cauchy": Case({"loc": 1.5, "scale": 0.7}, stats.cauchy),
    "student-t": Case({"loc": -2, "scale": 1.3, "df": 3.5}, lambda m, s, n: stats.t(n, m, s)),
    "laplace": Case({"loc": 0.4, "scale": 2}, stats.laplace),
    "logistic": Case({"loc": 3, "scale": 0.5}, stats.logistic),
    "gumbel": Case({"loc": -1, "scale": 1.7}, stats.gumbel_r),
    "gev": Case({"loc": 1, "scale": 2, "shape": 0.2}, lambda m, s, x: stats.genextreme(-x, m, s)),
    "weibull": Case({"scale": 2, "shape": 1.6}, lambda s, k: stats.weibull_min(k, scale=s)),
    "negative-binomial": Case({"r": 2.5, "mean": 4}, lambda r, m: stats.nbinom(r, r / (r + m))),
}

STANDARD = {  # log-densities of z, none of them normalised
    "cauchy": lambda z: -jnp.log(1 + z**2),
    "student-t": lambda z: -2 * jnp.log(1 + z**2 / 3),
    "laplace": lambda z: -jnp.abs(z),
    "logistic": lambda z: -z - 2 * jnp.log(1 + jnp.exp(-z)),
    "gumbel": lambda z: -z - jnp.exp(-z),
}


def location_scale(name):
    return ig.from_log_density(lambda u, x: STANDARD[name]((x - u[0]) / u[1]), LINE, [0, 1], SCALED)


def weibull(u, x):
    return (u[1] - 1) * jnp.log(x / u[0]) - (x / u[0]) ** u[1]


def negative_binomial(u, x):
    return gammaln(x + u[0]) - gammaln(x + 1) + x * jnp.log(u[1] / (u[0] + u[1]))


def log_density(law, x):
    return law.logpmf(x) if hasattr(law, "pmf") else law.logpdf(x)


def fisher_by_scipy(law_of, u):
    """E[score score^T], with central differences of SciPy's density at many quantiles."""
    law, steps = law_of(*u), 1e-6 * np.eye(len(u))
    if hasattr(law, "pmf"):
        x = np.arange(400)
        weights = law.pmf(x)
    else:
        t = np.arange(-3 + 0.005, 3, 0.01)  # the tanh-sinh rule, on each side of the median
        tail = 0.5 / (1 + np.exp(np.pi * np.sinh(t)))
        x = np.r_[law.ppf(tail), law.isf(tail)]
        weights = np.tile(0.01 * np.pi * np.cosh(t) * tail * (1 - 2 * tail), 2)
    scores = np.array([
        (log_density(law_of(*u + h), x) - log_density(law_of(*u - h), x)) / 2e-6 for h in steps
    ])  # fmt: skip
    return weights * scores @ scores.T
