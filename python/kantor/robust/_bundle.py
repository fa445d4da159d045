"""The proximal bundle method, for the adversary.

Under a move Ω a plan pays ``<Ω, V>``, where V is its moment. The least of that over the plans seen
bounds the optimal cost from above. The next Ω maximises this bound, less
``|Ω - centre|² / (2 stride)``. The dual of that problem is smooth in the few weights that mix the
plans, and Newton's method solves it.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from kantor._arrays import Floats
from kantor._frank_wolfe import minimise_on_simplex
from kantor.robust._game import Plan

# A plan is forgotten after this many steps without weight.
_MOST_IDLE_STEPS = 30
_MOST_NEWTON_STEPS = 20
_MOST_HALVINGS = 20
_NEWTON_SHARE = 0.1
# How far the stride may go from the first, and by what factors at a time.
_STRIDES = (1e-3, 1e8)
_LENGTHEN, _SHORTEN = 1.5, 1.2
# The stride grows when the first part of the gap is this many times the second.
_IMBALANCE = 3


class Move(Protocol):
    """The projection of some array on the adversary's set."""

    array: Floats

    def curvature(self, moments: Floats, weights: Floats) -> Floats:
        """Return ``<A, J B>`` for every two moments, each less the weighted mean of them all.

        J is the derivative of the projection.
        """


class Moves(Protocol):
    """A convex set of arrays."""

    def project(self, array: Floats) -> Move:
        """Return the nearest of them."""

    def worst_case(self, moment: Floats) -> float:
        """Return their greatest inner product with a moment."""


class Trial(NamedTuple):
    """The proximal problem's dual at one mixture of the plans."""

    weights: Floats
    moment: Floats
    move: Move
    #: The cost of each plan under that move, which is the gradient.
    costs: Floats
    value: float


class Bundle:
    """Plans with their moments, and the weights of the last mixture.

    Moments are kept in a `unit` that moves the adversary by 1 at the first stride.
    """

    def __init__(self, moves: Moves, plan: Plan, moment: Floats, unit: float) -> None:
        self.moves = moves
        self.plans = [plan]
        self.moments = moment[None] / unit
        self.weights: Floats = np.ones(1)
        self.idle_steps = np.zeros(1, int)
        self.unit = unit
        self.stride = 1.0

    def add(self, plan: Plan, moment: Floats) -> None:
        """Take in a plan, and forget those that have long been idle."""
        self.idle_steps = np.where(self.weights > 0, 0, self.idle_steps + 1)
        kept = np.flatnonzero(self.idle_steps <= _MOST_IDLE_STEPS)
        self.plans = [*(self.plans[k] for k in kept), plan]
        self.moments = np.concatenate([self.moments[kept], moment[None] / self.unit])
        self.weights = np.append(self.weights[kept], 0.0)
        self.idle_steps = np.append(self.idle_steps[kept], 0)

    def step(self, centre: Move, lower: float, has_gained: bool) -> tuple[Move, float]:
        """Return the next move to try, and the worst cost of the new mixture."""
        lower /= self.unit
        trial = self.solve_proximal(centre.array, lower)
        self.weights = trial.weights
        worst_case = self.moves.worst_case(trial.moment)
        # The gap has two parts: what the stride holds back, and what the plans seen still promise.
        promised = float(trial.costs @ trial.weights)
        if worst_case - promised > _IMBALANCE * (promised - lower):
            self.stride = min(self.stride * _LENGTHEN, _STRIDES[1])
        elif not has_gained:
            self.stride = max(self.stride / _SHORTEN, _STRIDES[0])
        return trial.move, worst_case * self.unit

    def mixture(self) -> Plan:
        """Add up the plans by their weights."""
        return Plan.mix(self.plans, self.weights / self.weights.sum())

    def solve_proximal(self, centre: Floats, lower: float) -> Trial:
        """Take Newton steps until the dual's own gap is small beside what it promises."""
        stride = self.stride
        flat = self.moments.reshape(len(self.moments), -1)

        def evaluate(weights: Floats) -> Trial:
            moment = (weights @ flat).reshape(centre.shape)
            move = self.moves.project(centre + stride * moment)
            costs = flat @ move.array.ravel()
            penalty = np.square(move.array - centre).sum() / (2 * stride)
            return Trial(weights, moment, move, costs, float(costs @ weights - penalty))

        trial = evaluate(self.weights)
        for _ in range(_MOST_NEWTON_STEPS):
            slopes = trial.costs - trial.costs @ trial.weights
            if -slopes.min() <= _NEWTON_SHARE * (trial.value - lower):
                break
            # Centred on the present mixture, the quadratic model needs no other linear term.
            hessian = stride * trial.move.curvature(self.moments, trial.weights)
            change = minimise_on_simplex(slopes, hessian, trial.weights) - trial.weights
            for halvings in range(_MOST_HALVINGS):
                share = 0.5**halvings
                candidate = evaluate(trial.weights + share * change)
                has_fallen = candidate.value <= trial.value + 0.1 * share * (slopes @ change)
                if has_fallen or (candidate.costs - trial.value) @ change <= 0:
                    break
            else:
                break
            trial = candidate
        return trial
