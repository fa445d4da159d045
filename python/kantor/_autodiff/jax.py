"""Operations as JAX functions, through host callbacks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.backend import backends
from numpy.typing import NDArray

from kantor import _arrays
from kantor._arrays import Array
from kantor._autodiff.packing import Packed, Parcel, parcels_for
from kantor._libraries import Foreign
from kantor._operation import CORE_AXES, Arrays, Operation, SlopedOperation, Spec

_Outputs: TypeAlias = list[NDArray[Any]]
#: Fills its last argument with the results of an operation on NumPy arrays.
_Compute: TypeAlias = Callable[[Operation, Arrays, _Outputs], None]

# A quarter of the time of `device_put`, but compiled anew for each shape.
_put_scalar = jax.jit(lambda scalar: scalar)


class Jax(Foreign):
    """JAX, on the device of the first array among the arguments."""

    name = "jax"

    def __init__(self, array: Array) -> None:
        is_placed = not _is_traced(array) and array.committed and len(array.devices()) == 1
        self.device = array.device if is_placed else None

    def precision(self, array: Array) -> float:
        return _precision(array.dtype)

    def width(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        canonical: np.dtype[Any] = jax.dtypes.canonicalize_dtype(dtype)
        return canonical

    def to_numpy(self, array: Array) -> NDArray[Any]:
        result = np.asarray(array)
        return result if result.dtype.kind in "fiub" else result.astype(np.float32)

    def from_numpy(self, array: NDArray[Any]) -> Array:
        if array.ndim == 0 and self.device is None and not jax.config.jax_disable_jit:
            return _put_scalar(array)
        return jnp.asarray(array) if self.device is None else jax.device_put(array, self.device)

    def run(self, operation: Operation, arrays: Arrays) -> tuple[Sequence[Array], Arrays]:
        if not any(map(_is_traced, arrays.values())):
            return super().run(operation, arrays)
        return _TracedCall(self, operation, shares_state=True).run(arrays)

    def value(self, operation: Operation, arrays: Arrays) -> Array:
        if not any(map(_is_traced, arrays.values())):
            return super().run(operation, arrays)[0][0]
        return _TracedCall(self, operation, shares_state=False).run(arrays)[0][0]


@functools.cache
def _precision(dtype: np.dtype[Any]) -> float:
    if jnp.issubdtype(dtype, jnp.complexfloating):
        raise TypeError(f"got dtype {dtype}")
    return float(jnp.finfo(dtype).eps) if jnp.issubdtype(dtype, jnp.floating) else 0.0


def _is_traced(array: object) -> bool:
    return isinstance(array, jax.core.Tracer | Packed)


class _TracedCall:
    """One operation on tracers. It outlives their trace, and so must keep none of them.

    Every operand gets the full number of batch axes. The axes that ``vmap`` puts in front are then
    just more of them, and a mapped call is still one native batch.
    """

    def __init__(self, library: Jax, operation: Operation, *, shares_state: bool) -> None:
        self.library = library
        self.operation = operation
        self.shares_state = shares_state
        self.state = parcels_for(operation.state_specs())
        self.constants: Arrays = {}
        #: The operands that are words, each under the first name in its parcel.
        self.parcels = {parcel.names[0]: parcel for parcel in self.state}

    def run(self, arrays: Arrays) -> tuple[Sequence[Array], Arrays]:
        function = jax.custom_vjp(self.with_state if self.shares_state else self.evaluate)
        function.defvjp(self.forward_rule, self.backward_rule, symbolic_zeros=True)
        values, parts = function(self.take_operands(arrays))
        state: Arrays = {}
        for name, words in parts.items():
            parcel = self.parcels[name]
            if _is_traced(words):
                state |= dict.fromkeys(parcel.names, Packed(words, parcel))
            else:
                state |= parcel.read(np.asarray(words))
        count = self.operation.differentiable_values
        return [*values[:count], *map(jax.lax.stop_gradient, values[count:])], state

    def take_operands(self, arrays: Arrays) -> Arrays:
        """Return the arrays that are traced, and keep the others."""
        operation = self.operation
        operands, constants = {}, {}
        for name, array in arrays.items():
            if isinstance(array, Packed):
                key, operand = array.parcel.names[0], array.words
                self.parcels[key] = array.parcel
                rank = len(array.parcel.word_shape(operation.batch))
            elif _is_traced(array):
                key, operand, rank = name, array, len(operation.batch) + CORE_AXES[name]
            else:
                constants[name] = array
                continue
            if name not in operation.differentiable:
                operand = jax.lax.stop_gradient(operand)
            missing = rank - operand.ndim
            operands[key] = jax.lax.expand_dims(operand, range(missing)) if missing else operand
        self.constants = _arrays.snapshot(self.library.inward(operation, constants))
        return operands

    def evaluate(self, operands: Arrays) -> tuple[list[Array], Arrays]:
        def compute(operation: Operation, arrays: Arrays, outputs: _Outputs) -> None:
            for output, value in zip(outputs, operation.evaluate(arrays)[0], strict=True):
                output[...] = value

        # On a copy: an operation may take `evaluate` as its word that no gradient will follow.
        return self.on_host(compute, self.operation.mapped(()), operands, self.value_specs()), {}

    def with_state(self, operands: Arrays) -> tuple[list[Array], Arrays]:
        return self.forward(operands, ())

    def forward(self, operands: Arrays, wanted: Collection[str]) -> tuple[list[Array], Arrays]:
        copy = self.operation.mapped(())
        copy.wanted = wanted
        specs = self.value_specs()
        count = len(specs)
        specs += [Spec(parcel.word_shape(self.operation.batch), np.uint32) for parcel in self.state]

        def compute(operation: Operation, arrays: Arrays, outputs: _Outputs) -> None:
            values, state = operation.forward(arrays)
            for k, value in enumerate(values):
                outputs[k][...] = value
            for k, parcel in enumerate(self.state, count):
                parcel.write(state, outputs[k])

        results = self.on_host(compute, copy, operands, specs)
        keys = (parcel.names[0] for parcel in self.state)
        return results[:count], dict(zip(keys, results[count:], strict=True))

    def value_specs(self) -> list[Spec]:
        batch = self.operation.batch
        return [Spec((*batch, *shape), dtype) for shape, dtype in self.operation.value_specs()]

    def forward_rule(self, primals: Arrays) -> tuple[Any, Any]:
        operands = {name: primal.value for name, primal in primals.items()}
        wanted = {name: () for name, primal in primals.items() if primal.perturbed}
        values, state = self.forward(operands, wanted)
        return (values, state if self.shares_state else {}), (operands, state, wanted)

    def backward_rule(self, residuals: Any, cotangents: Any) -> tuple[Arrays]:
        operands, state, wanted = residuals
        operation = self.operation
        seeds = {
            f"cotangent {k}": np.zeros(seed.shape, seed.dtype)
            if isinstance(seed, jax.custom_derivatives.SymbolicZero)
            else seed
            for k, seed in enumerate(cotangents[0][: operation.differentiable_values])
        }
        if isinstance(operation, SlopedOperation) and list(wanted) == [operation.sloped]:
            operand = operands[operation.sloped]
            slopes = jax.lax.bitcast_convert_type(state["slopes"], operation.dtype)
            gradient = operation.scaled(slopes.reshape(operand.shape), *seeds.values())
            return (dict.fromkeys(operands) | {operation.sloped: gradient.astype(operand.dtype)},)

        seed_names = list(seeds)

        def compute(operation: Operation, arrays: Arrays, outputs: _Outputs) -> None:
            gradients = operation.backward(arrays, [*map(arrays.pop, seed_names)], wanted)
            for k, name in enumerate(wanted):
                outputs[k][...] = _arrays.within_width(gradients[name], outputs[k].itemsize)

        specs = [Spec(operands[name].shape, operands[name].dtype) for name in wanted]
        gradients = self.on_host(compute, operation, operands | state | seeds, specs)
        return (dict.fromkeys(operands) | dict(zip(wanted, gradients, strict=True)),)

    def on_host(
        self, compute: _Compute, operation: Operation, operands: Arrays, specs: list[Spec]
    ) -> list[Array]:
        callback = _Callback(self, compute, operation, operands, specs)
        if not any(map(_is_traced, operands.values())):
            # Outside a callback, errors keep their types. Words are only ever read on the host.
            return [
                result if result.dtype == np.uint32 else self.library.from_numpy(result)
                for result in callback.returning(*operands.values())
            ]
        shapes = [jax.ShapeDtypeStruct(*spec) for spec in specs]
        # Working on XLA's own buffers spares some 20 microseconds for each array.
        if backends().keys() == {"cpu"}:
            call = buffer_callback(callback.in_place, shapes, vmap_method="expand_dims")
        else:
            call = functools.partial(
                jax.pure_callback, callback.returning, shapes, vmap_method="expand_dims"
            )
        return list(call(*operands.values()))


class _Callback:
    """The work on the host, with all that does not change from call to call done beforehand."""

    def __init__(
        self,
        call: _TracedCall,
        compute: _Compute,
        operation: Operation,
        operands: Arrays,
        specs: list[Spec],
    ) -> None:
        self.compute = compute
        self.operation = operation
        self.specs = specs
        self.constants = call.constants
        self.to_numpy = call.library.to_numpy
        self.slots: list[tuple[str, Parcel | None]] = [
            (name, call.parcels.get(name)) for name in operands
        ]
        self.first_rank = next(iter(operands.values())).ndim

    def in_place(self, _context: object, buffers: list[Any], *given: Array) -> None:
        self.compute(*self.read(given), [*map(np.asarray, buffers)])

    def returning(self, *given: Array) -> _Outputs:
        operation, arrays = self.read(given)
        leading = operation.batch[: len(operation.batch) - len(self.operation.batch)]
        outputs = [np.empty((*leading, *shape), dtype) for shape, dtype in self.specs]
        self.compute(operation, arrays, outputs)
        return outputs

    def read(self, given: Sequence[Array]) -> tuple[Operation, Arrays]:
        """Return the operation, with any axes that ``vmap`` has added, and its arguments."""
        operation, operands = self.operation, [*map(self.to_numpy, given)]
        # Every operand has those axes, of length 1 where it is not mapped.
        if depth := operands[0].ndim - self.first_rank:
            leading = np.broadcast_shapes(*{array.shape[:depth] for array in operands})
            operation = operation.mapped(leading)
            operands = [
                array
                if array.shape[:depth] == leading
                else np.broadcast_to(array, leading + array.shape[depth:])
                for array in operands
            ]
        arrays = self.constants.copy()
        for (name, parcel), array in zip(self.slots, operands, strict=True):
            if parcel is None:
                arrays[name] = array
            else:
                arrays |= parcel.read(array)
        return operation, arrays
