"""Arithmetic with a batch of entropic plans, which are computed as they are needed."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from kantor import _arrays, _failures
from kantor._arrays import Array
from kantor._engines import Engine, Result, Weighting
from kantor._operation import Arrays, Shape, sum_to
from kantor._problem import Problem

if TYPE_CHECKING:
    from kantor._gpu.device import Device

_THE_PLAN = Weighting()


def engine_for(problem: Problem, batch: Shape, arrays: Arrays, device: Device | None) -> Engine:
    """Return the engine for arrays that are on `device`, or on the host."""
    if device is None:
        return Engine(problem, batch, arrays)
    from kantor._gpu.engine import GpuEngine

    return GpuEngine(problem, batch, arrays, device)


class GibbsPlan:
    """The plans of an entropic solve or, with a weighting, a gradient in the cost."""

    def __init__(self, engine: Engine, weighting: Weighting = _THE_PLAN) -> None:
        self.engine = engine
        self.weighting = weighting
        self.problem = engine.problem
        self.batch = engine.batch
        _failures.check_resolved(engine.arrays, engine.entropy.tol)
        _failures.check_in_range(engine.arrays, self.problem)

    def check(self, result: Result) -> Result:
        """Raise if the cost has changed, and return the results otherwise."""
        if result[0]:
            raise RuntimeError(
                f"cost has changed since it was solved{_failures.place_in(self.batch, result[1])}, "
                "and an entropic plan is computed from it; pass a copy to solve"
            )
        return result[2:]

    def summed_to(self, shape: Shape, dtype: np.dtype[Any]) -> Array:
        """Add up the matrices into a dense array that broadcasts to the batch."""
        is_one = math.prod(shape[:-2]) == 1
        (total,) = self.check(self.engine.matrices(self.weighting, dtype, summed=is_one))
        return total.reshape(shape) if is_one else sum_to(total, shape)

    def dense(self, dtype: np.dtype[Any]) -> Array:
        """Return the plans as matrices."""
        return self.summed_to((*self.batch, self.problem.rows, self.problem.cols), dtype)

    def apply(self, v: Array, *, transpose: bool) -> Array:
        """Multiply each plan, or its transpose, by a matrix."""
        (product,) = self.check(self.engine.apply(v, transpose=transpose))
        height = self.problem.cols if transpose else self.problem.rows
        return product.reshape(*self.batch, height, v.shape[-1])

    def pull_on_points(self, wanted: Collection[str]) -> Arrays:
        """Differentiate the weighted sum of the costs in those of x and y that are wanted."""
        pulls = self.check(self.engine.pull(self.weighting, "x" in wanted, "y" in wanted))
        gradients = {}
        for name, pull in zip("xy", pulls, strict=True):
            if name in wanted:
                points = self.engine.arrays[name]
                gradients[name] = sum_to(
                    pull.reshape(*self.batch, *points.shape[-2:]), points.shape
                )
                if self.problem.metric == "cosine":
                    gradients[name] = _through_direction(
                        gradients[name], _arrays.as_float64(points)
                    )
        return gradients


def _through_direction(gradient: Array, points: Array) -> Array:
    length, direction = _arrays.polar(points)
    across = gradient - (gradient * direction).sum(axis=-1, keepdims=True) * direction
    return across / (length + (length == 0))
