"""The mixtures of projections within a moment's leading eigenvectors, which may turn.

The worst form lies among the directions whose eigenvalues reach the `rank`-th. While the rest stand
clear of those, their effect is smooth: to second order, the worst cost gains ``ω V[i, j]² / apart``
for each direction i of weight ω within and each j without (Overton and Womersley 1995). So the
border grows with the dimension, and not with its square.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import block_diag, polar

from kantor._arrays import Floats
from kantor.robust._displacements import Displacements
from kantor.robust._interior import Curvature
from kantor.robust._semidefinite import Semidefinite

# A direction of less weight does not turn.
_LEAST_WEIGHT = 1e-4


class Frame:
    """A moment's eigenvectors, parted where they fall a `margin` below the `rank`-th."""

    def __init__(self, moment: Floats, form: Floats, rank: int, margin: float) -> None:
        values, vectors = np.linalg.eigh(moment)
        near = np.count_nonzero(values >= values[-rank] - margin)
        used = np.count_nonzero(np.linalg.eigvalsh(form) > _LEAST_WEIGHT)
        order = min(max(near, used + 1), len(values))
        self.rank = rank
        self.outside, inside = np.split(vectors, [len(values) - order], axis=1)
        self.weights, rotation = np.linalg.eigh(inside.T @ form @ inside)
        self.inside = inside @ rotation
        self.is_turning = self.weights > _LEAST_WEIGHT
        levels = values[-order:] @ rotation[:, self.is_turning] ** 2
        self.apart = np.maximum(levels[:, None] - values[:-order], margin)
        #: The width of the border.
        self.columns = order * (order + 1) // 2 + self.apart.size


class Eigenspace(Semidefinite):
    """The border goes on with a column for each turn, scaled to a curvature of 1."""

    def __init__(
        self, frame: Frame, moves: Displacements, unit: float, masses: Floats, level: float
    ) -> None:
        inside, outside = (moves.times(v) / math.sqrt(unit) for v in (frame.inside, frame.outside))
        super().__init__(inside, frame.rank, np.diag(frame.weights), masses, level)
        self.frame, self.apart = frame, frame.apart / unit
        self.scales = np.sqrt(2 * frame.weights[frame.is_turning, None] / self.apart)
        products = inside[:, frame.is_turning, None] * outside[:, None] * self.scales
        self.turns = products.reshape(len(masses), -1)
        self.edge = np.hstack([self.border, self.turns])
        self.turned = masses @ self.turns

    def form(self) -> Floats:
        """Return the form in all dimensions."""
        angles = self.turned.reshape(self.apart.shape) / (self.scales * self.apart)
        basis = self.frame.inside.copy()
        basis[:, self.frame.is_turning] += self.frame.outside @ angles.T
        basis = polar(basis)[0]
        return np.asarray(basis @ self.sides[0] @ basis.T)

    def cost(self) -> Floats:
        return super().cost() + self.turns @ self.turned

    def curvature(self, masses: Floats) -> Curvature:
        corner = block_diag(super().curvature(masses).corner, np.eye(self.apart.size))
        return Curvature(0.0, self.edge, corner)

    def aim(self, level: float) -> tuple[float, Floats]:
        offset, demand = super().aim(level)
        return offset, np.append(demand, np.zeros(self.apart.size))

    def direct(self, change: Floats, border: Floats) -> tuple[Floats, float]:
        within, self.turn = np.split(border, [self.border.shape[1]])
        cost_change, room = super().direct(change, within)
        return cost_change + self.turns @ self.turn, room

    def move(self, step: float) -> None:
        super().move(step)
        self.turned = self.turned + step * self.turn
