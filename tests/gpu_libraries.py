"""Ways of running the GPU engine: on a GPU through torch or CuPy, or on its host emulation."""

import importlib.machinery
import importlib.util
import os
from pathlib import Path

import numpy as np
import pytest

import kantor
from kantor import _libraries, _native
from kantor._gpu.device import Device

BUILD = Path(os.environ.get("KANTOR_BUILD", Path(__file__).parents[1] / "build" / "release"))
HAS_GPU = kantor.build_info()["cuda_devices"] > 0 and "KANTOR_EMULATED" not in os.environ


def load_emulation():
    directory = BUILD / os.environ.get("KANTOR_EMULATED", "emulated")
    path = directory / f"_cuda{importlib.machinery.EXTENSION_SUFFIXES[0]}"
    if not path.exists():
        pytest.skip(f"the emulated CUDA extension is not in {directory}; `make test` builds it")
    spec = importlib.util.spec_from_file_location("emulated._cuda", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Marked(np.ndarray):
    """A NumPy array that is to be treated as if it were on a GPU."""


class HostDevice(Device):
    xp = np

    def __init__(self):
        super().__init__(0, None)

    def stream(self):
        return 0

    def address(self, array):
        return array.ctypes.data

    def strides(self, array):
        return array.strides

    def empty(self, shape, dtype=float):
        return np.full(shape, np.nan, dtype)

    contiguous = staticmethod(np.ascontiguousarray)
    adopt = to_host = staticmethod(np.asarray)


class Emulated(_libraries.Foreign):
    """Needs no framework, and so can run under the sanitizers."""

    name = "emulated"
    gpu = HostDevice

    def from_numpy(self, array):
        return np.asarray(array)


def emulate(monkeypatch):
    extension = load_emulation()
    monkeypatch.setattr(_native, "cuda", lambda: extension)


def with_numpy(monkeypatch):
    emulate(monkeypatch)
    library_of = _libraries.library_of
    monkeypatch.setattr(
        _libraries, "library_of", lambda v: Emulated() if isinstance(v, Marked) else library_of(v)
    )
    return lambda array: np.asarray(array).view(Marked)


def with_torch(monkeypatch):
    torch = pytest.importorskip("torch")
    from kantor._autodiff.torch import Torch, TorchDevice

    if HAS_GPU:
        return lambda array: torch.tensor(np.asarray(array)).cuda()
    emulate(monkeypatch)
    monkeypatch.setattr(Torch, "gpu", lambda self: TorchDevice(self.device))
    monkeypatch.setattr(TorchDevice, "stream", lambda self: 0)
    return lambda array: torch.tensor(np.asarray(array))


def with_cupy(_monkeypatch):
    return pytest.importorskip("cupy").asarray


#: Each takes a `monkeypatch` and returns the function that puts an array on the GPU.
LIBRARIES = {"torch": with_torch, "cupy": with_cupy} if HAS_GPU else {"emulated": with_numpy}


def to_host(array):
    if hasattr(array, "detach"):
        return array.numpy(force=True)
    return array.get() if hasattr(array, "get") else np.asarray(array)
