"""The plan of a fitted adapter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from kantor import _arrays
from kantor._arrays import ArrayLike, Floats
from kantor._transport import Transport


class Part(NamedTuple):
    """The plan from some source points to the whole target."""

    rows: NDArray[np.intp]
    weight: float
    #: A `Transport`, a dense array or a SciPy array.
    plan: Any


class Coupling:
    """How much of each source point goes to each target point.

    It is read like a `kantor.Transport`, and ``numpy.asarray`` gives the dense plan. Its total is
    1 unless the marginals are relaxed.

    Attributes
    ----------
    shape
        The numbers of source and target points.

    Examples
    --------
    >>> from kantor import adapt
    >>> adapter = adapt.TransportAdapter(penalty=None, epsilon=None)
    >>> adapter.fit([[0], [1]], X_target=[[7], [5]]).coupling_.plan()
    array([[0. , 0.5],
           [0.5, 0. ]])
    """

    __module__ = "kantor.adapt"

    def __init__(self, shape: tuple[int, int], parts: Sequence[Part]) -> None:
        self.shape = shape
        self._parts = parts

    def plan(self) -> Floats:
        """Build the plan as a dense array."""
        blocks = [
            plan.plan() if isinstance(plan, Transport) else _arrays.as_numbers(plan, "plan")
            for _, _, plan in self._parts
        ]
        whole = np.zeros(self.shape)
        for (rows, weight, _), block in zip(self._parts, blocks, strict=True):
            whole[rows] = weight * block
        return whole

    def sparse_plan(self) -> sparse.coo_array:
        """Return the plan as a SciPy array, which is small if the coupling is exact."""
        entries = []
        for rows, weight, plan in self._parts:
            block = plan.sparse_plan() if isinstance(plan, Transport) else sparse.coo_array(plan)
            entries.append((weight * block.data, rows[block.row], block.col))
        masses, row, col = map(np.concatenate, zip(*entries, strict=True))
        return sparse.coo_array((masses, (row, col)), shape=self.shape)

    def apply(self, v: ArrayLike, *, transpose: bool = False) -> Floats:
        """Compute ``P @ v``, or ``P.T @ v``, for a vector or a matrix, without forming the plan."""
        v = _arrays.as_float64(_arrays.as_numbers(v, "v"))
        height, length = self.shape[::-1] if transpose else self.shape
        if v.ndim not in (1, 2) or len(v) != length:
            raise ValueError(f"v must have shape ({length},) or ({length}, k), got {v.shape}")
        if transpose:
            return np.asarray(sum(w * _times(plan, v[rows], True) for rows, w, plan in self._parts))
        product = np.zeros((height, *v.shape[1:]))
        for rows, weight, plan in self._parts:
            product[rows] = _times(plan, v if weight == 1 else weight * v, False)
        return product

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self.plan().astype(dtype, copy=False)

    def __repr__(self) -> str:
        return f"Coupling(shape={self.shape})"


def one_hot(codes: NDArray[np.intp]) -> sparse.csr_array:
    """Return a row for each code, with a one in its column."""
    return sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))


def _times(plan: Any, v: Floats, transpose: bool) -> Floats:
    if isinstance(plan, Transport):
        return np.asarray(plan.apply(v, transpose=transpose))
    return np.asarray((plan.T if transpose else plan) @ v)
