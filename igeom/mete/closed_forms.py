"""METE's solutions in Lambert's W. Equation numbers are those of Pessoa's paper (docs/mete.md).

Throughout, `abundance` is N' = N/S and `excess` is X = (E - N)/S.
"""

import jax.numpy as jnp
from jax import Array, lax

from igeom.numerics.lambert import lambert_w
from igeom.numerics.special import log_one_minus_exp, polynomial, split_at


def lambert_depth(abundance: Array) -> Array:
    """L = -log beta = -W_-1(-1/N'), which exceeds 1. By equation (14), beta = 1 / (N' L)."""
    return -lambert_w(-1 / abundance, -1)


def lambert_entropy(mean: Array) -> Array:
    """Equation (15): the entropy of `mete-lambert` as a function of (N/S, E/S)."""
    abundance, energy = mean
    return entropy_of(lambert_depth(abundance), energy - abundance)


def entropy_of(depth: Array, excess: Array) -> Array:
    """Equation (15), in which N' beta = 1 / L."""
    return 1 / depth + jnp.log(excess) + jnp.log(depth) + 1


def log_series_beta(surplus: Array) -> Array:
    """The beta of the log-series whose mean is N' = 1 + surplus.

    l = -log(1 - exp(-beta)) solves (exp(l) - 1) / l = N', so l = -1/N' - W_-1(-exp(-1/N') / N').
    """

    def by_lambert(surplus: Array) -> Array:
        share = 1 / (1 + surplus)
        return -share - lambert_w(-share * jnp.exp(-share), -1)

    def near_branch_point(surplus: Array) -> Array:
        # There W has half its digits, so Newton's method solves l/2 + l^2/6 + ... = surplus.
        series = [0, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720, 1 / 5040, 1 / 40320, 1 / 362880]
        slopes = [k * c for k, c in enumerate(series)][1:]

        def refine(_: int, l: Array) -> Array:
            return l - (polynomial(series, l) - surplus) / polynomial(slopes, l)

        return lax.fori_loop(0, 4, refine, 2 * surplus)

    return -log_one_minus_exp(-split_at(0.03, surplus, near_branch_point, by_lambert))
