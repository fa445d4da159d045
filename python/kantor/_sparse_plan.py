"""Arithmetic with a batch of sparse plans."""

from __future__ import annotations

import copy
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _failures
from kantor._arrays import Floats
from kantor._operation import Arrays, Shape, owners
from kantor._problem import Problem


class SparsePlan:
    """The entries of a solve's plans, as flat arrays over the whole batch."""

    def __init__(self, problem: Problem, batch: Shape, state: Arrays) -> None:
        self.problem = problem
        self.batch = batch
        if problem.entropy is None or problem.sparse is None:
            entries = state["rows"], state["cols"], state["masses"]
        else:
            _failures.check_resolved(state, problem.entropy.tol)
            entries = problem.sparse.gibbs_entries(state["k"], state["h"], problem.entropy.epsilon)
        shape = (*batch, entries[-1].shape[-1])
        rows, cols, masses = (
            part if part.shape == shape else np.broadcast_to(part, shape) for part in entries
        )
        used = masses > 0
        self.members = used.ravel().nonzero()[0] // shape[-1]
        self.rows, self.cols, self.masses = rows[used], cols[used], masses[used]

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

    def weighted_sum(self, weights: Floats, shape: Shape, dtype: np.dtype[Any]) -> Floats:
        """Add up the weighted plans into a dense array that broadcasts to the batch."""
        total = np.zeros(math.prod(shape), dtype)
        places = self.locate(shape, self.rows) * shape[-1] + self.cols
        np.add.at(total, places, (self.per_entry(weights) * self.masses).astype(dtype))
        return total.reshape(shape)

    def dense(self, dtype: np.dtype[Any]) -> Floats:
        """Return the plans as matrices."""
        shape = (*self.batch, self.problem.rows, self.problem.cols)
        return self.weighted_sum(np.ones(()), shape, dtype)

    def sparse(self, dtype: np.dtype[Any]) -> Any:
        """Return the plans as one SciPy array."""
        members = np.unravel_index(self.members, self.batch) if self.batch else ()
        # SciPy's constructor checks what is known here, for longer than a small solve takes.
        plans = copy.copy(_empty((*self.batch, self.problem.rows, self.problem.cols)))
        index = plans.coords[0].dtype
        plans.coords = tuple([axis.astype(index) for axis in (*members, self.rows, self.cols)])
        plans.data = _arrays.narrow_exactly(self.masses, dtype, "the plan")
        plans.has_canonical_format = False
        return plans

    def apply(self, v: Floats, *, transpose: bool) -> Floats:
        """Multiply each plan, or its transpose, by a matrix."""
        from scipy.sparse import coo_array

        targets, sources = (self.cols, self.rows) if transpose else (self.rows, self.cols)
        height = self.problem.cols if transpose else self.problem.rows
        stacked = coo_array(
            (self.masses, (self.members * height + targets, self.locate(v.shape, sources))),
            shape=(math.prod(self.batch) * height, math.prod(v.shape[:-1])),
        )
        product = stacked @ _arrays.as_float64(v).reshape(stacked.shape[1], v.shape[-1])
        return np.asarray(product).reshape(*self.batch, height, v.shape[-1])


@functools.lru_cache(maxsize=64)
def _empty(shape: Shape) -> Any:
    from scipy.sparse import coo_array

    return coo_array(shape)


def sum_rows(rows: Floats, places: NDArray[np.intp], shape: Shape) -> Floats:
    """Add each row to its place among the rows of a zero array of that shape."""
    flat = places[:, None] * shape[-1] + np.arange(shape[-1])
    total = np.bincount(flat.reshape(-1), rows.reshape(-1), math.prod(shape))
    return np.asarray(total, dtype=np.float64).reshape(shape)
