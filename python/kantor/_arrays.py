"""Conversion between the caller's arrays and the NumPy arrays that the solvers read."""

from __future__ import annotations

import sys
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
ON_HOST = (np.ndarray, np.generic)
_COPIED = frozenset(["x", "y", "a", "b", "x_cov", "y_cov"])
# Up to this many entries, starting a reduction takes longer than a search for the place.
_FEW = 4096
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


def as_array(value: ArrayLike, name: str) -> NDArray[Any]:
    """Read a value as an array of any type, such as labels."""
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None


def is_sparse(value: object) -> bool:
    """Tell a SciPy sparse array or matrix, without importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and type(value) is not np.ndarray and bool(sparse.issparse(value))


def namespace(array: Array) -> Any:
    """Return the functions for an array, which is NumPy's unless it stays on a GPU."""
    if isinstance(array, ON_HOST):
        return np
    import array_api_compat

    return array_api_compat.array_namespace(array)


def cast(array: Array, dtype: np.dtype[Any], *, copy: bool = False) -> Array:
    """Return aligned, native numbers of any strides, copying only if necessary or asked."""
    if isinstance(array, ON_HOST):
        return np.asarray(array).astype(dtype, copy=copy or not array.flags.aligned)
    xp = namespace(array)
    return xp.astype(array, getattr(xp, dtype.name), copy=copy)


def is_kind(array: Array, kinds: str) -> bool:
    """Tell floats, ``"f"``, or integers, ``"iu"``, in any library."""
    if isinstance(array, np.ndarray):
        return array.dtype.kind in kinds
    return bool(
        namespace(array).isdtype(array.dtype, "real floating" if kinds == "f" else "integral")
    )


def as_float64(array: Array) -> Array:
    """Cast to doubles."""
    is_ready = type(array) is np.ndarray and array.dtype is FLOAT64 and array.flags.aligned
    return array if is_ready else cast(array, FLOAT64)


def fits_single(array: Array) -> bool:
    """Tell whether single precision holds every value of the array's type."""
    return bool(array.itemsize <= (4 if is_kind(array, "f") else 2))


def as_floats(array: Array) -> Array:
    """Like `as_float64`, but leave in single precision what fits it exactly."""
    is_single = array.dtype is not FLOAT64 and fits_single(array)
    return cast(array, FLOAT32) if is_single else as_float64(array)


def as_costs(matrix: NDArray[Any]) -> Floats:
    """Like `as_floats`, but halve the copy of wide integers whose values fit single precision."""
    fits = matrix.dtype.kind in "iu" and magnitude(matrix) <= 2**24
    costs: Floats = cast(matrix, FLOAT32) if fits else as_floats(matrix)
    return costs


def as_points(x: Array, y: Array, *, shift: bool) -> tuple[Array, Array]:
    """Convert two clouds to doubles.

    Integers beyond 2**53, such as times in nanoseconds, would lose their last digits. If a common
    `shift` is allowed, they are first measured from the least of them.
    """
    are_integers = x.dtype is not FLOAT64 and is_kind(x, "iu") and is_kind(y, "iu")
    if (
        shift
        and are_integers
        and max(x.itemsize, y.itemsize) == 8
        and 0 not in (*x.shape, *y.shape)
    ):
        xp = namespace(x)
        lows = (xp.min(cloud.reshape(-1, x.shape[-1]), axis=0).tolist() for cloud in (x, y))
        low = list(map(min, *lows))
        if max(int(x.max()), int(y.max()), -min(low)) > 2**53:
            # Halves of 32 bits subtract exactly, whether or not the integers have a sign.
            x, y = (_measured_from(low, cloud) for cloud in (x, y))
    return as_float64(x), as_float64(y)


def _measured_from(origin: list[int], cloud: Array) -> Array:
    cloud = cloud if cloud.itemsize == 8 else cast(cloud, np.dtype(np.int64))
    high, low = as_float64(cloud // 2**32), as_float64(cloud % 2**32)
    for dim, start in enumerate(origin):
        high[..., dim] -= start // 2**32
        low[..., dim] -= start % 2**32
    return high * 2.0**32 + low


def magnitude(array: Array) -> float:
    """Return the largest absolute value: NaN if there is one, and zero if there is no entry."""
    if array.ndim == 0:
        return abs(float(array))
    if 0 in array.shape:
        return 0.0
    if not isinstance(array, np.ndarray) or array.size > _FEW:
        return max(float(array.max()), -float(array.min()))
    return max(float(array.item(array.argmax())), -float(array.item(array.argmin())))


def narrow(array: Array, dtype: np.dtype[Any]) -> Array:
    """Return a copy in the caller's width, with what lies beyond its range clipped."""
    largest = _LARGEST[min(dtype.itemsize, max(array.itemsize, 4))]
    if magnitude(array) <= largest:
        return cast(array, dtype, copy=True)
    return cast(array.clip(-largest, largest), dtype)


def within_width(gradient: Array, itemsize: int) -> Array:
    """Prepare a gradient for an argument that may be narrower, so that it stays finite."""
    return narrow(gradient, FLOAT32) if itemsize < 8 <= gradient.itemsize else gradient


def check_fits(value: Array, dtype: np.dtype[Any], what: str) -> None:
    """Raise if a result lies beyond the range of the caller's width."""
    if not magnitude(value) <= _LARGEST[dtype.itemsize]:
        raise OverflowError(f"{what} is too large for {dtype}; rescale the input")


def narrow_exactly(value: Array, dtype: np.dtype[Any], what: str) -> Array:
    """Return a copy in the caller's width, or raise if it does not fit."""
    check_fits(value, dtype, what)
    return cast(value, dtype, copy=True)


def snapshot(arrays: dict[str, Any]) -> dict[str, Any]:
    """Copy the arguments that the caller could change later; a cost matrix is too large to copy."""
    kept = arrays.copy()
    for name, array in arrays.items():
        if name in _COPIED and array is not None:
            kept[name] = array.clone() if hasattr(array, "clone") else array.copy()
    return kept


def polar(vectors: Array) -> tuple[Array, Array]:
    """Return lengths and directions, at any scale; a zero vector has direction zero."""
    size = namespace(vectors).max(abs(vectors), axis=-1, keepdims=True)
    scaled = vectors / (size + (size == 0))
    norm = ((scaled * scaled).sum(axis=-1, keepdims=True) ** 0.5).clip(1, None)
    return size * norm, scaled / norm
