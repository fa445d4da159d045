"""Distances between whole collections of weighted point sets."""

from kantor._pairwise.matrix import pairwise

__all__ = ["pairwise"]
