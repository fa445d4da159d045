"""A GPU, as seen through the caller's array library."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays, _native
from kantor._arrays import Array
from kantor._operation import Shape

#: An address, and the bytes from one problem's data to the next.
Runs = tuple[int, int]
NO_RUNS: Runs = (0, 0)


class Device:
    """What the GPU engine asks of torch or CuPy."""

    #: The library's array API namespace.
    xp: Any

    def __init__(self, index: int, handle: Any) -> None:
        self.index = index
        #: What the library calls this device.
        self.handle = handle
        self.native = _native.cuda()

    def current(self) -> AbstractContextManager[Any]:
        """Return a context in which the library's functions work on this device."""
        return nullcontext()

    def stream(self) -> int:
        """Return the handle of the caller's current stream."""
        raise NotImplementedError

    def address(self, array: Array) -> int:
        """Return the address of the first element."""
        raise NotImplementedError

    def strides(self, array: Array) -> Shape:
        """Return the strides in bytes."""
        raise NotImplementedError

    def contiguous(self, array: Array) -> Array:
        """Return the array in C order, copying only if necessary."""
        raise NotImplementedError

    def adopt(self, array: Array) -> Array:
        """Return an array of the library or of NumPy as plain numbers on this device."""
        raise NotImplementedError

    def to_host(self, array: Array) -> NDArray[Any]:
        """Copy an array to the host."""
        raise NotImplementedError

    def place(self) -> Any:
        """Return where the native code is to launch."""
        return self.native.Place(self.index, self.stream())

    def zeros(self, shape: Shape, dtype: np.dtype[Any] = _arrays.FLOAT64) -> Array:
        """Allocate through the library, which raises its own error if memory runs out."""
        return self.xp.zeros(shape, dtype=getattr(self.xp, dtype.name), device=self.handle)

    def empty(self, shape: Shape, dtype: np.dtype[Any] = _arrays.FLOAT64) -> Array:
        """Allocate likewise, without clearing."""
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype.name), device=self.handle)


class Operands:
    """Lays arrays out as one run per problem, and keeps them alive until the launch is queued.

    After that the library's allocator reuses their memory only in the order of the stream.
    """

    def __init__(self, device: Device, batch: Shape) -> None:
        self.device = device
        self.batch = batch
        self.held: list[Array] = []

    def flatten(self, array: Array, core_axes: int) -> Array:
        """Return a view with one batch axis; only a partly broadcast array needs a copy."""
        xp, core = self.device.xp, tuple(array.shape[array.ndim - core_axes :])
        if math.prod(array.shape[: array.ndim - core_axes]) == 1:
            flat = xp.broadcast_to(xp.reshape(array, (1, *core)), (math.prod(self.batch), *core))
        else:
            flat = xp.reshape(
                xp.broadcast_to(array, (*self.batch, *core)), (math.prod(self.batch), *core)
            )
        self.held.append(flat)
        return flat

    def runs(
        self, array: Array | None, core_axes: int = 1, dtype: np.dtype[Any] = _arrays.FLOAT64
    ) -> Runs:
        """Describe an array whose core axes the kernels read in C order."""
        if array is None:
            return NO_RUNS
        flat = self.flatten(self.device.contiguous(_arrays.cast(array, dtype)), core_axes)
        return self.device.address(flat), self.device.strides(flat)[0]
