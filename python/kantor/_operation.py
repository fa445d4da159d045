"""A computation and its gradients, stated once for every array library."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

if TYPE_CHECKING:
    from kantor._gpu.device import Device

Shape: TypeAlias = tuple[int, ...]
#: Arrays by name. An optional argument that was left out is None.
Arrays: TypeAlias = dict[str, Any]
Values: TypeAlias = Sequence[NDArray[Any]]

#: How many trailing axes of each argument belong to one problem; the others are the batch.
CORE_AXES = {
    **dict.fromkeys(["a", "b", "lengths", "init_f", "init_g", "classes"], 1),
    **dict.fromkeys(["cost", "x", "y", "v", "logits", "target", "labels", "deviation"], 2),
    **dict.fromkeys(["x_cov", "y_cov", "costs"], 3),
    **dict.fromkeys(["first_mean", "second_mean"], 1),
    **dict.fromkeys(["first_covariance", "second_covariance"], 2),
}


class Spec(NamedTuple):
    """The shape, without the batch axes, and the type of a result."""

    shape: Shape
    dtype: DTypeLike


class Operation:
    """Maps arrays to values for the caller and to state that stays in full precision."""

    #: The leading axes of every result.
    batch: Shape
    #: The float width of the values.
    dtype: np.dtype[Any]
    #: The arguments that have a gradient.
    differentiable: Collection[str] = ()
    #: How many of the values, from the first, have one.
    differentiable_values = 0
    #: Those in which one will be asked for, if that is known before `forward`.
    wanted: Collection[str] | None = None
    #: Whether it can work on arrays that stay on a GPU; and that GPU, if it is to.
    runs_on_gpu = False
    device: Device | None = None

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        """Return the values and the state."""
        raise NotImplementedError

    def evaluate(self, arrays: Arrays) -> tuple[Values, Arrays]:
        """Do as `forward`, knowing that no gradient will be asked for."""
        return self.forward(arrays)

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        """Return the wanted gradients, shaped as their arguments. `arrays` includes the state."""
        raise NotImplementedError

    def value_specs(self) -> Sequence[Spec]:
        """Describe the values, for libraries that trace."""
        raise NotImplementedError

    def state_specs(self) -> dict[str, Spec]:
        """Describe the state likewise."""
        return {}

    def mapped(self, leading: Shape) -> Operation:
        """Return this operation with further batch axes in front."""
        result = copy.copy(self)
        result.batch = (*leading, *self.batch)
        return result


class SlopedOperation(Operation):
    """One value, whose gradient in one argument is found along with it.

    That gradient, of the value's sum, is the state ``slopes``. If no other is wanted, an adapter
    scales it in its own library, and neither keeps the arguments nor returns to NumPy.
    """

    #: The name of that argument.
    sloped: str
    differentiable_values = 1

    def scaled(self, slopes: Any, cotangent: Any) -> Any:
        """Return that argument's gradient, from arrays of any one library."""
        raise NotImplementedError

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        return {self.sloped: self.scaled(arrays["slopes"], cotangents[0])}


def owners(shape: Shape, batch: Shape) -> NDArray[np.intp]:
    """For each problem of a batch, the flat index of the entry of `shape` that it reads."""
    return np.broadcast_to(np.arange(np.prod(shape, dtype=int)).reshape(shape), batch)


def sum_to(array: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """Undo the broadcasting of `shape` to that of `array`, by summing."""
    if array.shape == shape:
        return array
    padded = (1,) * (array.ndim - len(shape)) + tuple(shape)
    axes = tuple(k for k, size in enumerate(padded) if size != array.shape[k])
    return (array.sum(axis=axes) if axes else array).reshape(tuple(shape))
