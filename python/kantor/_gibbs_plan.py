"""Arithmetic with a batch of entropic plans, which are computed as they are needed."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from kantor import _arrays, _failures, _native
from kantor._arrays import Floats
from kantor._operation import Arrays, Shape, sum_to
from kantor._problem import Problem

#: alpha, beta, s and t of the matrix ``P * (alpha + beta * (s[i] + t[j] - C / epsilon))``.
Weighting = tuple[Floats | None, ...]


def native_cost(problem: Problem, arrays: Arrays) -> Any:
    """Return the argument that describes the cost to the native entropic functions."""
    if problem.metric is None:
        return _arrays.as_floats(arrays["cost"])
    entropy = problem.entropy
    assert entropy is not None
    allowed_error = entropy.epsilon * (entropy.tol or 1e-6) / 2
    is_single = max(arrays["x"].itemsize, arrays["y"].itemsize) <= 4 and entropy.is_single
    return (*problem.clouds(arrays), entropy.epsilon ** (1 / problem.p), allowed_error, is_single)


class GibbsPlan:
    """The plans of an entropic solve or, with a weighting, a gradient in the cost."""

    def __init__(
        self, problem: Problem, batch: Shape, state: Arrays, weighting: Weighting = (None,) * 4
    ) -> None:
        assert problem.entropy is not None
        self.problem = problem
        self.batch = batch
        self.state = state
        # Points were copied, but a matrix may have been changed since the solve.
        sums = (state["row_sums"], state["col_sums"]) if problem.metric is None else (None, None)
        call = _native.Call(batch, None, None, None, False, False, 0.0, 0.0, problem.threads, None)
        plan = (problem.entropy.epsilon, state["k"], state["h"], *weighting, *sums)
        self.arguments = (native_cost(problem, state), call, plan)

    def check(self, result: tuple[Any, ...]) -> tuple[Any, ...]:
        """Raise if the cost has changed, and return the results otherwise."""
        if result[0]:
            raise RuntimeError(
                f"cost has changed since it was solved{_failures.place_in(self.batch, result[1])}, "
                "and an entropic plan is computed from it; pass a copy to solve"
            )
        return result[2:]

    def summed_to(self, shape: Shape, dtype: np.dtype[Any]) -> Floats:
        """Add up the matrices into a dense array that broadcasts to the batch."""
        is_one = math.prod(shape[:-2]) == 1
        total = np.zeros(shape[-2:] if is_one else (*self.batch, *shape[-2:]), dtype)
        self.check(_native.entropic_plan(*self.arguments, total))
        return total.reshape(shape) if is_one else sum_to(total, shape)

    def dense(self, dtype: np.dtype[Any]) -> Floats:
        """Return the plans as matrices."""
        return self.summed_to((*self.batch, self.problem.rows, self.problem.cols), dtype)

    def sparse(self, dtype: np.dtype[Any]) -> Any:
        """Return the entries that do not underflow, as one SciPy array."""
        from scipy.sparse import coo_array

        return coo_array(self.dense(dtype))

    def apply(self, v: Floats, *, transpose: bool) -> Floats:
        """Multiply each plan, or its transpose, by a matrix."""
        (product,) = self.check(_native.entropic_apply(*self.arguments, v, transpose))
        height = self.problem.cols if transpose else self.problem.rows
        return np.reshape(product, (*self.batch, height, v.shape[-1]))

    def pull_on_points(self, wanted: Collection[str]) -> Arrays:
        """Differentiate the weighted sum of the costs in those of x and y that are wanted."""
        pulls = self.check(_native.entropic_pull(*self.arguments, "x" in wanted, "y" in wanted))
        gradients = {}
        for name, pull in zip("xy", pulls, strict=True):
            if name in wanted:
                points = self.state[name]
                gradients[name] = sum_to(
                    pull.reshape(*self.batch, *points.shape[-2:]), points.shape
                )
                if self.problem.metric == "cosine":
                    gradients[name] = _through_direction(
                        gradients[name], _arrays.as_float64(points)
                    )
        return gradients


def _through_direction(gradient: Floats, points: Floats) -> Floats:
    length, direction = _arrays.polar(points)
    across = gradient - (gradient * direction).sum(axis=-1, keepdims=True) * direction
    return np.asarray(across / np.where(length > 0, length, 1))
