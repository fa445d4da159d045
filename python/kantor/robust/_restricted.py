"""The game on a growing set of pairs.

Each round solves it on the pairs at hand, and then solves exactly under the adversary's answer.
That gives the lower bound, and with the reduced costs it gives the pairs that were missing.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats
from kantor._errors import ConvergenceError
from kantor._transport import Transport
from kantor.robust._game import Game, Pairs, Plan
from kantor.robust._network import Network

# The least number of pairs that each row and column proposes, at first and in later rounds.
_FIRST_WIDTH = 5
_LEAST_WIDTH = 2
# After this many rounds the reduced costs have proved a poor guide, and more pairs are tried.
_USUAL_ROUNDS = 6
# A pair is of interest while its reduced cost is below this many gaps.
_REACH = 3.0
# The reduced costs that are formed at a time.
_BLOCK = 2**17
_MOST_IDLE_ROUNDS = 12


class Estimate(NamedTuple):
    """A near solution on the pairs at hand, for a total mass of 1. Nothing in it is trusted."""

    masses: Floats
    is_used: NDArray[np.bool_]
    reduced_costs: Floats
    potentials: Floats


class RestrictedGame(Game):
    """Subclasses describe the set of costs, and solve the rounds."""

    def __init__(self, shape: tuple[int, int], tol: float) -> None:
        super().__init__(shape, tol)
        self.pairs: Pairs = np.empty(0, np.intp)
        #: Those of the last round, which price pairs better than a vertex's degenerate ones.
        self.potentials: Floats | None = None
        self.width = _FIRST_WIDTH
        self.rounds = self.idle_rounds = 0

    def block(self, rows: slice, cols: slice) -> Floats:
        """Return a part of the cost that was solved for last."""
        raise NotImplementedError

    def solve_round(self, network: Network, potentials: Floats) -> Estimate:
        """Narrow the gap on `pairs`, and set the adversary's next move."""
        raise NotImplementedError

    def advance(self, transport: Transport) -> None:
        gap = self.gap
        plan = self.take_response(transport)
        if self.is_over:
            return
        potentials, limit = self.potentials, _REACH * self.gap / self.total
        if potentials is None:
            potentials, limit = np.concatenate(transport.potentials), np.inf
        found = self.cheapest_pairs(potentials, limit)
        self.pairs = np.unique(
            np.concatenate([self.pairs, self.best_plan.pairs, plan.pairs, *found])
        )
        network = Network(self.pairs, self.shape)
        with np.errstate(all="ignore"):
            estimate = self.solve_round(network, potentials)
            self.offer_estimate(network, estimate)
        self.potentials = estimate.potentials
        self.rounds += 1
        degree = 2 * int(estimate.is_used.sum()) // network.nodes
        self.width = max(degree, _LEAST_WIDTH, 2 * (self.rounds - _USUAL_ROUNDS))
        # Pairs are dropped only after a real gain, so the rounds cannot cycle.
        self.idle_rounds = self.idle_rounds + 1 if self.gap > 0.99 * gap else 0
        if self.idle_rounds == 0:
            self.pairs = self.pairs[estimate.is_used | (estimate.reduced_costs < limit)]
        elif self.idle_rounds > _MOST_IDLE_ROUNDS:
            raise ConvergenceError(
                f"the gap stays at {self.gap:.3g} for a cost of {self.upper:.3g}, which does not "
                f"meet tol={self.tol:g}; raise tol"
            )

    def cheapest_pairs(self, potentials: Floats, limit: float) -> Iterator[Pairs]:
        """Find the pairs of least reduced cost in each row and column, if it is below a limit."""
        rows, cols = self.shape
        f, g = np.split(np.where(self.marginals > 0, potentials, -np.inf), [rows])
        for part in _blocks(rows, cols):
            reduced = self.block(part, slice(None)) - g
            i, j = _least(reduced, self.width, f[part], limit)
            yield (part.start + i) * cols + j
        for part in _blocks(cols, rows):
            reduced = np.subtract(self.block(slice(None), part).T, f, order="C")
            j, i = _least(reduced, self.width, g[part], limit)
            yield i * cols + part.start + j

    def offer_estimate(self, network: Network, estimate: Estimate) -> bool:
        """Make a true plan of an estimate, on its optimal support alone if that costs little.

        Return whether it is as good as the estimate.
        """
        aim, _ = self.worst_case(Plan(self.pairs, self.total * estimate.masses))
        for masses in (np.where(estimate.is_used, estimate.masses, 0), estimate.masses):
            balanced = network.balance(masses, self.marginals)
            if balanced is None:
                continue
            used = balanced > 0
            value = self.offer_plan(Plan(self.pairs[used], self.total * balanced[used]))
            if value <= aim + self.allowed_gap / 4:
                return True
        return False


def _blocks(count: int, length: int) -> Iterator[slice]:
    height = max(_BLOCK // length, 1)
    return (slice(start, start + height) for start in range(0, count, height))


def _least(matrix: Floats, count: int, own: Floats, limit: float) -> tuple[Pairs, Pairs]:
    """Find the least entries of each row that are less than a limit above its `own` value."""
    count = min(count, matrix.shape[1])
    places = matrix.argpartition(count - 1, axis=1)[:, :count]
    is_low = np.take_along_axis(matrix, places, axis=1) - own[:, None] < limit
    return is_low.nonzero()[0], places[is_low]
