"""The worst subspace where it is unique, for the interior-point method."""

from __future__ import annotations

import math

import numpy as np

from kantor._arrays import Floats
from kantor.robust._displacements import Displacements
from kantor.robust._interior import Curvature


class Eigenspace:
    """The projection on the first `rank` eigenvectors of the plan's moment.

    While their eigenvalues stand clear of the rest, their sum is smooth in the masses and needs no
    barrier. The border turns each of them towards each of the rest, so it grows with the dimension
    and not with its square.
    """

    def __init__(self, moves: Displacements, rank: int, masses: Floats, unit: float) -> None:
        self.moves, self.rank, self.unit = moves, rank, unit
        self.follow(masses)

    def follow(self, masses: Floats) -> None:
        self.masses = masses
        self.values, self.vectors = np.linalg.eigh(self.moves.moment(masses))
        self.basis = self.vectors[:, -self.rank :]
        self.inside = self.moves.times(self.basis) / math.sqrt(self.unit)

    def form(self) -> Floats:
        return self.basis @ self.basis.T

    def cost(self) -> Floats:
        return np.asarray(np.square(self.inside).sum(axis=1))

    def gap(self, step: float = 0.0) -> float:
        return 0.0

    def curvature(self, masses: Floats) -> Curvature:
        outside = self.moves.times(self.vectors[:, : -self.rank])
        apart = self.values[-self.rank :, None] - self.values[: -self.rank]
        border = self.inside[:, :, None] * outside[:, None] * np.sqrt(2 / apart)
        self.border = border.reshape(len(masses), -1)
        return Curvature(0.0, self.border, np.eye(apart.size))

    def aim(self, level: float) -> tuple[float, Floats]:
        return 0.0, np.zeros(self.border.shape[1])

    def direct(self, change: Floats, border: Floats) -> tuple[Floats, float]:
        self.change = change
        return self.border @ border, math.inf

    def move(self, step: float) -> None:
        self.follow(self.masses + step * self.change)
