"""The Sinkhorn divergence as an operation."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from kantor import _arrays
from kantor._arrays import Array
from kantor._entropic import EntropicSolve
from kantor._operation import Arrays, Operation, Spec, Values
from kantor._problem import Problem

# The three terms: their clouds and weights, and their signs.
_TERMS = {"xy": ("ab", 1.0), "xx": ("aa", -0.5), "yy": ("bb", -0.5)}
_KEPT = ("k", "h", "row_sums", "col_sums", "row_gradient", "col_gradient", "is_precise")


class SinkhornDivergence(Operation):
    """``OT(x, y) - OT(x, x) / 2 - OT(y, y) / 2`` (Feydy et al. 2019)."""

    differentiable = ("x", "y", "a", "b")
    differentiable_values = 1
    runs_on_gpu = True

    def __init__(self, problem: Problem, dtype: np.dtype[Any]) -> None:
        self.problem = problem
        self.batch = problem.batch
        self.dtype = dtype

    def term(self, name: str) -> EntropicSolve:
        """Return the solver of one term. It works in doubles, since the terms nearly cancel."""
        sizes = {"x": self.problem.rows, "y": self.problem.cols}
        problem = dataclasses.replace(
            self.problem, batch=self.batch, rows=sizes[name[0]], cols=sizes[name[1]]
        )
        solver = EntropicSolve(problem, _arrays.FLOAT64)
        solver.device = self.device
        solver.is_symmetric = name[0] == name[1]
        return solver

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        xp = _arrays.namespace(arrays["x"])
        total: Array = 0.0
        state = {}
        is_zero = _are_identical(arrays)
        for name, (_, sign) in _TERMS.items():
            solver, operands = self.term(name), _operands(name, arrays)
            if solver.is_symmetric:
                # A cloud that the whole batch shares is solved once.
                weights = () if operands["a"] is None else operands["a"].shape[:-1]
                solver.batch = np.broadcast_shapes(operands["x"].shape[:-2], weights)
            solver.is_symmetric |= bool(is_zero.all())
            (_, objective), results = solver.forward(operands)
            total = total + sign * objective
            for key in _KEPT:
                kept = results[key]
                if solver.batch != self.batch:
                    kept = xp.broadcast_to(kept, (*self.batch, *kept.shape[len(solver.batch) :]))
                state[f"{name} {key}"] = kept
        # The divergence is never negative, so a negative total is the rounding of zero.
        value = total * ((total > 0) & ~is_zero) + 0.0
        return [_arrays.narrow_exactly(value, self.dtype, "the divergence")], state

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        seed = cotangents[0] * ~_are_identical(arrays)
        gradients = self.term_gradients("xy", seed, arrays, wanted)
        for cloud, weights in ("xa", "yb"):
            # By symmetry the second argument of a term adds as much as the first.
            own = {role: name for role, name in (("x", cloud), ("a", weights)) if name in wanted}
            for role, gradient in self.term_gradients(2 * cloud, seed, arrays, own).items():
                gradients[own[role]] -= gradient
        return gradients

    def term_gradients(
        self, name: str, seed: Array, arrays: Arrays, wanted: Collection[str]
    ) -> Arrays:
        """Differentiate one term's objective, without its sign."""
        state = {key: arrays[f"{name} {key}"] for key in _KEPT}
        return self.term(name).backward(_operands(name, arrays) | state, [0 * seed, seed], wanted)

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((), self.dtype)]

    def state_specs(self) -> dict[str, Spec]:
        specs = {name: self.term(name).state_specs() for name in _TERMS}
        return {f"{name} {key}": specs[name][key] for name in _TERMS for key in _KEPT}


def _operands(name: str, arrays: Arrays) -> Arrays:
    sources = name + _TERMS[name][0]
    return {role: arrays[source] for role, source in zip("xyab", sources, strict=True)}


def _are_identical(arrays: Arrays) -> Array:
    """Mark the problems whose two sides are the same, where value and gradient are exactly zero."""
    x, y, a, b = (arrays[name] for name in "xyab")
    if x.shape[-2] != y.shape[-2] or (a is None) != (b is None):
        return _arrays.namespace(x).zeros((), dtype=bool, device=x.device)
    is_same = (x == y).all(axis=-1)
    return (is_same if a is None else is_same & (a == b)).all(axis=-1)
