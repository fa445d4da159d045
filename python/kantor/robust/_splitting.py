"""The primal-dual hybrid gradient method, for the worst quadratic form on a set of pairs.

The masses stay on the marginal constraints, by an exact projection. Against them play the form, and
a slack for the sign of each mass. Halpern's anchoring with restarts (Lu and Yang 2024) makes the
convergence linear, and it is fastest where many plans make up the optimum.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kantor._arrays import Floats
from kantor.robust._displacements import Displacements
from kantor.robust._forms import Form, Forms
from kantor.robust._network import Network
from kantor.robust._restricted import Estimate

_POWER_STEPS = 10
# The power method finds a norm from below.
_NORM_MARGIN = 1.2
_STEPS_PER_CHECK = 10
# A run restarts once its residual has fallen to the first share, or to the second and rises again,
# or once it makes up this share of all steps.
_SUFFICIENT, _NECESSARY, _LONGEST = 0.2, 0.8, 0.36


class Point(NamedTuple):
    """The variables of both sides, and the cost of each pair under the form."""

    masses: Floats
    slacks: Floats
    matrix: Floats
    costs: Floats


class Splitting:
    """One round. `stride` is the step of the masses, and that of the other side is its inverse."""

    #: That of the last step.
    form: Form

    def __init__(
        self, network: Network, marginals: Floats, moves: Displacements, forms: Forms, stride: float
    ) -> None:
        self.network = network
        self.marginals = marginals
        self.moves = moves
        self.forms = forms
        self.stride = stride
        self.capacities = network.capacities(marginals)
        self.solve = network.factorise(self.capacities)
        self.coupling = _NORM_MARGIN * self.measure_coupling()
        self.has_converged = False

    def measure_coupling(self) -> float:
        """Return the squared norm of the map to moments from changes that keep the marginals."""
        network, capacities = self.network, self.capacities
        costs: Floats = np.random.default_rng(0).normal(size=len(capacities))
        for _ in range(_POWER_STEPS):
            costs = costs - network.spread(self.solve(network.sums(capacities * costs)))
            costs /= math.sqrt(capacities @ costs**2) or 1.0
            moment = self.moves.moment(capacities * costs)
            costs = self.moves.squares(moment)
        # On a forest nothing can change, and any step will do.
        return max(float(np.square(moment).sum()), 1e-12 / self.stride**2)

    def step(self, point: Point, project: Callable[[Floats], Form]) -> Point:
        """Take a plain step, and keep its form and potentials."""
        network, stride = self.network, self.stride
        masses = point.masses - stride * self.capacities * (point.costs - point.slacks)
        shift = self.solve(self.marginals - network.sums(masses))
        masses += self.capacities * network.spread(shift)
        ahead = (2 * masses - point.masses) / (2 * stride)
        slacks = np.maximum(point.slacks - ahead / self.capacities, 0)
        moment = self.moves.moment(ahead / self.coupling)
        self.form, self.potentials = project(point.matrix + moment), shift / stride
        return Point(masses, slacks, self.form.array, self.form.squares(self.moves))

    def distances(self, first: Point, second: Point) -> tuple[float, float]:
        """Return the squared distance that each side has moved, in the norms of its steps."""
        primal = np.square(first.masses - second.masses) @ (1 / self.capacities)
        dual = np.square(first.slacks - second.slacks) @ self.capacities
        dual += np.square(first.matrix - second.matrix).sum() * self.coupling
        return float(primal), 2 * float(dual)

    def estimate(self, point: Point) -> tuple[Estimate, float]:
        """Return the result of the last step, and roughly its gap."""
        reduced = point.costs - self.network.spread(self.potentials)
        masses = np.maximum(point.masses, 0)
        gap = self.forms.worst_case(self.moves.moment(masses)) - masses @ point.costs
        gap += np.abs(point.masses) @ np.abs(reduced) + self.capacities @ np.maximum(-reduced, 0)
        gap += (masses - point.masses).sum() * np.abs(reduced).mean()
        # With a little on every pair, the masses can always be balanced.
        return Estimate(np.abs(point.masses), point.slacks == 0, reduced, self.potentials), float(
            gap
        )

    def run(
        self, masses: Floats, form: Form, potentials: Floats, aim: float, budget: int
    ) -> Estimate:
        """Iterate from a start until the gap is about `aim`, or the budget of steps runs out."""
        matrix: Floats = form.array.astype(self.moves.dtype)
        costs = self.moves.squares(matrix)
        slacks = np.maximum(costs - self.network.spread(potentials), 0)
        point = anchor = Point(masses, slacks, matrix, costs)
        length, first, previous = 0, math.inf, math.inf
        for steps in range(1, budget + 1):
            reached = self.step(point, self.form.follow if length else self.forms.project)
            length += 1
            if length == 1:
                first, previous = self.residual(point, reached), math.inf
            if steps % _STEPS_PER_CHECK == 0 or steps == budget:
                estimate, gap = self.estimate(reached)
                if gap <= aim:
                    self.has_converged = True
                    break
                residual = self.residual(point, reached)
                has_turned = previous < residual < _NECESSARY * first
                if residual < _SUFFICIENT * first or has_turned or length > _LONGEST * steps:
                    self.balance_strides(anchor, reached)
                    point = anchor = reached
                    length = 0
                    continue
                previous = residual
            share = length / (length + 1)
            parts = zip(reached, point, anchor, strict=True)
            point = Point(*(share * (2 * new - old) + (1 - share) * at for new, old, at in parts))
        return estimate

    def residual(self, point: Point, reached: Point) -> float:
        primal, dual = self.distances(point, reached)
        return math.sqrt(primal / self.stride + dual * self.stride)

    def balance_strides(self, start: Point, end: Point) -> None:
        """Go half way, in logarithms, to the stride at which both sides would move as far."""
        primal, dual = self.distances(start, end)
        if primal > 0 and dual > 0:
            self.stride *= min(max(((primal / dual) ** 0.5 / self.stride) ** 0.5, 0.25), 4)
