"""An adversary who picks a quadratic form.

Under the cost ``(x - y)' Ω (x - y)`` a plan pays ``<Ω, V>``, where V is the second moment of its
displacements. Where the clouds differ in a few directions, the optimum mixes a few plans and the
bundle method soon finds them. In noise it mixes hundreds, and the game moves to a set of pairs.
There interior points serve where their border is of a bearable size: if the worst form has a low
rank, or in few dimensions. Splitting does the rest. Each method hands its best moves to the next.
"""

from __future__ import annotations

import math

import numpy as np

from kantor._arrays import Floats
from kantor._solve import solve_points
from kantor.robust._displacements import Displacements
from kantor.robust._eigenspace import Eigenspace, Frame
from kantor.robust._forms import Fantope, Form, Forms, second_moment
from kantor.robust._game import Plan
from kantor.robust._network import Network
from kantor.robust._restricted import Estimate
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
# The operations in a round of interior points, in products of the border with itself, and those
# that the overhead of a step of splitting is worth.
_ROUND_PRODUCTS = 20
_STEP_OVERHEAD = 10**7
_LEAST_SPLITTING_STEPS = 150
_MOST_BORDER_ENTRIES = 2**24
# Eigenvalues within this many gaps of each other may yet coalesce. After a round that gained
# nothing, that reach grows by the second factor.
_NEAR_GAPS, _WIDENING = 3, 10
# The displacements that are formed at a time.
_BLOCK = 1024
# The error of a displacement, as a share of the clouds' extent.
_ROUNDING = 1e-14
# That in single precision, with a margin, and the least gap whose square is still in its range.
_SINGLE_ROUNDING, _LEAST_SINGLE = 3e-7, 1e-10


class Quadratic(StagedGame):
    """The move is a form. The clouds have an extent of about 1, and weights of total 1."""

    def __init__(self, x: Floats, y: Floats, forms: Forms, tol: float) -> None:
        stretch = _EASY_STRETCH if x.shape[1] <= _MOST_EASY_DIMENSIONS else _STRETCH
        super().__init__((len(x), len(y)), tol, forms, stretch)
        self.x, self.y, self.forms = x, y, forms
        self.move = forms.project(np.eye(x.shape[1]))
        self.needs_interior = False
        #: In gaps; infinite once the leading eigenvectors alone have failed.
        self.near: float = _NEAR_GAPS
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

    def moment(self, plan: Plan) -> Floats:
        rows, cols = np.divmod(plan.pairs, self.shape[1])
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK))
        parts = (second_moment(self.x[rows[k]] - self.y[cols[k]], plan.masses[k]) for k in blocks)
        return sum(parts, np.zeros(2 * self.x.shape[1:]))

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
        steps = self.prepare_interior()
        fits = steps < math.inf
        if fits and (self.needs_interior or steps < _LEAST_SPLITTING_STEPS):
            self.shifts = Displacements(self.x, self.y, network)
            return super().solve_round(network, potentials)

        stride, budget = self.stride / self.upper, int(min(steps, _MOST_SPLITTING_STEPS))
        share = float(np.clip(math.sqrt(self.gap / self.upper), *_ROUND_SHARES))
        aim = max(share * self.gap, _LAST_SHARE * self.allowed_gap) / 2**self.idle_rounds
        shifts = Displacements(self.x, self.y, network, self.precision_for(aim))
        splitting = Splitting(network, self.marginals, shifts, self.forms, stride)
        estimate = splitting.run(self.best_plan.on(self.pairs), self.move, potentials, aim, budget)
        # The lower bound needs a form that is in the set to the last digit.
        self.move = self.forms.project(splitting.form.array.astype(np.float64))
        self.stride = splitting.stride * self.upper
        self.needs_interior = not splitting.has_converged
        self.is_restricted = splitting.has_converged or fits
        return estimate

    def precision_for(self, aim: float) -> type:
        """Return the type for a round of splitting, which in single precision is twice as fast."""
        is_rough = aim > _SINGLE_ROUNDING * (self.size + math.sqrt(self.size)) > _LEAST_SINGLE
        return np.float32 if is_rough and self.idle_rounds == 0 else np.float64

    def prepare_interior(self) -> float:
        """Set the frame of a round of interior points, and return its price in splitting steps."""
        if not isinstance(self.forms, Fantope):
            return math.inf
        margin = self.near * _WIDENING**self.idle_rounds * self.gap
        moment, dims = self.moment(self.best_plan), self.x.shape[1]
        self.frame = Frame.fit(moment, self.move.array, self.forms.rank, margin)
        columns = self.frame.columns(dims)
        entries = columns * (columns + len(self.pairs))
        if entries > _MOST_BORDER_ENTRIES:
            return math.inf
        # A step of splitting finds the eigenvectors, and multiplies the points twice.
        step = dims**2 * (10 * dims + 4 * sum(self.shape)) + _STEP_OVERHEAD
        return float(_ROUND_PRODUCTS * columns * entries / step)

    def offer_estimate(self, network: Network, estimate: Estimate) -> bool:
        """Where rescaling fails, trim the masses and carry the rest by an exact solve."""
        if super().offer_estimate(network, estimate):
            return True
        masses = np.where(estimate.is_used, estimate.masses, 0)
        room = np.fmin(self.marginals / network.sums(masses), 1)
        masses *= np.minimum(room[network.rows], room[network.heads])
        a, b = np.split(np.maximum(self.marginals - network.sums(masses), 0), [len(self.x)])
        if a.sum() > 0 and b.sum() > 0:
            root = self.move.root()
            rest = solve_points(self.x @ root, self.y @ root, a / a.sum(), b / b.sum(), threads=1)
            parts = Plan(self.pairs, masses), Plan.of(rest)
            self.offer_plan(Plan.mix(parts, self.total * np.array([1, a.sum()])))
        return False

    def cone(self, masses: Floats, unit: float, level: float) -> Eigenspace:
        return Eigenspace(self.frame, self.shifts, unit, self.move.array, masses, level)

    def exposure(self) -> Floats:
        return np.zeros(len(self.pairs))

    def read_move(self, cone: Eigenspace) -> Form:
        if cone.has_failed:
            self.near, self.needs_interior = math.inf, False
        return self.forms.project(cone.form())
