"""The mixtures of projections, as a cone of the interior-point method."""

from __future__ import annotations

import numpy as np

from kantor._arrays import Floats
from kantor.robust._forms import second_moment
from kantor.robust._interior import CONE_WEIGHT, Curvature, reach


class Semidefinite:
    """A form Ω of trace `rank`, with ``0 <= Ω <= I``.

    The two `sides` Ω and I - Ω are dual to two `slacks`, whose difference is ``bound * I - V`` for
    the plan's moment V. The border holds the upper triangle of Ω, then the bound. The direction is
    that of Helmberg, Kojima and Monteiro.
    """

    def __init__(
        self, moves: Floats, rank: int, form: Floats, masses: Floats, level: float
    ) -> None:
        self.rank = rank
        self.identity = np.eye(len(form))
        self.each = CONE_WEIGHT / (2 * len(form))
        self.upper = i, j = np.triu_indices(len(form))
        #: How often each entry of the triangle occurs in the matrix.
        self.counts = np.where(i == j, 1.0, 2.0)
        inward = min(level, 1) / 2
        form = (1 - inward) * form + inward * rank / len(form) * self.identity
        self.sides = np.stack([form, self.identity - form])
        self.slacks = level * self.each * np.linalg.inv(self.sides)
        self.bound = np.linalg.eigvalsh(second_moment(moves, masses))[-rank]
        self.set_moves(moves)

    def set_moves(self, moves: Floats) -> None:
        """Take each pair's displacement, which gives its row of the border."""
        i, j = self.upper
        self.moves = moves
        self.border = np.zeros((len(moves), len(i) + 1))
        self.border[:, :-1] = moves[:, i] * moves[:, j] * self.counts

    def cost(self) -> Floats:
        return np.asarray(self.border[:, :-1] @ self.sides[0][self.upper])

    def gap(self, step: float = 0.0) -> float:
        if step == 0:
            return float(np.vdot(self.sides, self.slacks))
        sides = self.sides + step * self.side_change
        return float(np.vdot(sides, self.slacks + step * self.slack_change))

    def curvature(self, masses: Floats) -> Curvature:
        self.excess = self.bound * self.identity - second_moment(self.moves, masses)
        self.excess -= self.slacks[0] - self.slacks[1]
        self.side_change = self.slack_change = np.zeros_like(self.sides)
        self.whiteners = np.linalg.inv(
            np.linalg.cholesky(np.concatenate([self.sides, self.slacks]))
        )
        self.inverses = self.whiteners[:2].mT @ self.whiteners[:2]
        i, j = self.upper
        # Row by row, what a unit change of one entry of Ω does to the difference of the slacks.
        left = np.concatenate([self.inverses[:, i], self.inverses[:, j]]).transpose(1, 2, 0)
        right = np.concatenate([self.slacks[:, j], self.slacks[:, i]]).transpose(1, 0, 2)
        effects = left @ right
        corner = np.zeros((len(i) + 1, len(i) + 1))
        corner[:-1, :-1] = effects[:, i, j] + effects[:, j, i]
        corner[:-1, :-1] *= np.outer(self.counts, self.counts / 4)
        corner[-1, :-1] = corner[:-1, -1] = i == j
        return Curvature(0.0, self.border, corner)

    def aim(self, level: float) -> tuple[float, Floats]:
        product = level * self.each * self.identity - self.side_change @ self.slack_change
        self.wanted = _symmetric(self.inverses @ product) - self.slacks
        demand = (self.excess - self.wanted[0] + self.wanted[1])[self.upper] * self.counts
        return 0.0, np.append(demand, self.sides[0].trace() - self.rank)

    def direct(self, change: Floats, border: Floats) -> tuple[Floats, float]:
        turn = np.empty_like(self.identity)
        turn[self.upper] = turn.T[self.upper] = border[:-1]
        self.side_change, self.bound_change = np.stack([turn, -turn]), border[-1]
        self.slack_change = self.wanted - _symmetric(self.inverses @ self.side_change @ self.slacks)
        changes = np.concatenate([self.side_change, self.slack_change])
        rates = np.linalg.eigvalsh(self.whiteners @ changes @ self.whiteners.mT)
        return self.border @ border, reach(np.ones(()), rates)

    def move(self, step: float) -> None:
        self.sides = self.sides + step * self.side_change
        self.slacks = self.slacks + step * self.slack_change
        self.bound += step * self.bound_change


def _symmetric(matrices: Floats) -> Floats:
    return (matrices + matrices.mT) / 2
