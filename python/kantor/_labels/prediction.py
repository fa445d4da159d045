"""From logits to masses, and back for a gradient."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kantor import _checks
from kantor._arrays import FLOAT64, Floats


def check_logits(
    logits: NDArray[Any], is_used: NDArray[np.bool_], link: str, axis: int = 1
) -> None:
    """Raise if an example that is used gives no masses."""
    used = np.expand_dims(is_used, axis)
    _checks.refuse(logits, np.isnan(logits) & used, "logits", "contains NaN")
    _checks.refuse(logits, (logits == np.inf) & used, "logits", "contains +inf")
    if link == "softmax":
        is_void = (logits == -np.inf).all(axis=axis, keepdims=True)
        _checks.refuse(logits, is_void & used, "logits", "has a row that is all -inf")
    elif link == "exp":
        _checks.refuse(logits, (logits > 600) & used, "logits", "is too large for link='exp'")


class Prediction:
    """The masses that logits stand for, in doubles."""

    def __init__(self, logits: NDArray[Any], link: str) -> None:
        self.link = link
        self.logits = logs = logits.astype(FLOAT64)
        if link == "softmax":
            with np.errstate(over="ignore"):
                logs = logs - logs.max(axis=1, keepdims=True)
            logs -= np.log(np.exp(logs).sum(axis=1, keepdims=True))
        elif link == "sigmoid":
            logs = -np.logaddexp(0, -logs)
        self.logs = np.maximum(logs, -1e30)
        self.masses = np.exp(self.logs)

    def pull_back(self, gradient: Floats) -> Floats:
        """Carry a gradient in the logarithms of the masses back to the logits."""
        if self.link == "softmax":
            return np.asarray(gradient - self.masses * gradient.sum(axis=1, keepdims=True))
        return gradient * -np.expm1(self.logs) if self.link == "sigmoid" else gradient
