"""The displacements between two clouds along a set of pairs."""

from __future__ import annotations

import numpy as np

from kantor._arrays import Floats
from kantor.robust._network import Network


class Displacements:
    """Products with a matrix are taken at the points, which are far fewer than the pairs.

    One factor of each square is still a true displacement, so far points lose no more digits than
    they did in its subtraction.
    """

    def __init__(self, x: Floats, y: Floats, network: Network) -> None:
        # With y negated, a displacement is the sum of its two ends.
        self.points = np.concatenate([x, -y])
        self.network = network
        self.weighted_ends = network.incidence.copy()
        self.vectors = network.spread(self.points)

    def times(self, matrix: Floats) -> Floats:
        """Return ``vectors @ matrix``."""
        return self.network.spread(self.points @ matrix)

    def squares(self, form: Floats) -> Floats:
        """Return the value of a quadratic form at each displacement."""
        return np.asarray(np.einsum("ij,ij->i", self.times(form), self.vectors))

    def moment(self, masses: Floats) -> Floats:
        """Add up the outer products of the displacements, by these masses."""
        self.weighted_ends.data = masses.repeat(2)
        moment = self.points.T @ (self.weighted_ends @ self.vectors)
        return np.asarray((moment + moment.T) / 2)
