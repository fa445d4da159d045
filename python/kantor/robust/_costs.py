"""Transport against the worst of a set of cost matrices."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from statistics import NormalDist

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import ArrayLike, Floats
from kantor._libraries import Inputs, untraced
from kantor._operation import Arrays, Spec, Values, sum_to
from kantor._problem import Problem
from kantor._sparse_plan import SparsePlan
from kantor.robust._ellipsoid import Box, Ellipsoid
from kantor.robust._inputs import read_scenarios, read_uncertain
from kantor.robust._operation import RobustSolve
from kantor.robust._results import MinimaxTransport, UncertainTransport
from kantor.robust._scenarios import Scenarios


@untraced
def minimax(
    costs: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    tol: float | None = 1e-6,
    max_iter: int = 1000,
    threads: int | None = None,
    progress: bool = False,
) -> MinimaxTransport:
    """Find the plan whose greatest cost, over several cost matrices, is least.

    Parameters
    ----------
    costs
        Shape ``(..., k, n, m)``, or a list of ``k`` matrices. Entries may be negative. A pair that
        is ``+inf`` in any of them, or absent from a sparse one, is forbidden.
    a, b
        Weights with equal totals, as for `kantor.solve`.
    tol
        The gap at which to stop, relative to the cost. A gap of 1e-11 of the size of its terms is
        rounding, and also counts as closed. With None, the result is the best that ``max_iter``
        solves reach, with its true ``gap``.
    max_iter
        The most exact solves.
    threads, progress
        As for `kantor.solve`.

    Returns
    -------
    MinimaxTransport
        The plan, its worst ``cost``, the worst ``weights`` on the costs, and the ``gap``.

    Raises
    ------
    InfeasibleError
        If no plan avoids the forbidden pairs.
    ConvergenceError
        If the gap does not reach ``tol``. Its ``transport`` is the result so far.

    Examples
    --------
    Either matching is free under one cost and dear under the other, so the plan hedges:

    >>> from kantor import robust
    >>> result = robust.minimax([[[0, 1], [1, 0]], [[1, 0], [0, 1]]])
    >>> round(float(result.cost), 5)
    0.5
    >>> result.plan().round(3)
    array([[0.25, 0.25],
           [0.25, 0.25]])
    """
    problem, inputs = read_scenarios(costs, a, b)
    problem.set_options(None, threads, progress)
    return _MinimaxSolve(problem, inputs, tol, max_iter).run(inputs)


@untraced
def solve_box(
    cost: ArrayLike,
    deviation: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    radius: float = 1.0,
    threads: int | None = None,
    progress: bool = False,
) -> UncertainTransport:
    """Find the best plan if each entry may lie anywhere in ``cost ± radius * deviation``.

    The upper corner is the worst for every plan, so this is one exact solve and the gap is 0.

    Parameters
    ----------
    cost, a, b, threads, progress
        As for `kantor.solve`.
    deviation
        Finite and non-negative, of any shape that broadcasts with ``cost``.
    radius
        The half-width of the box, in deviations.

    Examples
    --------
    >>> from kantor import robust
    >>> float(robust.solve_box([[0, 1], [1, 0]], [[3, 0], [0, 3]]).cost)
    1.0
    """
    problem, inputs = read_uncertain(cost, deviation, a, b)
    problem.set_options(None, threads, progress)
    return _UncertainSolve(problem, inputs, 1e-6, 1, Box, radius).run(inputs)


@untraced
def solve_ellipsoid(
    cost: ArrayLike,
    deviation: ArrayLike,
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    *,
    radius: float | None = None,
    quantile: float | None = None,
    tol: float | None = 1e-6,
    max_iter: int = 1000,
    threads: int | None = None,
    progress: bool = False,
) -> UncertainTransport:
    """Find the best plan against every matrix C with ``norm((C - cost) / deviation) <= radius``.

    It minimises ``sum(P * cost) + radius * norm(P * deviation)``, in the Frobenius norm.

    Parameters
    ----------
    cost, a, b
        As for `kantor.solve`.
    deviation
        Finite and non-negative, of any shape that broadcasts with ``cost``. An entry whose
        deviation is 0 is certain.
    radius
        By default 1.
    quantile
        Instead of a radius, a level from 0.5 to below 1. If the entries are independent Gaussians
        with means ``cost`` and standard deviations ``deviation``, the plan minimises this quantile
        of its cost, and the result's ``cost`` is that quantile.
    tol, max_iter, threads, progress
        As for `minimax`.

    Examples
    --------
    >>> from kantor import robust
    >>> result = robust.solve_ellipsoid([[1, 1], [1, 1]], 1.0, quantile=0.95)
    >>> round(float(result.cost), 4)
    1.8224
    """
    if quantile is not None:
        if radius is not None:
            raise ValueError("radius and quantile exclude each other; pass one of them")
        # Below the median the problem is not convex.
        _checks.number(quantile, "quantile", least=0.5)
        radius = NormalDist().inv_cdf(_checks.fraction(quantile, "quantile", strict=True))
    problem, inputs = read_uncertain(cost, deviation, a, b)
    problem.set_options(None, threads, progress)
    radius = 1.0 if radius is None else radius
    return _UncertainSolve(problem, inputs, tol, max_iter, Ellipsoid, radius).run(inputs)


class _MinimaxSolve(RobustSolve[MinimaxTransport]):
    differentiable = ("costs", "a", "b")
    names = ("cost", "gap", "weights")
    result = MinimaxTransport

    def __init__(self, problem: Problem, inputs: Inputs, tol: object, max_iter: object) -> None:
        super().__init__(problem, inputs, tol, max_iter)
        self.count = inputs.arrays["costs"].shape[-3]

    def check_numbers(self, arrays: Arrays) -> None:
        super().check_numbers(arrays)
        costs = arrays["costs"]
        if costs.size and not costs.min() > -np.inf:
            _checks.refuse(costs, np.isnan(costs), "costs", "contains NaN")
            _checks.refuse(costs, costs == -np.inf, "costs", "contains -inf")

    def solve_one(self, arrays: Arrays) -> tuple[Arrays, str | None]:
        game = Scenarios(_arrays.as_floats(arrays["costs"]), self.tol)
        result, shortfall = self.play(game, arrays["a"], arrays["b"])
        return result | {"weights": game.worst.positive()}, shortfall

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        gradients = self.weight_gradients(arrays, cotangents[0], wanted)
        if "costs" in wanted:
            plan = SparsePlan(self.problem, self.batch, arrays)
            shape = arrays["costs"].shape
            slopes = np.moveaxis(cotangents[0][..., None] * arrays["weights"], -1, 0)
            parts = [
                plan.weighted_sum(slope, shape[:-3] + shape[-2:], self.dtype) for slope in slopes
            ]
            gradients["costs"] = np.stack(parts, axis=-3)
        return gradients

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((), self.dtype), Spec((), self.dtype), Spec((self.count,), self.dtype)]

    def state_specs(self) -> dict[str, Spec]:
        return super().state_specs() | {"weights": Spec((self.count,), np.float64)}


class _UncertainSolve(RobustSolve[UncertainTransport]):
    differentiable = ("cost", "deviation", "a", "b")
    names = ("cost", "gap", "worst_cost")
    result = UncertainTransport

    def __init__(
        self,
        problem: Problem,
        inputs: Inputs,
        tol: object,
        max_iter: object,
        region: type[Box | Ellipsoid],
        radius: object,
    ) -> None:
        super().__init__(problem, inputs, tol, max_iter)
        self.region = region
        self.radius = _checks.number(radius, "radius")

    def check_numbers(self, arrays: Arrays) -> None:
        super().check_numbers(arrays)
        deviation = arrays["deviation"]
        _checks.finite(deviation, "deviation")
        _checks.refuse(deviation, deviation < 0, "deviation", "has a negative entry")

    def solve_one(self, arrays: Arrays) -> tuple[Arrays, str | None]:
        nominal = np.ascontiguousarray(arrays["cost"], np.float64)
        axes = np.empty_like(nominal)
        with np.errstate(over="ignore"):
            np.multiply(arrays["deviation"], np.float64(self.radius), out=axes)
        # An infinite corner would pass for a forbidden pair.
        if math.isinf(float(nominal.max(where=nominal < np.inf, initial=0)) + float(axes.max())):
            raise OverflowError("cost + radius * deviation is too large for float64; rescale them")
        game = self.region(nominal, axes, self.tol)
        result, shortfall = self.play(game, arrays["a"], arrays["b"])
        return result | {"worst_cost": game.worst_cost()}, shortfall

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        gradients = self.weight_gradients(arrays, cotangents[0], wanted)
        plan: Floats = SparsePlan(self.problem, self.batch, arrays).dense(_arrays.FLOAT64)
        pulled = cotangents[0][..., None, None] * plan
        if "cost" in wanted:
            gradients["cost"] = sum_to(pulled, arrays["cost"].shape)
        if "deviation" in wanted:
            if self.region is Ellipsoid:
                risks = (arrays["deviation"] * plan).reshape(*self.batch, -1)
                pulled = pulled * _arrays.polar(risks)[1].reshape(plan.shape)
            gradients["deviation"] = sum_to(self.radius * pulled, arrays["deviation"].shape)
        return gradients

    def value_specs(self) -> Sequence[Spec]:
        shape = self.problem.rows, self.problem.cols
        return [Spec((), self.dtype), Spec((), self.dtype), Spec(shape, self.dtype)]
