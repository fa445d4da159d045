"""Generalisation bounds, evaluated term by term."""

from kantor.bounds._adaptation import (
    combined_bound,
    multi_source_bound,
    single_source_bound,
)
from kantor.bounds._bound import Bound
from kantor.bounds._jdot import jdot_bound
from kantor.bounds._risk import (
    empirical_risk_bound,
    linear_rademacher,
    semantic_risk_bound,
    wasserstein_risk_bound,
)

__all__ = [
    "Bound",
    "combined_bound",
    "empirical_risk_bound",
    "jdot_bound",
    "linear_rademacher",
    "multi_source_bound",
    "semantic_risk_bound",
    "single_source_bound",
    "wasserstein_risk_bound",
]
