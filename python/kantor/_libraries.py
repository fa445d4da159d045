"""The array libraries that callers use, and how an operation runs in each."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays
from kantor._arrays import Array, ArrayLike
from kantor._operation import Arrays, Operation

if TYPE_CHECKING:
    from kantor._gpu.device import Device

_PRECISIONS = {"e": 2.0**-10, "f": 2.0**-23, "d": 2.0**-52, "g": 2.0**-52}

_ANYWHERE = nullcontext()
_WITHOUT_WIDTH = (list, tuple)


class Library:
    """NumPy, and the interface to the others."""

    name = "numpy"

    def run(self, operation: Operation, arrays: Arrays) -> tuple[Sequence[Array], Arrays]:
        """Return the operation's values as arrays of this library, and its state."""
        values, state = operation.evaluate(arrays)
        return [value[()] for value in values], state

    def value(self, operation: Operation, arrays: Arrays) -> Array:
        """Return the first value alone, so that a trace need not compute the state."""
        return self.run(operation, arrays)[0][0]

    def outward(self, array: Array) -> Array:
        """Return an operation's value as an array of this library."""
        return array[()]

    def to_numpy(self, array: Array) -> NDArray[Any]:
        """Return the same numbers on the host, without a copy where that is possible."""
        return np.asarray(array)

    def precision(self, array: Array) -> float:
        """Return the machine epsilon of a floating-point array, and 0 for any other."""
        return _PRECISIONS.get(array.dtype.char, 0.0)

    def width(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Return the nearest type that this library can hold."""
        return dtype


class Foreign(Library):
    """A library whose arrays are converted on the way in and out."""

    def from_numpy(self, array: NDArray[Any]) -> Array:
        """Return an array of this library, on the caller's device."""
        raise NotImplementedError

    def gpu(self) -> Device | None:
        """Return the GPU that holds the caller's arrays, if kantor can work there."""
        return None

    def place(self, operation: Operation) -> None:
        """Decide where an operation is to run."""
        operation.device = self.gpu() if operation.runs_on_gpu else None

    def inward(self, operation: Operation, arrays: Arrays) -> Arrays:
        """Bring each array that is given to where the operation runs."""
        if (device := operation.device) is not None:
            return {
                name: array if array is None else device.adopt(array)
                for name, array in arrays.items()
            }
        return {
            name: array if array is None or isinstance(array, np.ndarray) else self.to_numpy(array)
            for name, array in arrays.items()
        }

    def outward(self, array: Array) -> Array:
        return self.from_numpy(np.asarray(array)) if isinstance(array, _arrays.ON_HOST) else array

    def run(self, operation: Operation, arrays: Arrays) -> tuple[Sequence[Array], Arrays]:
        self.place(operation)
        with operation.device.current() if operation.device else _ANYWHERE:
            values, state = operation.evaluate(self.inward(operation, arrays))
        return [*map(self.outward, values)], state


NUMPY = Library()


def library_of(value: object) -> Library:
    """Find a value's library, without importing any that the caller has not."""
    kind = type(value)
    if kind not in _ADAPTERS:
        _ADAPTERS[kind] = _adapter_for(value)
    adapter = _ADAPTERS[kind]
    return NUMPY if adapter is None else adapter(value)


# By the type of an array: asking each library in turn would be much of the time of a small call.
_ADAPTERS: dict[type, Callable[[Any], Library] | None] = {}


def _adapter_for(value: object) -> Callable[[Any], Library] | None:
    if isinstance(value, np.ndarray | list | tuple):
        return None
    import array_api_compat

    if array_api_compat.is_torch_array(value):
        from kantor._autodiff.torch import Torch

        return Torch
    if array_api_compat.is_jax_array(value):
        from kantor._autodiff.jax import Jax

        return Jax
    if array_api_compat.is_cupy_array(value):
        from kantor._gpu.cupy import CuPy

        return CuPy
    return None


class Inputs:
    """The array arguments of one call, and the form in which results go back.

    Arrays of a framework stay as they are, so that they can be traced; all else becomes NumPy.
    """

    __slots__ = ("arrays", "dtype", "library", "precisions")

    def __init__(self, library: Library = NUMPY, /, **arguments: ArrayLike | None) -> None:
        self.library = library
        self.arrays: Arrays = arguments
        self.precisions: dict[str, float] = {}
        finest, kind, own = 1.0, np.ndarray, NUMPY
        for name, value in arguments.items():
            if value is None:
                continue
            if type(value) is not kind:
                kind, own = type(value), self._adopt(library_of(value), name)
            if own is NUMPY:
                arguments[name] = _arrays.as_numbers(value, name)
            try:
                precision = self.precisions[name] = own.precision(arguments[name])
            except TypeError as error:
                raise TypeError(f"{name} must be an array of real numbers, {error}") from None
            # Like Python numbers, lists have no width of their own.
            if 0 < precision < finest and not isinstance(value, _WITHOUT_WIDTH):
                finest = precision
        self.dtype = self.library.width(_arrays.FLOAT32 if 2**-52 < finest < 1 else _arrays.FLOAT64)

    def _adopt(self, library: Library, name: str) -> Library:
        if self.library is NUMPY:
            self.library = library
        elif library is not NUMPY and library.name != self.library.name:
            raise TypeError(f"{name} is a {library.name} array, among {self.library.name} arrays")
        return library


_P = ParamSpec("_P")
_R = TypeVar("_R")


def untraced(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Keep ``torch.compile`` out of a function, whose NumPy calls it would otherwise rewrite."""
    hidden: list[Callable[_P, _R]] = []

    @functools.wraps(function)
    def wrapper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        if not hidden:
            hidden.append(sys.modules["torch"].compiler.disable(function))
        return hidden[0](*args, **kwargs)

    return wrapper
