"""Ragged point sets and histograms, read into the one form that the native loops take."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _checks
from kantor._arrays import ArrayLike, Floats
from kantor._libraries import NUMPY, Inputs, Library, library_of


@dataclasses.dataclass(frozen=True)
class Collection:
    """Items as the rows of a compressed sparse matrix, whose columns are points.

    The points are finite, and each is in use. Every item has positive weights with a finite total.
    The arrays are contiguous and are not the caller's.
    """

    points: Floats
    starts: NDArray[np.int64]
    ids: NDArray[np.int32]
    weights: Floats
    #: That of the type in which the caller held the weights; zero for integers.
    precision: float = 0.0

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The number of points of each item."""
        return np.diff(self.starts)

    @property
    def totals(self) -> Floats:
        """The mass of each item."""
        return np.add.reduceat(self.weights, self.starts[:-1])

    @property
    def shares(self) -> Floats:
        """The weights, with each item scaled to total 1."""
        return self.weights / np.repeat(self.totals, self.sizes)

    @property
    def bins(self) -> NDArray[np.intp]:
        """The number of each point, where the points are the bins of a cost matrix."""
        return self.points[:, 0].astype(np.intp)

    def native(self) -> tuple[Any, Any, Any, Any, Any]:
        """Return the argument of the native functions."""
        return self.points, self.starts, self.ids, self.weights, self.totals

    def rows(self, values: Floats) -> Any:
        """Return a CSR array of items by points, with a value in place of each weight."""
        from scipy import sparse

        return sparse.csr_array((values, self.ids, self.starts), (len(self), len(self.points)))

    def means(self) -> Floats:
        """Return the centroid of each item."""
        means: Floats = self.rows(self.shares) @ self.points
        return means

    def entries(self, items: NDArray[np.integer[Any]]) -> NDArray[np.int64]:
        """Return the places of some items' ids and weights, end to end."""
        sizes = self.sizes[items]
        shifts = self.starts[items] - (sizes.cumsum() - sizes)
        entries: NDArray[np.int64] = np.arange(sizes.sum()) + shifts.repeat(sizes)
        return entries

    def take(self, items: slice | NDArray[np.integer[Any]]) -> Collection:
        """Return some items, with only the points that they use."""
        chosen = np.arange(len(self))[items]
        entries = self.entries(chosen)
        used, ids = np.unique(self.ids[entries], return_inverse=True)
        starts = np.concatenate([[0], self.sizes[chosen].cumsum()])
        weights = self.weights[entries]
        return Collection(self.points[used], starts, ids.astype(np.int32), weights, self.precision)

    def at(self, points: Floats) -> Collection:
        """Return the same items with their points moved."""
        return dataclasses.replace(self, points=np.ascontiguousarray(points))


