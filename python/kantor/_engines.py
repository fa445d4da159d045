"""Where entropic work runs: the interface, and the CPU. The GPU is in `_gpu`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kantor import _arrays, _native
from kantor._arrays import Array
from kantor._operation import Arrays, Shape
from kantor._problem import DOUBLE_TOL, Problem

Report = Callable[[int, int], None] | None
Potentials = tuple[Array | None, Array | None]
#: A status, the problem that it concerns, and the results.
Result = tuple[Any, ...]


class Weighting(NamedTuple):
    """The matrix ``P * (alpha + beta * (s[i] + t[j] - C / epsilon))``; by default the plan P."""

    alpha: Array | None = None
    beta: Array | None = None
    s: Array | None = None
    t: Array | None = None


class Engine:
    """The CPU, for one batch of problems. Arrays in and out are doubles unless they are costs."""

    def __init__(self, problem: Problem, batch: Shape, arrays: Arrays) -> None:
        assert problem.entropy is not None
        self.problem = problem
        self.entropy = problem.entropy
        self.batch = batch
        self.arrays = arrays

    def solve(self, start: Potentials, is_symmetric: bool, report: Report) -> Result:
        """Give the cost, objective, error, iterations, whether doubles were used, and vectors.

        Those are four pairs for the rows and the columns: potentials, log scalings, the sums of the
        plan, and the objective's gradients in the weights.
        """
        call = self.problem.native_call(self.batch, self.arrays, report)
        result = _native.entropic_solve(self.cost(), call, self.settings(is_symmetric), *start)
        return (*result[:6], np.zeros(self.batch), *result[6:])

    def adjoint(self) -> Result:
        """Give the `s` and `t` of the cost's gradient in C, and its gradients in the weights."""
        call = self.problem.native_call(self.batch, self.arrays)
        scalings = self.arrays["k"], self.arrays["h"]
        return _native.entropic_adjoint(self.cost(), call, self.settings(), *scalings)

    def matrices(self, weighting: Weighting, dtype: np.dtype[Any], *, summed: bool) -> Result:
        """Give the weighted plans, or their sum."""
        out = np.zeros(
            (*(() if summed else self.batch), self.problem.rows, self.problem.cols), dtype
        )
        return (*_native.entropic_plan(*self.plan(weighting), out), out)

    def apply(self, v: Array, *, transpose: bool) -> Result:
        """Give the product of each plan, or of its transpose, with a matrix, in any shape."""
        return _native.entropic_apply(*self.plan(Weighting()), _arrays.as_float64(v), transpose)

    def pull(self, weighting: Weighting, wants_x: bool, wants_y: bool) -> Result:
        """Give the gradients of the weighted sum of costs in x and y, or in their directions."""
        return _native.entropic_pull(*self.plan(weighting), wants_x, wants_y)

    def check_unchanged(self) -> Result:
        """Give a status that tells whether a cost matrix is still the one that was solved."""
        if "cost" not in self.arrays:
            return _native.Status.OK, 0
        return self.apply(np.zeros((self.problem.cols, 1)), transpose=False)[:2]

    def settings(self, is_symmetric: bool = False, margin: float = 0.0) -> tuple[Any, ...]:
        """Gather the options of the iteration, leaving a share of the tolerance for rounding."""
        entropy = self.entropy
        tol = entropy.tol * (1 - (margin or (0.0 if self.problem.metric is None else 0.2)))
        return (
            entropy.epsilon,
            *entropy.relax,
            tol,
            entropy.max_iter,
            is_symmetric,
            entropy.is_single,
        )

    def has_single_points(self) -> bool:
        """Tell whether costs between the points may be computed in single precision."""
        return self.entropy.is_single and all(
            _arrays.fits_single(self.arrays[name]) for name in "xy"
        )

    def cost(self) -> Any:
        """Return the argument that describes the cost to the native functions."""
        if self.problem.sparse is not None:
            return self.problem.sparse
        if self.problem.metric is None:
            return _arrays.as_floats(self.arrays["cost"])
        epsilon = self.entropy.epsilon
        allowed_error = epsilon * (self.entropy.tol or DOUBLE_TOL) / 2
        clouds = self.problem.clouds(self.arrays, is_single=self.has_single_points())
        return clouds, epsilon, allowed_error

    def plan(self, weighting: Weighting) -> tuple[Any, _native.Call, tuple[Any, ...]]:
        """Return the native arguments that describe a weighted plan."""
        state = self.arrays
        # Points were copied, but a matrix may have been changed since the solve.
        sums = (state["row_sums"], state["col_sums"]) if "cost" in state else (None, None)
        error = 1e-5 if self.entropy.is_single else 1e-9
        call = self.problem.weightless_call(self.batch)
        return (
            self.cost(),
            call,
            (self.entropy.epsilon, error, state["k"], state["h"], *weighting, *sums),
        )
