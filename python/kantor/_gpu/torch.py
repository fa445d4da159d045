"""A GPU through torch's allocator and current stream."""

from __future__ import annotations

from typing import Any

import array_api_compat.torch
import numpy as np
import torch
from numpy.typing import NDArray

from kantor._arrays import Array, as_float64
from kantor._gpu.device import Device
from kantor._operation import Shape


def to_numpy(tensor: Array) -> NDArray[Any]:
    """Read a tensor from any device, widening the short floats that NumPy lacks."""
    if tensor.itemsize < 4 and tensor.is_floating_point():
        tensor = tensor.float()
    array: NDArray[Any] = tensor.numpy(force=True)
    return array


class TorchDevice(Device):
    """One of torch's CUDA devices."""

    xp = array_api_compat.torch

    def __init__(self, device: Any) -> None:
        super().__init__(device.index or 0, device)

    def stream(self) -> int:
        return int(torch.cuda.current_stream(self.handle).cuda_stream)

    def address(self, array: Array) -> int:
        return int(array.data_ptr())

    def strides(self, array: Array) -> Shape:
        return tuple(stride * array.itemsize for stride in array.stride())

    def contiguous(self, array: Array) -> Array:
        return array.contiguous()

    def adopt(self, array: Array) -> Array:
        if isinstance(array, np.ndarray):
            array = torch.from_numpy(
                np.array(array if array.dtype == np.float32 else as_float64(array))
            )
        return array.detach().resolve_neg().to(self.handle)

    def to_host(self, array: Array) -> NDArray[Any]:
        return to_numpy(array)
