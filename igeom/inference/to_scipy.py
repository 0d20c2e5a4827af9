"""Members of the catalogue as SciPy's frozen distributions."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from igeom.core.arrays import is_traced
from igeom.core.calls import check_points
from igeom.core.errors import UsageError
from igeom.core.family import Family
from igeom.core.points import Point
from igeom.families.catalogue import CATALOGUE

# Each takes scipy.stats, and the family's settings and parameters by name.
_EQUIVALENTS: dict[str, Callable[..., Any]] = {
    "bernoulli": lambda s, p: s.bernoulli(p),
    "binomial": lambda s, n, p: s.binom(n.astype(int), p),
    "categorical": lambda s, k, probs: s.rv_discrete(values=(np.arange(k), probs))(),
    "multinomial": lambda s, k, n, probs: s.multinomial(int(n), probs),
    "poisson": lambda s, rate: s.poisson(rate),
    "geometric": lambda s, p: s.geom(p),
    "negative-binomial": lambda s, r, p: s.nbinom(r, p),
    "log-series": lambda s, p: s.logser(p),
    "zipf": lambda s, exponent: s.zipf(exponent),
    "exponential": lambda s, rate: s.expon(scale=1 / rate),
    "rayleigh": lambda s, scale: s.rayleigh(scale=scale),
    "weibull": lambda s, shape, scale: s.weibull_min(shape, scale=scale),
    "pareto": lambda s, scale, shape: s.pareto(shape, scale=scale),
    "gamma": lambda s, shape, rate: s.gamma(shape, scale=1 / rate),
    "inverse-gamma": lambda s, shape, scale: s.invgamma(shape, scale=scale),
    "inverse-gaussian": lambda s, mean, shape: s.invgauss(mean / shape, scale=shape),
    "generalized-inverse-gaussian": lambda s, p, a, b: s.geninvgauss(
        p, (a * b) ** 0.5, scale=(b / a) ** 0.5
    ),
    "beta": lambda s, a, b: s.beta(a, b),
    "dirichlet": lambda s, k, alpha: s.dirichlet(alpha),
    "normal": lambda s, mean, sd: s.norm(mean, sd),
    "truncated-normal": lambda s, lower, upper, mu, sigma: s.truncnorm(
        (lower - mu) / sigma, (upper - mu) / sigma, mu, sigma
    ),
    "log-normal": lambda s, mu, sigma: s.lognorm(sigma, scale=np.exp(mu)),
    "multivariate-normal": lambda s, d, mean, cov: s.multivariate_normal(mean, cov),
    "wishart": lambda s, d, df, scale: s.wishart(float(df), scale),
    "von-mises": lambda s, mean, kappa: s.vonmises(kappa, loc=mean),
    "von-mises-fisher": lambda s, d, mean, kappa: s.vonmises_fisher(mean, float(kappa)),
}


def to_scipy(family: Family, p: Point) -> Any:
    """A member of a catalogue family as a frozen `scipy.stats` distribution.

    A batch of points serves where SciPy's parameters broadcast: for observations of one number.
    """
    from scipy import stats  # only now, since it is slow to import

    check_points(family, p)
    name = next((name for name, entry in CATALOGUE.items() if type(family) is entry), None)
    if name not in _EQUIVALENTS:
        raise UsageError(
            f"SciPy has no distribution for {family!r}. Use ig.log_prob and ig.sample instead."
        )
    if is_traced((family, p)):
        raise UsageError("to_scipy gives no JAX value, so call it outside jit, vmap and grad.")
    single = name == "categorical" or bool(getattr(family, "event_shape", None))
    if single and (p.value.ndim > 1 or family.batch_shape):
        raise UsageError(f"SciPy takes one {name} distribution at a time. Select one with p[i].")
    given = {field.name: getattr(family, field.name) for field in fields(family)}
    given |= family.parameters(p)
    return _EQUIVALENTS[name](stats, **{key: np.array(value) for key, value in given.items()})
