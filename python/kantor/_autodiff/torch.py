"""Operations as torch functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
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
        if forward_ad._current_level >= 0:
            _refuse_tangents(operation, arrays)
        tracked, tensors, constants = [], {}, {}
        for name, array in arrays.items():
            if not isinstance(array, torch.Tensor):
                constants[name] = array
            elif not array.requires_grad:
                tensors[name] = array
            elif name in operation.differentiable:
                tensors[name] = array
                tracked.append(name)
            else:
                tensors[name] = array.detach()
        if not (tracked and torch.is_grad_enabled()):
            return super().run(operation, arrays)
        self.place(operation)
        operation.wanted = tracked
        # Under torch.func, tensors can be read only inside a node that takes them as arguments.
        is_transformed = torch._C._are_functorch_transforms_active()
        is_sloped = isinstance(operation, SlopedOperation) and tracked == [operation.sloped]
        if is_sloped and not is_transformed:
            return [_Sloped.apply(arrays[tracked[0]], self, operation, arrays)], {}

        if constants:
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


class _Call:
    """What a node of the graph needs besides its tensors."""

    def __init__(
        self,
        library: Torch,
        operation: Operation,
        names: list[str],
        constants: Arrays,
        is_transformed: bool,
    ) -> None:
        self.library = library
        self.operation = operation
        self.names = names
        self.constants = constants
        self.is_transformed = is_transformed
        self.bring = to_numpy if operation.device is None else operation.device.adopt
        self.state: Arrays = {}
        #: The arguments as the forward pass read them. Like saved tensors, they go once used.
        self.read: Arrays | None = None

    def arrays(self, tensors: Sequence[Array]) -> Arrays:
        arrays = self.constants.copy()
        for k, name in enumerate(self.names):
            arrays[name] = self.bring(tensors[k])
        return arrays

    def values(self, tensors: Sequence[Array]) -> tuple[Array, ...]:
        self.read = self.arrays(tensors)
        values, self.state = self.operation.forward(self.read)
        return tuple(map(self.library.outward, values))

    def gradients(self, needs: Sequence[bool], *tensors: Array) -> tuple[Array | None, ...]:
        """Return a gradient for each input that needs one, from the inputs and the cotangents."""
        wanted = {name: k for k, name in enumerate(self.names) if needs[k]}
        cotangents = [*map(self.bring, tensors[len(needs) :])]
        arrays, self.read = self.read or self.arrays(tensors), None
        found = self.operation.backward(arrays | self.state, cotangents, wanted)
        gradients = [None] * len(needs)
        for name, k in wanted.items():
            gradients[k] = _like(tensors[k], found[name])
        return tuple(gradients)


class _Node(torch.autograd.Function):
    """Any operation. With no ``setup_context``, torch need not bind a signature on each call."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Array) -> tuple[Array, ...]:
        values = call.values(tensors)
        _record(ctx, (call, *tensors), values)
        return values

    @staticmethod
    def backward(ctx: Any, *cotangents: Array) -> tuple[Array | None, ...]:
        call, needs = ctx.call, ctx.needs_input_grad[1:]
        tensors = ctx.saved_tensors + cotangents[: call.operation.differentiable_values]
        if call.is_transformed or torch.is_grad_enabled():
            return None, *_Final.apply(functools.partial(call.gradients, needs), *tensors)
        return None, *call.gradients(needs, *tensors)


def _record(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
    call = ctx.call = inputs[0]
    ctx.save_for_backward(*inputs[1:])
    if constants := output[call.operation.differentiable_values :]:
        ctx.mark_non_differentiable(*constants)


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
        elif cotangent.ndim or cotangent.item() != 1 or _is_graph_retained():
            slopes = ctx.operation.scaled(slopes, cotangent)
        return slopes, None, None, None


def _is_graph_retained() -> bool:
    """Tell whether saved tensors may be read again, and so cannot be given away."""
    return bool(torch._C._autograd._get_current_graph_task_keep_graph())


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
    gradient = _arrays.within_width(gradient, tensor.itemsize)
    if isinstance(gradient, np.ndarray):
        gradient = torch.from_numpy(gradient if gradient.flags.writeable else gradient.copy())
    return gradient if gradient.dtype is tensor.dtype and tensor.is_cpu else gradient.to(tensor)