class Reader:
    """Reads the arrays of one call, and remembers the library and the width for its result."""

    def __init__(self) -> None:
        self.library: Library = NUMPY
        self.widths: set[np.dtype[Any]] = set()
        #: The coarsest among the weights so far.
        self.precision = 0.0

    @property
    def dtype(self) -> np.dtype[Any]:
        """Single precision if every floating-point array had no more."""
        is_single = self.widths == {_arrays.FLOAT32}
        return self.library.width(_arrays.FLOAT32 if is_single else _arrays.FLOAT64)

    def array(self, value: ArrayLike, name: str, *, is_weights: bool = False) -> NDArray[Any]:
        """Return a value's numbers on the host."""
        if value is None:
            raise TypeError(f"{name} must be an array of real numbers, got None")
        if getattr(value, "requires_grad", False):
            raise TypeError(
                f"{name} requires a gradient, which distances between collections do not have; "
                "detach it, or pass a padded batch to kantor.wasserstein"
            )
        inputs = Inputs(self.library, **{name: value})
        self.library = inputs.library
        if inputs.precisions[name] and not isinstance(value, list | tuple):
            self.widths.add(inputs.dtype)
        if is_weights:
            self.precision = max(self.precision, inputs.precisions[name])
        array = inputs.arrays[name]
        return library_of(array).to_numpy(array)

    def table(self, support: ArrayLike, name: str) -> NDArray[Any]:
        """Return shared points as ``(n, d)``. Only those that are used need be finite."""
        points = self.array(support, name)
        if points.ndim not in (1, 2):
            raise ValueError(f"{name} must have shape (n,) or (n, d), got {points.shape}")
        points = points.reshape(_checks.cloud_shape(points, name))
        if points.dtype.kind in "iu" and max(int(points.max()), -int(points.min())) > 2**53:
            raise ValueError(
                f"{name} has integers beyond 2**53, whose last digits would be lost; "
                "measure all points from a common origin"
            )
        return points

    def collection(
        self,
        items: Any,
        weights: Any,
        support: ArrayLike | None,
        names: tuple[str, str],
        bins: int | None = None,
    ) -> Collection:
        """Read point sets and their weights, or histograms on a support or on the bins of a cost.

        The point of a bin has one coordinate, which is its number.
        """
        if support is None and bins is None:
            return self.clouds(items, weights, names)
        if support is not None and bins is not None:
            raise ValueError("support and cost exclude each other; pass one of them")
        if weights is not None:
            given = "support" if bins is None else "cost"
            raise ValueError(
                f"{names[1]} cannot go with {given}: the rows of {names[0]} are weights"
            )
        if bins is not None:
            return self.histograms(items, names[0], np.arange(bins)[:, None], "bins of cost")
        return self.histograms(items, names[0], self.table(support, "support"), "points of support")

    def histograms(self, items: Any, name: str, points: NDArray[Any], of: str) -> Collection:
        """Read rows of weights on shared points."""
        used, rows = used_columns(self.rows(items, name, len(points), of))
        return from_rows(rows, take_finite(points, used, "support"), name, self.precision)

    def rows(self, histograms: Any, name: str, width: int, of: str) -> Any:
        """Return a checked copy of dense or sparse rows, as a CSR array without zeros."""
        from scipy import sparse

        if isinstance(histograms, list | tuple) and any(map(_arrays.is_sparse, histograms)):
            histograms = _stack_rows(histograms, name)
        if _arrays.is_sparse(histograms):
            # This checks and notes the type of the entries.
            self.array(np.empty(0, histograms.dtype), name, is_weights=True)
        else:
            histograms = self.array(histograms, name, is_weights=True)
        if histograms.ndim != 2 or histograms.shape[1] != width:
            raise ValueError(
                f"{name} must have a row per item and a column for each of the {width} {of}, "
                f"got shape {histograms.shape}"
            )
        if _arrays.is_sparse(histograms):
            rows = copy_sparse(histograms, name)
        else:
            rows = sparse.csr_array(histograms, dtype=np.float64)
        _check_weights(rows.data, rows.indptr, rows.indices, name)
        rows.eliminate_zeros()
        return rows

    def clouds(self, items: Any, weights: Any, names: tuple[str, str]) -> Collection:
        """Read a sequence of point sets, each with or without weights."""
        name, weights_name = names
        if _arrays.is_sparse(items) or getattr(items, "ndim", None) == 2:
            raise ValueError(
                f"{name} is a matrix: pass support= or cost= if its rows are histograms, "
                f"{name}[..., None] if they are samples on a line, or [{name}] if it is one point "
                "set"
            )
        clouds = self.split(items, name)
        for k, cloud in enumerate(clouds):
            if not self.is_ready(cloud):
                clouds[k] = self.table(cloud, f"{name}[{k}]")
        _checks.size(len(clouds), name, "items")
        for k, cloud in enumerate(clouds):
            if cloud.shape[1] != clouds[0].shape[1]:
                raise ValueError(
                    f"{name}[{k}] has {cloud.shape[1]} coordinates per point and {name}[0] has "
                    f"{clouds[0].shape[1]}"
                )
        sizes = [len(cloud) for cloud in clouds]
        starts = np.cumsum([0, *sizes])
        _checks.size(starts[-1], name, "points")
        points = np.ascontiguousarray(np.concatenate(clouds, dtype=np.float64))
        if not np.isfinite(points).all():
            for k, cloud in enumerate(clouds):
                _checks.finite(cloud, f"{name}[{k}]")

        masses = self.masses(weights, sizes, names)
        if not 0 < masses.min() <= masses.max() < np.inf:
            positions = np.arange(len(masses)) - starts[:-1].repeat(sizes)
            _check_weights(masses, starts, positions, weights_name)
            kept = np.flatnonzero(masses)
            points, starts, masses = points[kept], np.searchsorted(kept, starts), masses[kept]
        ids = np.arange(len(masses), dtype=np.int32)
        return _with_mass(Collection(points, starts, ids, masses, self.precision), weights_name)

    def is_ready(self, cloud: Any) -> bool:
        """Tell plain points of a width already noted, which `table` would leave as they are."""
        is_plain = type(cloud) is np.ndarray and cloud.ndim == 2 and cloud.size > 0
        return is_plain and cloud.dtype in self.widths

    def masses(self, weights: Any, sizes: list[int], names: tuple[str, str]) -> Floats:
        """Return the weights of all point sets, end to end."""
        name, weights_name = names
        if weights is None:
            return np.repeat(np.divide(1, sizes), sizes)
        given = self.split(weights, weights_name, is_weights=True)
        if len(given) != len(sizes):
            raise ValueError(f"{weights_name} has {len(given)} items and {name} has {len(sizes)}")
        parts = []
        for k, (part, size) in enumerate(zip(given, sizes, strict=True)):
            parts.append(
                np.full(size, 1 / size)
                if part is None
                else self.array(part, f"{weights_name}[{k}]", is_weights=True)
            )
            if parts[-1].shape != (size,):
                raise ValueError(
                    f"{weights_name}[{k}] must have a weight for each of the {size} points of "
                    f"{name}[{k}], got shape {parts[-1].shape}"
                )
        return np.concatenate(parts, dtype=np.float64)

    def split(self, items: Any, name: str, *, is_weights: bool = False) -> list[Any]:
        """Return the members of a sequence, or the slices of a stacked array."""
        if getattr(items, "ndim", 0) > 1:
            return list(self.array(items, name, is_weights=is_weights))
        if not is_sequence(items):
            raise TypeError(f"{name} must be a sequence of arrays, got {type(items).__name__}")
        return list(items)


