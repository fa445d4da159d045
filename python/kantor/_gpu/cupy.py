"""CuPy, which has no gradients."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import array_api_compat.cupy
import cupy
import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Array
from kantor._gpu.device import Device
from kantor._libraries import Foreign
from kantor._operation import Shape


class CuPy(Foreign):
    """CuPy, on the device of the first of its arrays among the arguments."""

    name = "cupy"

    def __init__(self, array: Array) -> None:
        self.index = array.device.id

    def precision(self, array: Array) -> float:
        if array.dtype.kind not in "fiub":
            raise TypeError(f"got dtype {array.dtype}")
        return super().precision(array)

    def gpu(self) -> Device:
        return CuPyDevice(self.index)

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.asarray(array.get())

    def from_numpy(self, array: NDArray[Any]) -> Array:
        with cupy.cuda.Device(self.index):
            return cupy.asarray(array)


class CuPyDevice(Device):
    """A GPU through CuPy's memory pool and current stream."""

    xp = array_api_compat.cupy

    def __init__(self, index: int) -> None:
        super().__init__(index, cupy.cuda.Device(index))

    def current(self) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = cupy.cuda.Device(self.index)
        return context

    def stream(self) -> int:
        return int(cupy.cuda.get_current_stream().ptr)

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def strides(self, array: Array) -> Shape:
        return tuple(array.strides)

    def contiguous(self, array: Array) -> Array:
        return cupy.ascontiguousarray(array)

    def adopt(self, array: Array) -> Array:
        return cupy.asarray(array)

    def to_host(self, array: Array) -> NDArray[Any]:
        return np.asarray(array.get())
