"""A game that opens with the bundle method.

Its steps cost one warm exact solve each, and gain much at first. Where the optimum mixes a few
plans they finish the game. Otherwise they slow down, and hand their best moves to the rounds on a
set of pairs, which then start near the optimal support.
"""

from __future__ import annotations

import numpy as np

from kantor._arrays import Floats
from kantor._transport import Transport
from kantor.robust._bundle import Bundle, Moves
from kantor.robust._game import Plan
from kantor.robust._interior import InteriorGame

# The bundle method goes on while the gap falls by this factor in each stretch of steps.
_LEAST_GAIN = 4.0
_MOST_BYTES = 2**29
# A plan that pays a huge penalty would drown the others in rounding.
_MOST_MOMENT = 1e6


class StagedGame(InteriorGame):
    """A plan's cost is the inner product of the move with the plan's moment."""

    def __init__(self, shape: tuple[int, int], tol: float, moves: Moves, stretch: int) -> None:
        super().__init__(shape, tol)
        self.moves = moves
        self.stretch = stretch
        self.is_restricted = stretch == 0
        self.bundle: Bundle | None = None
        #: The gap after each step of that bundle.
        self.gaps: list[float] = []

    def moment(self, plan: Plan) -> Floats:
        raise NotImplementedError

    def unit(self) -> float:
        """Return the change of a moment that should at first change the move by 1."""
        raise NotImplementedError

    def advance(self, transport: Transport) -> None:
        if self.is_restricted:
            super().advance(transport)
            return
        has_gained = bool(transport.cost > self.lower)
        plan = self.take_response(transport)
        if self.is_over:
            return
        with np.errstate(all="ignore"):
            self.step_bundle(plan, has_gained)

    def step_bundle(self, plan: Plan, has_gained: bool) -> None:
        """Choose the next move, or hand over."""
        if self.bundle is None:
            moment = self.moment(self.best_plan)
            self.bundle = Bundle(self.moves, self.best_plan, moment, self.unit())
        bundle, gaps = self.bundle, self.gaps
        if plan is not bundle.plans[-1]:
            bundle.add(plan, self.moment(plan))
        if np.abs(bundle.moments[-1]).max() > _MOST_MOMENT:
            self.hand_over()
            return
        self.move, value = bundle.step(self.worst, self.lower, has_gained)
        gaps.append(min(self.gap, value - self.lower, *gaps[-1:]))
        is_slow = len(gaps) > self.stretch and _LEAST_GAIN * gaps[-1] > gaps[-1 - self.stretch]
        is_slow = is_slow or bundle.moments.nbytes > _MOST_BYTES
        # Adding up the plans takes a while, so it is done only now and then.
        if is_slow or gaps[-1] <= self.allowed_gap or self.solves % self.stretch == 0:
            self.offer_plan(bundle.mixture())
        if is_slow:
            self.hand_over()

    def hand_over(self) -> None:
        self.is_restricted, self.bundle, self.gaps = True, None, []
        self.move = self.worst
