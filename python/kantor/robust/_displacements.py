"""The displacements between two clouds along a set of pairs."""

from __future__ import annotations

import numpy as np

from kantor._arrays import Floats
from kantor.robust._network import Network


class Displacements:
    """Products with a matrix are taken at the points, which are far fewer than the pairs.

    One factor of each square is still a true displacement, so far points lose no more digits than
    they did in its subtraction. Products are taken in the precision of `dtype`.
    """

    def __init__(self, x: Floats, y: Floats, network: Network, dtype: type = np.float64) -> None:
        # With y negated, a displacement is the sum of its two ends.
        points = np.concatenate([x, -y])
        self.dtype = dtype
        self.points: Floats = points.astype(dtype, copy=False)
        self.vectors: Floats = network.spread(points).astype(dtype, copy=False)
        self.ends = network.ends.astype(dtype, copy=False)
        self.weighted_ends = network.incidence.copy()

    def times(self, matrix: Floats) -> Floats:
        """Return ``vectors @ matrix``."""
        return np.asarray(self.ends @ (self.points @ matrix))

    def squares(self, form: Floats) -> Floats:
        """Return the value of a quadratic form at each displacement."""
        return np.asarray(np.einsum("ij,ij->i", self.times(form), self.vectors))

    def moment(self, masses: Floats) -> Floats:
        """Add up the outer products of the displacements, by these masses."""
        self.weighted_ends.data = masses.astype(self.dtype).repeat(2)
        moment = self.points.T @ (self.weighted_ends @ self.vectors)
        return np.asarray((moment + moment.T) / 2)
