"""Geodesics, barycenters and maps in Wasserstein space."""

from kantor.geometry._coordinates import Coordinates, barycentric_coordinates
from kantor.geometry._fixed_support import barycenter, grid_barycenter
from kantor.geometry._free_support import free_support_barycenter
from kantor.geometry._gaussian import gaussian_barycenter
from kantor.geometry._geodesic import interpolate, interpolate_grid
from kantor.geometry._line import line_barycenter
from kantor.geometry._maps import MongeMap, barycentric_map, entropic_map, gaussian_map, line_map
from kantor.geometry._posterior import PosteriorMap, posterior_map
from kantor.geometry._quantise import Quantisation, quantise

__all__ = [
    "Coordinates",
    "MongeMap",
    "PosteriorMap",
    "Quantisation",
    "barycenter",
    "barycentric_coordinates",
    "barycentric_map",
    "entropic_map",
    "free_support_barycenter",
    "gaussian_barycenter",
    "gaussian_map",
    "grid_barycenter",
    "interpolate",
    "interpolate_grid",
    "line_barycenter",
    "line_map",
    "posterior_map",
    "quantise",
]
