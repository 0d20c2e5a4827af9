"""The conjugate laws that are known: exp(weight (mean . theta - psi(theta))) d theta, by family."""

from collections.abc import Callable
from math import log, pi
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from igeom.core.family import Family
from igeom.families.catalogue import counts, gaussian, positive
from igeom.families.catalogue.pathwise import log_gammas
from igeom.numerics.gamma import log_gamma
from igeom.numerics.special import softplus


class Formula(NamedTuple):
    terms: Array  # which add up to the log of the normalizer, less a constant of the family
    draw: Callable[[Array, int], Array]  # (key, count): rows of theta


def _dirichlet(alpha: Array, to_theta: Callable[[Array], Array]) -> Formula:
    """`to_theta` takes rows of the logs of independent Gamma draws."""
    terms = jnp.append(log_gamma(alpha), -log_gamma(alpha.sum()))
    return Formula(terms, lambda key, count: to_theta(log_gammas(key, alpha, (count, len(alpha)))))


def _gamma(shape: Array, rate: Array, to_theta: Callable[[Array], Array]) -> Formula:
    """`to_theta` takes the log of a draw."""
    terms = jnp.array([log_gamma(shape), -shape * jnp.log(rate)])
    return Formula(
        terms, lambda key, count: to_theta(log_gammas(key, shape, (count, 1)) - jnp.log(rate))
    )


def _outcomes(family: Any, weight: Array, mean: Array) -> Formula:
    alpha = weight * jnp.append(mean, family.trials - mean.sum())
    return _dirichlet(alpha, lambda logs: logs[:, :-1] - logs[:, -1:])


def _waiting(family: Any, weight: Array, mean: Array) -> Formula:
    """exp(theta), the chance of a failure, has a Beta law."""
    alpha = jnp.array([weight * (mean[0] - family.least), weight * getattr(family, "r", 1) + 1])
    return _dirichlet(alpha, lambda logs: -softplus(logs[:, 1:] - logs[:, :1]))


def _poisson(family: Any, weight: Array, mean: Array) -> Formula:
    return _gamma(weight * mean[0], weight, lambda log_rate: log_rate)


def _decay(family: Any, weight: Array, mean: Array) -> Formula:
    return _gamma(weight + 1, weight * mean[0], lambda log_rate: -jnp.exp(log_rate))


def _normal(family: Any, weight: Array, mean: Array) -> Formula:
    """The precision has a Wishart law; and given that, the mean a normal one."""
    d = getattr(family, "d", 1)
    wishart, centre, df = gaussian.Wishart(d), mean[:d], weight + d + 2
    scatter = weight * (wishart.symmetric(mean) - jnp.outer(centre, centre))
    log_det = 2 * jnp.log(jnp.diagonal(jnp.linalg.cholesky(scatter / 2))).sum()
    others = jnp.array([-df / 2 * log_det, -weight * d / 2 * log(2 * pi), -d / 2 * jnp.log(weight)])

    def draw(key: Array, count: int) -> Array:
        precision_key, mean_key = jax.random.split(key)
        law = jnp.append((df - d - 1) / 2, wishart.coefficients(scatter))
        precision = wishart.draw(precision_key, law, count)
        noise = jnp.linalg.cholesky(precision) @ jax.random.normal(mean_key, (count, d, 1))
        linear = precision @ centre + noise[..., 0] / jnp.sqrt(weight)
        return jnp.column_stack([linear, jax.vmap(wishart.coefficients)(precision)])

    return Formula(jnp.append(log_gamma((df - np.arange(d)) / 2), others), draw)


_FORMULAS = (
    ((counts.Trials, counts.Outcomes), _outcomes),
    ((counts.Waiting,), _waiting),
    ((counts.Poisson,), _poisson),
    ((positive.Decay,), _decay),
    ((gaussian.Normal, gaussian.MultivariateNormal), _normal),
)


def formula_for(family: Family) -> Callable[[Any, Array, Array], Formula] | None:
    return next((formula for kinds, formula in _FORMULAS if isinstance(family, kinds)), None)
