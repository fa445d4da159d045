"""Fast optimal transport that returns a right answer or raises."""

from kantor._distances import sinkhorn_divergence, sliced_wasserstein, wasserstein
from kantor._errors import ConvergenceError, InfeasibleError
from kantor._native import build_info
from kantor._pairwise import pairwise
from kantor._solve import solve, solve_grid, solve_points
from kantor._transport import Transport

__version__ = "0.1.0"

__all__ = [
    "ConvergenceError",
    "InfeasibleError",
    "Transport",
    "build_info",
    "pairwise",
    "sinkhorn_divergence",
    "sliced_wasserstein",
    "solve",
    "solve_grid",
    "solve_points",
    "wasserstein",
]
