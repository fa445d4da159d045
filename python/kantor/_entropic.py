"""The entropic solver as an operation."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from kantor import _arrays, _failures
from kantor._arrays import Array
from kantor._engines import Engine, Report, Result, Weighting
from kantor._errors import ConvergenceError
from kantor._gibbs_plan import GibbsPlan, engine_for
from kantor._native import Status
from kantor._operation import Arrays, Spec, Values
from kantor._problem import Problem
from kantor._solver import Solver

# The plan is exp(k[i] + h[j] - C[i, j] / epsilon). The gradients are the objective's, in a and b.
_PER_ROW = ("f", "k", "row_sums", "row_gradient")
_PER_COL = ("g", "h", "col_sums", "col_gradient")
_VECTORS = [name for pair in zip(_PER_ROW, _PER_COL, strict=True) for name in pair]
#: The native results that follow the cost and the objective.
STATE = ("marginal_error", "iterations", "is_precise", *_VECTORS)


class EntropicSolve(Solver):
    """The cost and the objective.

    The objective's gradients follow from the envelope theorem, the cost's from one linear solve.
    """

    step = "iterations"
    differentiable_values = 2
    #: Whether the two sides are the same cloud.
    is_symmetric = False

    def __init__(self, problem: Problem, dtype: np.dtype[Any]) -> None:
        super().__init__(problem, dtype)
        self.runs_on_gpu = not problem.has_sparse_plan

    def engine(self, arrays: Arrays) -> Engine:
        """Return the engine for the place where the arrays are."""
        return engine_for(self.problem, self.batch, arrays, self.device)

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        results = self.solve(arrays)
        cost = _arrays.narrow_exactly(results[0], self.dtype, "the cost")
        objective = _arrays.narrow_exactly(results[1], self.dtype, "the cost")
        return [cost, objective], self.state(arrays, results[2:])

    def state(self, arrays: Arrays, results: Sequence[Any]) -> Arrays:
        """Name the native results, and keep what is needed to compute the plan again."""
        state = geometry(arrays)
        state.update(zip(STATE, results, strict=True))
        return state

    def call_native(self, arrays: Arrays, report: Report) -> Result:
        result = self.engine(arrays).solve(
            self.initial_potentials(arrays), self.is_symmetric, report
        )
        if result[0] == Status.NOT_CONVERGED:
            raise self.unconverged(result[1], result[2:4], self.state(arrays, result[4:]))
        return result

    def unconverged(self, index: int, values: Values, state: Arrays) -> ConvergenceError:
        """Word the failure of problem number `index`."""
        entropy = self.problem.entropy
        assert entropy is not None
        steps, reached = (
            state[name].reshape(-1)[index].item() for name in ("iterations", "marginal_error")
        )
        advice = "raise max_iter" if steps >= entropy.max_iter else "raise epsilon or tol"
        error = ConvergenceError(
            f"the marginal error is {reached:.3g} after {steps} iterations"
            f"{_failures.place_in(self.batch, index)}, which does not meet "
            f"tol={entropy.tol:g}; {advice}"
        )
        error._reached = [_arrays.narrow(value, self.dtype) for value in values], state
        return error

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        of_cost, of_objective = cotangents
        seed = as_seed(of_cost) if _arrays.magnitude(of_cost) else None
        gradients = self.gradients(arrays, seed, as_seed(of_objective), wanted)
        return self.in_given_weights(gradients, arrays)

    def in_given_weights(self, gradients: Arrays, arrays: Arrays) -> Arrays:
        """Carry those of the gradients that are in the solver's weights back to the caller's."""
        for side in "ab":
            if side in gradients:
                gradients[side] = self.weight_gradient(gradients[side], arrays[side])
        return gradients

    def gradients(
        self, arrays: Arrays, of_cost: Array | None, of_objective: Array, wanted: Collection[str]
    ) -> Arrays:
        """Differentiate in the cost, the points, and the weights as the solver sees them.

        Each cotangent is given `as_seed`; that of the cost is None if it is zero.
        """
        engine = self.engine(arrays)
        gradients = {}
        if "a" in wanted:
            gradients["a"] = _scaled(arrays["row_gradient"], of_objective)
        if "b" in wanted:
            gradients["b"] = _scaled(arrays["col_gradient"], of_objective)
        weighting = Weighting(of_objective)
        if of_cost is not None:
            if "cost" not in wanted:  # its gradient would make the same check
                GibbsPlan(engine).check(engine.check_unchanged())
            s, t, *in_weights = self.adjoint(engine)
            weighting = Weighting(of_objective + of_cost, of_cost, s, t)
            for side, part in zip("ab", in_weights, strict=True):
                if side in wanted:
                    gradients[side] = gradients[side] + _scaled(part, of_cost)

        if "cost" in wanted:
            plan, shape = GibbsPlan(engine, weighting), arrays["cost"].shape
            gradients["cost"] = plan.summed_to(shape, self.width_of_sum(shape))
        if "x" in wanted or "y" in wanted:
            gradients |= GibbsPlan(engine, weighting).pull_on_points(wanted)
        return gradients

    def adjoint(self, engine: Engine) -> Result:
        """Solve the linear system of implicit differentiation."""
        result = engine.adjoint()
        if result[0] == Status.NOT_CONVERGED:
            place = _failures.place_in(self.batch, result[1])
            raise ConvergenceError(
                f"the gradient of the cost did not converge{place}; "
                "raise epsilon, or differentiate the objective"
            )
        return self.check(result, engine.arrays)

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((), self.dtype)] * 2

    def state_specs(self) -> dict[str, Spec]:
        return {
            **self.common_state_specs(),
            "is_precise": Spec((), np.float64),
            **dict.fromkeys(_PER_ROW, Spec((self.problem.rows,), np.float64)),
            **dict.fromkeys(_PER_COL, Spec((self.problem.cols,), np.float64)),
        }


def as_seed(cotangent: Array) -> Array:
    """Return a cotangent as doubles, with a last axis of length 1."""
    return _arrays.as_float64(cotangent[..., None])


def _scaled(gradient: Array, seed: Array) -> Array:
    """Multiply, keeping finite the unbounded slope at an empty node so that no NaN can follow."""
    return _arrays.narrow(seed * _arrays.narrow(gradient, _arrays.FLOAT64), _arrays.FLOAT64)


def geometry(arrays: Arrays) -> Arrays:
    """Return the arguments that define the cost, safe from later changes if they are points."""
    if "x" in arrays:
        return _arrays.snapshot({"x": arrays["x"], "y": arrays["y"]})
    return {"cost": arrays["cost"]} if "cost" in arrays else {}
