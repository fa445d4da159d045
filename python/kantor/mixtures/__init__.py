"""Distances between mixture models, and how fast fitted mixtures converge."""

from kantor.mixtures._bures import bures_wasserstein
from kantor.mixtures._composite import composite_distance, composite_plan, mixture_divergence
from kantor.mixtures._contraction import (
    Contraction,
    contraction_study,
    finite_rate,
    fit_contraction,
    ordinary_smooth_rate,
    supersmooth_rate,
)
from kantor.mixtures._gaussians import (
    gaussian_mixture_distance,
    gaussian_mixture_geodesic,
    gaussian_mixture_plan,
)
from kantor.mixtures._measures import Gaussians, MixingMeasure
from kantor.mixtures._mixing import mixing_distance, mixing_plan
from kantor.mixtures._sampling import sample_data, sample_posterior

__all__ = [
    "Contraction",
    "Gaussians",
    "MixingMeasure",
    "bures_wasserstein",
    "composite_distance",
    "composite_plan",
    "contraction_study",
    "finite_rate",
    "fit_contraction",
    "gaussian_mixture_distance",
    "gaussian_mixture_geodesic",
    "gaussian_mixture_plan",
    "mixing_distance",
    "mixing_plan",
    "mixture_divergence",
    "ordinary_smooth_rate",
    "sample_data",
    "sample_posterior",
    "supersmooth_rate",
]
