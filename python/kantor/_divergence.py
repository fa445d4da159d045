"""The Sinkhorn divergence as an operation."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from kantor import _arrays, _checks
from kantor._arrays import Array
from kantor._entropic import STATE, EntropicSolve, as_seed
from kantor._operation import Arrays, Operation, Shape, Spec, Values
from kantor._problem import DOUBLE_TOL, SINGLE_TOL, Entropy, Problem

_KEPT = ("k", "h", "row_sums", "col_sums", "row_gradient", "col_gradient", "is_precise")


class _Term:
    """One of the three entropic problems, between two of the caller's clouds."""

    def __init__(self, clouds: str, weights: str) -> None:
        self.sources = *clouds, *weights
        self.is_symmetric = clouds[0] == clouds[1]
        #: For each piece of state: its name here, its name in a solve, and its place in a result.
        self.kept = [(f"{clouds} {key}", key, 2 + STATE.index(key)) for key in _KEPT]

    def operands(self, arrays: Arrays) -> Arrays:
        x, y, a, b = self.sources
        return {"x": arrays[x], "y": arrays[y], "a": arrays[a], "b": arrays[b]}


_XY, _XX, _YY = _Term("xy", "ab"), _Term("xx", "aa"), _Term("yy", "bb")


class SinkhornDivergence(Operation):
    """``OT(x, y) - OT(x, x) / 2 - OT(y, y) / 2`` (Feydy et al. 2019)."""

    differentiable = ("x", "y", "a", "b")
    differentiable_values = 1
    runs_on_gpu = True

    def __init__(self, problem: Problem, dtype: np.dtype[Any]) -> None:
        self.batch = problem.batch
        self.dtype = dtype
        self.problems = {
            _XY: problem,
            _XX: dataclasses.replace(problem, cols=problem.rows),
            _YY: dataclasses.replace(problem, rows=problem.cols),
        }

    def solver(self, term: _Term, batch: Shape) -> EntropicSolve:
        """Return the solver of one term. It works in doubles, since the terms nearly cancel."""
        solver = EntropicSolve(self.problems[term], _arrays.FLOAT64)
        solver.batch, solver.device, solver.is_symmetric = batch, self.device, term.is_symmetric
        return solver

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        differ = _differ(arrays)
        objectives, errors, state = [], [], {}
        for term in self.problems:
            operands, batch = term.operands(arrays), self.batch
            if batch and term.is_symmetric:
                # A cloud that the whole batch shares is solved once.
                weights = () if operands["a"] is None else tuple(operands["a"].shape[:-1])
                batch = _checks.broadcast(x=tuple(operands["x"].shape[:-2]), a=weights)
            solver = self.solver(term, batch)
            solver.is_symmetric |= differ is not True and not differ.any()
            results = solver.solve(operands)
            objectives.append(_arrays.narrow_exactly(results[1], solver.dtype, "the cost")[()])
            errors.append(results[2 + STATE.index("marginal_error")])
            for name, _, place in term.kept:
                kept = results[place]
                if batch != self.batch:
                    shape = *self.batch, *kept.shape[len(batch) :]
                    kept = _arrays.namespace(kept).broadcast_to(kept, shape)
                state[name] = kept
        total = objectives[0] - objectives[1] / 2 - objectives[2] / 2
        entropy = self.problems[_XY].entropy
        assert entropy is not None
        # A caller who has loosened the tolerance has not budgeted for a tight solve.
        if entropy.is_single and 0 < entropy.tol <= SINGLE_TOL:
            # Between nearly equal clouds the terms cancel, down to the error of the first.
            doubt = entropy.epsilon * errors[0] / 3 + 3e-7 * abs(objectives[0])
            if ((total < 1e3 * doubt) & differ).any():
                return self.in_doubles(entropy).forward(arrays)
        # The divergence is never negative, so a negative total is the rounding of zero.
        value = total * ((total > 0) & differ) + 0.0
        return [_arrays.narrow_exactly(value, self.dtype, "the divergence")], state

    def in_doubles(self, entropy: Entropy) -> SinkhornDivergence:
        """Return the same operation, solved as if its inputs were float64."""
        precise = dataclasses.replace(entropy, tol=min(entropy.tol, DOUBLE_TOL), is_single=False)
        operation = SinkhornDivergence(
            dataclasses.replace(self.problems[_XY], entropy=precise), self.dtype
        )
        operation.device = self.device
        return operation

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        differ = _differ(arrays)
        seed = as_seed(cotangents[0] if differ is True else cotangents[0] * differ)
        gradients = self.term_gradients(_XY, seed, arrays, wanted)
        for term in (_XX, _YY):
            # By symmetry the second argument of a term adds as much as the first.
            cloud, _, weights, _ = term.sources
            own = {role: name for role, name in (("x", cloud), ("a", weights)) if name in wanted}
            if own:
                for role, gradient in self.term_gradients(term, seed, arrays, own).items():
                    gradients[own[role]] -= gradient
        if "a" in wanted or "b" in wanted:
            return self.solver(_XY, self.batch).in_given_weights(gradients, arrays)
        return gradients

    def term_gradients(
        self, term: _Term, seed: Array, arrays: Arrays, wanted: Collection[str]
    ) -> Arrays:
        """Differentiate one term's objective, without its sign."""
        operands = term.operands(arrays)
        for name, key, _ in term.kept:
            operands[key] = arrays[name]
        return self.solver(term, self.batch).gradients(operands, None, seed, wanted)

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((), self.dtype)]

    def state_specs(self) -> dict[str, Spec]:
        specs = {term: self.solver(term, self.batch).state_specs() for term in self.problems}
        return {name: specs[term][key] for term in specs for name, key, _ in term.kept}


def _differ(arrays: Arrays) -> Array:
    """Mark the problems whose two sides differ, or return True if their shapes tell that all do.

    For the others the value and the gradient are exactly zero.
    """
    x, y, a, b = arrays["x"], arrays["y"], arrays["a"], arrays["b"]
    if x.shape[-2] != y.shape[-2] or (a is None) != (b is None):
        return True
    differ = (x != y).any(axis=-1)
    return (differ if a is None else differ | (a != b)).any(axis=-1)
