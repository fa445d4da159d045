"""A plan against an adversary who picks the cost, and the bounds that end their game.

For a convex set of costs, ``min_P max_C <P, C> = max_C OT(C)``. So the worst case of any plan is
an upper bound, and an exact solve under any one cost of the set is a lower bound.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Array, Floats
from kantor._blas import SERIAL_BLAS
from kantor._frank_wolfe import Progress
from kantor._transport import Transport

#: The places ``row * columns + column`` of some entries of a matrix, in rising order.
Pairs = NDArray[np.intp]

# Where terms cancel, a gap below this share of their size is rounding.
_ROUNDING = 1e-11


class Plan(NamedTuple):
    """The positive entries of a plan."""

    pairs: Pairs
    masses: Floats

    @classmethod
    def of(cls, transport: Transport) -> Plan:
        """Read an exact solution, without the overhead of a SciPy array."""
        state = transport._state
        used = np.flatnonzero(state["masses"] > 0)
        pairs = state["rows"][used].astype(np.intp) * len(state["g"]) + state["cols"][used]
        order = pairs.argsort()
        return cls(pairs[order], state["masses"][used[order]])

    @classmethod
    def mix(cls, plans: Sequence[Plan], weights: Floats) -> Plan:
        """Add up plans by their weights."""
        pairs = np.concatenate([plan.pairs for plan in plans])
        masses = np.concatenate([w * plan.masses for plan, w in zip(plans, weights, strict=True)])
        pairs, places = np.unique(pairs[masses > 0], return_inverse=True)
        return cls(pairs, np.bincount(places, masses[masses > 0]).astype(np.float64))

    def on(self, pairs: Pairs) -> Floats:
        """Return the masses on a set of pairs that includes the plan's."""
        masses = np.zeros(len(pairs))
        masses[pairs.searchsorted(self.pairs)] = self.masses
        return masses

    def sums(self, shape: tuple[int, int]) -> Floats:
        """Return the sums of the rows, then those of the columns."""
        sides = zip(np.divmod(self.pairs, shape[1]), shape, strict=True)
        return np.concatenate([np.bincount(ends, self.masses, size) for ends, size in sides])


class Game:
    """The best move of each side so far, as an objective of `frank_wolfe`."""

    #: The adversary's next move, in the subclass's own terms.
    move: Any
    #: Its best move, and the exact solution under that cost.
    worst: Any
    response: Transport
    best_plan: Plan

    def __init__(self, shape: tuple[int, int], tol: float) -> None:
        self.shape = shape
        self.tol = tol
        self.upper, self.lower = np.inf, -np.inf
        #: The size of the terms that add up to the upper bound.
        self.size = 0.0
        self.solves = 0
        self.report: Callable[[int, int], None] | None = None

    @property
    def gap(self) -> float:
        return max(self.upper - self.lower, 0.0)

    @property
    def rounding(self) -> float:
        """How far apart the bounds may be through rounding alone."""
        return _ROUNDING * self.size

    @property
    def allowed_gap(self) -> float:
        return self.tol * abs(self.upper) + self.rounding

    @property
    def is_over(self) -> bool:
        return self.gap - self.rounding <= self.tol * abs(self.upper)

    def linearise(self) -> Floats | tuple[Floats, Floats]:
        """Return the cost that the next move stands for."""
        raise NotImplementedError

    def worst_case(self, plan: Plan) -> tuple[float, float]:
        """Return a plan's worst cost, and the size of the terms that add up to it."""
        raise NotImplementedError

    def advance(self, transport: Transport) -> None:
        """Take in the solution for the last move, and choose the next."""
        raise NotImplementedError

    def step(self, transport: Transport) -> Progress:
        self.solves += 1
        # If another thread's call held the limit at first, it may have ended since.
        with SERIAL_BLAS:
            self.advance(transport)
        if self.report:
            self.report(1, self.solves)
        return Progress(self.upper, self.gap - self.rounding, abs(self.upper))

    def plan(self) -> Array:
        from scipy.sparse import coo_array

        pairs, masses = self.best_plan
        return coo_array((masses, np.divmod(pairs, self.shape[1])), shape=self.shape)

    def take_response(self, transport: Transport) -> Plan:
        """Tighten both bounds by the exact solution under the last move, and return its plan."""
        plan = Plan.of(transport)
        if self.solves == 1:
            # The exact solver has checked the weights, and made their totals agree.
            self.total = float(plan.masses.sum())
            self.marginals = plan.sums(self.shape) / self.total
        if transport.cost > self.lower:
            self.lower, self.worst, self.response = float(transport.cost), self.move, transport
        self.offer_plan(plan)
        return plan

    def offer_plan(self, plan: Plan) -> float:
        """Lower the upper bound, if this plan does, and return its worst cost."""
        with np.errstate(over="ignore"):
            value, size = self.worst_case(plan)
        if value < self.upper:
            self.upper, self.size, self.best_plan = value, size, plan
        if not np.isfinite(self.upper):
            raise OverflowError("the worst cost is too large for float64; rescale the input")
        return value
