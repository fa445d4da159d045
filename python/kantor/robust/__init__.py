"""Transport against the worst of many ground costs, to a certified gap."""

from kantor.robust._costs import minimax, solve_box, solve_ellipsoid
from kantor.robust._distances import mahalanobis_distance, subspace_distance
from kantor.robust._results import (
    MetricTransport,
    MinimaxTransport,
    RobustTransport,
    SubspaceTransport,
    UncertainTransport,
)

__all__ = [
    "MetricTransport",
    "MinimaxTransport",
    "RobustTransport",
    "SubspaceTransport",
    "UncertainTransport",
    "mahalanobis_distance",
    "minimax",
    "solve_box",
    "solve_ellipsoid",
    "subspace_distance",
]
