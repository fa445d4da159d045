"""The size of a cloud of points, and the squared distances between two."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from kantor import _arrays, _native
from kantor._arrays import Floats

#: The most pairs of a problem that needs dense matrices, of which it holds about five.
MOST_PAIRS = 10**8


def refuse_large(rows: int, cols: int, what: str, advice: str) -> None:
    """Raise before a dense matrix beyond the limit is asked for."""
    if rows * cols > MOST_PAIRS:
        raise ValueError(
            f"{what} needs a dense matrix of {rows:,} x {cols:,} entries, and the limit is "
            f"{MOST_PAIRS:,}; {advice}"
        )


def unit_of(points: Floats) -> float:
    """Return a power of two near a cloud's extent, in which squared distances stay in range."""
    with np.errstate(over="ignore"):
        widest = (points.max(axis=0) - points.min(axis=0)).max()
    return math.ldexp(1.0, math.frexp(min(widest, 2.0**1022))[1])


def mean_of(points: Floats) -> Floats:
    """Return the mean row, with no sum that could overflow.

    It is exact in a constant coordinate, where its rounding could pass for all the variance.
    """
    mean, first = np.full(len(points), 1 / len(points)).dot(points), points[0]
    if np.count_nonzero(first == points[-1]):
        mean = np.where((points == first).all(axis=0), first, mean)
    return np.asarray(mean)


def squared_norms(points: Floats) -> Floats:
    """Return the squared length of each row."""
    return np.asarray(np.einsum("ij,ij->i", points, points))


def squared_distances(x: Floats, y: Floats) -> Floats:
    """Return all squared distances by one product. The clouds should lie around the origin."""
    cost = x @ y.T
    cost *= -2
    cost += squared_norms(x)[:, None]
    cost += squared_norms(y)
    return cost


class Extent(NamedTuple):
    """Where a cloud lies, unmoved by a few far outliers."""

    #: The mean of the other points.
    centre: Floats
    #: About the mean squared distance to it.
    spread: float


def extent(points: Floats, name: str = "the points") -> Extent:
    """Measure a cloud, whose squared distances must lie within the range of doubles."""
    centre, spread = _native.point_extent(points)
    if not math.isfinite(spread):
        raise OverflowError(f"squared distances overflow float64; rescale {name}")
    if spread < 1e-280 and 0 < np.ptp(points, axis=0).max() < 1e-135:
        raise ValueError(f"squared distances underflow float64; rescale {name}")
    return Extent(centre, spread)


def refuse_huge(values: Floats, name: str) -> None:
    """Raise for numbers that leave no room for sums of their squares."""
    if (size := _arrays.magnitude(values)) > 1e145:
        raise OverflowError(f"{name} reaches {size:.3g}, where squares overflow; rescale it")
