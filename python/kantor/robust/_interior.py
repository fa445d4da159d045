"""A primal-dual interior-point method for the game on a set of pairs.

The adversary's move lives in a cone, and enters Newton's system as a diagonal and a border of a few
rows. The steps are Mehrotra's predictor and corrector. Nothing here is trusted: the caller checks
the plan and the cost that come out.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from kantor._arrays import Floats
from kantor.robust._network import SINGULAR, Network
from kantor.robust._restricted import Estimate, RestrictedGame

_MOST_STEPS = 80
# A step goes this share of the way to the boundary, or the second share if that is near.
_TO_BOUNDARY, _TO_NEAR_BOUNDARY = 0.99, 0.9
_CLEAR_ROOM = 0.5
_JAMMED_STEP = 0.1
# A proximal term on the masses keeps the normal equations accurate where many plans tie.
_DAMPING = 1e-9
# A round starts at this multiple of the relative gap g, and ends at ``g * min(g, _MOST_SHARE)``.
_RESTART = 10.0
_MOST_SHARE = 0.3
_HIGHEST_LEVEL = 3.0
# After a round that gained nothing, the next starts this much further back, and is damped more.
_RETREAT = 100.0
# The last round goes well within the tolerance, which shows the optimal support.
_LAST_SHARE = 1e-2

#: The adversary's share of the gap on the central path, where that of all pairs is 1.
CONE_WEIGHT = 0.3


class Curvature(NamedTuple):
    """How the adversary answers a change ``dp`` of the masses.

    The cost changes by ``diagonal * dp + edge @ border + offset``, where the few unknowns of the
    border meet ``dp @ edge - corner @ border = demand``.
    """

    diagonal: Floats | float
    edge: Floats
    corner: Floats


class Cone(Protocol):
    """The adversary's move, which is dual to the slack of a bound on the plan's worst case."""

    def cost(self) -> Floats:
        """Return the cost of each pair under the present move."""

    def gap(self, step: float = 0.0) -> float:
        """Return the product of the move and the slack, some way along the last direction."""

    def curvature(self, masses: Floats) -> Curvature:
        """Linearise at these masses, and forget the last direction."""

    def aim(self, level: float) -> tuple[Floats | float, Floats]:
        """Return the offset and demand that lead to the central path at this level.

        They include the second-order term of the last direction.
        """

    def direct(self, change: Floats, border: Floats) -> tuple[Floats, float]:
        """Set the direction. Return the change of cost, and the step that reaches the boundary."""

    def move(self, step: float) -> None:
        """Go along the direction."""


def reach(values: Floats, changes: Floats) -> float:
    """Return the step at which the first of some positive values falls to zero."""
    return 1 / max(float(-(changes / values).min()), 1e-9)


class InteriorPoint:
    """Follows the path on which ``masses * slacks = level * weights``.

    With weights in proportion to what each pair can carry, light points are solved as accurately
    as heavy ones.
    """

    def __init__(
        self,
        network: Network,
        marginals: Floats,
        cone: Cone,
        weights: Floats,
        start: tuple[Floats, Floats, Floats],
        damping: float,
    ) -> None:
        self.network = network
        self.marginals = marginals
        self.cone = cone
        self.weights = weights
        self.damping = damping / weights
        self.masses, self.slacks, self.potentials = start
        self.total_weight = weights.sum() + CONE_WEIGHT

    def gap(self) -> float:
        return float(self.masses @ self.slacks) + self.cone.gap()

    def run(self, gap: float) -> None:
        """Step until the gap is this small, or rounding bars the way."""
        # The residuals of the start shrink by the length of each step.
        unresolved, step = self.gap(), 1.0
        for _ in range(_MOST_STEPS):
            try:
                step = self.step(step < _JAMMED_STEP)
            except SINGULAR:
                return
            unresolved *= 1 - step
            if max(self.gap(), unresolved) <= gap:
                return

    def step(self, is_jammed: bool) -> float:
        """Take one step, and return its length. Out of a jam it heads for the central path."""
        network, cone, masses, slacks = self.network, self.cone, self.masses, self.slacks
        diagonal, edge, corner = cone.curvature(masses)
        ease = 1 / (slacks / masses + diagonal + self.damping)
        solve = network.factorise(ease)
        # Without the part that potentials can absorb, the border's system has no cancellation.
        absorbed = solve(network.sums(ease[:, None] * edge))
        root = np.sqrt(ease)
        rest = edge - network.spread(absorbed)
        rest *= root[:, None]
        # A negative corner cancels all the same, and needs the very product that `direction` takes.
        left = root[:, None] * edge if corner[0, 0] < 0 else rest
        system, pivots, _ = lapack.dgetrf(corner + left.T @ rest)
        missing = self.marginals - network.sums(masses)
        excess = cone.cost() - network.spread(self.potentials) - slacks

        def direction(level: float, second_order: Floats | float) -> tuple[Any, ...]:
            offset, demand = cone.aim(level)
            push = (level * self.weights - second_order) / masses - slacks - excess - offset
            shift = solve(missing - network.sums(ease * push))
            change = ease * (network.spread(shift) + push)
            border = lapack.dgetrs(system, pivots, change @ edge - demand)[0]
            change -= root * (rest @ border)
            shift += absorbed @ border
            cost_change, room = cone.direct(change, border)
            slack_change = cost_change - network.spread(shift) + excess + self.damping * change
            room = min(room, reach(masses, change), reach(slacks, slack_change))
            return change, slack_change, shift, room

        gap = self.gap()
        if is_jammed:
            change, slack_change, shift, room = direction(gap / self.total_weight / 2, 0.0)
        else:
            change, slack_change, _, room = direction(0.0, 0.0)
            step = min(room, 1.0)
            predicted = (masses + step * change) @ (slacks + step * slack_change) + cone.gap(step)
            level = min(predicted / gap, 1) ** 2 * gap / self.total_weight
            change, slack_change, shift, room = direction(level, change * slack_change)
        if not np.isfinite(change @ slack_change):
            raise np.linalg.LinAlgError("the direction is not finite")
        step = min((_TO_BOUNDARY if room > _CLEAR_ROOM else _TO_NEAR_BOUNDARY) * room, 1.0)
        self.masses = masses + step * change
        self.slacks = slacks + step * slack_change
        self.potentials = self.potentials + step * shift
        cone.move(step)
        return step


class InteriorGame(RestrictedGame):
    """A game on cost matrices, whose rounds are solved by interior points."""

    #: The cost that was solved for last.
    cost: Floats

    def cone(self, masses: Floats, unit: float, level: float) -> Cone:
        """Return the adversary on `pairs`, near the central path, with costs in this unit."""
        raise NotImplementedError

    def read_move(self, cone: Any) -> Any:
        """Return the move that the cone has reached."""
        raise NotImplementedError

    def exposure(self) -> Floats:
        """Return how much the adversary could make each of the `pairs` cost beyond the others."""
        raise NotImplementedError

    def block(self, rows: slice, cols: slice) -> Floats:
        return self.cost[rows, cols]

    def solve_round(self, network: Network, potentials: Floats) -> Estimate:
        scale = max(self.size, self.gap)
        unit, gap = scale / self.total, self.gap / scale
        weights = network.capacities(self.marginals)
        weights /= weights.sum()
        # The path is joined near the best plan, at a level that suits the gap.
        level = min(_RESTART * gap * _RETREAT**self.idle_rounds, _HIGHEST_LEVEL)
        masses = self.best_plan.on(self.pairs) / self.total
        reduced = self.cone(masses, unit, level).cost() - network.spread(potentials / unit)
        slacks = np.abs(reduced) + np.sqrt(level) + np.sqrt(weights) * self.exposure() / unit
        masses += weights * level / slacks
        cone = self.cone(masses, unit, level)
        start = masses, level * weights / masses, potentials / unit
        damping = _DAMPING * _RETREAT ** (self.idle_rounds % 3)
        path = InteriorPoint(network, self.marginals, cone, weights, start, damping)
        last = _LAST_SHARE * (self.allowed_gap + self.rounding) / scale
        path.run(max(gap * min(gap, _MOST_SHARE) * 0.1**self.idle_rounds, last))
        self.move = self.read_move(cone)
        is_used = path.masses / weights > path.slacks
        return Estimate(path.masses, is_used, unit * path.slacks, unit * path.potentials)
