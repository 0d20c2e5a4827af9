"""Special functions whose derivatives keep their digits, for writing potentials.

Each takes array-likes, broadcasts, and differentiates forwards and backwards to any order.
Outside its domain it gives NaN, in values and derivatives.
"""

from igeom.special.bessel import i0e, i1e, log_bessel_i, log_bessel_k, log_i0
from igeom.special.elementary import (
    log1mexp,
    log_add_exp,
    log_cosh,
    log_exprel,
    log_sinhc,
    logsumexp,
    softplus,
)
from igeom.special.gamma import log_beta, log_gamma, log_rising
from igeom.special.incomplete import log_betainc, log_betaincc, log_gammainc, log_gammaincc
from igeom.special.normal import log_erfcx, log_ndtr
from igeom.special.series import log_zeta, polylog, zeta

__all__ = [
    "i0e",
    "i1e",
    "log1mexp",
    "log_add_exp",
    "log_bessel_i",
    "log_bessel_k",
    "log_beta",
    "log_betainc",
    "log_betaincc",
    "log_cosh",
    "log_erfcx",
    "log_exprel",
    "log_gamma",
    "log_gammainc",
    "log_gammaincc",
    "log_i0",
    "log_ndtr",
    "log_rising",
    "log_sinhc",
    "log_zeta",
    "logsumexp",
    "polylog",
    "softplus",
    "zeta",
]
