"""What the operations that call a native solver have in common."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kantor import _arrays, _checks, _failures, _native
from kantor._arrays import Floats
from kantor._operation import Arrays, Operation, Spec, sum_to
from kantor._problem import Problem


class Solver(Operation):
    """A whole batch of problems, in one crossing into C++."""

    differentiable = ("cost", "x", "y", "a", "b")
    #: What the progress bar of a single problem counts.
    step: str

    def __init__(self, problem: Problem, dtype: np.dtype[Any]) -> None:
        self.problem = problem
        self.batch = problem.batch
        self.dtype = dtype

    def call_native(self, arrays: Arrays, call: _native.Call) -> tuple[Any, ...]:
        """Return a status, the problem that it concerns, and the results."""
        raise NotImplementedError

    def solve(self, arrays: Arrays) -> tuple[Any, ...]:
        """Return the native results, or raise."""
        if not self.problem.progress:
            return self.check(self.call_native(arrays, self.call(arrays)), arrays)
        with _native.progress_bar(self.batch, self.step) as report:
            result = self.check(self.call_native(arrays, self.call(arrays, report)), arrays)
            report(
                math.prod(self.batch), int(result[3].sum())
            )  # the fourth result counts the steps
        return result

    def check(self, result: tuple[Any, ...], arrays: Arrays) -> tuple[Any, ...]:
        """Raise unless the status is good, and return what follows it."""
        if result[0]:
            raise _failures.explain(result[0], result[1], self.batch, self.problem, arrays)
        return result[2:]

    def call(
        self, arrays: Arrays, report: Callable[[int, int], None] | None = None
    ) -> _native.Call:
        """Gather the arguments that every native solver takes."""
        problem, a, b = self.problem, arrays["a"], arrays["b"]
        return _native.Call(
            self.batch,
            a if a is None else _arrays.as_float64(a),
            b if b is None else _arrays.as_float64(b),
            problem.mass,
            problem.normalise,
            problem.entropy is not None and min(problem.entropy.relax) < math.inf,
            problem.total_tolerance,
            2 * problem.precision,
            problem.threads,
            report,
        )

    def initial_potentials(self, arrays: Arrays) -> tuple[Floats | None, Floats | None]:
        """Return the potentials to start from, if there are any."""
        if "init_f" not in arrays:
            return None, None
        for name in ("init_f", "init_g"):
            _checks.refuse(arrays[name], np.isnan(arrays[name]), name, "contains NaN")
        return _arrays.as_float64(arrays["init_f"]), _arrays.as_float64(arrays["init_g"])

    def weight_gradient(self, gradient: Floats, weights: Floats) -> Floats:
        """Carry a gradient in the solver's weights back to the caller's."""
        if self.problem.normalise:
            total = weights.sum(axis=-1, keepdims=True, dtype=np.float64)
            shares = weights / total
            mean = (np.where(shares > 0, gradient, 0) * shares).sum(axis=-1, keepdims=True)
            gradient = (gradient - mean) / total
        return _arrays.narrow(sum_to(gradient, weights.shape), _arrays.FLOAT64)

    def common_state_specs(self) -> dict[str, Spec]:
        """Describe the state that every solver leaves."""
        return {
            "unit": Spec((), np.float64),
            "marginal_error": Spec((), np.float64),
            "iterations": Spec((), np.int64),
            "f": Spec((self.problem.rows,), np.float64),
            "g": Spec((self.problem.cols,), np.float64),
        }
