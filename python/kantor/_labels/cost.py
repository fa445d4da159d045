"""What the loss asks of a ground cost, and the cost that is given as a matrix."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _checks, _native
from kantor._arrays import FLOAT64, ArrayLike, Floats
from kantor._host import native_call
from kantor._labels.targets import Integers, Targets, as_labels
from kantor._libraries import Inputs

#: The logits and their link, the targets as compressed rows, and the losses and gradients.
Examples: TypeAlias = tuple[Any, ...]

#: Up to this many labels, all the costs are computed once and kept.
MOST_TABULATED = 4096

#: The most costs that are ever formed at once.
MOST_ENTRIES = 2**28

# Between these, a batch's losses have a finite sum, and a light label's cost is not subnormal.
_LEAST_COST, _MOST_COST = 1e-290, 1e301

# How many times its range a column's costs may be, in single precision.
_MOST_OFFSET = 16


def constant(value: ArrayLike, name: str) -> NDArray[Any]:
    """Read finite numbers from any library, refusing those that expect a gradient."""
    array = numbers_of(value, name)
    if not np.isfinite(array).all():
        _checks.finite(array, name)
    return array


def numbers_of(value: ArrayLike, name: str) -> NDArray[Any]:
    """Do the same for numbers that the caller will test for being finite."""
    if value is None:
        raise TypeError(f"{name} must be an array of real numbers, got None")
    if getattr(value, "requires_grad", False):
        raise TypeError(
            f"{name} requires a gradient, which it would not get; detach it, or give the loss a "
            "(K, K) tensor as its cost"
        )
    inputs = Inputs(**{name: value})
    array = inputs.arrays[name]
    return array if isinstance(array, np.ndarray) else inputs.library.to_numpy(array)


def padded(labels: int) -> int:
    """Return the length of a row of costs, as the native code reads it."""
    return -(-labels // _native.label_tile) * _native.label_tile


class GroundCost:
    """The cost of predicting one label where the target has another.

    The base of `MatrixCost`, `EmbeddingCost`, `OrdinalCost` and `LabelTree`. A ground cost keeps
    its own copy of what it is given, and never changes.

    Attributes
    ----------
    n_labels
        The number of labels, ``K``.

    Examples
    --------
    >>> from kantor import losses
    >>> losses.OrdinalCost(4).columns([0, 2]).T
    array([[0., 1., 2., 3.],
           [2., 1., 0., 1.]])
    """

    def __init__(self, n_labels: int, largest: float, source: str) -> None:
        remedy = f"for float64; rescale {source}"
        if not largest <= _MOST_COST:
            raise OverflowError(f"the costs between labels are too large {remedy}")
        if 0 < largest < _LEAST_COST:
            raise ValueError(f"the costs between labels are too small {remedy}")
        self.n_labels = n_labels
        #: A bound on the size of any cost.
        self._largest = float(largest)
        self._fits_single = largest == 0 or 1e-15 < largest < 1e15
        self._is_tabulated = n_labels <= MOST_TABULATED
        self._tables: dict[np.dtype[Any], Floats] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.n_labels:,} labels>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_tables": {}}

    def columns(self, labels: ArrayLike) -> Floats:
        """Return the costs from every label to each of ``labels``, with shape ``(K, s)``."""
        chosen = as_labels(constant(labels, "labels"), "labels", self.n_labels)
        if chosen.ndim != 1:
            raise ValueError(f"labels must have shape (s,), got {chosen.shape}")
        return self._compute(chosen, FLOAT64)[:, : self.n_labels].T

    def matrix(self) -> Floats:
        """Return all the costs, with a row per predicted label. It has at most 2**28 entries."""
        return self.columns(np.arange(self.n_labels))

    def _fill(self, labels: Integers, out: Floats, threads: int) -> None:
        """Write into each row of `out` the costs from all labels to one of `labels`."""
        raise NotImplementedError

    def _solve_exactly(self, examples: Examples, threads: int) -> bool:
        """Fill in exact losses, if the structure of the cost gives them in linear time."""
        return False

    def _solve_rows(
        self, logits: Floats, target: NDArray[Any], scale: float, threads: int
    ) -> tuple[Floats, Floats] | None:
        """Return exact losses and scaled gradients for dense targets, if that takes one pass."""
        return None

    def _precision_for(self, dtype: np.dtype[Any], epsilon: float) -> np.dtype[Any]:
        """Return the type to work in, for logits of `dtype`."""
        return dtype if self._fits_single and epsilon < 1e15 else FLOAT64

    def _is_worth_a_table(self, targets: Targets) -> bool:
        return self._is_tabulated or self.n_labels <= min(len(targets.labels), MOST_TABULATED)

    def _is_metric(self, problems: int) -> bool:
        """Tell whether the triangle inequality is known, or worth proving for so many problems."""
        return False

    def _compute(self, labels: Integers, dtype: np.dtype[Any], threads: int = 0) -> Floats:
        if len(labels) * self.n_labels > MOST_ENTRIES:
            raise MemoryError(
                f"the costs from {self.n_labels:,} labels to {len(labels):,} are more than the "
                f"limit of {MOST_ENTRIES:,} entries; use targets on fewer labels, or the exact "
                "loss with a LabelTree or an OrdinalCost"
            )
        out = np.zeros((len(labels), padded(self.n_labels)), dtype)
        self._fill(labels, out, threads)
        return out

    def _table(self, dtype: np.dtype[Any], threads: int = 0) -> Floats:
        """Return the padded costs to every label."""
        if dtype not in self._tables:
            # Rounded only at the end, near labels that lie far from the others keep their digits.
            costs = self._compute(np.arange(self.n_labels), FLOAT64, threads)
            self._tables[dtype] = costs.astype(dtype, copy=False)
        return self._tables[dtype]


class MatrixCost(GroundCost):
    """Costs given as a matrix.

    The loss also takes the bare matrix, but must then check and rearrange it on every call.

    Parameters
    ----------
    cost
        Finite numbers of shape ``(K, K)``. ``cost[i, j]`` is the cost of predicting ``i`` for the
        target ``j``. It need not be symmetric, or positive.

    Examples
    --------
    >>> from kantor import losses
    >>> cost = losses.MatrixCost([[0, 10], [1, 0]])
    >>> float(losses.wasserstein_loss([0.0, 0.0], 1, cost))
    5.0
    """

    def __init__(self, cost: ArrayLike) -> None:
        self._hold(np.array(constant(check_matrix_form(cost), "cost"), order="F"))

    @classmethod
    def _for_one_call(cls, cost: NDArray[Any]) -> MatrixCost:
        """Read the caller's matrix in place, and only the columns that are needed."""
        result = cls.__new__(cls)
        result._hold(constant(cost, "cost"))
        result._is_tabulated = False
        return result

    def _hold(self, matrix: NDArray[Any]) -> None:
        count = matrix_size(matrix.shape)
        high, low = matrix.max(axis=0).astype(FLOAT64), matrix.min(axis=0).astype(FLOAT64)
        sizes = np.maximum(high, -low)
        super().__init__(count, sizes.max(), "cost")
        # Gradients rest on differences within a column, which a large offset would round away.
        self._fits_single &= bool((sizes / _MOST_OFFSET + low <= high).all())
        self._matrix = matrix
        self._has_triangles: bool | None = None

    def _fill(self, labels: Integers, out: Floats, threads: int) -> None:
        out[:, : self.n_labels] = self._matrix.T[labels]

    def _is_metric(self, problems: int) -> bool:
        if self.n_labels > min(4 * problems, 512):
            return False
        if self._has_triangles is None:
            matrix = np.ascontiguousarray(self._matrix, FLOAT64)
            self._has_triangles = (
                not matrix.diagonal().any()
                and matrix.min() >= 0
                and _native.has_triangles(matrix, native_call(1))
            )
        return self._has_triangles


