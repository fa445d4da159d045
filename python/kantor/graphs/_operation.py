"""The flow solvers as an operation."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from kantor import _arrays, _failures
from kantor._errors import InfeasibleError
from kantor._native import Status
from kantor._operation import Arrays, Spec, Values, sum_to
from kantor._problem import Problem
from kantor._solver import Solver
from kantor.graphs._edges import Graph, Tree

_RESULTS = ("value", "flow", "marginal_error", "iterations", "f", "g", "rows", "cols", "masses")


class Level(enum.IntEnum):
    """How much the native solver returns; each level adds to the one before."""

    COST = 0
    GRADIENTS = 1
    PLAN = 2


class FlowSolve(Solver):
    """The least cost of a flow. Its gradients are the potentials and the size of the flow."""

    step = "pivots"
    differentiable = ("lengths", "a", "b")
    differentiable_values = 1

    def __init__(
        self, problem: Problem, dtype: np.dtype[Any], graph: Graph | Tree, edges: int, source: str
    ) -> None:
        super().__init__(problem, dtype)
        self.graph = graph
        self.edges = edges
        #: The argument that the lengths came from.
        self.source = source
        self.level = Level.GRADIENTS if problem.normalise else Level.PLAN

    def evaluate(self, arrays: Arrays) -> tuple[Values, Arrays]:
        if not self.problem.normalise:
            return self.forward(arrays)
        self.level = Level.COST
        return [_arrays.narrow_exactly(self.solve(arrays)[0], self.dtype, "the cost")], {}

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        state = dict(zip(_RESULTS, self.solve(arrays), strict=True))
        return [_arrays.narrow_exactly(state.pop("value"), self.dtype, "the cost")], state

    def call_native(
        self, arrays: Arrays, report: Callable[[int, int], None] | None
    ) -> tuple[Any, ...]:
        lengths = _arrays.as_float64(arrays["lengths"])
        self.graph.check(lengths, self.source)
        call = self.problem.native_call(self.batch, arrays, report)
        return self.graph.solve(lengths, call, self.level)

    def check(self, result: tuple[Any, ...], arrays: Arrays) -> tuple[Any, ...]:
        status, index = result[:2]
        if not status or status == Status.INVALID_WEIGHTS:
            return super().check(result, arrays)
        where = _failures.place_in(self.batch, index)
        if status == Status.INFEASIBLE:
            raise InfeasibleError(
                f"infeasible{where}: the edges of graph do not lead all of a to b. Each connected "
                "component must hold as much of one as of the other"
            )
        if status == Status.UNEQUAL_TOTALS:
            advice = "Normalise them, or use graph_wasserstein, which does"
            raise _failures.unequal_totals(index, self.batch, arrays, advice)
        raise OverflowError(
            f"the paths in use are too long for float64{where}; rescale {self.source}"
        )

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        slope = _arrays.as_float64(cotangents[0])[..., None]
        gradients = {}
        if "lengths" in wanted:
            gradients["lengths"] = sum_to(slope * np.abs(arrays["flow"]), arrays["lengths"].shape)
        if "a" in wanted:
            gradients["a"] = self.weight_gradient(slope * arrays["f"], arrays["a"])
        if "b" in wanted:
            g = arrays["g"] if self.level == Level.PLAN else -arrays["f"]
            gradients["b"] = self.weight_gradient(slope * g, arrays["b"])
        return gradients

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((), self.dtype)]

    def state_specs(self) -> dict[str, Spec]:
        specs = self.common_state_specs() | {"flow": Spec((self.edges,), np.float64)}
        if self.level < Level.PLAN:
            return {name: specs[name] for name in ("f", "flow")}
        entries = (2 * self.problem.rows - 1,)
        ends = dict.fromkeys(["rows", "cols"], Spec(entries, np.int32))
        return specs | ends | {"masses": Spec(entries, np.float64)}
