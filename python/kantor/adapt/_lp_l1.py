"""The Lp-L1 penalty of Courty, Flamary, Tuia and Rakotomamonjy (2017)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats
from kantor._frank_wolfe import Progress
from kantor._solve import solve
from kantor._transport import Transport
from kantor.adapt._plans import one_hot

#: Added to a group's mass under the root, to bound the slope.
OFFSET = 1e-3
# The marginal error of the solves on the way.
_ROUGH = 1e-4
# Before this round, any but a tiny decrease is more often a plateau than the end.
_EARLY_ROUNDS = 10
_EARLY_TOLERANCE = 1e-7
# Up to this many, a dense product for each class is quicker than building the plan.
_FEW_CLASSES = 32


class LpL1:
    """``strength * sum(sqrt(P[class, j].sum() + OFFSET))`` over classes and columns.

    It is concave, so each solve lowers the objective with a full step, towards a local minimum.
    Given the `epsilon` of a balanced problem, the solves start from a guess made class by class,
    and if `tol` allows they are rough until the objective settles.
    """

    def __init__(
        self,
        cost: Floats,
        codes: NDArray[np.intp],
        strength: float,
        epsilon: float | None,
        tol: float | None,
    ) -> None:
        self.cost = cost
        self.codes = np.unique(codes, return_inverse=True)[1]
        self.membership = one_hot(self.codes)
        self.strength = strength
        self.epsilon = epsilon
        self.tol = tol or 0.0
        self.is_rough = epsilon is not None and self.tol >= 1e-5
        self.slopes = np.zeros((self.membership.shape[1], cost.shape[1]))
        self.linearised = np.empty_like(cost)
        self.value = math.inf
        self.rounds = 0

    def linearise(self) -> Floats:
        np.take(self.slopes, self.codes, axis=0, out=self.linearised, mode="clip")
        self.linearised += self.cost
        return self.linearised

    def step(self, transport: Transport) -> Progress:
        self.latest = transport
        self.rounds += 1
        if len(self.slopes) <= _FEW_CLASSES:
            masses = transport.apply(self.membership, transpose=True).T
        else:
            masses = self.membership.T @ transport.plan()
        roots = np.sqrt(masses + OFFSET)
        penalty = self.strength * float(roots.sum())
        value = float(transport.objective - (self.slopes * masses).sum()) + penalty
        decrease, self.value = self.value - value, value
        scale = penalty - self.strength * roots.size * math.sqrt(OFFSET)

        slopes = self.strength / (2 * roots)
        hints: dict[str, Any] = {}
        change = slopes - self.slopes
        if self.epsilon is not None and (masses * np.abs(change)).sum() > self.epsilon / 100:
            hints["init"] = self.guess(transport, masses, change, self.epsilon)
        self.slopes = slopes
        if self.rounds < _EARLY_ROUNDS and decrease > _EARLY_TOLERANCE * scale + 1e-9 * abs(value):
            decrease = math.inf
        if self.is_rough:
            self.is_rough = decrease > self.tol * scale + 1e-9 * abs(value)
            hints["tol"] = _ROUGH if self.is_rough else "auto"
            decrease = math.inf
        return Progress(value, decrease, scale, hints)

    def plan(self) -> Floats:
        return np.asarray(self.latest.plan())

    def guess(
        self, transport: Transport, masses: Floats, change: Floats, epsilon: float
    ) -> tuple[Floats, Floats]:
        """Return potentials for the next cost, from the problem with each class as one row.

        A strong penalty all but separates the classes, and to balance one against another is then
        what takes Sinkhorn's iteration longest.
        """
        rows, cols = masses.sum(axis=1), masses.sum(axis=0)
        density = np.maximum(masses / np.outer(rows, cols).clip(1e-300), 1e-300)
        coarse = solve(
            change - epsilon * np.log(density),
            rows,
            cols,
            epsilon=epsilon,
            tol=_ROUGH,
            init=(np.zeros_like(rows), np.zeros_like(cols)),
            threads=1,
        )
        (f, g), (of_classes, of_cols) = transport.potentials, coarse.potentials
        return f + of_classes[self.codes], g + of_cols
