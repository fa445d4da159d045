"""The loss by which distances are learnt from labels (Goldberger et al. 2004)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import special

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
    own = np.where(is_same[counts], logits, -np.inf)
    loss = special.logsumexp(logits, axis=1) - special.logsumexp(own, axis=1)
    slopes[counts] = (special.softmax(own, axis=1) - special.softmax(logits, axis=1)) / len(loss)
    return float(loss.mean()), slopes
