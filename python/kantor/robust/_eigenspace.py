"""The mixtures of projections within a moment's leading eigenvectors, which may turn.

The worst form lies among the directions whose eigenvalues reach the `rank`-th. While the rest stand
clear of those, their effect is smooth: to second order, the worst cost gains ``ω V[i, j]² / apart``
for each direction i of weight ω within and each j without (Overton and Womersley 1995). So the
border grows with the dimension, and not with its square.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, polar

from kantor._arrays import Floats
from kantor.robust._displacements import Displacements
from kantor.robust._interior import Curvature
from kantor.robust._semidefinite import Semidefinite

# A direction of less weight does not count as used.
_LEAST_WEIGHT = 1e-4
# A round takes more steps than this only if eigenvalues from without keep rising to those within.
_MOST_TURNS = 35


class Frame(NamedTuple):
    """How many of the leading eigenvectors a round works with."""

    rank: int
    #: The directions within, and those of them that turn.
    order: int
    turning: int
    #: Eigenvalues nearer than this may yet coalesce.
    margin: float

    @classmethod
    def fit(cls, moment: Floats, form: Floats, rank: int, margin: float) -> Frame:
        values = np.linalg.eigvalsh(moment)
        near = int((values >= values[-rank] - margin).sum())
        used = int((np.linalg.eigvalsh(form) > _LEAST_WEIGHT).sum())
        # One direction to spare leaves the cone an interior.
        dims = len(values)
        part = cls(rank, min(max(near, used + 1), dims), max(near, used), margin)
        # The whole cannot be misled by eigenvalues that rise later, which is worth some columns.
        whole = cls(rank, dims, dims, margin)
        return part if 2 * part.columns(dims) < whole.columns(dims) else whole

    def columns(self, dims: int) -> int:
        """Return the width of the border."""
        return self.order * (self.order + 1) // 2 + self.turning * (dims - self.order)


class Eigenspace(Semidefinite):
    """The border goes on with a column for each turn, scaled to a curvature of 1."""

    def __init__(
        self,
        frame: Frame,
        moves: Displacements,
        unit: float,
        form: Floats,
        masses: Floats,
        level: float,
    ) -> None:
        self.frame, self.shifts, self.unit = frame, moves, unit
        self.turns_taken = 0
        self.decompose(masses)
        self.basis = self.leading
        super().__init__(self.inside(), frame.rank, self.basis.T @ form @ self.basis, masses, level)

    @property
    def has_failed(self) -> bool:
        return self.turns_taken > _MOST_TURNS

    def decompose(self, masses: Floats) -> None:
        self.masses = masses
        self.values, vectors = np.linalg.eigh(self.shifts.moment(masses))
        self.trailing, self.leading = np.split(vectors, [-self.frame.order], axis=1)

    def inside(self) -> Floats:
        return self.shifts.times(self.basis) / math.sqrt(self.unit)

    def form(self) -> Floats:
        """Return the form in all dimensions."""
        return np.asarray(self.basis @ self.sides[0] @ self.basis.T)

    def curvature(self, masses: Floats) -> Curvature:
        if self.has_failed:
            raise np.linalg.LinAlgError("the leading eigenvectors do not settle")
        _, order, turning, margin = self.frame
        weights, axes = (part[..., -turning:] for part in np.linalg.eigh(self.sides[0]))
        levels = self.values[-order:] @ np.square(self.leading.T @ self.basis @ axes)
        apart = np.maximum(levels[:, None] - self.values[:-order], margin)
        turns = (self.moves @ axes)[:, :, None] * self.shifts.times(self.trailing)[:, None]
        turns *= np.sqrt(2 * weights[:, None] / apart)
        self.turns = turns.reshape(len(masses), -1)
        corner = block_diag(super().curvature(masses).corner, np.eye(apart.size))
        return Curvature(0.0, np.hstack([self.border, self.turns]), corner)

    def aim(self, level: float) -> tuple[float, Floats]:
        offset, demand = super().aim(level)
        return offset, np.append(demand, np.zeros(self.turns.shape[1]))

    def direct(self, change: Floats, border: Floats) -> tuple[Floats, float]:
        self.change = change
        within, turn = np.split(border, [self.border.shape[1]])
        cost_change, room = super().direct(change, within)
        return cost_change + self.turns @ turn, room

    def move(self, step: float) -> None:
        super().move(step)
        if self.trailing.size:
            self.turns_taken += 1
            self.decompose(self.masses + step * self.change)
            # In the nearest basis of the new eigenvectors, the sides and slacks keep their meaning.
            self.basis = self.leading @ polar(self.leading.T @ self.basis)[0]
            self.set_moves(self.inside())
