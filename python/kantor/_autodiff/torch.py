"""Operations as torch functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.autograd import forward_ad

from kantor import _arrays
from kantor._arrays import Array
from kantor._gpu.device import Device
from kantor._gpu.torch import TorchDevice, to_numpy
from kantor._libraries import Foreign
from kantor._operation import Arrays, Operation, SlopedOperation


class Torch(Foreign):
    """torch, on the device of the first tensor among the arguments."""

    name = "torch"

    def __init__(self, tensor: Array) -> None:
        self.device = tensor.device
        self.is_on_host = tensor.is_cpu

    def precision(self, array: Array) -> float:
        return _precision(array.dtype, array.layout)

    def gpu(self) -> Device | None:
        return (
            TorchDevice(self.device) if not self.is_on_host and self.device.type == "cuda" else None
        )

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return to_numpy(array)

    def from_numpy(self, array: NDArray[Any]) -> Array:
        tensor = torch.from_numpy(np.asarray(array))
        return tensor if self.is_on_host else tensor.to(self.device)

    def run(self, operation: Operation, arrays: Arrays) -> tuple[Sequence[Array], Arrays]:
        tracked = [
            name
            for name in operation.differentiable
            if getattr(arrays.get(name), "requires_grad", False)
        ]
        if forward_ad._current_level >= 0:
            _refuse_tangents(operation, arrays)
        if not (tracked and torch.is_grad_enabled()):
            return super().run(operation, arrays)
        self.place(operation)
        # Under torch.func, tensors can be read only inside a node that takes them as arguments.
        is_transformed = torch._C._are_functorch_transforms_active()
        is_sloped = isinstance(operation, SlopedOperation) and tracked == [operation.sloped]
        if is_sloped and not is_transformed:
            return [_Sloped.apply(arrays[tracked[0]], self, operation, arrays)], {}

        tensors, constants = {}, {}
        for name, array in arrays.items():
            if not isinstance(array, torch.Tensor):
                constants[name] = array
            else:
                tensors[name] = (
                    array.detach() if array.requires_grad and name not in tracked else array
                )
        constants = self.inward(operation, _arrays.snapshot(constants))
        call = _Call(self, operation, list(tensors), constants, is_transformed)
        node = _TransformedNode if is_transformed else _Node
        return node.apply(call, *tensors.values()), call.state


def _refuse_tangents(operation: Operation, arrays: Arrays) -> None:
    """Raise in forward mode, where a result without a tangent would count as constant."""
    for name in operation.differentiable:
        array = arrays.get(name)
        if torch.is_tensor(array) and forward_ad.unpack_dual(array).tangent is not None:
            raise NotImplementedError(f"{name} has a tangent, but kantor has no forward mode")


@functools.cache
def _precision(dtype: torch.dtype, layout: torch.layout) -> float:
    if dtype.is_complex:
        raise TypeError(f"got dtype {dtype}")
    if layout != torch.strided:
        raise TypeError(f"got layout {layout}; call to_dense() on it")
    return float(torch.finfo(dtype).eps) if dtype.is_floating_point else 0.0


@dataclass
class _Call:
    """What a node of the graph needs besides its tensors."""

    library: Torch
    operation: Operation
    names: list[str]
    constants: Arrays
    is_transformed: bool
    state: Arrays = field(default_factory=dict)

    def arrays(self, tensors: Sequence[Array]) -> Arrays:
        arrays = self.constants.copy()
        for name, tensor in zip(self.names, tensors, strict=True):
            arrays[name] = self.library.bring(self.operation, tensor)
        return arrays | self.state

    def values(self, tensors: Sequence[Array]) -> tuple[Array, ...]:
        values, self.state = self.operation.forward(self.arrays(tensors))
        return tuple(map(self.library.outward, values))

    def gradients(self, wanted: Collection[str], *tensors: Array) -> tuple[Array | None, ...]:
        """Return a gradient for each input, from the inputs and then the cotangents."""
        inputs = tensors[: len(self.names)]
        cotangents = [self.library.bring(self.operation, seed) for seed in tensors[len(inputs) :]]
        gradients = self.operation.backward(self.arrays(inputs), cotangents, wanted)
        return tuple(
            _like(tensor, gradients[name]) if name in wanted else None
            for name, tensor in zip(self.names, inputs, strict=True)
        )


class _Node(torch.autograd.Function):
    """Any operation. With no ``setup_context``, torch need not bind a signature on each call."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Array) -> tuple[Array, ...]:
        values = call.values(tensors)
        _record(ctx, (call, *tensors), values)
        return values

    @staticmethod
    def backward(ctx: Any, *cotangents: Array) -> tuple[Array | None, ...]:
        call = ctx.call
        needs = zip(call.names, ctx.needs_input_grad[1:], strict=True)
        wanted = frozenset(name for name, needed in needs if needed)
        tensors = *ctx.saved_tensors, *cotangents[: call.operation.differentiable_values]
        if call.is_transformed or torch.is_grad_enabled():
            return None, *_Final.apply(functools.partial(call.gradients, wanted), *tensors)
        return None, *call.gradients(wanted, *tensors)


def _record(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
    ctx.call = inputs[0]
    ctx.save_for_backward(*inputs[1:])
    ctx.mark_non_differentiable(*output[ctx.call.operation.differentiable_values :])


class _TransformedNode(torch.autograd.Function):
    """The same, in the form that ``torch.func`` needs."""

    @staticmethod
    def forward(call: _Call, *tensors: Array) -> tuple[Array, ...]:
        return call.values(tensors)

    setup_context = staticmethod(_record)
    backward = staticmethod(_Node.backward)


class _Sloped(torch.autograd.Function):
    """A `SlopedOperation`, whose slopes torch frees after the backward pass, or takes over."""

    @staticmethod
    def forward(
        ctx: Any, tensor: Array, library: Torch, operation: SlopedOperation, arrays: Arrays
    ) -> Array:
        (value,), state = operation.forward(library.inward(operation, arrays))
        ctx.operation = operation
        ctx.save_for_backward(tensor, library.from_numpy(state["slopes"]))
        return library.from_numpy(value)

    @staticmethod
    def backward(ctx: Any, cotangent: Array) -> tuple[Array | None, ...]:
        tensor, slopes = ctx.saved_tensors
        if torch.is_grad_enabled():
            scaled = functools.partial(ctx.operation.scaled, slopes)
            slopes = _Final.apply(lambda seed, _: scaled(seed), cotangent, tensor)
        elif cotangent.ndim or cotangent.item() != 1:
            slopes = ctx.operation.scaled(slopes, cotangent)
        return slopes, None, None, None


class _Final(torch.autograd.Function):
    """A gradient as a node of its own, so that differentiating it raises and never gives zero."""

    @staticmethod
    def forward(function: Callable[..., Any], *tensors: Array) -> Any:
        return function(*tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *cotangents: Array) -> tuple[Array, ...]:
        raise NotImplementedError("kantor does not implement second derivatives")


def _like(tensor: Array, gradient: Array) -> Array:
    if tensor.dtype != torch.float64 and gradient.itemsize == 8:
        gradient = _arrays.narrow(gradient, _arrays.FLOAT32)
    if isinstance(gradient, np.ndarray):
        gradient = torch.from_numpy(gradient if gradient.flags.writeable else gradient.copy())
    return gradient.to(tensor)
