"""The distance between points on a line, whose gradients are found along with it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from kantor import _arrays, _failures, _native
from kantor._arrays import Floats
from kantor._libraries import Inputs
from kantor._operation import Arrays, SlopedOperation, Spec, Values, sum_to
from kantor._problem import Problem
from kantor._solver import through_total

_STATE = {"x": "slopes", "y": "slopes in y", "a": "slopes in a", "b": "slopes in b"}


def is_on_line(problem: Problem, arrays: Arrays) -> bool:
    """Tell whether sorting solves a problem between points."""
    return bool(arrays["x"].shape[-1] == 1 and problem.metric != "cosine")


class LineDistance(SlopedOperation):
    """Sorting is most of the work, so no plan is kept: the state is the wanted gradients."""

    differentiable = ("x", "y", "a", "b")

    def __init__(self, problem: Problem, inputs: Inputs) -> None:
        self.problem = problem
        self.batch = problem.batch
        self.dtype = inputs.dtype
        shape = inputs.arrays["x"].shape
        self.dims = shape[-1]
        # A cloud that several problems share needs a sum over them.
        self.sloped = "x" if shape[:-2] == self.batch else ""

    def measure(self, arrays: Arrays, wanted: Sequence[str]) -> tuple[Floats, Arrays]:
        """Return each problem's distance, and its gradients in the `wanted` arguments."""
        x, y = _arrays.as_points(arrays["x"], arrays["y"], shift=True)
        call = self.problem.native_call(self.batch, arrays)
        distances, slopes = self.solve(arrays, x, y, call, wanted)
        return distances, {
            name: slope[..., None] if name in "xy" else slope for name, slope in slopes.items()
        }

    def solve(
        self,
        arrays: Arrays,
        x: Floats,
        y: Floats,
        call: _native.Call,
        wanted: Sequence[str],
        lines: int = 1,
    ) -> tuple[Floats, Arrays]:
        """Do so on some `lines` for each problem. Points have a last axis, and slopes none."""
        flags = [name in wanted for name in _STATE]
        status, index, distances, slopes = _native.line_distances(x, y, self.problem.p, flags, call)
        if status:
            raise _failures.explain(status, index // lines, self.batch, self.problem, arrays)
        return distances, dict(zip(wanted, slopes, strict=True))

    def evaluate(self, arrays: Arrays) -> tuple[Values, Arrays]:
        distances, _ = self.measure(arrays, ())
        return [_arrays.narrow_exactly(distances, self.dtype, "the distance")], {}

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        wanted = [name for name in _STATE if self.wanted is None or name in self.wanted]
        distances, slopes = self.measure(arrays, wanted)
        state = {key: slopes.get(name, 0.0) for name, key in _STATE.items()}
        state["slopes"] = np.asarray(state["slopes"], self.dtype)
        return [_arrays.narrow_exactly(distances, self.dtype, "the distance")], state

    def scaled(self, slopes: Any, cotangent: Any) -> Any:
        return slopes * cotangent[..., None, None]

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        seed = np.asarray(cotangents[0], np.float64)
        gradients = {}
        for name in wanted:
            slopes = arrays[_STATE[name]]
            if name in "xy":
                gradients[name] = sum_to(self.scaled(slopes, seed), arrays[name].shape)
                continue
            with np.errstate(over="ignore"):  # a slope beyond the range is clipped
                slopes = seed[..., None] * _arrays.narrow(slopes, _arrays.FLOAT64)
            gradients[name] = through_total(slopes, arrays[name])
        return gradients

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((), self.dtype)]

    def state_specs(self) -> dict[str, Spec]:
        rows, cols = self.problem.rows, self.problem.cols
        return {
            _STATE["x"]: Spec((rows, self.dims), self.dtype),
            _STATE["y"]: Spec((cols, self.dims), np.float64),
            _STATE["a"]: Spec((rows,), np.float64),
            _STATE["b"]: Spec((cols,), np.float64),
        }