def is_sequence(value: object) -> bool:
    """Tell whether iterating over a value gives its members, and not its letters or its keys."""
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not is_scalar and not isinstance(value, Mapping)


def used_columns(rows: Any) -> tuple[NDArray[np.intp], Any]:
    """Return the columns of a CSR array that have entries, and the array without the others."""
    from scipy import sparse

    is_used = np.zeros(rows.shape[1], bool)
    is_used[rows.indices] = True
    used = np.flatnonzero(is_used)
    ids = np.empty(rows.shape[1], np.int32)
    ids[used] = np.arange(len(used))
    shape = rows.shape[0], len(used)
    return used, sparse.csr_array((rows.data, ids[rows.indices], rows.indptr), shape)


def take_finite(table: NDArray[Any], used: NDArray[np.intp], name: str) -> Floats:
    """Copy some rows of a table as doubles."""
    points = np.ascontiguousarray(table[used], dtype=np.float64)
    is_finite = np.isfinite(points).all(axis=1)
    if not is_finite.all():
        first = is_finite.argmin()
        _checks.finite(points[first], f"{name}[{used[first]}]")
    return points


def from_rows(rows: Any, points: Floats, name: str, precision: float) -> Collection:
    """Make a collection of a CSR array without zeros, and a point for each of its columns."""
    _checks.size(rows.shape[0], name, "items")
    starts, ids = rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
    return _with_mass(Collection(points, starts, ids, rows.data, precision), name)


def _stack_rows(rows: Sequence[Any], name: str) -> Any:
    from scipy import sparse

    try:
        return sparse.vstack([sparse.coo_array(row).reshape(1, -1) for row in rows])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold valid rows of one length: {error}") from None


def copy_sparse(matrix: Any, name: str) -> Any:
    """Return a CSR array of doubles, without repeated entries."""
    from scipy import sparse

    try:
        # SciPy lets any index into a compressed array, and its conversions trust them.
        if hasattr(matrix, "check_format"):
            matrix = matrix.copy()
            matrix.check_format(full_check=True)
        entries = matrix.tocoo()
        # The cast comes first, since repeated entries could overflow a narrow integer.
        return sparse.csr_array((entries.data.astype(np.float64), entries.coords), matrix.shape)
    except ValueError as error:
        raise ValueError(f"{name} is not a valid sparse array: {error}") from None


def _with_mass(collection: Collection, name: str) -> Collection:
    if not collection.sizes.all():
        raise ValueError(f"{name}[{collection.sizes.argmin()}] has no mass: every weight is zero")
    with np.errstate(over="ignore"):
        totals = collection.totals
    if totals.max() == np.inf:
        raise ValueError(f"the total of {name}[{totals.argmax()}] overflows; rescale the weights")
    return collection


def _check_weights(weights: Floats, starts: Any, positions: Any, name: str) -> None:
    is_valid = (weights >= 0) & (weights < np.inf)
    if not is_valid.all():
        entry = is_valid.argmin()
        item = np.searchsorted(starts, entry, side="right") - 1
        raise ValueError(
            f"{name} must be finite and not negative: "
            f"{name}[{item}][{positions[entry]}] is {weights[entry]}"
        )
