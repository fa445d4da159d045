"""The Frank-Wolfe loop over transport plans: linearise, solve, step.

`frank_wolfe` owns the warm starts and the stopping. An `Objective` owns the step, which is what
differs between penalties: a full one if the penalty is concave, the best mixture of the plans seen
(`Hull`) if it is quadratic, or a move of the cost itself if the penalty is a maximum over costs.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from kantor._arrays import Array, Floats
from kantor._errors import ConvergenceError
from kantor._solve import solve, solve_points
from kantor._transport import Transport

# Gaps are differences of objectives, and below this share of one they are rounding.
_ROUNDING = 1e-12
# The threads of BLAS spin for a while after a step, and would hold up those of a short solve.
_LEAST_SHARED_ENTRIES = 2**22
# What a hull may keep, in plans and in bytes.
_MOST_PLANS = 200
_MOST_BYTES = 2**28
# A hull's tangent follows the best mixture for this many steps, then by a share that falls.
_PLAIN_STEPS = 4
_LEAST_SHARE = 0.2


class Progress(NamedTuple):
    """The state of a minimisation after one step."""

    value: float
    #: The duality gap of a convex problem; otherwise what the step changed.
    gap: float
    #: What the tolerance is relative to.
    scale: float
    #: Options for the next solve, such as a better `init` than the last solution.
    hints: dict[str, Any] | None = None


class Objective(Protocol):
    """A function of the plan, with the state of its minimisation."""

    def linearise(self) -> Floats | tuple[Floats, Floats]:
        """Return the next cost, which the next call may overwrite.

        Two clouds stand for the squared distances between them.
        """

    def step(self, transport: Transport) -> Progress:
        """Move on, given the solution for that cost."""

    def plan(self) -> Array:
        """Return the plan reached, as a dense or a SciPy array."""


def frank_wolfe(
    objective: Objective,
    *,
    tol: float | None,
    max_iter: int,
    threads: int | None = None,
    **options: Any,
) -> list[float]:
    """Minimise until the gap is within `tol` of its scale, and return the value after each step.

    The `options` are the weights and options of `kantor.solve`: entropy and relaxed marginals stay
    in the solves, and are not linearised. ``tol=None`` spends up to `max_iter` solves and claims
    nothing. Otherwise, to run out of them is a `ConvergenceError`.
    """
    start: dict[str, Any] = {}
    values = []
    for _ in range(max_iter):
        cost = objective.linearise()
        entries = len(cost[0]) * len(cost[1]) if isinstance(cost, tuple) else cost.size
        if threads is None and entries < _LEAST_SHARED_ENTRIES:
            threads = 1
        solver = partial(solve_points, *cost) if isinstance(cost, tuple) else partial(solve, cost)
        transport = solver(threads=threads, **(options | start))
        value, gap, scale, hints = objective.step(transport)
        start = {"init": transport} | (hints or {})
        values.append(value)
        if gap <= (tol or 0) * scale + _ROUNDING * abs(value):
            return values
    if tol is None:
        return values
    raise ConvergenceError(
        f"the relative gap is {gap / scale if scale else np.inf:.3g} after {max_iter} solves, "
        f"which does not meet tol={tol:g}; raise max_iter or tol"
    )


class Quadratic(Protocol):
    """A convex penalty ``<P, H P> / 2``, whose gradient ``H P`` is taken in two linear stages."""

    def factors(self, plan: Array) -> Floats:
        """Return the gradient in its most compact form, as a flat array."""

    def gradient(self, factors: Floats) -> Floats:
        """Expand that into a matrix."""

    def products(self, plan: Array, table: Floats) -> Floats:
        """Return the inner product of a plan with the gradient in each row of factors."""


class Hull:
    """A quadratic penalty, minimised over the mixtures of the plans seen so far.

    Weighing them all afresh at each step takes far fewer solves than a line search towards the
    last one, and the penalty is evaluated only on the solver's plans, which are sparse if
    `is_exact`. The gap is measured against all that has been gained over the first plan.

    The tangent at any point gives a lower bound. That at the best mixture zigzags, so it is taken
    at a running average Q of those mixtures (the smoothing of column generation).
    """

    def __init__(self, cost: Floats, penalty: Quadratic, *, is_exact: bool) -> None:
        self.cost = cost
        self.penalty = penalty
        self.is_exact = is_exact
        # Each plan has a row of `factors`.
        self.plans: list[Any] = []
        self.factors: Floats = np.empty((0, 0))
        # For weights w the objective is `own @ w + w @ gram @ w / 2`. With entropy in `own` that
        # is an upper bound, by convexity, and still within the gap of the optimum.
        self.weights: Floats = np.empty(0)
        self.own: Floats = np.empty(0)
        self.gram: Floats = np.empty((0, 0))
        # Q is held as its factors, its penalty, and `<P, H Q>` for each plan P.
        self.tangent: Floats = np.empty(0)
        self.tangent_penalty = 0.0
        self.slopes: Floats = np.empty(0)
        self.linearised = cost.copy()
        self.first_value = 0.0
        self.lower_bound = -np.inf
        self.steps = 0

    def linearise(self) -> Floats:
        return self.linearised

    def step(self, transport: Transport) -> Progress:
        self.steps += 1
        solved = float(transport.objective)
        self.lower_bound = max(self.lower_bound, solved - self.tangent_penalty)
        self.add(transport.sparse_plan() if self.is_exact else transport.plan(), solved)
        self.weights = _lower_on_simplex(self.own, self.gram, self.weights)
        for index in np.flatnonzero(self.weights == 0)[::-1]:
            self.remove(int(index))
        if len(self.plans) == len(self.factors):
            self.merge_lightest()

        penalty = float(self.weights @ self.gram @ self.weights) / 2
        value = float(self.own @ self.weights) + penalty
        if self.steps == 1:
            self.first_value = value
        self.move_tangent(penalty, min(max(_PLAIN_STEPS / self.steps, _LEAST_SHARE), 1))
        rounding = 16 * float(np.finfo(self.factors.dtype).eps) * abs(penalty)
        return Progress(value, value - self.lower_bound - rounding, self.first_value - value)

    def plan(self) -> Array:
        return sum(w * plan for w, plan in zip(self.weights, self.plans, strict=True))

    def move_tangent(self, penalty: float, share: float) -> None:
        """Take Q a share of the way to the best mixture, whose `penalty` is given."""
        kept = 1 - share
        cross = float(self.weights @ self.slopes)
        self.tangent_penalty *= kept**2
        self.tangent_penalty += kept * share * cross + share**2 * penalty
        self.slopes = kept * self.slopes + share * self.gram @ self.weights
        weights = (share * self.weights).astype(self.factors.dtype)
        self.tangent *= kept
        self.tangent += weights @ self.factors[: len(weights)]
        np.add(self.cost, self.penalty.gradient(self.tangent), out=self.linearised)

    def add(self, plan: Array, solved: float) -> None:
        """Take in a plan at weight zero, given its objective under the linearised cost."""
        factors = self.penalty.factors(plan)
        if not self.plans:
            size = factors.nbytes + (0 if self.is_exact else plan.nbytes)
            capacity = min(max(_MOST_BYTES // size, 4), _MOST_PLANS)
            self.factors = np.empty((capacity, len(factors)), factors.dtype)
            self.tangent = np.zeros_like(factors)
        self.factors[len(self.plans)] = factors
        self.plans.append(plan)
        products = self.penalty.products(plan, self.factors[: len(self.plans)])
        (slope,) = self.penalty.products(plan, self.tangent[None])
        self.slopes = np.append(self.slopes, slope)
        self.own = np.append(self.own, solved - slope)
        self.weights = np.append(self.weights, 0.0 if len(self.weights) else 1.0)
        self.gram = np.pad(self.gram, (0, 1))
        self.gram[-1] = self.gram[:, -1] = products

    def remove(self, index: int) -> None:
        """Forget a plan. The last one takes its place."""
        order = np.arange(len(self.plans))
        order[index] = order[-1]
        self.factors[index] = self.factors[order[-1]]
        order = order[:-1]
        self.plans = [self.plans[k] for k in order]
        self.weights, self.own = self.weights[order], self.own[order]
        self.slopes = self.slopes[order]
        self.gram = self.gram[np.ix_(order, order)]

    def merge_lightest(self) -> None:
        """Make room by replacing two plans with their mixture, which leaves the whole as it is."""
        first, second = np.argsort(self.weights)[:2]
        total = self.weights[first] + self.weights[second]
        share = float(self.weights[second] / total)
        tables: list[Any] = [
            self.plans,
            self.factors,
            self.own,
            self.slopes,
            self.gram,
            self.gram.T,
        ]
        for table in tables:
            table[first] = (1 - share) * table[first] + share * table[second]
        self.weights[first] = total
        self.remove(int(second))


def minimise_on_simplex(linear: Floats, gram: Floats, start: Floats) -> Floats:
    """Minimise ``linear @ w + w @ gram @ w / 2`` over the whole simplex, by active sets."""
    weights = start.copy()
    entering = None
    for _ in range(2 * len(start)):
        slopes = linear + gram @ weights
        is_free = weights > 0
        steepest = slopes.argmin()
        if entering is not None and (is_free[steepest] or steepest == entering):
            break
        entering = steepest
        is_free[entering] = True
        free = np.flatnonzero(is_free)
        weights[free] = _lower_on_simplex(linear[free], gram[free][:, free], weights[free])
    return weights


def _lower_on_simplex(linear: Floats, gram: Floats, start: Floats) -> Floats:
    """Minimise ``linear @ w + w @ gram @ w / 2``, dropping each weight that reaches zero."""
    weights, active = start, np.arange(len(start))
    while len(active) > 1:
        # The moves that keep the total are transfers from the heaviest plan to the others.
        base = active[weights[active].argmax()]
        others = active[active != base]
        slopes = linear + gram @ weights
        descent = slopes[base] - slopes[others]
        against = gram[others] - gram[base]
        curvature = against[:, others] - against[:, [base]]
        # Along a flat direction the move is long, and ends on the boundary.
        ridge = 1e-12 * max(np.abs(gram).max(), np.abs(descent).max()) or 1.0
        move = np.zeros_like(weights)
        move[others] = np.linalg.solve(curvature + ridge * np.eye(len(others)), descent)
        move[base] = -move.sum()
        crossing = np.flatnonzero(weights + move < 0)
        if len(crossing) == 0:
            return weights + move
        room = weights[crossing] / -move[crossing]
        dropped = crossing[room.argmin()]
        weights = np.maximum(weights + room.min() * move, 0)
        weights[dropped] = 0
        active = active[active != dropped]
    return weights
