"""Transport between the components of Gaussian mixtures, as operations."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _native
from kantor._arrays import Floats
from kantor._gaussian import alignment, bures
from kantor._libraries import Inputs
from kantor._operation import Arrays, Shape, Values, sum_to
from kantor._problem import Problem
from kantor._sparse_plan import PaddedPlan, SparsePlan, sum_rows
from kantor.mixtures._measures import GAUSSIAN_NAMES
from kantor.mixtures._mixing import MixtureDistance

COVARIANCES = ("x_cov", "y_cov")

_NO_HINTS = (None,) * 5

# The longest move in the unit of a solve, which leaves room for squares of far shorter ones.
_LONGEST = 2.0**400


def gaussian_solver(inputs: Inputs, problem: Problem) -> GaussianDistance:
    """Return the operation that suits the covariances."""
    are_diagonal = inputs.arrays["x_cov"].shape[-1] == inputs.arrays["y_cov"].shape[-1] == 1
    return (DiagonalDistance if are_diagonal else FullDistance)(inputs, problem)


class GaussianDistance(MixtureDistance):
    """The mixture Wasserstein distance."""

    differentiable = ("a", "x", "x_cov", "b", "y", "y_cov")
    names = GAUSSIAN_NAMES

    def __init__(self, inputs: Inputs, problem: Problem) -> None:
        super().__init__(problem, inputs.dtype)
        self.precisions = inputs.precisions

    def factors(self, arrays: Arrays, key: str, call: _native.Call) -> Floats:
        """Check and factor one side's covariances."""
        name, dims = self.names[key], arrays["x"].shape[-1]
        return bures.factors(arrays[key], dims, self.precisions[name], name, call)


class DiagonalDistance(GaussianDistance):
    """Gaussians with diagonal covariances are as far apart as the points (mean, deviation)."""

    def deviations(self, arrays: Arrays, key: str) -> Floats:
        """Check one side's variances and return their roots."""
        return np.sqrt(bures.variances(arrays[key], self.names[key]))

    def as_points(self, arrays: Arrays) -> Arrays:
        """Return the arguments with the deviations as further coordinates."""
        x, y = self.problem.clouds(arrays)[:2]
        x_deviations, y_deviations = (self.deviations(arrays, key) for key in COVARIANCES)
        return arrays | {"x": _joined(x, x_deviations), "y": _joined(y, y_deviations)}

    def call_native(
        self, arrays: Arrays, report: Callable[[int, int], None] | None
    ) -> tuple[Any, ...]:
        return super().call_native(self.as_points(arrays), report)

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        gradients = super().backward(self.as_points(arrays), cotangents, {*wanted, "x"})
        for side, key in zip("xy", COVARIANCES, strict=True):
            in_means, in_deviations = np.split(gradients[side], 2, axis=-1)
            deviations = self.deviations(arrays, key)
            # At a variance of zero the slope is infinite, and is given as zero.
            slopes = np.divide(0.5, deviations, out=np.zeros_like(deviations), where=deviations > 0)
            gradients[side] = sum_to(in_means, arrays[side].shape)
            gradients[key] = (sum_to(in_deviations, deviations.shape) * slopes)[..., None]
        return gradients


