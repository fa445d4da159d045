"""An adversary who picks a quadratic form.

Under the cost ``(x - y)' Ω (x - y)`` a plan pays ``<Ω, V>``, where V is the second moment of its
displacements. Where the clouds differ in a few directions, the optimum mixes a few plans and the
bundle method soon finds them. In noise it mixes hundreds, and the game moves to a set of pairs.
There interior points serve where their border is of a bearable size: if one subspace is clearly the
worst, or in few dimensions. Splitting does the rest. Each method hands its best moves to the next.
"""

from __future__ import annotations

import math

import numpy as np

from kantor._arrays import Floats
from kantor.robust._displacements import Displacements
from kantor.robust._eigenspace import Eigenspace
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
# A round of splitting aims at a share of the gap in this range, the greater while many pairs are
# still missing, and at no less than the last share of `tol`.
_ROUND_SHARES = (0.03, 0.3)
_LAST_SHARE = 0.3
_MOST_SPLITTING_STEPS = 3000
# A round of interior points costs about this many steps of splitting for each column of the border.
_STEPS_PER_COLUMN = 1.5
_LEAST_SPLITTING_STEPS = 150
_MOST_BORDER_ENTRIES = 2**24
# If a plan's first eigenvalues stand t gaps above the rest, the worst form has a trace of at most
# 1 / t outside their subspace.
_CLEAR_GAPS = 10
# The error of a displacement, as a share of the clouds' extent.
_ROUNDING = 1e-14


class Quadratic(StagedGame):
    """The move is a form. The clouds have an extent of about 1, and weights of total 1."""

    def __init__(self, x: Floats, y: Floats, forms: Forms, tol: float) -> None:
        stretch = _EASY_STRETCH if x.shape[1] <= _MOST_EASY_DIMENSIONS else _STRETCH
        super().__init__((len(x), len(y)), tol, forms, stretch)
        self.x, self.y, self.forms = x, y, forms
        self.move = forms.project(np.eye(x.shape[1]))
        #: That of the subspace, or 0 if the forms are no projections.
        self.rank = forms.rank if isinstance(forms, Fantope) else 0
        #: Whether the present round counts on one worst subspace, and whether such a round failed.
        self.is_smooth = self.was_misled = False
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
        self.shifts = Displacements(self.x, self.y, network)
        if self.is_smooth and self.idle_rounds:
            self.was_misled, self.move = True, self.worst
        self.is_smooth = not self.was_misled and self.has_clear_subspace()
        dims = self.x.shape[1]
        columns = dims * (dims + 1) // 2
        fits = self.rank > 0 and self.can_border(columns)
        budget = int(_STEPS_PER_COLUMN * columns) if fits else _MOST_SPLITTING_STEPS
        if self.is_smooth or (fits and (self.needs_interior or budget < _LEAST_SPLITTING_STEPS)):
            return super().solve_round(network, potentials)

        stride = self.stride / self.upper
        splitting = Splitting(network, self.marginals, self.shifts, self.forms, stride)
        share = float(np.clip(math.sqrt(self.gap / self.upper), *_ROUND_SHARES))
        aim = max(share * self.gap, _LAST_SHARE * self.allowed_gap) / 2**self.idle_rounds
        estimate = splitting.run(self.best_plan.on(self.pairs), self.move, potentials, aim, budget)
        self.move, self.stride = splitting.form, splitting.stride * self.upper
        self.needs_interior = not splitting.has_converged
        self.is_restricted = splitting.has_converged or fits
        return estimate

    def can_border(self, columns: int) -> bool:
        return columns * (columns + len(self.pairs)) <= _MOST_BORDER_ENTRIES

    def has_clear_subspace(self) -> bool:
        columns = self.rank * (self.x.shape[1] - self.rank)
        if columns == 0 or not self.can_border(columns):
            return False
        values = np.linalg.eigvalsh(self.moment(self.best_plan))
        return bool(values[-self.rank] - values[-self.rank - 1] > _CLEAR_GAPS * self.gap)

    def cone(self, masses: Floats, unit: float, level: float) -> Eigenspace | Semidefinite:
        if self.is_smooth:
            return Eigenspace(self.shifts, self.rank, masses, unit)
        moves = self.shifts.vectors / math.sqrt(unit)
        return Semidefinite(moves, self.rank, self.move.array, masses, level)

    def exposure(self) -> Floats:
        return np.zeros(len(self.pairs))

    def read_move(self, cone: Eigenspace | Semidefinite) -> Form:
        return self.forms.project(cone.form())
