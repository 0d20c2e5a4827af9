"""Entropic dynamics: Brownian motion in the Fisher metric, drifting up a potential."""

from igeom.dynamics.coefficients import (
    diffrax_terms,
    diffusion,
    drift,
    onsager,
    stationary_log_density,
)
from igeom.dynamics.flow import relax
from igeom.dynamics.fokker_planck import Density, fokker_planck
from igeom.dynamics.inference import DynamicsFit, fit, log_likelihood
from igeom.dynamics.simulation import Ensemble, simulate
from igeom.dynamics.stepping import Step, step

__all__ = [
    "Density",
    "DynamicsFit",
    "Ensemble",
    "Step",
    "diffrax_terms",
    "diffusion",
    "drift",
    "fit",
    "fokker_planck",
    "log_likelihood",
    "onsager",
    "relax",
    "simulate",
    "stationary_log_density",
    "step",
]
