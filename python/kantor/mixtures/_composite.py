"""f-divergences between mixtures, and the transport that bounds them (Nguyen 2013)."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any

import numpy as np

from kantor._arrays import FLOAT64, Array, Floats
from kantor._errors import InfeasibleError
from kantor._exact import ExactSolve
from kantor._libraries import untraced
from kantor._operation import Arrays
from kantor._problem import Problem
from kantor._sparse_plan import PaddedPlan
from kantor.mixtures._densities import Densities
from kantor.mixtures._generators import Divergence, generator_for
from kantor.mixtures._measures import check_entries
from kantor.mixtures._mixing import select


@untraced
def composite_distance(
    first: Any, second: Any, *, divergence: Divergence = "hellinger", threads: int | None = None
) -> Array:
    """Compute the cost of transport between components, at the price of their f-divergence.

    No root is taken. The result is at least `mixture_divergence`, and is infinite if every plan
    uses an infinite divergence. It has no gradient.

    Parameters
    ----------
    first, second
        Each is a Gaussian mixture, as for `gaussian_mixture_distance` but with no singular
        covariance, or ``(weights, components)``. Components are a list of one-dimensional
        ``scipy.stats`` distributions, continuous or on the integers, or one frozen distribution
        with a vector of parameters.
    divergence
        The convex function in ``integral(f * phi(g / f))``, where f is from ``first``:
        ``"hellinger"``, the squared Hellinger distance, ``(sqrt(u) - 1) ** 2 / 2``;
        ``"total_variation"``, ``abs(u - 1) / 2``; ``"kl"``, ``-log(u)``; or a function of an array
        of ratios that is zero at 1. Between Gaussians of unequal covariances in more than one
        dimension it must be ``"hellinger"`` or ``"kl"``.
    threads
        As for `kantor.solve`.

    Raises
    ------
    ConvergenceError
        If quadrature cannot vouch for seven digits. It usually reaches ten.

    Examples
    --------
    >>> from scipy import stats
    >>> from kantor import mixtures
    >>> first = [0.5, 0.5], stats.poisson([2, 30])
    >>> second = [0.5, 0.5], [stats.poisson(30), stats.poisson(3)]
    >>> round(float(mixtures.composite_distance(first, second, divergence="kl")), 6)
    0.094535
    """
    solver, arrays = _transport_problem(first, second, divergence, threads)
    solver.cost_only = True
    return solver.densities.outward(solver.least_costs(arrays))


@untraced
def composite_plan(
    first: Any, second: Any, *, divergence: Divergence = "hellinger", threads: int | None = None
) -> Array:
    """Match the components of two mixtures, as `composite_distance` does.

    Returns
    -------
    Array
        Shape ``(..., k, l)``, as for `mixing_plan`.

    Raises
    ------
    InfeasibleError
        If the distance is infinite.

    Examples
    --------
    >>> from scipy import stats
    >>> from kantor import mixtures
    >>> mixtures.composite_plan(([1, 3], stats.laplace([0, 5])), ([3, 1], stats.laplace([6, 1])))
    array([[0.  , 0.25],
           [0.75, 0.  ]])
    """
    solver, arrays = _transport_problem(first, second, divergence, threads)
    try:
        *_, rows, cols, masses = solver.solve(arrays)
    except InfeasibleError:
        raise InfeasibleError("no plan between first and second has a finite divergence") from None
    plan = PaddedPlan(solver.problem, solver.batch, {"rows": rows, "cols": cols, "masses": masses})
    return solver.densities.inputs.library.outward(plan.dense(solver.densities.inputs.dtype))


@untraced
def mixture_divergence(first: Any, second: Any, *, divergence: Divergence = "hellinger") -> Array:
    """Compute the f-divergence between the densities of two mixtures on a line.

    Parameters
    ----------
    first, second, divergence
        As for `composite_distance`. Only single Gaussians may have more than one dimension.

    Examples
    --------
    >>> from kantor import mixtures
    >>> first, second = ([0.5, 0.5], [-1, 1], 1.0), ([1], [0], 2.0)
    >>> round(float(mixtures.mixture_divergence(first, second, divergence="kl")), 4)
    0.0097
    >>> round(float(mixtures.composite_distance(first, second, divergence="kl")), 4)
    0.3466
    """
    generator = generator_for(divergence)
    densities = Densities(first, second, None)
    return densities.outward(densities.between_mixtures(generator))


def _transport_problem(
    first: Any, second: Any, divergence: object, threads: object
) -> tuple[_Solve, Arrays]:
    generator = generator_for(divergence)
    densities = Densities(first, second, threads)
    cost, problem = densities.between_components(generator), densities.problem
    problem.metric, problem.p = None, 1.0
    arrays = {"a": densities.arrays["a"], "b": densities.arrays["b"], "cost": cost}
    return _Solve(problem, densities), arrays


class _Solve(ExactSolve):
    """Transport between components, whose errors speak of the caller's mixtures."""

    def __init__(self, problem: Problem, densities: Densities) -> None:
        super().__init__(problem, FLOAT64)
        self.densities = densities

    def check(self, result: tuple[Any, ...], arrays: Arrays) -> tuple[Any, ...]:
        if result[0]:
            check_entries(self.densities.arrays, self.densities.names)
        return super().check(result, arrays)

    def least_costs(self, arrays: Arrays) -> Floats:
        """Solve a batch in which a problem that has no plan costs infinity."""
        try:
            return self.forward(arrays)[0][0]
        except InfeasibleError:
            costs = np.full(self.batch, np.inf)
        if self.batch:
            single = ExactSolve(dataclasses.replace(self.problem, batch=()), FLOAT64)
            for index in np.ndindex(self.batch):
                with contextlib.suppress(InfeasibleError):
                    costs[index] = single.forward(select(arrays, self.batch, index))[0][0]
        return costs
