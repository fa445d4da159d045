"""What the operations for the loss share: its reduction, and the gradient in the logits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _arrays
from kantor._arrays import Array, Floats
from kantor._labels.settings import Settings
from kantor._operation import Arrays, Shape, SlopedOperation, Spec, Values

REDUCTIONS = ("mean", "sum", "none")


@dataclass
class ReducedLoss(SlopedOperation):
    """The losses of many examples, reduced. It has batch axes only under ``vmap``.

    The axes of the logits before the labels' are joined into ``outer``, and those after it into
    ``inner``. The argument ``logits`` has shape ``(outer, n_labels * inner)``.
    """

    outer: int
    n_labels: int
    inner: int
    dtype: np.dtype[Any]
    settings: Settings
    reduction: str
    ignore_index: int
    batch: Shape = field(default=(), init=False)

    sloped = "logits"

    def reduced(
        self, losses: Floats, slopes: Floats, is_counted: NDArray[np.bool_]
    ) -> tuple[Values, Arrays]:
        """Return the results of `forward`, from those of each example. `slopes` is overwritten."""
        value = losses.reshape(*self.batch, self.outer * self.inner)
        if self.reduction != "mean":
            return self.results(value if self.reduction == "none" else value.sum(axis=-1), slopes)
        if not self.batch:
            count = int(np.count_nonzero(is_counted)) or 1
            slopes /= count
            return self.results(value.sum() / count, slopes)
        counts = np.maximum(is_counted.reshape(value.shape).sum(axis=-1), 1)
        slopes = slopes.reshape(*self.batch, self.outer * self.n_labels * self.inner)
        slopes /= counts[..., None].astype(slopes.dtype)
        return self.results(value.sum(axis=-1) / counts, slopes)

    def results(self, value: Array, slopes: Floats) -> tuple[Values, Arrays]:
        """Return the reduced loss and its gradient as `forward` does, in the caller's width."""
        if slopes.dtype != self.dtype:
            slopes = _arrays.narrow_exactly(slopes, self.dtype, "the gradient")
        slopes = slopes.reshape(*self.batch, self.outer, self.n_labels * self.inner)
        return [_arrays.narrow_exactly(value, self.dtype, "the loss")], {"slopes": slopes}

    def scaled(self, slopes: Array, cotangent: Array) -> Array:
        if self.reduction != "none":
            return slopes * (cotangent[..., None, None] if self.batch else cotangent)
        parts = slopes.reshape(*self.batch, self.outer, self.n_labels, self.inner)
        seeds = cotangent.reshape(*self.batch, self.outer, 1, self.inner)
        return (parts * seeds).reshape(slopes.shape)

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((self.outer * self.inner,) if self.reduction == "none" else (), self.dtype)]

    def state_specs(self) -> dict[str, Spec]:
        return {"slopes": Spec((self.outer, self.n_labels * self.inner), self.dtype)}


def join_batch(array: NDArray[Any], batch: Shape) -> NDArray[Any]:
    """Join the batch axes to the rows."""
    if not batch:
        return array
    if array.shape[:-2] != batch:
        array = np.broadcast_to(array, (*batch, *array.shape[-2:]))
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])
