"""What the operations that call a native solver have in common."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kantor import _arrays, _failures, _native
from kantor._arrays import Array, Floats
from kantor._operation import Arrays, Operation, Shape, Spec, sum_to
from kantor._problem import Problem

# A sum of so many in single precision keeps five digits.
_MOST_SINGLE_TERMS = 256


class Solver(Operation):
    """A whole batch of problems, in one crossing into C++."""

    differentiable: tuple[str, ...] = ("cost", "x", "y", "a", "b")
    #: What the progress bar of a single problem counts.
    step: str

    def __init__(self, problem: Problem, dtype: np.dtype[Any]) -> None:
        self.problem = problem
        self.batch = problem.batch
        self.dtype = dtype

    def call_native(
        self, arrays: Arrays, report: Callable[[int, int], None] | None
    ) -> tuple[Any, ...]:
        """Return a status, the problem that it concerns, and the results."""
        raise NotImplementedError

    def solve(self, arrays: Arrays) -> tuple[Any, ...]:
        """Return the native results, or raise."""
        if not self.problem.progress:
            return self.check(self.call_native(arrays, None), arrays)
        with _native.progress_bar(self.batch, self.step) as report:
            result = self.check(self.call_native(arrays, report), arrays)
            iterations = result[3]
            report(math.prod(self.batch), int(iterations.sum()))
        return result

    def check(self, result: tuple[Any, ...], arrays: Arrays) -> tuple[Any, ...]:
        """Raise unless the status is good, and return what follows it."""
        if result[0]:
            raise _failures.explain(
                result[0], result[1], self.batch, self.problem, self.on_host(arrays)
            )
        return result[2:]

    def on_host(self, arrays: Arrays) -> Arrays:
        """Return the arguments as NumPy arrays, to find out what is wrong with them."""
        if self.device is None:
            return arrays
        return {
            name: array if array is None else self.device.to_host(array)
            for name, array in arrays.items()
        }

    def initial_potentials(self, arrays: Arrays) -> tuple[Floats | None, Floats | None]:
        """Return the potentials to start from, if there are any."""
        if "init_f" not in arrays:
            return None, None
        for name in ("init_f", "init_g"):
            if (arrays[name] != arrays[name]).any():
                raise ValueError("init contains NaN")
        return _arrays.as_float64(arrays["init_f"]), _arrays.as_float64(arrays["init_g"])

    def weight_gradient(self, gradient: Array, weights: Array) -> Array:
        """Carry a gradient in the solver's weights back to the caller's."""
        if self.problem.normalise:
            return through_total(gradient, weights)
        return _arrays.narrow(sum_to(gradient, weights.shape), _arrays.FLOAT64)

    def width_of_sum(self, shape: Shape) -> np.dtype[Any]:
        """Return the type in which to add up the gradients in a cost that the batch may share."""
        is_long = math.prod(self.batch) > _MOST_SINGLE_TERMS * math.prod(shape[:-2])
        return _arrays.FLOAT64 if is_long else self.dtype

    def common_state_specs(self) -> dict[str, Spec]:
        """Describe the state that every solver leaves."""
        return {
            "marginal_error": Spec((), np.float64),
            "iterations": Spec((), np.int64),
            "f": Spec((self.problem.rows,), np.float64),
            "g": Spec((self.problem.cols,), np.float64),
        }


@np.errstate(over="ignore")  # a slope beyond the range is clipped
def through_total(gradient: Array, weights: Array) -> Array:
    """Carry a gradient in weights that were scaled to total 1 back to the weights as given."""
    weights = _arrays.as_float64(weights)
    # The total itself may overflow, so it is taken in units of the largest weight.
    peak = _arrays.namespace(weights).max(weights, axis=-1, keepdims=True)
    scaled = weights / peak
    total = scaled.sum(axis=-1, keepdims=True)
    gradient = _arrays.narrow(gradient, _arrays.FLOAT64)
    mean = (gradient * (scaled / total)).sum(axis=-1, keepdims=True)
    return _arrays.narrow(sum_to((gradient - mean) / total, weights.shape) / peak, _arrays.FLOAT64)
