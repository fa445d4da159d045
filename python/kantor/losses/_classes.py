"""The balanced loss for class indices, which needs no solver and no rearranging of the logits."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kantor import _arrays, _native
from kantor._arrays import FLOAT32, FLOAT64
from kantor._operation import Arrays, Operation, Shape, Spec, Values
from kantor.losses._cost import GroundCost
from kantor.losses._general import check_logits
from kantor.losses._operation import join_batch, reduced
from kantor.losses._settings import Settings
from kantor.losses._targets import as_labels

#: With more labels than this, logits that have axes after the labels' are rearranged into rows.
MOST_IN_PLACE = 256


@dataclass
class ClassLoss(Operation):
    """The reduced loss under a tabulated cost. It has batch axes only under ``vmap``.

    The axes before the labels' are joined into ``outer``, and those after it into ``inner``. The
    arguments are ``logits``, of shape ``(outer, K * inner)``, and ``labels``, ``(outer, inner)``.
    """

    #: The shape of the caller's logits, and the axis of the labels in it.
    shape: Shape
    axis: int
    dtype: np.dtype[Any]
    settings: Settings
    reduction: str
    ignore_index: int
    cost: GroundCost
    batch: Shape = ()

    differentiable = ("logits",)
    differentiable_values = 1

    def __post_init__(self) -> None:
        self.outer = math.prod(self.shape[: self.axis])
        self.inner = math.prod(self.shape[self.axis + 1 :])

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        count, settings = self.cost.n_labels, self.settings
        places = (*self.batch, *self.shape[: self.axis], *self.shape[self.axis + 1 :])
        given = join_batch(arrays["labels"], self.batch).reshape(places)
        labels = as_labels(given, "target", count, self.ignore_index)
        is_counted = labels != self.ignore_index

        is_single = self.dtype == FLOAT32 and self.cost._fits_single and settings.epsilon < 1e15
        work = FLOAT32 if is_single else FLOAT64
        logits = np.ascontiguousarray(join_batch(arrays["logits"], self.batch), work)
        logits = logits.reshape(len(logits), count, self.inner)
        losses = np.empty((*self.batch, self.outer * self.inner))
        slopes = np.empty_like(logits)
        table = self.cost._table(work, settings.threads)
        _native.class_losses(
            logits,
            labels,
            self.ignore_index,
            losses,
            slopes,
            table,
            settings.epsilon,
            settings.threads,
        )
        if math.isnan(losses.sum()):
            axis = len(self.batch) + self.axis
            check_logits(logits.reshape(*self.batch, *self.shape), is_counted, "softmax", axis)

        if work != self.dtype:
            slopes = _arrays.narrow_exactly(slopes, self.dtype, "the gradient")
        value, divisor = reduced(losses, is_counted, self.reduction, self.dtype)
        slopes = slopes.reshape(*self.batch, self.outer, count, self.inner)
        return [value], {"slopes": slopes, "divisor": divisor}

    def backward(self, arrays: Arrays, cotangents: Values, wanted: Collection[str]) -> Arrays:
        if self.reduction == "none":
            seeds = cotangents[0].reshape(*self.batch, self.outer, 1, self.inner)
        else:
            seeds = (cotangents[0] / arrays["divisor"])[..., None, None, None]
        gradient = arrays["slopes"] * seeds.astype(self.dtype)
        return {"logits": gradient.reshape(arrays["logits"].shape)}

    def value_specs(self) -> Sequence[Spec]:
        return [Spec((self.outer * self.inner,) if self.reduction == "none" else (), self.dtype)]

    def state_specs(self) -> dict[str, Spec]:
        shape = (self.outer, self.cost.n_labels, self.inner)
        return {"slopes": Spec(shape, self.dtype), "divisor": Spec((), np.float64)}
