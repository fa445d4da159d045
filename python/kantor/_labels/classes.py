"""The balanced loss for class indices, which needs no solver and no rearranging of the logits."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _native
from kantor._labels.cost import GroundCost
from kantor._labels.prediction import check_logits
from kantor._labels.reduction import ReducedLoss, join_batch
from kantor._labels.targets import Integers, as_labels
from kantor._operation import Arrays, Shape, Values

#: With more labels than this, logits that have axes after the labels' are rearranged into rows.
MOST_IN_PLACE = 256


@dataclass
class ClassLoss(ReducedLoss):
    """The loss under a tabulated cost, for ``classes`` of shape ``(outer * inner,)``."""

    cost: GroundCost
    #: The shape of the caller's logits, and the axis of the labels in it.
    shape: Shape
    axis: int

    differentiable = ("logits",)

    def forward(self, arrays: Arrays) -> tuple[Values, Arrays]:
        settings = self.settings
        labels = arrays["classes"]
        if labels.shape[:-1] != self.batch:
            labels = np.broadcast_to(labels, (*self.batch, labels.shape[-1]))
        # The native code checks the range, but only of labels that it can be given as they are.
        is_exact = labels.dtype.kind == "i"
        labels = np.ascontiguousarray(labels, np.int64) if is_exact else self.checked(labels)

        work = self.cost._precision_for(self.dtype, settings.epsilon)
        logits = np.ascontiguousarray(join_batch(arrays["logits"], self.batch), work)
        logits = logits.reshape(len(logits), self.n_labels, self.inner)
        slopes = np.empty(logits.shape, work)
        losses = np.empty(labels.size) if self.batch or self.reduction == "none" else None
        value = _native.class_losses(
            logits,
            labels,
            self.ignore_index,
            losses,
            slopes,
            self.cost._table(work, settings.threads),
            settings.epsilon,
            losses is None and self.reduction == "mean",
            settings.threads,
        )
        if math.isnan(value):
            is_used = self.checked(labels) != self.ignore_index
            axis = len(self.batch) + self.axis
            check_logits(logits.reshape(*self.batch, *self.shape), is_used, "softmax", axis)
        if losses is None:
            return self.results(np.float64(value), slopes)
        return self.reduced(losses, slopes, labels != self.ignore_index)

    def checked(self, labels: NDArray[Any]) -> Integers:
        """Return valid labels, in the caller's shape."""
        places = (*self.batch, *self.shape[: self.axis], *self.shape[self.axis + 1 :])
        return as_labels(labels.reshape(places), "target", self.n_labels, self.ignore_index)
