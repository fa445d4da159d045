"""Generalisation bounds, evaluated term by term."""

from kantor.bounds._adaptation import (
    combined_bound,
    jdot_bound,
    multi_source_bound,
    single_source_bound,
)
from kantor.bounds._bound import Bound

__all__ = [
    "Bound",
    "combined_bound",
    "jdot_bound",
    "multi_source_bound",
    "single_source_bound",
]
