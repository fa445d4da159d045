"""Targets in each form that callers hold them, as compressed rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor import _checks
from kantor._arrays import ArrayLike, Floats

Integers: TypeAlias = NDArray[np.int64]


class Tags(NamedTuple):
    """Targets given as a few labels each, with no array as wide as the logits.

    Parameters
    ----------
    labels
        Shaped as the logits, but with any length along the label axis, and padded with the loss's
        ``ignore_index``. Or a list with a list of labels for each example. A label that is
        repeated counts each time.

    Examples
    --------
    >>> from kantor.losses import OrdinalCost, Tags, wasserstein_loss
    >>> wasserstein_loss(np.zeros((2, 4)), Tags([[0, 3], [1]]), OrdinalCost(4), reduction="none")
    array([0.5, 1. ])
    """

    labels: ArrayLike


def as_labels(array: NDArray[Any], name: str, count: int, missing: int | None = None) -> Integers:
    """Return whole numbers that are each below `count`, or else `missing`."""
    if array.dtype.kind == "f":
        _checks.refuse(array, array != np.floor(array), name, "must hold whole numbers")
    is_outside = (array < 0) | (array >= count)
    if missing is not None:
        is_outside &= array != missing
    _checks.refuse(array, is_outside, name, f"must lie between 0 and {count - 1}")
    return array.astype(np.int64, order="C", copy=False)


@dataclass(frozen=True)
class Targets:
    """Positive masses on distinct labels. Those of row k are at ``starts[k]:starts[k + 1]``."""

    starts: Integers
    labels: Integers
    masses: Floats

    @classmethod
    def from_dense(cls, rows: NDArray[Any], name: str = "target") -> Targets:
        """Read a mass for every label."""
        is_given = rows != 0
        cells = None if is_given.all() else np.flatnonzero(is_given)
        masses = rows.ravel() if cells is None else rows.ravel()[cells]
        if not (masses.min(initial=1) > 0 and masses.max(initial=0) < np.inf):
            _checks.finite(rows, name)
            _checks.refuse(rows, rows < 0, name, "has a negative weight")
        if cells is not None:
            return cls._from_cells(cells, masses, *rows.shape)
        length, count = rows.shape
        labels = np.tile(np.arange(count), length)
        return cls(np.arange(length + 1) * count, labels, masses.astype(np.float64))

    @classmethod
    def from_labels(cls, labels: Integers, count: int, missing: int = -1) -> Targets:
        """Read a padded list of labels for each row, of mass 1 each."""
        is_given = labels != missing
        if labels.shape[1] == 1:
            starts = np.zeros(len(labels) + 1, np.int64)
            is_given.cumsum(out=starts[1:])
            return cls(starts, labels.ravel()[is_given.ravel()], np.ones(starts[-1]))
        cells = (labels + count * np.arange(len(labels))[:, None])[is_given]
        return cls._from_cells(*np.unique(cells, return_counts=True), len(labels), count)

    @classmethod
    def from_sparse(cls, matrix: Any, name: str = "target") -> Targets:
        """Read a SciPy sparse array."""
        if matrix.dtype.kind not in "fiub":
            raise TypeError(f"{name} must be an array of real numbers, got dtype {matrix.dtype}")
        rows = matrix.tocsr().astype(np.float64)
        rows.check_format()  # the native code trusts the indices
        rows.sum_duplicates()
        rows.eliminate_zeros()
        bad = rows.data[~((rows.data > 0) & (rows.data < np.inf))]
        if len(bad):
            raise ValueError(f"{name} must have finite, non-negative weights, got {bad[0]}")
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data)

    @classmethod
    def _from_cells(cls, cells: Integers, masses: NDArray[Any], rows: int, count: int) -> Targets:
        edges = np.arange(rows + 1) * count
        starts = cells.searchsorted(edges)
        labels = cells - edges[:-1].repeat(starts[1:] - starts[:-1])
        return cls(starts, labels, masses.astype(np.float64))

    @property
    def sizes(self) -> Integers:
        """The number of labels in each row."""
        return self.starts[1:] - self.starts[:-1]

    def normalised(self) -> Targets:
        """Scale each row that has labels to total 1."""
        sizes = self.sizes
        is_filled = sizes > 0
        with np.errstate(over="ignore"):
            totals = np.add.reduceat(self.masses, self.starts[:-1][is_filled])
        if totals.max(initial=0) == np.inf:
            raise OverflowError("the total of a target is too large for float64; rescale it")
        masses = totals.repeat(sizes[is_filled])
        np.divide(self.masses, masses, out=masses)
        return replace(self, masses=np.maximum(masses, 1e-300, out=masses))

    def take(self, rows: Integers) -> Targets:
        """Keep some rows, given in increasing order."""
        if len(rows) == len(self.starts) - 1:
            return self
        sizes = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], sizes.cumsum()])
        entries = np.arange(starts[-1]) + (self.starts[rows] - starts[:-1]).repeat(sizes)
        return Targets(starts, self.labels[entries], self.masses[entries])

    def dense(self, count: int) -> Floats:
        """Return a mass for every label."""
        rows = np.zeros((len(self.starts) - 1, count))
        rows[np.arange(len(rows)).repeat(self.sizes), self.labels] = self.masses
        return rows
