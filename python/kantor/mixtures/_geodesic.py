"""The components part of the way along a plan between Gaussian mixtures."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays
from kantor._arrays import Floats
from kantor._gaussian.alignment import Alignment
from kantor._operation import Arrays, Operation, Spec, Values
from kantor._sparse_plan import SparsePlan, sum_rows
from kantor.mixtures._gaussian_solvers import COVARIANCES, GaussianDistance, PlannedFactors


class Geodesic(Operation):
    """Means, covariances and weights, from the mixtures and the state that a solver left.

    Each entry of the plan is a component, whose mean and factor move in a straight line. Results
    are padded with zeros to `width` components.
    """

    differentiable = ("x", "x_cov", "y", "y_cov")
    differentiable_values = 2

    def __init__(self, solver: GaussianDistance, t: float, width: int, dims: int) -> None:
        self.solver = solver
        self.batch = solver.batch
        self.dtype = solver.dtype
        self.t = t
        self.shapes = (width, dims), (width, dims, dims), (width,)

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        plan = SparsePlan(self.solver.problem, self.batch, arrays)
        x, y = (
            _arrays.as_float64(means).reshape(-1, means.shape[-1])[plan.locate(means.shape, nodes)]
            for means, nodes in ((arrays["x"], plan.rows), (arrays["y"], plan.cols))
        )
        *_, factors = self.path(plan, arrays)
        entries = (1 - self.t) * x + self.t * y, factors @ factors.mT, plan.masses
        values = []
        for part, shape in zip(entries, self.shapes, strict=True):
            padded = np.zeros((*self.batch, *shape), self.dtype)
            padded.reshape(math.prod(self.batch), *shape)[plan.members, _slots(plan)] = part
            values.append(padded)
        return values, {}

    def path(
        self, plan: SparsePlan, arrays: Arrays
    ) -> tuple[PlannedFactors, PlannedFactors, Alignment, Floats]:
        """Return the factors at the two ends, their alignment, and the factors in between."""
        first, second = (PlannedFactors(self.solver, plan, arrays, key) for key in COVARIANCES)
        alignment = Alignment(first.factors, second.factors)
        turned = second.factors @ alignment.rotation
        return first, second, alignment, (1 - self.t) * first.factors + self.t * turned

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        plan = SparsePlan(self.solver.problem, self.batch, arrays)
        in_means, in_covariances = (
            _arrays.as_float64(seed).reshape(math.prod(self.batch), *shape)[
                plan.members, _slots(plan)
            ]
            for seed, shape in zip(cotangents, self.shapes, strict=False)
        )
        first, second, alignment, factors = self.path(plan, arrays)
        in_factors = (in_covariances + in_covariances.mT) @ factors
        in_f, in_g = alignment.pull_back(self.t * in_factors)
        gradients = {
            "x_cov": first.gradient(in_f + (1 - self.t) * in_factors),
            "y_cov": second.gradient(in_g),
        }
        for side, nodes, share in (("x", plan.rows, 1 - self.t), ("y", plan.cols, self.t)):
            shape = arrays[side].shape
            gradients[side] = sum_rows(share * in_means, plan.locate(shape, nodes), shape)
        return gradients

    def value_specs(self) -> Sequence[Spec]:
        return [Spec(shape, self.dtype) for shape in self.shapes]


def _slots(plan: SparsePlan) -> NDArray[np.intp]:
    """Return each entry's place within its own problem."""
    return np.arange(len(plan.members)) - np.searchsorted(plan.members, plan.members)
