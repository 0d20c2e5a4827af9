"""The Maximum Entropy Theory of Ecology."""

from igeom.families import register
from igeom.mete import models
from igeom.mete.census import Census, CensusError, read_census
from igeom.mete.closed_forms import lambert_entropy
from igeom.mete.communities import fit_groups, group_distances
from igeom.mete.crosscheck import cross_check
from igeom.mete.fitting import closed_form, fit
from igeom.mete.goodness import GoodnessOfFit, goodness_of_fit, rates_goodness_of_fit
from igeom.mete.grand import Grand
from igeom.mete.patterns.space import downscale, ssad, upscale
from igeom.mete.results import Fit
from igeom.mete.rivals import compare_sads

register("mete", models.exact)
register("mete-truncated", models.truncated)
register("mete-logseries", models.LogSeries)
register("mete-grand", Grand)
register("mete-lambert", models.Lambert)

__all__ = [
    "Census",
    "CensusError",
    "Fit",
    "GoodnessOfFit",
    "closed_form",
    "compare_sads",
    "cross_check",
    "downscale",
    "fit",
    "fit_groups",
    "goodness_of_fit",
    "group_distances",
    "lambert_entropy",
    "rates_goodness_of_fit",
    "read_census",
    "ssad",
    "upscale",
]
