"""The entropic engine on a GPU."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kantor import _arrays, _native
from kantor._arrays import FLOAT32, FLOAT64, Array
from kantor._engines import Engine, Potentials, Report, Result, Weighting
from kantor._gpu.cost import PointCost, matrix_cost
from kantor._gpu.device import NO_RUNS, Device, Operands
from kantor._native import Status
from kantor._operation import Arrays, Shape
from kantor._problem import Problem

# As `PlanJob::Use`, and the number of `Scalar`s, in cuda/launch.hpp.
_STORE, _STORE_SUM, _PRODUCT, _DIFFERENCES, _SIGNS = range(5)
_SCALARS = 6


class GpuEngine(Engine):
    """Each solve is one launch, and the host waits for it once."""

    def __init__(self, problem: Problem, batch: Shape, arrays: Arrays, device: Device) -> None:
        super().__init__(problem, batch, arrays)
        self.device = device
        self.count = math.prod(batch)
        self.operands = Operands(device, batch)
        self.points: PointCost | None = None
        if problem.metric is None:
            self.matrix = _arrays.as_floats(arrays["cost"])
            if not self.entropy.is_single and self.matrix.itemsize == 4:
                self.matrix = _arrays.as_float64(self.matrix)
            self.native_cost = matrix_cost(problem, self.matrix, self.operands)
            self.allows_single = self.matrix.itemsize == 4
        else:
            self.read_points(is_single=self.has_single_points())

    def read_points(self, *, is_single: bool) -> None:
        """Describe the cost between the points to the kernels."""
        self.points = PointCost(self.problem, self.arrays, self.operands, is_single=is_single)
        self.native_cost, self.allows_single = self.points.native, self.points.allows_single

    def solve(self, start: Potentials, is_symmetric: bool, report: Report) -> Result:
        if self.count and (status := self.check_entries()):
            return status, 0
        status, index, scalars, vectors = self.launch(
            start[1], is_symmetric, report, is_adjoint=False
        )
        if self.points is None and (
            status == Status.NOT_CONVERGED or not (status or self.entropy.tol)
        ):
            status, index = self.find_infeasible() or (status, index)
        cost, objective, error, iterations, is_precise = (
            scalars[..., k] for k in range(1, _SCALARS)
        )
        f, g, _, _, row_sums, *_ = vectors
        if not (status or is_symmetric) and self.is_lost_in_rounding(cost, row_sums):
            self.read_points(is_single=False)
            return self.solve((f, g), is_symmetric, report)
        iterations = _arrays.cast(iterations, np.dtype(np.int64))
        return status, index, cost, objective, error, iterations, is_precise, *vectors

    def is_lost_in_rounding(self, cost: Array, row_sums: Array) -> bool:
        """Tell whether the points so nearly coincide that products are too coarse for the cost."""
        if self.points is None or self.points.rounding is None or not self.entropy.tol:
            return False
        doubt = self.points.rounding * row_sums.sum(axis=-1)
        return bool((doubt > 10 * self.entropy.tol * cost).any())

    def adjoint(self) -> Result:
        status, index, _, vectors = self.launch(self.arrays["h"], False, None, is_adjoint=True)
        return status, index, *vectors

    def launch(
        self, start: Array | None, is_symmetric: bool, report: Report, *, is_adjoint: bool
    ) -> Result:
        """Run the iteration or its adjoint, and return the status and the views of the results."""
        device, native, runs = self.device, self.device.native, self.operands.runs
        pairs = 2 if is_adjoint else 4
        scalars = device.zeros((*self.batch, _SCALARS))
        sides = [
            device.empty((*self.batch, pairs, size))
            for size in (self.problem.rows, self.problem.cols)
        ]
        place = device.place()
        layout = native.layout_for(self.native_cost, self.count, place)
        workspace, control = device.empty((layout.workspace_doubles(),)), device.zeros((3,))
        native.solve(
            self.native_cost,
            self.count,
            self.problem.weight_options(),
            # Single precision may use up to a quarter of the tolerance.
            self.settings(is_symmetric, margin=0.3 if self.allows_single else 0.0),
            is_adjoint,
            [runs(self.arrays["a"]), runs(self.arrays["b"]), runs(start)],
            [runs(scalars), *(runs(side, 2) for side in sides)],
            layout,
            device.address(workspace),
            device.address(control),
            place,
            report,
        )
        statuses = device.to_host(scalars)[..., 0].reshape(-1).astype(int)
        # As on the CPU, bad input comes before a missed tolerance.
        ranks = np.select([statuses == Status.OK, statuses == Status.NOT_CONVERGED], [0, 1], 2)
        index = int(ranks.argmax()) if self.count else 0
        vectors = [side[..., k, :] for k in range(pairs) for side in sides]
        return (statuses[index] if self.count else Status.OK), index, scalars, vectors

    def check_entries(self) -> Status:
        """Look for the entries that the kernels must not meet."""
        xp = self.device.xp
        if self.points is None:
            return Status.OK if float(xp.min(self.matrix)) > -math.inf else Status.INVALID_COST
        is_valid = xp.all(xp.isfinite(self.arrays["x"])) & xp.all(xp.isfinite(self.arrays["y"]))
        if self.problem.metric == "cosine":
            for cloud, weights in ("xa", "yb"):
                is_empty = False if self.arrays[weights] is None else self.arrays[weights] == 0
                is_valid &= xp.all(xp.any(self.arrays[cloud] != 0, axis=-1) | is_empty)
        return Status.OK if bool(is_valid) else Status.INVALID_POINTS

    def find_infeasible(self) -> tuple[Status, int] | None:
        """Ask the exact solver, on the host, whether forbidden pairs leave no plan."""
        if (
            self.problem.is_relaxed
            or not self.count
            or float(self.device.xp.max(self.matrix)) < math.inf
        ):
            return None
        weights = {
            side: self.arrays[side]
            if self.arrays[side] is None
            else self.device.to_host(self.arrays[side])
            for side in "ab"
        }
        call = self.problem.native_call(self.batch, weights)
        status, index, *_ = _native.exact_dense(
            self.device.to_host(self.matrix), call, (None,) * 5, True
        )
        return (status, index) if status == Status.INFEASIBLE else None

    def matrices(self, weighting: Weighting, dtype: np.dtype[Any], *, summed: bool) -> Result:
        shape = (*(() if summed else self.batch), self.problem.rows, self.problem.cols)
        width = FLOAT64 if dtype == FLOAT64 else self.work_dtype()
        out = (self.device.empty if self.count else self.device.zeros)(shape, width)
        self.use_plan(_STORE_SUM if summed else _STORE, weighting, out)
        return *self.check_unchanged(), _arrays.cast(out, dtype)

    def apply(self, v: Array, *, transpose: bool) -> Result:
        return *self.check_unchanged(), self.contract(_PRODUCT, Weighting(), transpose, v=v)

    def pull(self, weighting: Weighting, wants_x: bool, wants_y: bool) -> Result:
        assert self.points is not None
        power, factor = self.points.gradient_terms()
        use = _SIGNS if self.points.is_cityblock else _DIFFERENCES
        return (
            Status.OK,
            0,
            *(
                factor * self.contract(use, weighting, transpose, power=power)
                if is_wanted
                else None
                for transpose, is_wanted in ((False, wants_x), (True, wants_y))
            ),
        )

    def work_dtype(self) -> np.dtype[Any]:
        """Return the precision in which the solve ended."""
        return (
            FLOAT32 if self.allows_single and not bool(self.arrays["is_precise"].any()) else FLOAT64
        )

    def check_unchanged(self) -> Result:
        """Compare the row sums of the plan on a matrix with those that the solve found."""
        if self.points is not None or not self.count:
            return Status.OK, 0
        xp, expected = self.device.xp, self.arrays["row_sums"]
        ones = self.device.zeros((self.problem.cols, 1)) + 1
        sums = self.contract(_PRODUCT, Weighting(), False, v=ones)[..., 0]
        # Each problem of a batch ended in its own precision.
        is_single = (self.arrays["is_precise"][..., None] == 0) & self.allows_single
        rounding = 2.0**-45 + 2.0**-20 * _arrays.as_float64(is_single)
        k, h = (
            xp.abs(xp.where(self.arrays[totals] > 0, self.arrays[scalings], 0.0))
            for scalings, totals in (("k", "row_sums"), ("h", "col_sums"))
        )
        noise = (k + xp.max(h, axis=-1, keepdims=True) + 64) * expected
        underflow = self.problem.cols * float(np.finfo(self.work_dtype()).tiny)
        allowed = rounding * (noise + noise.mean(axis=-1, keepdims=True)) + underflow
        is_same = self.device.to_host(xp.all(xp.abs(sums - expected) <= allowed, axis=-1)).ravel()
        return (Status.OK, 0) if is_same.all() else (Status.COST_CHANGED, int(is_same.argmin()))

    def contract(
        self,
        use: int,
        weighting: Weighting,
        transpose: bool,
        *,
        v: Array | None = None,
        power: float = 0.0,
    ) -> Array:
        """Sum over the columns of the weighted plan, or over its rows."""
        cost = self.native_cost.transposed() if transpose else self.native_cost
        splits = self.device.native.splits_for(cost, self.count, self.device.place())
        height = self.problem.cols if transpose else self.problem.rows
        width = self.arrays["x"].shape[-1] if v is None else v.shape[-1]
        parts = self.device.zeros((*self.batch, splits, height, width))
        self.use_plan(use, weighting, parts, transpose=transpose, v=v, power=power)
        return parts.sum(axis=-3)

    def use_plan(
        self,
        use: int,
        weighting: Weighting,
        out: Array,
        *,
        transpose: bool = False,
        v: Array | None = None,
        power: float = 0.0,
    ) -> None:
        """Queue one use of the weighted plan."""
        k, h, (alpha, beta, s, t) = self.arrays["k"], self.arrays["h"], weighting
        parts = (h, k, alpha, beta, t, s) if transpose else (k, h, alpha, beta, s, t)
        is_contraction = use >= _PRODUCT
        dtype = self.work_dtype() if is_contraction or out.itemsize == 4 else FLOAT64
        self.device.native.use_plan(
            self.native_cost.transposed() if transpose else self.native_cost,
            self.count,
            use,
            dtype == FLOAT64,
            self.entropy.epsilon,
            power,
            [self.operands.runs(part) for part in parts],
            NO_RUNS if v is None else self.operands.runs(v, 2, dtype),
            out.shape[-1],
            self.device.address(out),
            out.shape[-3] if is_contraction else 1,
            self.device.place(),
        )
