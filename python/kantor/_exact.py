"""The exact solvers as operations."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from kantor import _arrays, _native
from kantor._arrays import Floats
from kantor._operation import Arrays, Spec, Values, sum_to
from kantor._solver import Solver
from kantor._sparse_plan import PaddedPlan

# Between points, "value" and the potentials are multiples of `unit ** p`. The plan is a list of
# entries, padded with zeros.
_RESULTS = ("value", "unit", "marginal_error", "iterations", "f", "g", "rows", "cols", "masses")
_HINTS = ("init_rows", "init_cols", "init_masses")
_NO_HINTS: tuple[Any, ...] = (None,) * 5

# Brings the largest doubles down to where the solver can add them up.
_SHRINK = 2.0**-100
_CANNOT_OVERFLOW = nullcontext()


class ExactSolve(Solver):
    """The optimal cost, with gradients by the envelope theorem."""

    step = "pivots"
    differentiable_values = 1
    #: Whether the plan and the potentials may be left out.
    cost_only = False

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        state = dict(zip(_RESULTS, self.solve(arrays), strict=True))
        return [_arrays.narrow_exactly(self.value(state), self.dtype, "the cost")], state

    def call_native(
        self, arrays: Arrays, report: Callable[[int, int], None] | None
    ) -> tuple[Any, ...]:
        call = self.problem.native_call(self.batch, arrays, report)
        hints = _NO_HINTS
        if "init_f" in arrays:
            hints = (*self.initial_potentials(arrays), *map(arrays.get, _HINTS))
        if self.problem.metric is not None:
            return _native.exact_points(self.problem.clouds(arrays), call, hints, self.cost_only)
        if self.problem.sparse is not None:
            return _native.exact_sparse(self.problem.sparse, call, hints, self.cost_only)
        cost = _arrays.as_costs(arrays["cost"])
        result = _native.exact_dense(cost, call, hints, self.cost_only)
        if result[0] == _native.Status.OUT_OF_RANGE:
            return self.solve_near_overflow(cost, call)
        return result

    def solve_near_overflow(self, cost: Floats, call: _native.Call) -> tuple[Any, ...]:
        """Solve again in a larger unit, because some plan needs costs above about 1e289."""
        size = np.abs(cost, where=np.isfinite(cost), out=np.zeros_like(cost)).max(axis=(-2, -1))
        scale = np.where(size > 2.0**900, _SHRINK, 1.0)
        scaled = cost * scale[..., None, None]
        status, index, value, _, *rest = _native.exact_dense(scaled, call, _NO_HINTS, False)
        return status, index, value, np.broadcast_to(1 / scale, self.batch), *rest

    def value(self, state: Arrays) -> Floats:
        """Return the value that the caller asked for, in the caller's units."""
        return self.problem.in_caller_units(state["value"], state["unit"])

    def value_slope(self, state: Arrays) -> Floats:
        """Return the derivative of that in ``state["value"]``, divided by the unit."""
        unit: Floats = state["unit"]
        power = self.problem.p - 1
        with np.errstate(over="ignore") if power > 1 else _CANNOT_OVERFLOW:
            return unit[()] ** power

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        slope = cotangents[0][()] * self.value_slope(arrays)
        gradients = {}
        if "cost" in wanted:
            plan = PaddedPlan(self.problem, self.batch, arrays)
            shape = arrays["cost"].shape
            gradients["cost"] = plan.weighted_sum(slope, shape, self.width_of_sum(shape))
        if "x" in wanted or "y" in wanted:
            on_x, on_y = self.pull_on_points(arrays, slope)
            gradients["x"] = sum_to(on_x, arrays["x"].shape)
            gradients["y"] = sum_to(on_y, arrays["y"].shape)
        for side, name in ("af", "bg"):
            if side in wanted:
                potential = arrays[name]
                if self.problem.mass is not None:
                    # Mass that stays behind costs nothing, and has the greatest potential.
                    potential = potential - potential.max(axis=-1, keepdims=True)
                with np.errstate(over="ignore"):  # a slope beyond the range is clipped
                    gradient = slope[..., None] * potential * arrays["unit"][..., None]
                gradients[side] = self.weight_gradient(gradient, arrays[side])
        return gradients

    def pull_on_points(self, arrays: Arrays, slope: Floats) -> tuple[Floats, Floats]:
        """Differentiate each problem's ``slope * unit * value`` in x and in y."""
        call = self.problem.weightless_call(self.batch)
        on_x, on_y = _native.exact_pull(
            self.problem.clouds(arrays),
            call,
            arrays["rows"],
            arrays["cols"],
            arrays["masses"],
            np.asarray(arrays["unit"], np.float64)[..., None],
            np.asarray(slope, np.float64)[..., None],
        )
        dims = arrays["x"].shape[-1]
        return (
            on_x.reshape(*self.batch, self.problem.rows, dims),
            on_y.reshape(*self.batch, self.problem.cols, dims),
        )

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((), self.dtype)]

    def state_specs(self) -> dict[str, Spec]:
        entries = (self.problem.rows + self.problem.cols - 1,)
        return {
            **self.common_state_specs(),
            "unit": Spec((), np.float64),
            "value": Spec((), np.float64),
            "rows": Spec(entries, np.int32),
            "cols": Spec(entries, np.int32),
            "masses": Spec(entries, np.float64),
        }


class ExactDistance(ExactSolve):
    """The p-th root of the optimal cost, taken before the unit can overflow it."""

    def evaluate(self, arrays: Arrays) -> tuple[Values, Arrays]:
        self.cost_only = True
        return self.forward(arrays)

    def value(self, state: Arrays) -> Floats:
        unit, root = state["unit"][()], state["value"][()] ** (1 / self.problem.p)
        with _CANNOT_OVERFLOW if root.ndim == 0 and unit <= 1 else np.errstate(over="ignore"):
            return np.asarray(unit * root)

    def value_slope(self, state: Arrays) -> Floats:
        value, p = state["value"][()], self.problem.p
        # At distance zero the root has a kink, where zero is a subgradient.
        return np.asarray((value + (value == 0)) ** (1 / p - 1) / p * (value > 0))
