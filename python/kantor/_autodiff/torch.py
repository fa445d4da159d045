"""Operations as torch functions."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kantor import _arrays
from kantor._arrays import Array
from kantor._gpu.device import Device
from kantor._gpu.torch import TorchDevice, to_numpy
from kantor._libraries import Foreign
from kantor._operation import Arrays, Operation


class Torch(Foreign):
    """torch, on the device of the first tensor among the arguments."""

    name = "torch"

    def __init__(self, tensor: Array) -> None:
        self.device = tensor.device

    def precision(self, array: Array) -> float:
        if array.is_complex():
            raise TypeError(f"got dtype {array.dtype}")
        if array.layout != torch.strided:
            raise TypeError(f"got layout {array.layout}; call to_dense() on it")
        return float(torch.finfo(array.dtype).eps) if array.is_floating_point() else 0.0

    def gpu(self) -> Device | None:
        return TorchDevice(self.device) if self.device.type == "cuda" else None

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return to_numpy(array)

    def from_numpy(self, array: NDArray[Any]) -> Array:
        return torch.from_numpy(np.asarray(array)).to(self.device)

    def run(self, operation: Operation, arrays: Arrays) -> tuple[Sequence[Array], Arrays]:
        tensors = {name: array for name, array in arrays.items() if torch.is_tensor(array)}
        tracked = any(
            tensors[name].requires_grad for name in operation.differentiable if name in tensors
        )
        if not (tracked and torch.is_grad_enabled()):
            return super().run(operation, arrays)
        for name in tensors.keys() - set(operation.differentiable):
            tensors[name] = tensors[name].detach()
        self.place(operation)
        constants = _arrays.snapshot(
            {name: arrays[name] for name in arrays.keys() - tensors.keys()}
        )
        call = _Call(self, operation, list(tensors), self.inward(operation, constants))
        return _Forward.apply(call, *tensors.values()), call.state


@dataclass
class _Call:
    """What a node of the graph needs besides its tensors."""

    library: Torch
    operation: Operation
    names: list[str]
    constants: Arrays
    state: Arrays = field(default_factory=dict)

    def arrays(self, tensors: Sequence[Array]) -> Arrays:
        given = dict(zip(self.names, tensors, strict=True))
        return {**self.constants, **self.library.inward(self.operation, given), **self.state}


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(call: _Call, *tensors: Array) -> tuple[Array, ...]:
        values, call.state = call.operation.forward(call.arrays(tensors))
        return tuple(map(call.library.outward, values))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
        ctx.call = inputs[0]
        ctx.save_for_backward(*inputs[1:])
        ctx.mark_non_differentiable(*output[ctx.call.operation.differentiable_values :])

    @staticmethod
    def backward(ctx: Any, *cotangents: Array) -> tuple[Array | None, ...]:
        call = ctx.call
        needs = zip(call.names, ctx.needs_input_grad[1:], strict=True)
        wanted = frozenset(name for name, needed in needs if needed)
        cotangents = cotangents[: call.operation.differentiable_values]
        return None, *_Backward.apply(call, wanted, *ctx.saved_tensors, *cotangents)


class _Backward(torch.autograd.Function):
    """The gradient as a node of its own, so that differentiating it raises and never gives zero."""

    @staticmethod
    def forward(call: _Call, wanted: frozenset[str], *tensors: Array) -> tuple[Array | None, ...]:
        inputs = tensors[: len(call.names)]
        cotangents = [call.library.bring(call.operation, seed) for seed in tensors[len(inputs) :]]
        gradients = call.operation.backward(call.arrays(inputs), cotangents, wanted)
        return tuple(
            _like(tensor, gradients[name]) if name in wanted else None
            for name, tensor in zip(call.names, inputs, strict=True)
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *cotangents: Array) -> tuple[Array, ...]:
        raise NotImplementedError("kantor does not implement second derivatives")


# torch works out these signatures on every call, which is a tenth of a small loss's time.
for _node in (_Forward, _Backward):
    vars(_node.forward)["__signature__"] = inspect.signature(_node.forward)


def _like(tensor: Array, gradient: Array) -> Array:
    if tensor.dtype != torch.float64 and gradient.itemsize == 8:
        gradient = _arrays.narrow(gradient, _arrays.FLOAT32)
    if isinstance(gradient, np.ndarray):
        gradient = torch.from_numpy(np.require(gradient, requirements="W"))
    return gradient.to(tensor)
