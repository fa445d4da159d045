"""A ground cost that is given as a matrix, and what its entries allow the native loops to skip."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kantor import _arrays, _checks, _native
from kantor._arrays import Floats
from kantor._labels.cost import GroundCost, label_names
from kantor._labels.tree import LabelTree
from kantor._pairwise.collection import Reader
from kantor._problem import Problem

# The triangle inequalities take cubic time to test. Whether they are tested depends on nothing but
# the matrix, so that a search and a matrix of distances agree to the bit.
_MOST_TESTED_BINS = 1024

_MOST_TABULATED_LABELS = 4096


class CostMatrix(NamedTuple):
    """Square, finite costs that are not negative, contiguous and not the caller's."""

    entries: Floats
    highest: float
    #: Each of these implies a diagonal of zeros.
    is_symmetric: bool
    has_triangles: bool
    #: In place of entries, a large tree, whose paths are measured and raised as they are needed.
    tree: tuple[Any, Any, Any] | None = None

    @property
    def bins(self) -> int:
        """The number of rows, and of columns."""
        return len(self.entries if self.tree is None else self.tree[2])

    @classmethod
    def read(cls, cost: Any, problem: Problem, reader: Reader) -> CostMatrix:
        """Check a matrix or a `GroundCost`, and raise it to the problem's power."""
        if problem.metric != "euclidean":
            raise ValueError(f"metric cannot go with cost, got {problem.metric!r}")
        if isinstance(cost, LabelTree):
            return cls._of_tree(cost, problem.p)
        entries = read_square(cost, "cost", reader)
        _checks.refuse(entries, entries < 0, "cost", "has a negative entry")
        entries = _raised(entries, problem.p)
        is_hollow = not entries.diagonal().any()
        has_triangles = (
            is_hollow
            and len(entries) <= _MOST_TESTED_BINS
            and _native.has_triangles(entries, problem.weightless_call())
        )
        is_symmetric = is_hollow and np.array_equal(entries, entries.T)
        return cls(entries, float(entries.max()), is_symmetric, has_triangles)

    @classmethod
    def of_metric(cls, entries: Floats) -> CostMatrix:
        """Wrap what is known to be a metric."""
        return cls(entries, float(entries.max()), True, True)

    @classmethod
    def _of_tree(cls, tree: LabelTree, p: float) -> CostMatrix:
        if tree.n_labels <= _MOST_TABULATED_LABELS:
            lengths = tree.matrix()
            # The two directions of a path add its edges in different orders.
            entries = _raised(np.minimum(lengths, lengths.T, order="C"), p)
            return cls(entries, float(entries.max()), True, p == 1)
        shortest = tree.weights.min(initial=tree._largest, where=tree.weights > 0)
        highest = _raised(np.array([shortest, tree._largest]), p)[1]
        return cls(np.empty((0, 0)), float(highest), True, p == 1, tree._ordered)


def read_square(value: Any, name: str, reader: Reader) -> Floats:
    """Return a copy of a square matrix of finite numbers, or the matrix of a `GroundCost`."""
    if _arrays.is_sparse(value):
        raise TypeError(f"{name} is sparse, but every pair of bins needs a cost; pass it dense")
    label_names(value)
    if not isinstance(value, GroundCost) and callable(getattr(value, "matrix", None)):
        raise TypeError(
            f"{name} must be an array or a GroundCost, got {value!r}; pass its matrix()"
        )
    given = value.matrix() if isinstance(value, GroundCost) else reader.array(value, name)
    if given.ndim != 2 or given.shape[0] != given.shape[1]:
        raise ValueError(f"{name} must have shape (bins, bins), got {given.shape}")
    _checks.size(len(given), name, "bins")
    _checks.finite(given, name)
    return np.array(given, np.float64, order="C")


def check_bin_names(cost: Any, histograms: Any, name: str) -> None:
    """Raise if two DataFrames give the same names to the bins, in different orders."""
    bins, columns = label_names(cost), list(getattr(histograms, "columns", []))
    if bins is not None and bins != columns and set(bins) == set(columns):
        raise ValueError(f"{name} has the columns of cost in another order; reorder one of them")


def _raised(entries: Floats, p: float) -> Floats:
    if p == 1:
        return entries
    with np.errstate(over="ignore", under="ignore"):
        powers = entries**p
    is_lost = np.isinf(powers) | ((entries > 0) & (powers < np.finfo(np.float64).tiny))
    if is_lost.any():
        raise ValueError(
            f"cost is out of range at the power {p:g}, so rescale it: it has {entries[is_lost][0]}"
        )
    return powers
