"""The loss by which distances are learnt from labels (Goldberger et al. 2004)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats


def neighbour_loss(costs: Floats, is_same: NDArray[np.bool_]) -> tuple[float, Floats]:
    """Return the mean of ``-log P(a neighbour drawn by exp(-cost) has the class)``, and its slopes.

    A row without a candidate of its class can teach nothing, and is left out.
    """
    counts = is_same.any(axis=1)
    slopes = np.zeros(costs.shape)
    if not counts.any():
        return 0.0, slopes
    logits = -costs[counts]
    (in_all, chances), (in_own, own) = map(
        _softmax, (logits, np.where(is_same[counts], logits, -np.inf))
    )
    slopes[counts] = (own - chances) / len(logits)
    return float((in_all - in_own).mean()), slopes


def _softmax(logits: Floats) -> tuple[Floats, Floats]:
    """Return the log of each row's total with its shares, from one exponential."""
    top = logits.max(axis=1, keepdims=True)
    masses = np.exp(logits - top)
    totals = masses.sum(axis=1, keepdims=True)
    return top + np.log(totals), masses / totals
