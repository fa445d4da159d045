"""An adversary who mixes a finite set of costs."""

from __future__ import annotations

import math

import numpy as np

from kantor import _native
from kantor._arrays import Floats
from kantor._transport import Transport
from kantor.robust._forms import clip_to_total
from kantor.robust._game import Plan
from kantor.robust._interior import CONE_WEIGHT, Curvature, reach
from kantor.robust._network import meets
from kantor.robust._staged import StagedGame

# The entries mixed at a time, which bounds the copy that single precision needs.
_BLOCK = 2**20
# Every weight is positive, so that a pair which one cost forbids stays forbidden.
_LEAST_WEIGHT = 1e-30
# Penalties are cut off here, in units of the optimum, so that their squares stay in range.
_MOST_COST = 1e40
# The costs that join the rounds for each plan seen, if there are more than this.
_BATCH = 128
# That of the bundle method, in even weights for each first gap.
_FIRST_STRIDE = 0.5
# Interior points cost more on a larger problem, so the bundle method is given longer there.
_LONGEST_STRETCH = 10
# What is left of a mass of zero.
_ROUNDED_MASS = 1e-16
# Up to this many rows, columns and costs together, a dense simplex is tried first. It sees the
# costs cut off at the second number, in units of the optimum.
_MOST_EQUATIONS, _MOST_PIVOTED_COST = 130, 1e4


class Simplex:
    """Weights on the costs, dual to the slacks in ``masses @ costs + slacks = bound``."""

    def __init__(self, costs: Floats, masses: Floats, shares: Floats, level: float) -> None:
        count = costs.shape[1]
        self.each = CONE_WEIGHT / count
        self.costs = costs
        # The last unknown of the border is the bound, which does not enter the cost.
        self.border = np.pad(costs, ((0, 0), (0, 1)))
        values = masses @ costs
        self.bound = values.max()
        shares = shares + self.each * level / (self.bound - values + level)
        self.shares = shares / shares.sum()
        self.slacks = level * self.each / self.shares

    def cost(self) -> Floats:
        return np.asarray(self.costs @ self.shares)

    def gap(self, step: float = 0.0) -> float:
        if step == 0:
            return float(self.shares @ self.slacks)
        shares = self.shares + step * self.share_change
        return float(shares @ (self.slacks + step * self.slack_change))

    def curvature(self, masses: Floats) -> Curvature:
        self.excess = self.bound - masses @ self.costs - self.slacks
        self.share_change = self.slack_change = np.zeros_like(self.shares)
        corner = np.diag(np.append(self.slacks / self.shares, 0))
        corner[-1, :-1] = corner[:-1, -1] = 1
        return Curvature(0.0, self.border, corner)

    def aim(self, level: float) -> tuple[float, Floats]:
        product = level * self.each - self.share_change * self.slack_change
        self.wanted = product / self.shares - self.slacks
        return 0.0, np.append(self.excess - self.wanted, self.shares.sum() - 1)

    def direct(self, change: Floats, border: Floats) -> tuple[Floats, float]:
        self.share_change, self.bound_change = border[:-1], border[-1]
        self.slack_change = self.wanted - self.slacks / self.shares * self.share_change
        room = min(reach(self.shares, self.share_change), reach(self.slacks, self.slack_change))
        return self.costs @ self.share_change, room

    def move(self, step: float) -> None:
        self.shares = self.shares + step * self.share_change
        self.slacks = self.slacks + step * self.slack_change
        self.bound += step * self.bound_change


class Mixture:
    """Weights on the costs."""

    def __init__(self, array: Floats) -> None:
        self.array = array

    def curvature(self, moments: Floats, weights: Floats) -> Floats:
        free = moments[:, self.array > 0]
        free = free - weights @ free
        free -= free.mean(axis=1, keepdims=True)
        return np.asarray(free @ free.T)

    def positive(self) -> Floats:
        """Return the weights, with none below the least."""
        return np.asarray(self.array / self.array.sum() + _LEAST_WEIGHT)


class Mixtures:
    """All such weights."""

    def project(self, array: Floats) -> Mixture:
        return Mixture(clip_to_total(array - array.max(), 1))

    def worst_case(self, moment: Floats) -> float:
        return float(moment.max())


class Scenarios(StagedGame):
    """The move is a weight for each cost, and a plan's moment is what it pays under each."""

    def __init__(self, costs: Floats, tol: float) -> None:
        count, rows, cols = costs.shape
        stretch = min(math.isqrt(min(rows, cols)) // 3, _LONGEST_STRETCH)
        super().__init__((rows, cols), tol, Mixtures(), stretch)
        self.costs = costs.reshape(count, -1)
        self.move = Mixture(np.full(count, 1 / count))
        self.cost = np.empty(self.shape)
        #: The costs that have been among the worst for some plan.
        self.is_active = np.zeros(count, bool)

    def advance(self, transport: Transport) -> None:
        if self.solves > 1 or sum(self.shape) + len(self.costs) > _MOST_EQUATIONS:
            super().advance(transport)
            return
        plan = self.take_response(transport)
        if not self.is_over:
            self.pivot_from(plan)

    def pivot_from(self, plan: Plan) -> None:
        """Offer the plan that the simplex reaches, and make its weights the next move."""
        with np.errstate(all="ignore"):
            costs = self.costs / np.float64(max(self.size, self.gap) / self.total)
        costs = np.fmin(costs, _MOST_PIVOTED_COST).clip(-_MOST_PIVOTED_COST)
        masses, weights = _native.small_minimax(
            costs.reshape(-1, *self.shape), self.marginals, plan.pairs
        )
        pairs = np.flatnonzero(masses > _ROUNDED_MASS)
        if meets(Plan(pairs, masses[pairs]).sums(self.shape), self.marginals):
            self.offer_plan(Plan(pairs, self.total * masses[pairs]))
            self.move = Mixture(weights.clip(0))

    def moment(self, plan: Plan) -> Floats:
        return np.asarray(self.costs.take(plan.pairs, axis=1) @ plan.masses)

    def unit(self) -> float:
        return self.gap * len(self.costs) / _FIRST_STRIDE

    def linearise(self) -> Floats:
        mixed, weights = self.cost.reshape(-1), self.move.positive()
        width = max(_BLOCK // len(self.costs), 1)
        with np.errstate(invalid="ignore"):  # BLAS may multiply an infinity by its padding
            for start in range(0, len(mixed), width):
                block = slice(start, start + width)
                mixed[block] = weights @ self.costs[:, block]
        return self.cost

    def worst_case(self, plan: Plan) -> tuple[float, float]:
        costs = self.costs.take(plan.pairs, axis=1)
        values = costs @ plan.masses
        self.is_active[values.argsort()[-_BATCH:]] = True
        # A negative cost pulls the lower bound down even at the least weight.
        size = np.abs(costs[values.argmax()]) @ plan.masses - 1e15 * _LEAST_WEIGHT * min(
            values.min(), 0
        )
        return float(values.max()), float(size)

    def cone(self, masses: Floats, unit: float, level: float) -> Simplex:
        costs = self.costs[np.flatnonzero(self.is_active), self.pairs[:, None]] / np.float64(unit)
        return Simplex(
            np.minimum(costs, _MOST_COST), masses, self.move.array[self.is_active], level
        )

    def exposure(self) -> Floats:
        return np.asarray(
            np.maximum(
                self.costs.take(self.pairs, axis=1).max(axis=0) - self.cost.take(self.pairs), 0
            )
        )

    def read_move(self, cone: Simplex) -> Mixture:
        shares = np.zeros(len(self.costs))
        shares[self.is_active] = cone.shares
        return Mixture(shares)
