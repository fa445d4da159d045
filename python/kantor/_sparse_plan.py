"""Arithmetic with a batch of sparse plans."""

from __future__ import annotations

import copy
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _failures, _native
from kantor._arrays import Floats
from kantor._operation import Arrays, Shape, owners
from kantor._problem import Problem

_UNWEIGHTED = np.ones(())


class PaddedPlan:
    """The entries of a solve's plans as it left them: a run for each, padded with zero masses."""

    def __init__(self, problem: Problem, batch: Shape, state: Arrays) -> None:
        self.problem = problem
        self.batch = batch
        if problem.entropy is None or problem.sparse is None:
            self.entries = state["rows"], state["cols"], state["masses"]
        else:
            _failures.check_resolved(state, problem.entropy.tol)
            epsilon = problem.entropy.epsilon
            self.entries = problem.sparse.gibbs_entries(state["k"], state["h"], epsilon)

    def weighted_sum(self, weights: Floats, shape: Shape, dtype: np.dtype[Any]) -> Floats:
        """Add up the weighted plans into a dense array that broadcasts to the batch."""
        total = np.zeros(shape, dtype)
        _native.sparse_sum(self.entries, self.batch, np.asarray(weights, float)[..., None], total)
        return total

    def dense(self, dtype: np.dtype[Any]) -> Floats:
        """Return the plans as matrices."""
        _arrays.check_fits(self.entries[-1], dtype, "the plan")
        shape = (*self.batch, self.problem.rows, self.problem.cols)
        return self.weighted_sum(_UNWEIGHTED, shape, dtype)

    def used_entries(self) -> tuple[NDArray[Any], ...]:
        """Mark the entries that have mass, and return their rows, columns and masses."""
        rows, cols, masses = self.entries
        shape = (*self.batch, masses.shape[-1])
        if not rows.shape == cols.shape == masses.shape == shape:
            rows, cols, masses = (np.broadcast_to(part, shape) for part in self.entries)
        used = masses > 0
        return used, rows[used], cols[used], masses[used]

    def sparse(self, dtype: np.dtype[Any]) -> Any:
        """Return the plans as one SciPy array."""
        used, rows, cols, masses = self.used_entries()
        coords = (*used.nonzero()[:-1], rows, cols) if self.batch else (rows, cols)
        # SciPy's constructor checks what is known here, for longer than a small solve takes.
        plans = copy.copy(_empty((*self.batch, self.problem.rows, self.problem.cols)))
        index = plans.coords[0].dtype
        plans.coords = tuple([axis.astype(index, copy=False) for axis in coords])
        is_wide = dtype == masses.dtype
        plans.data = masses if is_wide else _arrays.narrow_exactly(masses, dtype, "the plan")
        plans.has_canonical_format = False
        return plans

    def apply(self, v: Floats, *, transpose: bool) -> Floats:
        """Multiply each plan, or its transpose, by a matrix."""
        rows, cols, masses = self.entries
        entries = (cols, rows, masses) if transpose else self.entries
        height = self.problem.cols if transpose else self.problem.rows
        product = np.zeros((*self.batch, height, v.shape[-1]))
        _native.sparse_product(entries, self.batch, _arrays.as_float64(v), product)
        return product


class SparsePlan(PaddedPlan):
    """Also the entries that have mass, as flat arrays over the whole batch."""

    def __init__(self, problem: Problem, batch: Shape, state: Arrays) -> None:
        super().__init__(problem, batch, state)
        used, self.rows, self.cols, self.masses = self.used_entries()
        self.members: NDArray[np.intp] = used.ravel().nonzero()[0] // used.shape[-1]

    def per_entry(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give each entry the value of its problem."""
        if values.shape != self.batch:
            values = np.broadcast_to(values, self.batch)
        return values.reshape(-1)[self.members]

    def locate(self, shape: Shape, nodes: NDArray[Any]) -> NDArray[np.intp]:
        """Find each entry's node among all the rows of an array of shape ``(..., nodes, k)``."""
        if not self.batch:
            return nodes.astype(np.intp)
        return np.asarray(self.per_entry(owners(shape[:-2], self.batch)) * shape[-2] + nodes)


@functools.lru_cache(maxsize=64)
def _empty(shape: Shape) -> Any:
    from scipy.sparse import coo_array

    return coo_array(shape)


def sum_rows(rows: Floats, places: NDArray[np.intp], shape: Shape) -> Floats:
    """Add each row to its place among the rows of a zero array of that shape."""
    flat = places[:, None] * shape[-1] + np.arange(shape[-1])
    total = np.bincount(flat.reshape(-1), rows.reshape(-1), math.prod(shape))
    return np.asarray(total, dtype=np.float64).reshape(shape)
