"""An adversary who picks a quadratic form.

Under the cost ``(x - y)' Ω (x - y)`` a plan pays ``<Ω, V>``, where V is the second moment of its
displacements. Where the clouds differ in a few directions, the optimum mixes a few plans and the
bundle method soon finds them. In noise it mixes hundreds, and splitting on a set of pairs is far
faster. If the eigenvalues of V then coalesce, splitting slows down too, and interior points finish
where their border is of a bearable size. Each method hands its best moves to the next.
"""

from __future__ import annotations

import math

import numpy as np

from kantor._arrays import Floats
from kantor.robust._displacements import Displacements
from kantor.robust._forms import Fantope, Form, Forms, second_moment
from kantor.robust._game import Pairs, Plan
from kantor.robust._network import Network
from kantor.robust._restricted import Estimate
from kantor.robust._semidefinite import Semidefinite
from kantor.robust._splitting import Splitting
from kantor.robust._staged import StagedGame

# The bundle method's patience. In few dimensions it needs few plans, whatever the data.
_STRETCH, _EASY_STRETCH = 8, 20
_MOST_EASY_DIMENSIONS = 6
# The first stride of either method, relative to the cost.
_FIRST_STRIDE = 3.0
# A round of splitting aims at this share of the gap, and at no less than this share of `tol`.
_ROUND_SHARE = 0.03
_LAST_SHARE = 0.3
_MOST_SPLITTING_STEPS = 3000
# A round of interior points costs about this many steps of splitting for each column of the border.
_STEPS_PER_COLUMN = 1.5
_LEAST_SPLITTING_STEPS = 150
_MOST_BORDER_ENTRIES = 2**24
# The error of a displacement, as a share of the clouds' extent.
_ROUNDING = 1e-14


class Quadratic(StagedGame):
    """The move is a form. The clouds have an extent of about 1, and weights of total 1."""

    def __init__(self, x: Floats, y: Floats, forms: Forms, tol: float) -> None:
        stretch = _EASY_STRETCH if x.shape[1] <= _MOST_EASY_DIMENSIONS else _STRETCH
        super().__init__((len(x), len(y)), tol, forms, stretch)
        self.x, self.y, self.forms = x, y, forms
        self.move = forms.project(np.eye(x.shape[1]))
        self.needs_interior = False
        #: That of the splitting, relative to the cost.
        self.stride = _FIRST_STRIDE

    @property
    def rounding(self) -> float:
        return super().rounding + _ROUNDING * (math.sqrt(self.size) + _ROUNDING)

    def linearise(self) -> tuple[Floats, Floats]:
        root = self.move.root()
        self.clouds = self.x @ root, self.y @ root
        return self.clouds

    def block(self, rows: slice, cols: slice) -> Floats:
        x, y = self.clouds[0][rows], self.clouds[1][cols]
        return np.asarray(
            -2 * x @ y.T + np.square(x).sum(axis=1)[:, None] + np.square(y).sum(axis=1)
        )

    def displacements(self, pairs: Pairs) -> Floats:
        rows, cols = np.divmod(pairs, self.shape[1])
        return np.asarray(self.x[rows] - self.y[cols])

    def moment(self, plan: Plan) -> Floats:
        return second_moment(self.displacements(plan.pairs), plan.masses)

    def worst_case(self, plan: Plan) -> tuple[float, float]:
        value = max(self.forms.worst_case(self.moment(plan)), 0.0)
        return value, value

    def worst_form(self) -> tuple[Floats, Floats]:
        """Return the form's eigenvalues and eigenvectors, from the greatest."""
        root = self.worst.root()
        form, moment = root @ root.T, self.moment(self.best_plan)
        # Equal eigenvalues are put in the order of the displacements along them.
        vectors = np.linalg.eigh(form + 1e-12 * moment / (self.upper or 1.0))[1][:, ::-1]
        return np.square(vectors.T @ root).sum(axis=1), vectors

    def unit(self) -> float:
        return self.upper / _FIRST_STRIDE

    def solve_round(self, network: Network, potentials: Floats) -> Estimate:
        dims = self.x.shape[1]
        columns = dims * (dims + 1) // 2
        entries = columns * (columns + len(self.pairs))
        fits = isinstance(self.forms, Fantope) and entries <= _MOST_BORDER_ENTRIES
        budget = int(_STEPS_PER_COLUMN * columns) if fits else _MOST_SPLITTING_STEPS
        if fits and (self.needs_interior or budget < _LEAST_SPLITTING_STEPS):
            return super().solve_round(network, potentials)

        moves, stride = Displacements(self.x, self.y, network), self.stride / self.upper
        splitting = Splitting(network, self.marginals, moves, self.forms, stride)
        aim = max(_ROUND_SHARE * self.gap, _LAST_SHARE * self.allowed_gap) / 2**self.idle_rounds
        estimate = splitting.run(self.best_plan.on(self.pairs), self.move, potentials, aim, budget)
        self.move, self.stride = splitting.form, splitting.stride * self.upper
        self.needs_interior = not splitting.has_converged
        self.is_restricted = splitting.has_converged or fits
        return estimate

    def cone(self, masses: Floats, unit: float, level: float) -> Semidefinite:
        moves = self.displacements(self.pairs) / math.sqrt(unit)
        rank = round(self.move.array.trace())
        return Semidefinite(moves, rank, self.move.array, masses, level)

    def exposure(self) -> Floats:
        return np.zeros(len(self.pairs))

    def read_move(self, cone: Semidefinite) -> Form:
        return self.forms.project(cone.sides[0])
