"""How well a metric sets each item's own class apart from the others."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kantor._arrays import Floats
from kantor._pairwise.neighbour_loss import neighbour_loss

#: Takes each item's distances to its neighbours, and their signs: 1 for its own class, -1 for
#: another and 0 for none. Returns the value and its slope in each distance.
Loss: TypeAlias = Callable[[Floats, NDArray[np.int8]], tuple[float, Floats]]

# A neighbour that is 15% nearer is chosen about twice as often.
_SHARPNESS = 5

# This share of the mean distance is added to each, so that duplicates have a finite logarithm.
_OFFSET = 0.01

# The slopes of smaller distances could overflow, and the descent needs only their direction.
_LEAST_UNIT = 1e-280


def difference(distances: Floats, signs: NDArray[np.int8]) -> tuple[float, Floats]:
    """Return the mean distance within classes less that between them (Cuturi and Avis 2014)."""
    slopes = signs / np.where(signs > 0, np.sum(signs > 0), np.sum(signs < 0))
    return float(np.sum(slopes * distances)), slopes


def softmax(distances: Floats, signs: NDArray[np.int8]) -> tuple[float, Floats]:
    """Return the mean of ``-log P(a neighbour drawn by distance ** -5 has the item's class)``.

    It does not change with the scale of the metric, and it dwells on the items that are in doubt.
    """
    is_real = signs != 0
    unit = distances[is_real].mean() or 1.0
    padded = distances / unit + _OFFSET
    value, slopes = neighbour_loss(
        np.where(is_real, _SHARPNESS * np.log(padded), np.inf), signs > 0
    )
    slopes *= _SHARPNESS / padded
    # The unit moves with each distance.
    slopes -= is_real * (np.sum(slopes * (distances / unit)) / is_real.sum())
    return value, slopes / max(unit, _LEAST_UNIT)


LOSSES: dict[str, Loss] = {"softmax": softmax, "difference": difference}
