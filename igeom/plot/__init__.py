"""Pictures, on matplotlib. Each function takes `ax`, or makes one, and returns it."""

from igeom.plot.dynamics import density, paths
from igeom.plot.ecology import (
    abundance_metabolism,
    abundances,
    metabolic_rates,
    spatial_abundance,
    species_area,
    species_rates,
)
from igeom.plot.geometry import ball, curvature, ellipses, entropy, geodesics

__all__ = [
    "abundance_metabolism",
    "abundances",
    "ball",
    "curvature",
    "density",
    "ellipses",
    "entropy",
    "geodesics",
    "metabolic_rates",
    "paths",
    "spatial_abundance",
    "species_area",
    "species_rates",
]
