"""The Gamma function and its ratios."""

from jax import Array

from igeom.numerics import gamma
from igeom.special.arguments import elementwise


@elementwise
def log_gamma(x: Array) -> Array:
    """log Gamma(x), for x > 0."""
    return gamma.log_gamma(x)


@elementwise
def log_beta(a: Array, b: Array) -> Array:
    """log B(a, b), for a, b > 0, however far apart they are."""
    return gamma.log_beta(a, b)


@elementwise
def log_rising(a: Array, k: Array) -> Array:
    """log(Gamma(a + k) / Gamma(a)), for a > 0 and a + k > 0."""
    return gamma.log_rising(a, k)
