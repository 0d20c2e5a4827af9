"""The Maximum Entropy Theory of Ecology."""

from igeom.families import register
from igeom.mete import models
from igeom.mete.census import Census, CensusError, read_census
from igeom.mete.closed_forms import lambert_entropy
from igeom.mete.crosscheck import cross_check
from igeom.mete.fitting import Fit, closed_form, fit

register("mete", models.exact)
register("mete-truncated", models.truncated)
register("mete-logseries", models.LogSeries)
register("mete-lambert", models.Lambert)

__all__ = [
    "Census",
    "CensusError",
    "Fit",
    "closed_form",
    "cross_check",
    "fit",
    "lambert_entropy",
    "read_census",
]
