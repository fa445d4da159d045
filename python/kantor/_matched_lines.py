"""Distances between equally many points of equal weight on lines.

The optimal plan then pairs the points by rank, and a vectorised sort is all the work.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from kantor._arrays import Floats
from kantor._operation import Arrays


def p_mean(lengths: Floats, p: float) -> Floats:
    """Average over the last axis, without forming powers that could overflow."""
    largest = lengths.max(axis=-1)
    ratios = lengths / np.where(largest > 0, largest, 1)[..., None]
    ratios **= p
    return np.asarray(largest * ratios.mean(axis=-1) ** (1 / p))


def p_mean_slopes(lengths: Floats, mean: Floats, p: float) -> Floats:
    """Differentiate `p_mean` in each length."""
    ratios = lengths / np.where(mean > 0, mean, 1)[..., None]
    ratios **= p - 1
    return np.asarray(ratios / lengths.shape[-1])


def distances(lines: Arrays, p: float) -> Floats:
    """Return the distance on each line."""
    x, y = (np.sort(lines[name][..., 0]) for name in "xy")
    return p_mean(np.abs(x - y), p)


def gradients(lines: Arrays, p: float, seeds: Floats, wanted: Collection[str]) -> Arrays:
    """Differentiate ``seeds * distances`` in those of x and y that are wanted."""
    orders = {name: np.argsort(lines[name][..., 0]) for name in wanted}
    x, y = (np.sort(lines[name][..., 0]) for name in "xy")
    gaps = x - y
    lengths = np.abs(gaps)
    pulls = p_mean_slopes(lengths, p_mean(lengths, p), p) * (np.sign(gaps) * seeds[..., None])
    result = {}
    for name, order in orders.items():
        unsorted = np.empty(pulls.shape)
        ranked = pulls if name == "x" else -pulls
        np.put_along_axis(unsorted, np.broadcast_to(order, pulls.shape), ranked, axis=-1)
        result[name] = unsorted[..., None]
    return result
