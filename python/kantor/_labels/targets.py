"""Targets in each form that callers hold them, as compressed rows."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _checks, _native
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


def padded_tags(labels: ArrayLike, padding: int) -> ArrayLike:
    """Bring lists of labels, or a Series of them, to one length."""
    is_list = isinstance(labels, list | tuple) or str(getattr(labels, "dtype", "")) == "object"
    if not is_list or not all(isinstance(row, Collection) for row in labels):
        return labels
    rows = [row.tolist() if hasattr(row, "tolist") else list(row) for row in labels]
    width = max(map(len, rows), default=0)
    return [row + [padding] * (width - len(row)) for row in rows]


def as_labels(array: NDArray[Any], name: str, count: int, missing: int | None = None) -> Integers:
    """Return whole numbers that are each below `count`, or else `missing`."""
    if array.dtype.kind == "f":
        _checks.refuse(array, array != np.floor(array), name, "must hold whole numbers")
    is_outside = (array < 0) | (array >= count)
    if missing is not None:
        is_outside &= array != missing
    _checks.refuse(array, is_outside, name, f"must lie between 0 and {count - 1}")
    return array.astype(np.int64, order="C", copy=False)


class Targets:
    """Positive masses on distinct labels. Those of row k are at ``starts[k]:starts[k + 1]``."""

    __slots__ = ("labels", "masses", "sizes", "starts")

    def __init__(self, starts: Integers, labels: Integers, masses: Floats) -> None:
        self.starts, self.labels, self.masses = starts, labels, masses
        #: The number of labels in each row.
        self.sizes: Integers = starts[1:] - starts[:-1]

    @classmethod
    def from_dense(cls, rows: NDArray[Any], name: str = "target") -> Targets:
        """Read a mass for every label."""
        floats = np.ascontiguousarray(_arrays.as_floats(rows))
        if (compressed := _native.compress_rows(floats)) is not None:
            return cls(*compressed)
        _checks.finite(floats, name)
        _checks.refuse(rows, rows < 0, name, "has a negative weight")
        raise AssertionError("the native code refused masses that are valid")

    @classmethod
    def from_labels(cls, labels: Integers, count: int, missing: int = -1) -> Targets:
        """Read a padded list of labels for each row, of mass 1 each."""
        is_given = labels != missing
        if labels.shape[1] == 1:
            starts = np.zeros(len(labels) + 1, np.int64)
            is_given.cumsum(out=starts[1:])
            return cls(starts, labels.ravel()[is_given.ravel()], np.ones(starts[-1]))
        cells = (labels + count * np.arange(len(labels))[:, None])[is_given]
        cells, repeats = np.unique(cells, return_counts=True)
        starts = cells.searchsorted(np.arange(len(labels) + 1) * count)
        return cls(starts, cells % count, repeats.astype(np.float64))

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

    @property
    def are_classes(self) -> bool:
        """Whether no row has more than one label."""
        return len(self.labels) == np.count_nonzero(self.sizes)

    def normalise(self) -> Targets:
        """Scale each row that has labels to total 1, in place, and return these targets."""
        if not _native.normalise_rows(self.starts, self.masses):
            raise OverflowError("the total of a target is too large for float64; rescale it")
        return self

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