class FullDistance(GaussianDistance):
    """Any covariances."""

    def call_native(
        self, arrays: Arrays, report: Callable[[int, int], None] | None
    ) -> tuple[Any, ...]:
        call = self.problem.native_call(self.batch, arrays, report)
        f, g = self.factors(arrays, "x_cov", call), self.factors(arrays, "y_cov", call)
        apart = _all_distances(*self.problem.clouds(arrays)[:2], call)
        rows, cols, dims = f.shape[-3], g.shape[-3], f.shape[-1]
        # Otherwise every distance takes less time than finding out which are needed.
        if min(rows, cols) > 2 and dims > 5 and rows * cols * dims**3 > 1e6:
            return self.solve_lazily(apart, f, g, call)
        lengths = np.hypot(apart, bures.distances(f, g, call))
        return _solve(lengths, call, self.cost_only)[0]

    def solve_lazily(
        self, apart: Floats, f: Floats, g: Floats, call: _native.Call
    ) -> tuple[Any, ...]:
        """Solve on lower bounds, making them exact until the plan uses exact ones alone.

        Such a plan is optimal, since every other costs at least its bounds. Two Gaussians are no
        nearer than their marginals are. Each round measures more pairs than the last, those of
        least reduced cost, so the rounds are few even if the bounds are loose.
        """
        shape = (*self.batch, self.problem.rows, self.problem.cols)
        apart = np.broadcast_to(apart, shape)
        lengths = np.hypot(apart, _all_distances(bures.deviations(f), bures.deviations(g), call))
        is_bound = np.ones(shape, bool)
        pairs, nodes = shape[-2] * shape[-1], shape[-2] + shape[-1]
        quota = nodes
        # Finer bounds take as long as two distances for each component, so are kept in reserve.
        may_refine = pairs > 4 * nodes
        while True:
            result, cost = _solve(lengths, call, False)
            if result[0]:
                return result
            *_, row_potentials, col_potentials, rows, cols, masses = result
            entries = {"rows": rows, "cols": cols, "masses": masses}
            plan = PaddedPlan(self.problem, self.batch, entries).dense(_arrays.FLOAT64)
            wanted = is_bound & (plan > 0)
            if not wanted.any():
                return result
            if may_refine and quota > nodes:
                finer = np.hypot(apart, bures.lower_bounds(f, g, call))
                np.maximum(lengths, finer, out=lengths, where=is_bound)
                may_refine, quota = False, nodes
                continue
            reduced = cost - row_potentials[..., :, None] - col_potentials[..., None, :]
            reduced[~is_bound] = np.inf
            rank = min(quota, pairs) - 1
            cutoff = np.partition(reduced.reshape(*self.batch, 1, pairs), rank)[..., rank, None]
            wanted |= is_bound & (reduced <= cutoff) & wanted.any(axis=(-2, -1), keepdims=True)
            lengths[wanted] = np.hypot(apart[wanted], bures.some_distances(f, g, wanted, call))
            is_bound &= ~wanted
            quota += quota // 2

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        weights = {"a", "b"}.intersection(wanted)
        gradients = super().backward(arrays, cotangents, weights) if weights else {}
        plan = SparsePlan(self.problem, self.batch, arrays)
        # Each entry pulls its two means, and its two factors, toward each other as a spring does.
        stiffness = 2 * plan.masses * plan.per_entry(cotangents[0] * self.value_slope(arrays))
        stiffness, unit = stiffness[:, None], plan.per_entry(arrays["unit"])[:, None]
        x, y = self.problem.clouds(arrays)[:2]
        at_x, at_y = plan.locate(x.shape, plan.rows), plan.locate(y.shape, plan.cols)
        apart = x.reshape(-1, x.shape[-1])[at_x] - y.reshape(-1, y.shape[-1])[at_y]
        pull = apart / unit * stiffness
        gradients["x"] = sum_rows(pull, at_x, x.shape)
        gradients["y"] = sum_rows(-pull, at_y, y.shape)
        if any(key in wanted for key in COVARIANCES):
            first, second = (PlannedFactors(self, plan, arrays, key) for key in COVARIANCES)
            rotations = alignment.rotations(first.factors, second.factors, first.call)
            pull = first.factors - second.factors @ rotations
            pull /= unit[..., None]
            pull *= stiffness[..., None]
            if "x_cov" in wanted:
                gradients["x_cov"] = first.gradient(pull)
            if "y_cov" in wanted:
                gradients["y_cov"] = second.gradient(-pull @ rotations.mT)
        return gradients


class PlannedFactors:
    """One side's covariance factor for each entry of a plan."""

    def __init__(
        self, solver: GaussianDistance, plan: SparsePlan, arrays: Arrays, key: str
    ) -> None:
        self._shape: Shape = arrays[key].shape
        self.call = solver.problem.weightless_call()
        self._all = solver.factors(arrays, key, self.call)
        nodes = plan.rows if key == "x_cov" else plan.cols
        # Tied covariances are a stack of one.
        self._places = plan.locate(self._shape[:-1], nodes % self._shape[-3])
        self.factors: Floats = self._all.reshape(-1, *self._all.shape[-2:])[self._places]

    def gradient(self, in_factors: Floats) -> NDArray[Any]:
        """Turn gradients in the entries' factors into one in the caller's covariances."""
        *stack, dims, _ = self._all.shape
        total = sum_rows(in_factors.reshape(-1, dims * dims), self._places, (*stack, dims * dims))
        result = bures.covariance_gradient(self._all, total.reshape(self._all.shape), self.call)
        if self._shape[-1] == 1:
            return sum_to(np.linalg.diagonal(result)[..., None], self._shape)
        return result


def _joined(means: Floats, deviations: Floats) -> Floats:
    if means.shape != deviations.shape:
        means, deviations = np.broadcast_arrays(means, deviations)
    return np.concatenate((means, deviations), axis=-1)


def _all_distances(x: Floats, y: Floats, call: _native.Call) -> Floats:
    return _native.euclidean_distances(x[..., :, None, :], y[..., None, :, :], call)


def _solve(lengths: Floats, call: _native.Call, cost_only: bool) -> tuple[tuple[Any, ...], Floats]:
    """Return the native result for the squared lengths, and the cost that was solved."""
    unit = np.maximum.reduce(lengths, axis=(-2, -1), keepdims=True, initial=2.0**-600) / _LONGEST
    cost = np.square(lengths / unit)
    status, index, value, units, *rest = _native.exact_dense(cost, call, _NO_HINTS, cost_only)
    units[...] = unit[..., 0, 0]
    return (status, index, value, units, *rest), cost
