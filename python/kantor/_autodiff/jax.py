"""Operations as JAX functions, through host callbacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.backend import backends
from numpy.typing import NDArray

from kantor import _arrays
from kantor._arrays import Array
from kantor._libraries import Foreign
from kantor._operation import CORE_AXES, Arrays, Operation, Shape, SlopedOperation


@dataclass(frozen=True)
class Packed:
    """Traced state, as 32-bit words along a last axis: JAX may have float64 turned off."""

    words: Array
    dtype: np.dtype[Any]
    core_axes: int


class Jax(Foreign):
    """JAX, on the device of the first array among the arguments."""

    name = "jax"

    def __init__(self, array: Array) -> None:
        is_placed = not _is_traced(array) and array.committed and len(array.devices()) == 1
        self.device = array.device if is_placed else None

    def precision(self, array: Array) -> float:
        if jnp.issubdtype(array.dtype, jnp.complexfloating):
            raise TypeError(f"got dtype {array.dtype}")
        return float(jnp.finfo(array.dtype).eps) if jnp.issubdtype(array.dtype, jnp.floating) else 0

    def width(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        canonical: np.dtype[Any] = jax.dtypes.canonicalize_dtype(dtype)
        return canonical

    def to_numpy(self, array: Array) -> NDArray[Any]:
        result = np.asarray(array)
        return result if result.dtype.kind in "fiub" else result.astype(np.float32)

    def from_numpy(self, array: NDArray[Any]) -> Array:
        return jax.device_put(array, self.device)

    def run(self, operation: Operation, arrays: Arrays) -> tuple[Sequence[Array], Arrays]:
        traced = {name: array for name, array in arrays.items() if _is_traced(array)}
        if not traced:
            return super().run(operation, arrays)
        constants = self.inward(
            operation, {name: arrays[name] for name in arrays.keys() - traced.keys()}
        )
        return _TracedCall(self, operation, traced, _arrays.snapshot(constants)).run()


def _is_traced(array: object) -> bool:
    return isinstance(array, jax.core.Tracer | Packed)


class _TracedCall:
    """One operation on tracers.

    Every operand gets the full number of batch axes. The axes that ``vmap`` puts in front are then
    just more of them, and a mapped call is still one native batch.
    """

    def __init__(
        self, library: Jax, operation: Operation, traced: Arrays, constants: Arrays
    ) -> None:
        self.library = library
        self.operation = operation
        self.constants = constants
        self.specs = operation.state_specs()
        self.packed = {name: np.dtype(spec.dtype) for name, spec in self.specs.items()}
        self.operands: Arrays = {}
        for name, array in traced.items():
            if isinstance(array, Packed):
                self.packed[name] = array.dtype
                operand, core_axes = array.words, array.core_axes + 1
            else:
                operand, core_axes = array, CORE_AXES[name]
            if name not in operation.differentiable:
                operand = jax.lax.stop_gradient(operand)
            if missing := len(operation.batch) + core_axes - operand.ndim:
                operand = jax.lax.expand_dims(operand, range(missing))
            self.operands[name] = operand

    def run(self) -> tuple[Sequence[Array], Arrays]:
        operands = self.operands
        # The closures below outlive this trace, and must not hold its tracers.
        del self.operands

        def forward_rule(primals: Arrays) -> tuple[Any, Any]:
            plain = {name: primal.value for name, primal in primals.items()}
            values, state = self.forward(plain)
            wanted = {name: () for name, primal in primals.items() if primal.perturbed}
            return (values, state), (plain, state, wanted)

        function = jax.custom_vjp(self.forward)
        function.defvjp(forward_rule, self.backward_rule, symbolic_zeros=True)
        values, state = function(operands)
        count = self.operation.differentiable_values
        return [*values[:count], *map(jax.lax.stop_gradient, values[count:])], {
            name: self.keep(words, name) for name, words in state.items()
        }

    def keep(self, words: Array, name: str) -> Packed | NDArray[Any]:
        if _is_traced(words):
            return Packed(words, self.packed[name], len(self.specs[name].shape))
        return _unpack(np.asarray(words), self.packed[name])

    def forward(self, operands: Arrays) -> Any:
        def compute(operation: Operation, arrays: Arrays) -> Any:
            values, state = operation.forward(arrays)
            return list(values), {name: _pack(state[name]) for name in self.specs}

        batch = self.operation.batch
        value_shapes = [
            jax.ShapeDtypeStruct((*batch, *shape), dtype)
            for shape, dtype in self.operation.value_specs()
        ]
        state_shapes = {
            name: jax.ShapeDtypeStruct((*batch, *shape, np.dtype(dtype).itemsize // 4), np.uint32)
            for name, (shape, dtype) in self.specs.items()
        }
        return self.on_host(compute, (value_shapes, state_shapes), operands)

    def backward_rule(self, residuals: Any, cotangents: Any) -> tuple[Arrays]:
        operands, state, wanted = residuals
        seeds = {
            f"cotangent {k}": jnp.zeros(seed.shape, seed.dtype)
            if isinstance(seed, jax.custom_derivatives.SymbolicZero)
            else seed
            for k, seed in enumerate(cotangents[0][: self.operation.differentiable_values])
        }
        seed_names = list(seeds)
        operation = self.operation
        if isinstance(operation, SlopedOperation) and list(wanted) == [operation.sloped]:
            operand = operands[operation.sloped]
            slopes = jax.lax.bitcast_convert_type(state["slopes"], operation.dtype)
            gradient = operation.scaled(slopes.reshape(operand.shape), *seeds.values())
            return (dict.fromkeys(operands) | {operation.sloped: gradient.astype(operand.dtype)},)

        shapes = {
            name: jax.ShapeDtypeStruct(operands[name].shape, operands[name].dtype)
            for name in wanted
        }

        def compute(operation: Operation, arrays: Arrays) -> Arrays:
            gradients = operation.backward(
                arrays, [arrays.pop(name) for name in seed_names], shapes
            )
            return {
                name: _arrays.narrow(gradients[name], operation.dtype).astype(
                    shape.dtype, copy=False
                )
                for name, shape in shapes.items()
            }

        gradients = self.on_host(compute, shapes, {**operands, **state, **seeds})
        return ({name: gradients.get(name) for name in operands},)

    def on_host(
        self, compute: Callable[[Operation, Arrays], Any], shapes: Any, operands: Arrays
    ) -> Any:
        ranks = {name: operand.ndim for name, operand in operands.items()}

        def callback(given: Arrays) -> Any:
            arrays = self.library.inward(self.operation, given)
            mapped = {
                name: array.shape[: array.ndim - ranks[name]] for name, array in arrays.items()
            }
            distinct = set(mapped.values())
            leading: Shape = np.broadcast_shapes(*distinct) if len(distinct) > 1 else distinct.pop()
            for name, array in arrays.items():
                if name in self.packed:
                    array = arrays[name] = _unpack(array, self.packed[name])
                if mapped[name] != leading:
                    arrays[name] = np.broadcast_to(
                        array, leading + array.shape[len(mapped[name]) :]
                    )
            return compute(self.operation.mapped(leading), self.constants | arrays)

        def in_place(_context: object, outputs: Any, given: Arrays) -> None:
            results = jax.tree.leaves(callback(given))
            for output, result in zip(jax.tree.leaves(outputs), results, strict=True):
                np.asarray(output)[...] = result

        if not any(map(_is_traced, operands.values())):
            # Outside a callback, errors keep their types.
            return self.library.from_numpy(callback(operands))
        # Working on XLA's own buffers spares some 20 microseconds for each array.
        if backends().keys() == {"cpu"}:
            return buffer_callback(in_place, shapes, vmap_method="expand_dims")(operands)
        return jax.pure_callback(callback, shapes, operands, vmap_method="expand_dims")


def _pack(array: NDArray[Any]) -> NDArray[np.uint32]:
    return np.ascontiguousarray(np.asarray(array)[..., None]).view(np.uint32)


def _unpack(words: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.ascontiguousarray(words).view(dtype)[..., 0]
