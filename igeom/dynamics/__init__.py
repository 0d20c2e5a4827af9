"""Entropic dynamics: Brownian motion in the Fisher metric, drifting up a potential."""

from igeom.dynamics.coefficients import (
    diffrax_terms,
    diffusion,
    drift,
    onsager,
    stationary_log_density,
)
from igeom.dynamics.ensembles import Average, Ensemble
from igeom.dynamics.flow import relax
from igeom.dynamics.fokker_planck import Density, fokker_planck
from igeom.dynamics.inference import DynamicsFit, fit, log_likelihood
from igeom.dynamics.simulation import Step, simulate, step

__all__ = [
    "Average",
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
