"""Tests of whether two samples come from one distribution."""

from kantor.stats._two_sample import TwoSampleResult, two_sample_test

__all__ = ["TwoSampleResult", "two_sample_test"]
