"""The Lp-L1 penalty of Courty, Flamary and Tuia (2014)."""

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
# The marginal error of the solves on the way. Their objectives err by about its square.
_ROUGH = 1e-3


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
        self.membership = one_hot(self.codes).T.tocsr()
        self.strength = strength
        self.epsilon = epsilon
        self.tol = tol or 0.0
        self.is_rough = epsilon is not None and self.tol >= 1e-5
        self.slopes = np.zeros((self.membership.shape[0], cost.shape[1]))
        self.linearised = np.empty_like(cost)
        self.latest = np.empty((0, 0))
        self.value = math.inf

    def linearise(self) -> Floats:
        np.take(self.slopes, self.codes, axis=0, out=self.linearised, mode="clip")
        self.linearised += self.cost
        return self.linearised

    def step(self, transport: Transport) -> Progress:
        self.latest = transport.plan()
        masses = self.membership @ self.latest
        roots = np.sqrt(masses + OFFSET)
        penalty = self.strength * float(roots.sum())
        value = float(transport.objective - (self.slopes * masses).sum()) + penalty
        decrease, self.value = self.value - value, value
        scale = penalty - self.strength * roots.size * math.sqrt(OFFSET)

        slopes = self.strength / (2 * roots)
        hints: dict[str, Any] = {}
        if self.epsilon is not None:
            hints["init"] = self.guess(transport, masses, slopes - self.slopes, self.epsilon)
        self.slopes = slopes
        if self.is_rough:
            self.is_rough = decrease > self.tol * scale + 1e-9 * abs(value)
            hints["tol"] = _ROUGH if self.is_rough else "auto"
            decrease = math.inf
        return Progress(value, decrease, scale, hints)

    def plan(self) -> Floats:
        return self.latest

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
            tol=_ROUGH / 3,
            init=(np.zeros_like(rows), np.zeros_like(cols)),
            threads=1,
        )
        (f, g), (of_classes, of_cols) = transport.potentials, coarse.potentials
        return f + of_classes[self.codes], g + of_cols
