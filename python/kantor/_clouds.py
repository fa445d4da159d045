"""The size of a cloud of points, and the squared distances between two."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from kantor._arrays import Floats

#: The most pairs of a problem that needs dense matrices, of which it holds about five.
MOST_PAIRS = 10**8
# A point is an outlier beyond this many times the squared radius that holds nine points in ten.
_FAR = 100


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


def extent(points: Floats) -> Extent:
    """Measure a cloud."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean = points.mean(axis=0)
        radii = cdist(mean[None], points, "sqeuclidean")[0]
        core = _mean_within(points, radii, _ninth_decile(radii))
        radii = cdist(core[None], points, "sqeuclidean")[0]
        limit = _ninth_decile(radii)
        rounding = float(np.square(1e-13 * core).sum())
        clipped, whole = float(np.minimum(radii, limit).mean()), float(radii.mean())
    if not math.isfinite(clipped):
        raise OverflowError("squared distances overflow float64; rescale the points")
    # Where nine points in ten coincide, the others count in full; where all do, nothing does.
    if clipped <= rounding:
        return Extent(mean, whole if whole > rounding else 0.0)
    has_outliers = radii.max() > _FAR * limit
    return Extent(_mean_within(points, radii, _FAR * limit) if has_outliers else mean, clipped)


def _ninth_decile(values: Floats) -> float:
    """Do as `numpy.quantile`, in a tenth of its time for a small cloud."""
    place = 0.9 * (len(values) - 1)
    ranks = [math.floor(place), math.ceil(place)]
    low, high = np.partition(values, ranks)[ranks].tolist()
    return float(low + (place - ranks[0]) * (high - low))


def _mean_within(points: Floats, radii: Floats, limit: float) -> Floats:
    is_inside = radii <= limit
    return np.asarray(is_inside / max(is_inside.sum(), 1) @ points)
