"""Conversion between the caller's arrays and the NumPy arrays that the solvers read."""

from __future__ import annotations

import sys
from collections.abc import Container
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: An array of NumPy, torch, JAX or CuPy.
Array: TypeAlias = Any
#: One of those, or anything that NumPy reads as numbers.
ArrayLike: TypeAlias = Any
Floats: TypeAlias = NDArray[np.floating[Any]]

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
_LARGEST = {dtype.itemsize: float(np.finfo(dtype).max) for dtype in (FLOAT32, FLOAT64)}


def as_numbers(value: ArrayLike, name: str) -> NDArray[Any]:
    """Read a value as an array of real numbers, refusing what would be misread."""
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value
    if is_sparse(value):
        value = value.toarray()
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; fill them or leave them out")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and not any(isinstance(x, str | bytes) for x in array.flat):
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be an array of real numbers, got dtype {array.dtype}")
    return array


def is_sparse(value: object) -> bool:
    """Tell a SciPy sparse array or matrix, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and type(value) is not np.ndarray and bool(sparse.issparse(value))


def as_float64(array: NDArray[Any]) -> NDArray[np.float64]:
    """Return aligned, native doubles of any strides, copying only if necessary."""
    return array if array.dtype == FLOAT64 and array.flags.aligned else array.astype(FLOAT64)


def as_floats(array: NDArray[Any]) -> Floats:
    """Like `as_float64`, but leave in single precision what fits it exactly."""
    if array.itemsize > (4 if array.dtype.kind == "f" else 2):
        return as_float64(array)
    return array if array.dtype == FLOAT32 and array.flags.aligned else array.astype(FLOAT32)


def as_points(x: NDArray[Any], y: NDArray[Any], *, shift: bool) -> tuple[Floats, Floats]:
    """Convert two clouds to doubles.

    Integers beyond 2**53, such as times in nanoseconds, would lose their last digits. If a common
    `shift` is allowed, they are first measured from the least of them.
    """
    are_integers = x.dtype.kind in "iu" and y.dtype.kind in "iu"
    if shift and are_integers and max(x.itemsize, y.itemsize) == 8 and x.size and y.size:
        lows = (cloud.min(axis=tuple(range(cloud.ndim - 1))).tolist() for cloud in (x, y))
        low = list(map(min, *lows))
        if max(int(x.max()), int(y.max()), -min(low)) > 2**53:
            # Unsigned arithmetic wraps around, so the differences are right for either kind.
            origin = np.array([value % 2**64 for value in low], np.uint64)
            x, y = (cloud.astype(np.uint64) - origin for cloud in (x, y))
    return as_float64(x), as_float64(y)


def narrow(array: Floats, dtype: np.dtype[Any]) -> Floats:
    """Return a copy in the caller's width, with what lies beyond its range clipped."""
    largest = _LARGEST[dtype.itemsize]
    return np.asarray(np.clip(array, -largest, largest), dtype=dtype)


def narrow_exactly(value: Floats, dtype: np.dtype[Any], what: str) -> Floats:
    """Return a copy in the caller's width, or raise if it does not fit."""
    largest = _LARGEST[dtype.itemsize]
    if not (abs(float(value)) if value.ndim == 0 else np.abs(value).max(initial=0)) <= largest:
        raise OverflowError(f"{what} is too large for {dtype}; rescale the input")
    return value.astype(dtype)


def snapshot(arrays: dict[str, Any], without: Container[str] = ()) -> dict[str, Any]:
    """Copy the arguments that the caller could change later; a cost matrix is too large to copy."""
    return {
        name: array.copy()
        if name in ("x", "y", "a", "b") and isinstance(array, np.ndarray)
        else array
        for name, array in arrays.items()
        if name not in without
    }


def polar(vectors: Floats) -> tuple[Floats, Floats]:
    """Return lengths and directions, at any scale; a zero vector has direction zero."""
    size = np.abs(vectors).max(axis=-1, keepdims=True)
    scaled = vectors / np.where(size > 0, size, 1)
    norm = np.maximum(np.linalg.norm(scaled, axis=-1, keepdims=True), 1)
    return size * norm, scaled / norm
