"""The proximal bundle method, for the worst quadratic form.

The moments V of the plans seen bound the optimal cost from above at every form Ω, by the least
``<Ω, V>``. The next Ω maximises that bound, less ``|Ω - centre|² / (2 stride)``. The dual of this
problem is smooth in the few weights that mix the plans, and Newton's method solves it. It takes few
steps where few plans make up the optimum.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kantor._arrays import Floats
from kantor._frank_wolfe import minimise_on_simplex
from kantor.robust._forms import Form, Forms
from kantor.robust._game import Plan

# A plan is forgotten after this many steps without weight.
_MOST_IDLE_STEPS = 30
_MOST_NEWTON_STEPS = 20
_MOST_HALVINGS = 20
_NEWTON_SHARE = 0.1
# Strides are relative to the cost.
_FIRST_STRIDE = 3.0
_STRIDES = (1e-3, 1e8)
_LENGTHEN, _SHORTEN = 1.5, 1.2
# The stride grows when the first part of the gap is this many times the second.
_IMBALANCE = 3


class Trial(NamedTuple):
    """The proximal problem's dual at one mixture of the plans."""

    weights: Floats
    moment: Floats
    form: Form
    #: The cost of each plan under that form, which is the gradient.
    costs: Floats
    value: float


class Bundle:
    """Plans with their moments, and the weights of the last mixture."""

    def __init__(self, forms: Forms, plan: Plan, moment: Floats) -> None:
        self.forms = forms
        self.plans = [plan]
        self.moments = moment[None]
        self.weights: Floats = np.ones(1)
        self.idle_steps = np.zeros(1, int)
        self.stride = _FIRST_STRIDE

    def add(self, plan: Plan, moment: Floats) -> None:
        """Take in a plan, and forget those that have long been idle."""
        self.idle_steps = np.where(self.weights > 0, 0, self.idle_steps + 1)
        kept = np.flatnonzero(self.idle_steps <= _MOST_IDLE_STEPS)
        self.plans = [*(self.plans[k] for k in kept), plan]
        self.moments = np.concatenate([self.moments[kept], moment[None]])
        self.weights = np.append(self.weights[kept], 0.0)
        self.idle_steps = np.append(self.idle_steps[kept], 0)

    def step(
        self, centre: Form, lower: float, upper: float, has_gained: bool
    ) -> tuple[Form, float]:
        """Return the next form to try, and the worst cost of the new mixture."""
        trial = self.solve_proximal(centre.matrix, self.stride / upper, lower)
        self.weights = trial.weights
        worst_case = self.forms.worst_case(trial.moment)
        # The gap has two parts: what the stride holds back, and what the plans seen still promise.
        promised = float(trial.costs @ trial.weights)
        if worst_case - promised > _IMBALANCE * (promised - lower):
            self.stride = min(self.stride * _LENGTHEN, _STRIDES[1])
        elif not has_gained:
            self.stride = max(self.stride / _SHORTEN, _STRIDES[0])
        return trial.form, worst_case

    def mixture(self) -> Plan:
        """Add up the plans by their weights."""
        shares = self.weights / self.weights.sum()
        used = [(plan, w) for plan, w in zip(self.plans, shares, strict=True) if w > 0]
        pairs, places = np.unique(np.concatenate([p.pairs for p, _ in used]), return_inverse=True)
        masses = np.bincount(places, np.concatenate([w * p.masses for p, w in used]))
        return Plan(pairs, masses.astype(np.float64))

    def solve_proximal(self, centre: Floats, stride: float, lower: float) -> Trial:
        """Take Newton steps until the dual's own gap is small beside what it promises."""
        flat = self.moments.reshape(len(self.moments), -1)

        def evaluate(weights: Floats) -> Trial:
            moment = (weights @ flat).reshape(centre.shape)
            form = self.forms.project(centre + stride * moment)
            costs = flat @ form.matrix.ravel()
            penalty = np.square(form.matrix - centre).sum() / (2 * stride)
            return Trial(weights, moment, form, costs, float(costs @ weights - penalty))

        trial = evaluate(self.weights)
        for _ in range(_MOST_NEWTON_STEPS):
            slopes = trial.costs - trial.costs @ trial.weights
            if -slopes.min() <= _NEWTON_SHARE * (trial.value - lower):
                break
            # Centred on the present mixture, the quadratic model needs no other linear term.
            hessian = stride * trial.form.curvature(self.moments, trial.weights)
            move = minimise_on_simplex(slopes, hessian, trial.weights) - trial.weights
            for halvings in range(_MOST_HALVINGS):
                share = 0.5**halvings
                candidate = evaluate(trial.weights + share * move)
                has_fallen = candidate.value <= trial.value + 0.1 * share * (slopes @ move)
                if has_fallen or (candidate.costs - trial.value) @ move <= 0:
                    break
            else:
                break
            trial = candidate
        return trial