def check_matrix_form(cost: ArrayLike) -> ArrayLike:
    """Return a matrix as it is, unless reading it as a plain array would change its meaning."""
    if _arrays.is_sparse(cost):
        raise TypeError(
            "cost is sparse, but the loss needs a finite cost for every pair of labels; pass a "
            "dense matrix"
        )
    label_names(cost)
    return cost


def label_names(cost: object) -> list[Any] | None:
    """Return the names that a DataFrame gives to the labels, if any."""
    if not hasattr(cost, "iloc"):
        return None
    rows, *others = map(list, getattr(cost, "axes", [[]]))
    named = [axis for axis in (rows, *others) if axis != list(range(len(axis)))]
    if named and named[0] != named[-1]:
        raise ValueError("cost must have the same names for its rows and its columns, in one order")
    return named[0] if named else None


def matrix_size(shape: tuple[int, ...]) -> int:
    """Return the number of labels of a cost matrix."""
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"cost must be a GroundCost or have shape (K, K), got {tuple(shape)}")
    return _checks.size(shape[0], "cost", "labels")


def as_ground_cost(cost: GroundCost | ArrayLike) -> GroundCost:
    """Wrap a bare matrix, for repeated use."""
    return cost if isinstance(cost, GroundCost) else MatrixCost(cost)
